"""Semantic correspondence: the points of one image, found on another object of the same kind."""

import contextlib
import dataclasses
import logging
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from freqjax import hosts, losses, ops
from freqjax.data import pipeline
from freqjax.data.correspondence.arrays import PairArrays
from freqjax.data.correspondence.augment import Augmentation
from freqjax.data.correspondence.layout import find_layout
from freqjax.data.correspondence.pair import Pair
from freqjax.data.correspondence.split import Example, PairSplit
from freqjax.data.record import DataRecord
from freqjax.data.sources import Reader
from freqjax.data.splits import Splits
from freqjax.data.tfds.correspondence import with_tfds
from freqjax.errors import InputError
from freqjax.models import ANCNet
from freqjax.reporting import correspondence as report
from freqjax.tasks.base import Batch, Details, Program, Stream, Task, Variables, loss_terms
from freqjax.tasks.correspondence.options import DataOptions, Inference, Loss
from freqjax.tasks.correspondence.predictor import Predictor, as_volume, forward
from freqjax.tasks.predicting import Network

_IMAGES = ("source", "target")
_TYPICAL_KEYPOINTS = 20
_log = logging.getLogger(__name__)


class Correspondence(Task[PairSplit]):
    """Finds the points of one image on another object of the same kind.

    The model is called as `model(source, target, train=)` on normalised [B, H, W, C]. It returns a
    score for each pair of cells, [B, Hs, Ws, Ht, Wt] or [B, Hs, Ws, Ht, Wt, 1]. An example is a
    dict of the images "source" and "target", and of "source_points" and "target_points" [N, 2].

    A user's loss is called as `loss(volume, batch)`, where `batch` has the padded points and their
    "valid" mask [B, N]. It returns a scalar or a dict of scalars.
    """

    name, main_metric = "correspondence", "pck"
    _crop_field = "size"
    options: ClassVar = {
        "augment": Augmentation,
        "loss": Loss,
        "inference": Inference,
        "data": DataOptions,
    }

    @classmethod
    def replace_augmentation(cls, augmentation: Any, transform: Any) -> Any:
        """Images are still stretched to one size."""
        return dataclasses.replace(super().replace_augmentation(augmentation, transform), crop=0)

    def _reader(self) -> Reader[PairSplit]:
        return with_tfds(Reader(find_layout, PairSplit, PairArrays), self.data_options.cache_dir)

    def _learn(self, splits: Splits[PairSplit]) -> DataRecord:
        splits.open_for_training()
        splits.begin_training()
        pairs = splits[self.data_options.train_split].pairs
        if 0 < self.data_options.max_keypoints < (most := max(len(pair.points) for pair in pairs)):
            raise InputError(
                f"A pair has {most} keypoints, over data.max_keypoints. Set that to 0."
            )
        names = tuple(sorted({pair.category for pair in pairs} - {""}))
        _log.info("%d training pairs, %d classes", len(pairs), len(names))
        return DataRecord(names)

    def data(self, split: str) -> PairSplit:
        """A split, prepared and checked."""
        return self.splits[split]

    def init(self, key: jax.Array) -> Variables:
        """Random variables."""
        images = jnp.zeros(self.blank_images(self.augmentation.size).shape)
        return self._init(key, images, images, train=True)

    def blank_example(self) -> Batch:
        """One row of a training batch."""
        blank, pair = self.blank_images((8, 8)), Pair("", Path(), Path(), np.full((1, 4), 4.0))
        image = np.zeros(blank.shape[1:], blank.dtype)
        cap = self.data_options.max_keypoints or _TYPICAL_KEYPOINTS
        augment = dataclasses.replace(self.augmentation, max_keypoints=cap, transform=None)
        example = augment(Example(image, image, pair), np.random.default_rng(0))
        return example | {"smoothing": np.int32(0)}

    def batches(
        self, stream: Stream, batch_size: int, start: int = 0, rows: Sequence[int] | None = None
    ) -> Generator[Batch, None, None]:
        """Training batches, each with the "smoothing" that is due at its place in the stream."""
        data, options = self.data(self.data_options.train_split), self.loss_options
        cap = self.data_options.max_keypoints or max(len(pair.points) for pair in data.pairs)
        changes = np.multiply(options.smoothing_milestones, stream.length)
        groups = [(data, dataclasses.replace(self.augmentation, max_keypoints=cap))]
        batches = pipeline.training_batches(
            groups, seed=stream.seed, batch_size=batch_size, start=start, rows=rows
        )
        with contextlib.closing(batches):
            for index, batch in enumerate(batches):
                positions = start + index * batch_size + np.array(rows or range(batch_size))
                phases = np.searchsorted(changes, positions, side="right")
                yield batch | {"smoothing": np.array(options.smoothing, np.int32)[phases]}

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[Batch, Variables]:
        """The weighted keypoint and orthogonal losses."""
        normalise, options = self.record.bands.normalise, self.loss_options
        images = [normalise(batch[name], None, batch.get(f"{name}_jitter")) for name in _IMAGES]
        scores, changed = self._train_apply(variables, key, *images, train=True)
        if options.function:
            return loss_terms(options.function(as_volume(scores), batch)), changed
        size, weight = self.augmentation.size, options.orthogonal
        distance, orthogonal = losses.keypoints(
            as_volume(scores),
            batch["source_points"],
            batch["target_points"],
            batch["valid"],
            source_size=size,
            target_size=size,
            smoothing=batch["smoothing"],
        )
        return {"keypoint": (1 - weight) * distance, "orthogonal": weight * orthogonal}, changed

    def predictor(self, variables: Variables, mesh: Mesh) -> Predictor:
        """A callable from two images to their matches."""
        options = self.inference
        size = options.size or self.augmentation.size
        return Predictor(
            self._matcher(),
            variables,
            self.record,
            mesh,
            options.batch_size,
            size,
            options.convention,
        )

    def _matcher(self) -> Any:
        if self.inference.matching == "head":
            return self.model
        if not isinstance(self.model, ANCNet):
            raise InputError("eval.matching=plain needs a freqjax.models.ANCNet; set it to head.")
        return self.model.clone(head=None, adapter=None)

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """PCK of the target's keypoints, transferred into the source."""
        data, predict = self.data(split), self.predictor(variables, mesh)
        alphas = sorted({report.ALPHA, *self.inference.alphas})
        history = self.splits.history
        own, examples = {}, ((e.source, e.target, (n, e)) for n, e in pipeline.own_examples(data))
        for (index, example), matches in hosts.stop_together(predict.stream(examples)):
            pair = example.pair
            values = report.pair_pck(example, matches.transfer(pair.points[:, 2:])[0], alphas)
            unseen = history.complete and history.trained_on.isdisjoint(data.identities(pair))
            own[index] = report.PairScore(pair.category, unseen, values)
        scores = {index: score for part in hosts.gather(own) for index, score in part.items()}
        details = Details({n: score.pck[data.protocol].mean() for n, score in scores.items()})
        protocol = {
            "name": data.protocol,
            "reference": report.PROTOCOLS[data.protocol],
            "alpha": report.ALPHA,
            "pairs": str(data.source),
            "size": predict.size,
            "matching": self.inference.matching,
            "convention": self.inference.convention,
        }
        return report.summarise(list(scores.values()), data.protocol, alphas) | {
            "protocol": protocol,
            "details": details,
        }

    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """At the size of inference."""
        height, width = self.inference.size or self.augmentation.size
        if size not in ((), (height, width)):
            raise InputError(
                f"predict stretches images to {(height, width)}, so a program of {size} would "
                f"match them differently. Drop --size, or add --config.eval.size={size[0]},"
                f"{size[1]}."
            )

        def match(source: jax.Array, target: jax.Array) -> dict[str, jax.Array]:
            """`source` and `target` are stretched to this size.

            `volume` scores each source cell with each target cell. `flow` is the (dx, dy) from each
            target pixel to its match in the source, with its `confidence`.

            Up to rounding, they are those of `freqjax predict` for two images of this very size.
            It stretches any others with antialiasing, and gives the flow in their own pixels.
            """
            volume = forward(Network(self._matcher(), self.record.bands), variables, source, target)
            flow, confidence = ops.dense_flow(
                volume, source_size=(height, width), target_size=(height, width)
            )
            return {"volume": volume, "flow": flow, "confidence": confidence}

        return match, dict.fromkeys(_IMAGES, self.blank_images((height, width), batch_size))
