"""PASCAL VOC's folders, as VOC itself, CVAT and labelme write them."""

import dataclasses
import functools
import logging
import re
import unicodedata
from pathlib import Path

from freqjax.data import published
from freqjax.data.formats import pairing, voc_objects
from freqjax.data.formats.classes import read_classes
from freqjax.data.formats.records import Contents, Record, Source
from freqjax.data.layout import NAMING_SPLITS, Layout, role
from freqjax.data.numbering import BORDER_COLOUR
from freqjax.data.text import read_lines
from freqjax.errors import InputError

NAME = "PASCAL VOC"

_log = logging.getLogger(__name__)


def find(root: Path) -> Layout[Source] | None:
    """Each split is a list in ImageSets/Segmentation."""
    folders = _search(root, "ImageSets/Segmentation")
    if len(folders) > 1:
        raise InputError(f"{root} holds both {folders[0]} and {folders[1]}. Set data.path to one.")
    return _by_lists(root, folders[0].parents[1], folders[0]) if folders else None


def find_unlisted(root: Path) -> Layout[Source] | None:
    """With no such lists: those of ImageSets/Main, or else all masks, in one folder a split."""
    kinds = ("SegmentationClass", "SegmentationClassPNG", "SegmentationObject")
    bases = sorted({path.parent for kind in kinds for path in _search(root, kind)})
    if not bases:
        return None
    for lists in (bases[0] / "ImageSets/Main", bases[0] / "ImageSets"):
        if len(bases) == 1 and any(lists.glob("*.txt")):
            return _by_lists(root, bases[0], lists)
    splits = [(base.name, Source(str(base), functools.partial(_scan, base))) for base in bases]
    is_whole = len(bases) == 1 and (bases[0] == root or role(bases[0].name) != "test")
    return Layout(
        root,
        [] if bases == [root] else splits,
        lambda split: f"it needs ImageSets/Segmentation/{split}.txt. {NAMING_SPLITS}",
        only=splits[0][1] if is_whole else None,
        format=f"{NAME}, with no lists",
    )


def _search(root: Path, folder: str) -> list[Path]:
    return sorted(path for up in ("", "*/", "VOCdevkit/*/") for path in root.glob(up + folder))


def _by_lists(root: Path, base: Path, folder: Path) -> Layout[Source]:
    lists = {
        path.stem: Source(str(path), functools.partial(_scan, base, path))
        for path in sorted(folder.glob("[!.]*.txt"))
    }
    # CVAT calls data that is not divided "default", or by the name that the user gave it.
    whole = next(iter(lists)) if len(lists) == 1 and not any(map(role, lists)) else "default"
    return Layout(
        root,
        list(lists.items()),
        lambda split: f"{folder} has no {split}.txt. {NAMING_SPLITS}",
        only=lists.get(whole),
        format=NAME,
    )


class _Folder:
    """The images in one of VOC's folders, by name."""

    def __init__(self, path: Path, suffix: str = ".png") -> None:
        # labelme may keep arrays under the usual name, and the images beside them.
        has_png = next(path.glob("*.png"), None) is not None
        other = path.with_name(f"{path.name}PNG")
        self.path, self._suffix = other if other.is_dir() and not has_png else path, suffix
        # A file that cannot be read is reported if a split lists it.
        named = pairing.named_images(self.path, []) if self.path.is_dir() else []
        self.files = pairing.by_name(sorted(named, key=lambda x: x[1].suffix != suffix), [])

    def __getitem__(self, name: str) -> Path:
        """The file of this name, or else where it should be."""
        return self.files.get(name) or self.path / f"{name}{self._suffix}"


def _scan(base: Path, listing: Path | None = None) -> Contents:
    images = _Folder(base / "JPEGImages", ".jpg")
    classes, objects = (_Folder(base / f"Segmentation{kind}") for kind in ("Class", "Object"))
    if not images.files:
        raise InputError(
            f"{images.path} holds no image. Export the images too, or copy them there."
        )
    if listing is None:
        names = sorted(classes.files or objects.files)
        if count := len(images.files.keys() - set(names)):
            _log.warning("%d images in %s have no mask, and are left out", count, images.path)
    else:
        names = [_listed_name(line, images) for line in read_lines(listing)]
        if "aug" in listing.stem:  # mmsegmentation's copy of SBD leaves out VOC's own images.
            classes.files |= _Folder(base / "SegmentationClassAug").files
    has_classes = bool(classes.files) or not objects.files
    records = [Record(images[name], classes[name] if has_classes else None) for name in names]
    contents = _with_classes(Contents(records, mask_values="classes"), base)
    if not objects.files:
        return contents
    return voc_objects.add_objects(contents, [objects[name] for name in names])


def _listed_name(line: str, images: _Folder) -> str:
    """DeepLab's lists give each image's path and then its mask's."""
    name = re.sub(r"^/?JPEGImages/(\S+)\.jpg\s.*", r"\1", line).replace("\\", "/")
    name = unicodedata.normalize("NFC", name)
    stem = name.rpartition(".")[0]
    return stem if name not in images.files and stem in images.files else name


def _with_classes(contents: Contents, base: Path) -> Contents:
    fields = read_classes(base)
    if not fields and re.fullmatch(r"VOC20\d\d", base.name):
        fields = {"class_names": ("background", *published.VOC_CLASSES)}
    if (colours := fields.get("colours")) and BORDER_COLOUR not in colours:
        fields |= {"colours": (*colours, BORDER_COLOUR), "values": {len(colours): -1}}
    return dataclasses.replace(contents, default_colours=published.VOC_COLOURS, **fields)
