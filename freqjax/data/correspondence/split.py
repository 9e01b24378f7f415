"""A split of pairs. TFDS holds each image once, however many pairs it is in."""

import copy
import dataclasses
import functools
import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow_datasets as tfds

from freqjax.data import cache, digests
from freqjax.data.bands import Bands
from freqjax.data.correspondence.lists import read_csv
from freqjax.data.correspondence.pair import Pair, outside
from freqjax.data.correspondence.spair import read_spair
from freqjax.data.geometry import flip
from freqjax.data.images import Facts, read_image
from freqjax.errors import InputError, refuse


class PairImages(cache.Builder):
    """Checks and stores images. The metadata's "images" has each one's facts and digest."""

    VERSION = tfds.core.Version("2.0.0")

    def __init__(self, *, files: Sequence[Path], **options: Any) -> None:
        """`options` are those of every TFDS builder."""
        self._files = files
        super().__init__(**options)

    def _features(self) -> dict[str, Any]:
        return {"image": tfds.features.Image()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        images, problems = [], []
        for index, result in enumerate(cache.in_threads(read_image, self._files)):
            if isinstance(result, str):
                problems.append(result)
                continue
            data, facts = result
            images.append((facts, hashlib.sha256(data).hexdigest()[:16]))
            yield index, {"image": io.BytesIO(data)}
        refuse("Some images cannot be used:", problems)
        self.info.metadata["images"] = images


@dataclasses.dataclass(frozen=True)
class Example:
    """`source` and `target` [H, W, C] and their `pair`, mirrored if its list asks."""

    source: np.ndarray
    target: np.ndarray
    pair: Pair

    def mirrored(self, axis: int = 1) -> "Example":
        """Flips both images and their points: left to right, or along `axis` 0 top to bottom.

        The box is left as it is, since only its size is used.
        """
        points, columns = self.pair.points.copy(), slice(1 - axis, None, 2)
        points[:, columns] = (self.source.shape[axis], self.target.shape[axis]) - points[:, columns]
        pair = dataclasses.replace(self.pair, points=points)
        return Example(flip(self.source, axis), flip(self.target, axis), pair)


class PairSplit:
    """Random access to decoded pairs. The TFDS copy is prepared on first use.

    Attributes:
        source: The list.
        pairs: What it holds.
        protocol: The name of its data set's standard PCK.
        bands: How its images are read.
    """

    bands: Bands = Bands()
    skipped: Sequence[str] = ()

    def __init__(self, root: Path, source: Path, *, cache_dir: str = "") -> None:
        """`source` is what `find_layout` found in `root`."""
        listing = (
            read_spair(source) if source.parent.parent.name == "Layout" else read_csv(root, source)
        )
        self.source: Path | str = source
        self.pairs, self.protocol = listing.pairs, listing.protocol
        if not self.pairs:
            raise InputError(f"{source} lists no pair; add some below its header.")
        files = sorted({file for pair in self.pairs for file in (pair.source, pair.target)})
        builder = functools.partial(PairImages, files=files)
        records = cache.prepare(
            builder, origin=f"the images of {source}", files=files, settings=(), cache_dir=cache_dir
        )
        self._open(records, files)

    def _open(self, records: Any, files: Sequence[Path]) -> None:
        """`records` has the "metadata" that `PairImages` describes, in the order of `files`."""
        self._records = records
        self._positions = {file: index for index, file in enumerate(files)}
        self._facts = dict(zip(files, self._records.metadata["images"], strict=True))
        self._check_points()

    def __len__(self) -> int:
        """The number of pairs."""
        return len(self.pairs)

    def __getitem__(self, index: int) -> Example:
        """One pair at its original sizes."""
        pair = self.pairs[index]
        source, target = (
            self.bands.decode(self._records[self._positions[file]]["image"])
            for file in (pair.source, pair.target)
        )
        example = Example(source, target, pair)
        return example.mirrored() if pair.mirrored else example

    @property
    def names(self) -> list[str]:
        """For each pair, the digests of its two files' bytes."""
        return [
            " ".join(sorted(self._facts[file][1] for file in (p.source, p.target)))
            for p in self.pairs
        ]

    @property
    def digests(self) -> list[str]:
        """For each pair, a digest that it shares with its reverse and its copies."""
        return [digests.of_value(sorted(self._pixel_digests(pair))) for pair in self.pairs]

    @property
    def label_digests(self) -> list[str]:
        """A digest of each pair's direction and annotations."""

        def labels(pair: Pair) -> tuple[Any, ...]:
            box = None if pair.box is None else pair.box.tolist()
            points = sorted(pair.points.tolist())
            return self._pixel_digests(pair), points, box, pair.category, pair.mirrored

        return [digests.of_value(labels(pair)) for pair in self.pairs]

    @property
    def image_keys(self) -> set[str]:
        """The `identities` of all pairs."""
        return {key for pair in self.pairs for key in self.identities(pair)}

    @property
    def groups(self) -> list[str]:
        """Each pair's cell in the list's split column. A blank one is for training."""
        return [pair.split or "train" for pair in self.pairs]

    @property
    def labelled(self) -> np.ndarray:
        """Every pair has keypoints."""
        return np.ones(len(self), bool)

    @property
    def facts(self) -> list[Facts]:
        """The facts of each image, once however many pairs it is in."""
        files = {file for pair in self.pairs for file in (pair.source, pair.target)}
        return [Facts(*self._facts[file][0]) for file in sorted(files)]

    @property
    def image_files(self) -> list[str]:
        """What to call each image of `facts` in a message."""
        files = {file for pair in self.pairs for file in (pair.source, pair.target)}
        return [str(file) for file in sorted(files)]

    def identities(self, pair: Pair) -> set[str]:
        """What identifies a pair's images anywhere: digests of pixels and bytes, and VOC ids."""
        files = pair.source, pair.target
        voc_ids = {file.stem for file in files if re.fullmatch(r"20\d\d_\d{6}", file.stem)}
        return voc_ids | {*self._pixel_digests(pair), *(self._facts[file][1] for file in files)}

    def subset(self, chosen: np.ndarray) -> Self:
        """The pairs where `chosen` is true."""
        part = copy.copy(self)
        part.pairs = [self.pairs[index] for index in np.flatnonzero(chosen)]
        return part

    def _pixel_digests(self, pair: Pair) -> list[str]:
        return [Facts(*self._facts[file][0]).digest for file in (pair.source, pair.target)]

    def _check_points(self) -> None:
        problems = []
        for pair in self.pairs:
            for file, points in zip(
                (pair.source, pair.target), np.hsplit(pair.points, 2), strict=True
            ):
                height, width = self._facts[file][0][:2]
                if (strays := outside(points, height, width)).any():
                    problems.append(
                        f"{pair.origin}: {points[strays][0].tolist()} in the "
                        f"{width}x{height} {file.name}"
                    )
        refuse(
            "Keypoints lie outside their images. Give (x, y) in the upright image's pixels:",
            problems,
        )
        if all(pair.points.max() <= 1 for pair in self.pairs):
            raise InputError(
                f"Every keypoint in {self.source} is at most 1. Give pixels, not fractions."
            )
