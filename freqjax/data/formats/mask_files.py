"""Objects from mask files: one numbered mask for an image, or one mask for each object."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.ndimage

from freqjax.data.decoding import decode_samples, room_to_decode
from freqjax.data.formats.classes import means_no_object
from freqjax.data.formats.records import MAX_INSTANCES, Annotation, File, Id, naming
from freqjax.data.geometry import Size
from freqjax.data.instance.masks import Runs, encode_window
from freqjax.data.numbering import BORDER, numbers_of
from freqjax.data.raster import Raster
from freqjax.data.softness import examine_greys
from freqjax.errors import InputError

Window = tuple[slice, ...]

EIGHT_NEIGHBOURS = np.ones((3, 3))


def one_category(class_names: Sequence[str]) -> dict[Id, str]:
    """For objects whose masks give no class. It takes its name from a list of just one class."""
    names = [name for name in class_names if not means_no_object(name)]
    return {1: names[0] if len(names) == 1 else "object"}


@contextlib.contextmanager
def opened(file: File, size: Size | None = None) -> Iterator[Raster]:
    """A mask's samples, which must have its image's `size`. Any error within names the file."""
    data = file.read_bytes()
    with naming(file), room_to_decode(data):
        mask = decode_samples(data)
        if size and mask.values.shape[:2] != size:
            raise InputError(
                f"is {mask.values.shape[1]}x{mask.values.shape[0]} but its image is "
                f"{size[1]}x{size[0]} (both upright); save them at one size"
            )
        yield mask


def objects_in(numbers: np.ndarray) -> Iterator[tuple[int, Window, Annotation]]:
    """For each positive number in [H, W]: its window, and its annotation as category 1."""
    windows = [(n, x) for n, x in enumerate(scipy.ndimage.find_objects(numbers), start=1) if x]
    if len(windows) > MAX_INSTANCES:
        raise InputError(f"has over {MAX_INSTANCES} objects; cut it into tiles")
    for number, window in windows:
        corner = window[0].start, window[1].start
        rle = encode_window(numbers[window] == number, corner, numbers.shape)
        yield number, window, {"id": number, "category_id": 1, "segmentation": rle}


def one_object(mask: np.ndarray) -> list[Annotation]:
    """The object in booleans [H, W], as category 1; none if they are all false."""
    return [entry for *_, entry in objects_in(mask.view(np.uint8))]


def read_numbered(file: File, size: Size) -> list[Annotation]:
    """Each value but 0 is an object. Where the numbers go from 1 and jump to 255, that is void."""
    with opened(file, size) as mask:
        numbers = numbers_of(mask)
        objects = {number: entry for number, _, entry in objects_in(numbers)}
        if list(objects) == [BORDER] and scipy.ndimage.label(numbers, EIGHT_NEIGHBOURS)[1] > 1:
            raise InputError(
                "is black and white, so it does not tell its objects apart; number them from 1, or "
                "set data.mask_values=classes to take each connected region as an object"
            )
    if 1 in objects and BORDER - 1 not in objects and max(objects) == BORDER:
        del objects[BORDER]
    return list(objects.values())


def read_one_each(files: Sequence[File], size: Size) -> list[Annotation]:
    """Each file is one object. Soft edges are cut at half of the highest value."""
    objects = []
    for file in files:
        with opened(file, size) as mask:
            numbers = numbers_of(mask, may_be_soft=True)
            top = numbers.max()
            is_mixed = ((numbers > 0) & (numbers < top)).any()
            if is_mixed and not (numbers.dtype == np.uint8 and examine_greys(numbers).soft):
                raise InputError(
                    "holds several values, but is named as the mask of one object; save it in "
                    "black and white, or give it its image's name"
                )
            rle = Runs.of_array(numbers > top // 2).rle()
        objects.append({"id": file.name, "category_id": 1, "segmentation": rle})
    return objects
