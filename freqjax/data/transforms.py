"""Runs a user's own augmentation: a function, or an Albumentations pipeline."""

import contextlib
import copy
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from freqjax.errors import InputError

_of_thread = threading.local()


def check_options(rotation: float, transform: Any) -> None:
    """Refuses an angle or a transform that cannot be used."""
    if not 0 <= rotation <= 180:
        raise InputError(
            f"augment.rotation is {rotation}; give the largest angle, 0 to 180 degrees."
        )
    if transform is not None and not callable(transform):
        raise InputError(
            f"The augmentation is of type {type(transform).__name__}. Give a function of "
            "(example, rng), or an albumentations.Compose."
        )
    if _is_albumentations(transform) and not (
        hasattr(transform, "set_random_seed") and hasattr(transform, "processors")
    ):
        raise InputError(
            "Upgrade Albumentations to version 2 or later. This one cannot be seeded, so a run "
            "would not resume exactly."
        )


def apply(transform: Any, example: Mapping[str, Any], rng: np.random.Generator) -> Any:
    """Calls `transform(example, rng)`, or an Albumentations pipeline that is seeded from `rng`.

    `example` is a dict of the kind that `examples` checks. The transform gets copies of its arrays,
    so it may change them in place.
    """
    own = {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in example.items()}
    if not _is_albumentations(transform):
        return transform(own, rng)
    pipeline, seed = _private_copy(transform), int(rng.integers(2**31))
    if "source" in own:
        return _apply_to_pair(pipeline, own, seed)
    if "labels" in own:
        result = _run(pipeline, seed, own["image"], mask=own["labels"])
        return {"image": result["image"], "labels": result["mask"]}
    if not len(own["masks"]):
        return own | {"image": _run(pipeline, seed, own["image"])["image"]}
    result = _run(pipeline, seed, own["image"], masks=own["masks"].view(np.uint8))
    return own | {"image": result["image"], "masks": result["masks"]}


@contextlib.contextmanager
def checking(name: str) -> Iterator[None]:
    """Makes an error in the checks of a transform's result name the example."""
    try:
        yield
    except InputError as error:
        raise InputError(f"The augmentation's result for {name} {error}.") from error


def like(given: np.ndarray, image: np.ndarray, key: str) -> np.ndarray:
    """Returns `image` [H, W, C] if it has the bands and the type that the transform was given."""
    if (image.dtype, image.shape[2]) != (given.dtype, given.shape[2]):
        raise InputError(
            f'has "{key}" with {image.shape[2]} bands of {image.dtype}, but it was given '
            f"{given.shape[2]} of {given.dtype}; keep the bands, the type and the scale, and leave "
            "out any normalisation, which comes later"
        )
    return np.ascontiguousarray(image)


def _is_albumentations(transform: Any) -> bool:
    return hasattr(transform, "add_targets")


def _private_copy(pipeline: Any) -> Any:
    """A pipeline holds its random state, so each of Grain's threads needs its own."""
    if getattr(_of_thread, "original", None) is not pipeline:
        _of_thread.copy, _of_thread.original = copy.deepcopy(pipeline), pipeline
    return _of_thread.copy


def _run(pipeline: Any, seed: int, image: np.ndarray, **targets: np.ndarray) -> dict[str, Any]:
    """Albumentations clips floats to [0, 1], so deeper images go through it in that range."""
    pipeline.set_random_seed(seed)
    if image.dtype == np.uint8:
        return pipeline(image=image, **targets)
    low, high = (x.astype(np.float32) for x in (image.min(axis=(0, 1)), image.max(axis=(0, 1))))
    span = np.where(high > low, high - low, 1)
    result = pipeline(image=(image - low) / span, **targets)
    scaled = np.atleast_3d(result["image"])
    if scaled.shape[2] != len(low) or scaled.dtype != np.float32 or abs(scaled - 0.5).max() > 1:
        raise InputError(
            "The Albumentations pipeline changes the image's bands, type or scale. Leave out "
            "Normalize, ToFloat and ToTensorV2, since normalisation comes later."
        )
    restored = scaled * span + low
    if image.dtype.kind != "f":
        restored = np.rint(restored).clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return result | {"image": restored.astype(image.dtype, copy=False)}


def _apply_to_pair(pipeline: Any, example: dict[str, Any], seed: int) -> dict[str, Any]:
    """Both images get the same seed, so that one is never mirrored without the other."""
    options = getattr(pipeline.processors.get("keypoints"), "params", None)
    if options is None or options.format != "xy" or options.label_fields:
        raise InputError(
            "To move keypoints, give albumentations.Compose the argument "
            'keypoint_params=albumentations.KeypointParams("xy"), without label_fields.'
        )
    for key in ("source", "target"):
        points = example[f"{key}_points"]
        # Its pixel centres lie at whole numbers. A third column tells which points it has kept.
        numbered = np.column_stack([points - 0.5, np.arange(len(points))])
        numbered = numbered[((points >= 0) & (points <= example[key].shape[1::-1])).all(axis=1)]
        numbered[:, :2] = numbered[:, :2].clip(0, np.subtract(example[key].shape[1::-1], 1))
        result = _run(pipeline, seed, example[key], keypoints=numbered)
        kept = np.reshape(result["keypoints"], (-1, 3))
        indices, firsts = np.unique(kept[:, 2].astype(int), return_index=True)
        moved = np.full(points.shape, np.nan)
        moved[indices] = kept[firsts, :2] + 0.5
        example |= {key: result["image"], f"{key}_points": moved}
    return example
