"""Which bands a model takes, in which type, and how they are standardised."""

import collections
import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.data import band_statistics, colour, images, intensity
from freqjax.data.band_statistics import LARGEST, Summary
from freqjax.data.decoding import decode_bands
from freqjax.data.images import Facts
from freqjax.errors import InputError, refuse
from freqjax.pixels import MEAN, STD

_MOST_SPREADS = 100  # Standardised values are clipped here, so a stray one cannot swamp an image.
_MISFIT_SPREADS = 16
_SHOWN_SPREADS = 2.5  # Pictures run from black to white over this many, either side of the mean.
_TRAINING = "the training split"
_UNSIGNED = ("uint8", "uint16")
_log = logging.getLogger(__name__)


class Images(Protocol):
    """The part of a split that describes its images."""

    @property
    def facts(self) -> list[Facts]:
        """Of each image."""

    @property
    def image_files(self) -> list[str]:
        """What to call each image in a message."""


@dataclasses.dataclass(frozen=True)
class Bands:
    """A model's input. By default it is 8-bit RGB, with ImageNet's statistics.

    Attributes:
        count: The number of bands.
        dtype: The type of what `read` returns and `normalise` takes.
        mean: Of each band.
        std: Of each band.
        intensity_range: For 8-bit RGB, the 16-bit values that become 0 and 255; () for all.
        check: Refuse images whose values lie in another range than the model's.
        indices: The bands of a file that are used, counted from 0; () for all.
        no_data: For each band, the values that mark missing data, beside NaN and infinities.
    """

    count: int = 3
    dtype: np.dtype = np.dtype(np.uint8)  # noqa: RUF009
    mean: tuple[float, ...] = MEAN
    std: tuple[float, ...] = STD
    intensity_range: tuple[int, ...] = ()
    check: bool = True
    indices: tuple[int, ...] = ()
    no_data: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        """Turns lists into tuples, and a type's name into the type, so that it can be hashed."""
        for name in ("mean", "std", "intensity_range", "indices"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "no_data", tuple(map(tuple, self.no_data)))
        object.__setattr__(self, "dtype", np.dtype(self.dtype))
        if not len(self.mean) == len(self.std) == self.count or min(self.std) <= 0:
            raise InputError(
                f"{self.count} bands need a mean and a positive std each; got {self.mean} and "
                f"{self.std}."
            )

    @property
    def is_rgb(self) -> bool:
        """Whether the model takes 8-bit RGB, to which grey and 16-bit images are converted."""
        return self.count == 3 and self.dtype == np.uint8

    def read(self, image: Any) -> np.ndarray:
        """A path, a PIL image or an array [H, W] or [H, W, C], as the model's [H, W, count].

        Raises:
            InputError: It has other bands, another type or another range than the model takes.
        """
        if is_file := isinstance(image, str | os.PathLike):
            image = images.load_bands(path := Path(image).expanduser())
        try:
            return self._checked(images.as_bands(image), is_file=is_file)
        except InputError as error:
            raise InputError(f"{path} {error}" if is_file else f"An image {error}.") from error

    def decode(self, data: bytes) -> np.ndarray:
        """`convert` for the bytes of an image file."""
        image = decode_bands(data)
        if image.shape[2] == 3 and image.dtype == np.uint8 and self.is_rgb and not self.indices:
            return np.ascontiguousarray(image)  # The usual case, which needs no conversion.
        return self.convert(images.as_bands(image))

    def convert(self, image: np.ndarray) -> np.ndarray:
        """All of an image's bands [H, W, C] as [H, W, count], without the checks of its range."""
        if problem := self.mismatch(image.dtype.name, image.shape[2], has_alpha=None):
            raise InputError(f"An image {problem}.")
        return self._converted(self._chosen(image), check=False)

    def mismatch(self, dtype: str, count: int, *, has_alpha: bool | None) -> str:
        """Why an image of this type and number of bands cannot be read; "" if it can."""
        has = f"has {_describe(count, dtype)}"
        if self.indices and count <= max(self.indices):
            return f"{has}, but data.bands asks for band {max(self.indices)}, counted from 0"
        count = len(self.indices) or count
        if self.is_rgb:
            fits = dtype in _UNSIGNED and count <= 4
            takes = "grey or RGB of uint8 or uint16"
        else:
            colours = count - 1 if count in (2, 4) and has_alpha is not False else count
            is_grey_as_rgb = (colours, self.count, dtype) == (1, 3, "uint16")
            fits = dtype == self.dtype.name and (self.count in (count, colours) or is_grey_as_rgb)
            takes = _describe(self.count, self.dtype.name)
        return "" if fits else f"{has}, but the model takes {takes}; convert it to that"

    def normalise(
        self, images: jax.Array, extents: jax.Array | None = None, jitter: jax.Array | None = None
    ) -> jax.Array:
        """Standardises [B, H, W, count] to float32, in which missing data is 0.

        Args:
            images: In the type `dtype`.
            extents: [B, 2]. All beyond each (height, width) is padding, and becomes 0.
            jitter: [B, 5], rows of `colour.draw_jitter` to apply first.
        """
        if images.shape[-1] != self.count:
            raise InputError(f"The model takes {self.count} bands; got images of {images.shape}.")
        if self.is_rgb:
            images = images if jitter is None else colour.apply_jitter(images, jitter)
            return colour.zero_padding(colour.standardise(images, self.mean, self.std), extents)
        standard = colour.standardise(images, self.mean, self.std)
        if jitter is not None:
            standard = colour.apply_standard_jitter(standard, jitter)
        standard = jnp.clip(standard, -_MOST_SPREADS, _MOST_SPREADS)
        is_known = self._is_known(images.astype(jnp.float32))
        return colour.zero_padding(jnp.where(is_known, standard, 0), extents)

    def to_rgb(self, image: np.ndarray, jitter: np.ndarray | None = None) -> np.ndarray:
        """[H, W, count] as uint8 [H, W, 3] for a picture, after any `jitter` [5].

        It shows the first three bands, or the first as grey if there are fewer.
        """
        if self.is_rgb:
            if jitter is None:
                return image
            jittered = colour.apply_jitter(jnp.asarray(image)[None], jnp.asarray(jitter)[None])
            return np.asarray(jittered[0]).astype(np.uint8)
        shown = [0, 1, 2] if self.count >= 3 else [0, 0, 0]
        mean, std = (np.array(x, np.float32)[shown] for x in (self.mean, self.std))
        standard: Any = (self._filled(image)[..., shown] - mean) / std
        if jitter is not None:  # NumPy arrays stay on the host, so nothing is compiled.
            rows: Any = np.asarray(jitter)[None]
            standard = colour.apply_standard_jitter(standard[None], rows)[0]
        return (128 + standard * (128 / _SHOWN_SPREADS)).clip(0, 255).astype(np.uint8)

    def to_json(self) -> dict[str, Any]:
        """The fields as strings, numbers and lists, for a checkpoint or an export."""
        lists = {n: list(getattr(self, n)) for n in ("mean", "std", "intensity_range", "indices")}
        lists["no_data"] = [list(values) for values in self.no_data]
        return {"count": self.count, "dtype": self.dtype.name, "check": self.check, **lists}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        return cls(**stored)

    def _checked(self, image: np.ndarray, *, is_file: bool) -> np.ndarray:
        count, dtype = image.shape[2], image.dtype.name
        if not is_file and self.count == count <= max(self.indices, default=0):
            # An array that is too small to choose from holds the chosen bands already.
            return dataclasses.replace(self, indices=())._checked(image, is_file=False)
        if (self.count, count) == (1, 3) and not self.indices and (image == image[..., :1]).all():
            image, count = image[..., :1], 1
        has_alpha = images.has_alpha(image)
        problem = self.mismatch(dtype, count, has_alpha=has_alpha)
        if self.is_rgb and count in (2, 4) and not (is_file or self.indices or has_alpha):
            problem = f"has {_describe(count, dtype)}, but the model takes grey or RGB"
        if problem and not is_file and image.shape[0] in (1, self.count):
            problem += f". If its shape {list(image.shape)} is [C, H, W], transpose it to [H, W, C]"
        if problem:
            raise InputError(problem)
        return self._converted(self._chosen(image), check=self.check)

    def _chosen(self, image: np.ndarray) -> np.ndarray:
        return image.take(self.indices, axis=2) if self.indices else image

    def _converted(self, image: np.ndarray, *, check: bool) -> np.ndarray:
        if self.is_rgb:
            return images.scale_image(images.to_rgb(image), self.intensity_range, check=check)
        image = image[..., : self.count] if image.shape[2] >= self.count else images.to_rgb(image)
        if check and (problem := _misfit(self, band_statistics.summarise(image))):
            raise InputError(f"{problem}; rescale it, or set data.check_intensity=False")
        return np.ascontiguousarray(self._filled(image))

    def _filled(self, image: np.ndarray) -> np.ndarray:
        """Replaces missing data by the mean, or resizing would blend it into its neighbours."""
        low, high = image.min(), image.max()
        has_marker = any(low <= value <= high for values in self.no_data for value in values)
        if not has_marker and -LARGEST < float(low) <= float(high) < LARGEST:
            return image
        return np.where(self._is_known(image), image, np.array(self.mean).astype(image.dtype))

    def _is_known(self, values: Any) -> Any:
        """Which of [..., count] are not missing, in NumPy or JAX."""
        is_known = abs(values) < LARGEST
        for marker in sorted({value for own in self.no_data for value in own}):
            of_band = [marker if marker in own else np.nan for own in self.no_data]
            is_known &= values != np.array(of_band, np.float32, ndmin=values.ndim)
        return is_known


def measure_bands(
    data: Images,
    *,
    intensity_range: Sequence[int] = (),
    bands: Sequence[int] = (),
    check: bool = True,
    others: Sequence[Images] = (),
) -> Bands:
    """The input of a model that trains on `data`, which is also checked against it.

    Args:
        data: The training split. Only its facts are read.
        intensity_range: If given, the model takes 8-bit RGB, and 16 bits are scaled by this.
        bands: The bands of each file to use, counted from 0; by default all but alpha.
        check: Refuse images whose values lie in another range than the others'.
        others: The run's other splits. If they hold 8-bit images, 16-bit ones are scaled to match.
    """
    facts, indices = data.facts, tuple(map(int, bands))
    if min(indices, default=0) < 0:
        raise InputError(f"data.bands is {indices}; count the bands from 0.")
    if intensity_range and len(indices) not in (0, 1, 3):
        raise InputError(
            f"data.intensity_range scales grey or RGB to 8 bits, but data.bands has {len(indices)} "
            "bands. Unset data.intensity_range to keep them at full precision."
        )
    dtype, count = _usual_layout(facts, indices)
    types = {own.dtype for split in (data, *others) for own in split.facts}
    is_mixed = dtype in _UNSIGNED and types >= set(_UNSIGNED)
    may_be_rgb = count in (1, 3) or (is_mixed and count <= 4 and not indices)
    if intensity_range and not indices and (dtype not in _UNSIGNED or count > 4):
        raise InputError(
            "data.intensity_range scales 16-bit grey or RGB to 8 bits, but the images have "
            f"{_describe(count, dtype)}. Unset it to keep them at full precision."
        )
    if intensity_range or (may_be_rgb and (dtype == "uint8" or is_mixed)):
        result = _fit_range(
            Bands(intensity_range=tuple(intensity_range), check=check, indices=indices), data
        )
    else:
        unit = Bands(count, np.dtype(dtype), (0,) * count, (1,) * count, (), check, indices)
        result = _fit_statistics(unit, data)
    check_bands(result, data, _TRAINING, is_held_out=True)
    return result


def check_bands(bands: Bands, data: Images, split: str, *, is_held_out: bool) -> None:
    """Refuses a split with an image that cannot be read, or over a tenth in another range.

    With `is_held_out` a quarter may be, as a small hold-out may have drawn the one outlier.
    """
    _refuse_mismatches(bands, data, split)
    problems, count = _misfits(bands, data) if bands.check else ([], 0)
    if not problems:
        return
    kind = "16-bit images" if bands.is_rgb else "images"
    title = f"{len(problems)} of the {count} {kind} of {split} do not fit the model's range"
    if len(problems) > (max(count / 4, 1) if is_held_out else count / 10):
        refuse(f"{title}. Rescale or remove them, or {_advice(bands, data)}:", problems, most=5)
    _log.warning("%s:\n  %s", title, "\n  ".join(problems[:5]))


def _fit_range(bands: Bands, data: Images) -> Bands:
    """Completes 8-bit RGB `bands` with the range by which 16-bit images are scaled."""
    facts, is_given = data.facts, bool(bands.intensity_range)
    if not is_given:
        measured = intensity.measure_range(_levels(own, bands.indices) for own in facts)
        bands = dataclasses.replace(bands, intensity_range=measured)
    dropped = sum(own.num_bands in (2, 4) and own.has_alpha is False for own in facts)
    if dropped and not bands.indices:
        _log.warning("The model takes RGB, so the last band of %d images is not used", dropped)
    problems, count = _misfits(bands, data)
    if count:
        _log.info("16-bit images are scaled from %d to %d", *bands.intensity_range)
    if is_given and bands.check and len(problems) > max(count / 4, 1):
        # The range was given for such images, so they are what the model expects.
        _log.warning(
            "%d of the %d 16-bit training images do not fit the given range, so it is not checked "
            "from now on:\n  %s",
            *(len(problems), count, "\n  ".join(problems[:5])),
        )
        return dataclasses.replace(bands, check=False)
    return bands


def _fit_statistics(bands: Bands, data: Images) -> Bands:
    """Completes `bands` with each band's mean, standard deviation and no-data values."""
    _refuse_mismatches(bands, data, _TRAINING)
    columns = zip(*(_summaries(own, bands) for own in data.facts), strict=True)
    pooled = [band_statistics.pool(column, bands.dtype) for column in columns]
    mean, std, no_data = zip(*pooled, strict=True)
    _log.info("The model takes %s, at full precision", _describe(bands.count, bands.dtype.name))
    return dataclasses.replace(bands, mean=mean, std=std, no_data=no_data)


def _usual_layout(facts: Sequence[Facts], indices: tuple[int, ...]) -> tuple[str, int]:
    """The type and the number of bands, alpha apart, that most of the images have."""
    if not facts:
        raise InputError("The training split holds no image.")
    votes = collections.Counter(own.has_alpha for own in facts if own.num_bands in (2, 4))
    is_alpha = votes[True] >= votes[False]

    def layout(own: Facts) -> tuple[str, int]:
        return own.dtype, len(indices) or own.num_bands - (is_alpha and own.num_bands in (2, 4))

    layouts = collections.Counter(map(layout, facts))
    dtype, count = max(layouts, key=lambda key: (layouts[key], key))
    is_partly_rgb = (dtype, count) == ("uint16", 1) and ("uint16", 3) in layouts
    return dtype, 3 if is_partly_rgb else count


def _summaries(facts: Facts, bands: Bands) -> list[Summary | None]:
    """Those of the bands that the model takes."""
    indices = bands.indices or range(bands.count)
    rows = (facts.summaries[n if facts.num_bands > max(indices) else 0] for n in indices)
    return [Summary(*row) if row else None for row in rows]


def _levels(facts: Facts, indices: tuple[int, ...]) -> tuple[int, ...]:
    """`Facts.levels`, of the chosen bands if there are any."""
    if not indices or facts.dtype != "uint16" or facts.num_bands <= max(indices):
        return facts.levels
    rows = [Summary(*row) for n in indices if (row := facts.summaries[n])]
    return (int(min(x.low for x in rows)), int(max(x.high for x in rows))) if rows else (0, 0)


def _misfit(bands: Bands, summaries: Sequence[Summary | None]) -> str:
    """How an image's values differ in range from the training images'; "" if they do not."""
    rows = [row for row in zip(summaries, bands.mean, bands.std, strict=True) if row[0]]
    if not rows or bands.dtype == np.uint8:
        return ""
    own = np.array([summary[:4] for summary, _, _ in rows if summary])
    mean, std = np.array([row[1:] for row in rows]).T
    is_far = np.hypot(own[:, 0] - mean, own[:, 1]) > _MISFIT_SPREADS * std
    is_dark = (abs(own[:, 2:]).max(axis=1) < abs(mean) / 8) & (abs(mean) > std)
    if is_far.mean() < 0.5 and not is_dark.all():
        return ""
    band = is_far.argmax()
    return (
        f"has values from {own[band, 2]:g} to {own[band, 3]:g} where the training images have a "
        f"mean of {mean[band]:g} and a standard deviation of {std[band]:g}"
    )


def _refuse_mismatches(bands: Bands, data: Images, split: str) -> None:
    found = [bands.mismatch(x.dtype, x.num_bands, has_alpha=x.has_alpha) for x in data.facts]
    rows = zip(data.image_files, found, strict=True) if any(found) else ()
    refuse(
        f"Images of {split} have other bands or another type than the model. Convert or remove "
        "them. A new run can also choose bands that all images have, with data.bands:",
        [f"{file} {problem}" for file, problem in rows if problem],
        most=5,
    )


def _misfits(bands: Bands, data: Images) -> tuple[list[str], int]:
    """A line for each image in another range than the model's, and how many were compared."""
    if bands.is_rgb:
        levels = [_levels(own, bands.indices) for own in data.facts]
        found = [intensity.misfit(own, bands.intensity_range) for own in levels]
        count = sum(map(bool, levels))
    else:
        found = [_misfit(bands, _summaries(own, bands)) for own in data.facts]
        count = len(found)
    rows = zip(data.image_files, found, strict=True) if any(found) else ()
    return [f"{file} {problem}" for file, problem in rows if problem], count


def _advice(bands: Bands, data: Images) -> str:
    """What else to do about a split's images that are in another range than the model's."""
    if not bands.is_rgb:
        return "if that is how they should be, set data.check_intensity=False"
    levels = (_levels(own, bands.indices) for own in data.facts)
    return intensity.advice(own for own in levels if intensity.misfit(own, bands.intensity_range))


def _describe(count: int, dtype: str) -> str:
    return f"{count} band{'s' * (count != 1)} of {dtype}"
