"""Checks of the example dicts that users' sources and augmentations return.

Each error's message is written to follow the name of the example.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from freqjax.data.images import as_array, as_bands
from freqjax.data.labels import MAX_LABEL
from freqjax.errors import InputError

_FEW_BANDS = 16  # With no labels to compare, so short a first axis is taken for the channels.


def semantic(
    example: Any, ignore_label: int, num_classes: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The "image" [H, W, C] and its integer "labels" [H, W]. `num_classes` is 0 if not known."""
    _check_keys(example, "image", "labels")
    image, labels = _field(example, "image", as_bands), _field(example, "labels", as_array)
    if labels.ndim == 3 and 1 in (labels.shape[0], labels.shape[2]):
        labels = labels[..., 0] if labels.shape[2] == 1 else labels[0]
    if labels.ndim != 2:
        raise InputError(
            f'has "labels" of shape {list(labels.shape)}; give one class index for each pixel, as '
            "[H, W], and neither colours nor one-hot vectors"
        )
    _check_size(image, labels.shape, "labels")
    labels = labels.astype(np.uint8) if labels.dtype == bool else labels
    _check_classes(labels, "labels", num_classes, ignore_label)
    return image, labels


def instance(example: Any, num_classes: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The "image" [H, W, C], its boolean "masks" [N, H, W] and their int32 "classes" [N]."""
    _check_keys(example, "image", "masks", "classes")
    image = _field(example, "image", as_bands)
    masks, classes = (_field(example, key, as_array) for key in ("masks", "classes"))
    if not masks.size and not classes.size:
        _check_channels_last(image, "image")
        return image, np.zeros((0, *image.shape[:2]), bool), np.zeros(0, np.int32)
    if masks.ndim != 3 or classes.shape != masks.shape[:1]:
        raise InputError(
            f'has "masks" of shape {list(masks.shape)} and "classes" of shape '
            f"{list(classes.shape)}; give them as [N, H, W] and [N], with one of each for an object"
        )
    _check_size(image, masks.shape[1:], "masks")
    if masks.dtype != bool:
        top = masks.max()
        if top not in (0, 1, 255) or not all(((x == 0) | (x == top)).all() for x in masks):
            raise InputError(
                f'has "masks" of {masks.dtype} from {masks.min()} to {top}; give booleans, such as '
                "masks > 0.5"
            )
    _check_classes(classes, "classes", num_classes, None)
    return image, masks.astype(bool, copy=False), classes.astype(np.int32)


def pair(example: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The "source" and "target" [H, W, C], and their points side by side as [N, 4]."""
    keys = "source_points", "target_points"
    _check_keys(example, "source", "target", *keys)
    source, target = (_field(example, key, as_bands) for key in ("source", "target"))
    _check_channels_last(source, "source")
    _check_channels_last(target, "target")
    sides = [_field(example, key, as_array) for key in keys]
    sides = [side if side.size else np.zeros((0, 2)) for side in sides]
    if sides[0].shape[1:] != (2,) or sides[0].shape != sides[1].shape:
        raise InputError(
            f'has "source_points" of shape {list(sides[0].shape)} and "target_points" of shape '
            f"{list(sides[1].shape)}; give both as [N, 2], with matching (x, y) in each row"
        )
    return source, target, np.hstack(sides).astype(float)


def _check_keys(example: Any, *keys: str) -> None:
    wanted = "a dict with the keys " + ", ".join(f'"{key}"' for key in keys)
    if not isinstance(example, Mapping):
        raise InputError(f"is of type {type(example).__name__}; return {wanted}")
    if missing := [key for key in keys if key not in example]:
        raise InputError(f'has no "{missing[0]}", only {list(example)}; return {wanted}')


def _field(example: Mapping[str, Any], key: str, read: Callable[[Any], np.ndarray]) -> np.ndarray:
    try:
        return read(example[key])
    except InputError as error:
        raise InputError(f'has a value for "{key}" that {error}') from error


def _check_size(image: np.ndarray, size: tuple[int, ...], key: str) -> None:
    if image.shape[:2] == size:
        return
    if image.shape[1:] == size:
        raise _channels_first(image, "image")
    raise InputError(
        f'has "{key}" of height and width {list(size)}, but an "image" of shape '
        f"{list(image.shape)}; give them at one size"
    )


def _check_channels_last(image: np.ndarray, key: str) -> None:
    if image.shape[0] <= _FEW_BANDS < min(image.shape[1:]):
        raise _channels_first(image, key)


def _channels_first(image: np.ndarray, key: str) -> InputError:
    return InputError(
        f'has "{key}" of shape {list(image.shape)}, with its channels first; give it as '
        "[H, W, C], with np.moveaxis(image, 0, -1)"
    )


def _check_classes(values: np.ndarray, key: str, num_classes: int, ignored: int | None) -> None:
    if values.dtype.kind not in "iu":
        raise InputError(
            f'has "{key}" of {values.dtype}; give class indices as integers, neither scaled nor '
            "interpolated"
        )
    count = num_classes or MAX_LABEL
    if values.min() >= 0 and values.max() < count:
        return
    is_stray = ((values < 0) | (values >= count)) & (values != ignored)
    if is_stray.any():
        advice = f", and ignore_label={ignored} for unlabelled pixels" * (ignored is not None)
        classes = f"0 to {count - 1}" if num_classes else f"0 up, below {count}"
        raise InputError(
            f'has the value {values[is_stray][0]} in "{key}"; use class indices from {classes}'
            f"{advice}"
        )
