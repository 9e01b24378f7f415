"""Semantic correspondence as the engine and the commands see it."""

import collections
import contextlib
import logging
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax import hosts, losses, ops
from freqjax.data import colour, pipeline
from freqjax.data.correspondence.augment import Augmentation
from freqjax.data.correspondence.layout import find_layout
from freqjax.data.correspondence.pair import Pair
from freqjax.data.correspondence.split import Example, PairSplit
from freqjax.errors import InputError
from freqjax.layers import ANCHead
from freqjax.models import Adapter, ANCNet, ResNet
from freqjax.settings import Schema
from freqjax.tasks.base import BaseTask, Details, Program, Variables, stated
from freqjax.tasks.correspondence import report, schema
from freqjax.tasks.correspondence.predictor import Predictor, forward
from freqjax.tasks.display import Legend
from freqjax.tasks.history import NEW_MODEL, History
from freqjax.tasks.splits import Splits

_IMAGES = ("source", "target")
_log = logging.getLogger(__name__)


class CorrespondenceTask(BaseTask):
    """Finds the points of one image on another object of the same kind."""

    SCHEMA: ClassVar[Schema] = schema.SCHEMA
    main_metric = "pck"
    table = staticmethod(report.table)

    def __init__(self, config: ConfigDict, class_names: tuple[str, ...]) -> None:
        """The model does not depend on the classes."""
        super().__init__(config, class_names)
        sizes, milestones = config.loss.smoothing, config.loss.smoothing_milestones
        if len(sizes) != len(milestones) + 1 or list(milestones) != sorted(milestones):
            raise InputError(
                f"loss.smoothing_milestones {milestones} must rise, and have one entry fewer than "
                f"loss.smoothing {sizes}."
            )
        if isinstance(self.backbone, ResNet):
            self.backbone = self.backbone.clone(num_stages=3)
        self._cell = getattr(self.backbone, "PATCH", 16)
        for key in ("augment.size", "eval.size"):
            if any(side % self._cell for side in config[key]):
                raise InputError(
                    f"Each side of {key} must be a multiple of {self._cell}, got {config[key]}."
                )
        options, dtype = config.model, self.backbone.dtype
        self.model = ANCNet(
            self.backbone,
            ANCHead(options.variant, options.symmetric, options.self_similarity, dtype),
            Adapter(options.adapter_features, dtype=dtype) if options.adapter_features else None,
        )

    @staticmethod
    def open_splits(options: ConfigDict, history: History) -> Splits[PairSplit]:
        """Pairs of images."""
        return Splits(options, find_layout, PairSplit, history)

    @classmethod
    def for_training(cls, config: ConfigDict, history: History = NEW_MODEL) -> Self:
        """Checks both splits."""
        splits = cls.open_splits(config.data, history)
        splits.open_for_training()
        splits.begin_training()
        data = splits[config.data.train_split]
        if 0 < config.data.max_keypoints < (most := max(len(pair.points) for pair in data.pairs)):
            raise InputError(
                f"A pair has {most} keypoints, over data.max_keypoints. Set that to 0."
            )
        names = tuple(sorted({pair.category for pair in data.pairs} - {""}))
        task = cls(config, names)
        task.splits = splits
        if splits.validation:
            task.data(splits.validation)
        _log.info("%d training pairs, %d classes", len(data), len(names))
        return task

    @classmethod
    def without_data(cls, config: ConfigDict) -> Self:
        """The model has no classes."""
        return cls(config, ())

    def blank_example(self) -> dict[str, Any]:
        """One row of a training batch."""
        image, pair = np.zeros((8, 8, 3), np.uint8), Pair("", Path(), Path(), np.zeros((1, 4)))
        augment = Augmentation(stated(self.config, "data.max_keypoints", 20), **self.config.augment)
        example = augment(Example(image, image, pair), np.random.default_rng(0))
        return example | {"smoothing": np.int32(0)}

    def init(self, key: jax.Array) -> Variables:
        """Random variables."""
        images = jnp.zeros((1, 2 * self._cell, 2 * self._cell, 3))
        return dict(self.model.init(key, images, images, train=False))

    def batches(
        self, batch_size: int, start: int, rows: Sequence[int] | None = None
    ) -> Generator[dict[str, np.ndarray], None, None]:
        """Training batches, each with the "smoothing" that is due at its place in the stream."""
        data, config = self.data(self.config.data.train_split), self.config
        cap = config.data.max_keypoints or max(len(pair.points) for pair in data.pairs)
        changes = np.multiply(
            config.loss.smoothing_milestones, config.train.steps * config.train.batch_size
        )
        stream = pipeline.training_batches(
            [(data, Augmentation(cap, **config.augment))],
            seed=config.seed,
            batch_size=batch_size,
            start=start,
            rows=rows,
        )
        with contextlib.closing(stream):
            for index, batch in enumerate(stream):
                positions = start + index * batch_size + np.array(rows or range(batch_size))
                phases = np.searchsorted(changes, positions, side="right")
                yield batch | {"smoothing": np.array(config.loss.smoothing, np.int32)[phases]}

    def loss(
        self, variables: Variables, batch: dict[str, jax.Array], key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """The weighted keypoint and orthogonal losses, and the new statistics."""
        images = [batch[name] for name in _IMAGES]
        if self.config.augment.colour_jitter:
            images = [colour.apply_jitter(batch[name], batch[f"{name}_jitter"]) for name in _IMAGES]
        volume, changed = self.model.apply(
            variables,
            *map(colour.normalise, images),
            train=True,
            mutable=["batch_stats"],
            rngs={"dropout": key},
        )
        size, weight = self.config.augment.size, self.config.loss.orthogonal
        distance, orthogonal = losses.keypoints(
            volume,
            batch["source_points"],
            batch["target_points"],
            batch["valid"],
            source_size=size,
            target_size=size,
            smoothing=batch["smoothing"],
        )
        terms = {"keypoint": (1 - weight) * distance, "orthogonal": weight * orthogonal}
        return terms, dict(changed)

    def predictor(self, variables: Variables, mesh: Mesh) -> Predictor:
        """A callable from two images to their matches."""
        return Predictor(self._matcher(), variables, self.config, self.class_names, mesh)

    def _matcher(self) -> ANCNet:
        return ANCNet(self.backbone, None) if self.config.eval.matching == "plain" else self.model

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """PCK of the target's keypoints, transferred into the source."""
        data, predict = self.data(split), self.predictor(variables, mesh)
        alphas = sorted({report.ALPHA, *self.config.eval.alphas})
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
            "matching": self.config.eval.matching,
            "convention": self.config.eval.convention,
        }
        return report.summarise(list(scores.values()), data.protocol, alphas) | {
            "protocol": protocol,
            "details": details,
        }

    def picture(
        self, variables: Variables, mesh: Mesh, split: str, indices: Sequence[int]
    ) -> Image.Image:
        """Some pairs with their transferred keypoints."""
        data, predict = self.data(split), self.predictor(variables, mesh)
        examples = [data[index] for index in indices]
        moved = [predict(e.source, e.target).transfer(e.pair.points[:, 2:])[0] for e in examples]
        return report.picture(examples, moved)

    def class_counts(self) -> tuple[str, dict[str, int]]:
        """Pairs of each class."""
        pairs = self.data(self.config.data.train_split).pairs
        return "pairs", collections.Counter(sorted(pair.category or "(none)" for pair in pairs))

    def draw_examples(self, examples: Sequence[dict[str, Any]]) -> tuple[list[Image.Image], Legend]:
        """Lines join the matching points."""
        return [
            report.match_lines(
                [e[name] for name in _IMAGES],
                [e[f"{name}_points"][e["valid"]] for name in _IMAGES],
                256,
            )
            for e in examples
        ], ()

    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """At the size of inference."""
        height, width = self.config.eval.size or self.config.augment.size
        if size not in ((), (height, width)):
            raise InputError(
                f"predict stretches images to {(height, width)}, so a program of {size} would "
                f"match them differently. Drop --size, or add --config.eval.size={size[0]},"
                f"{size[1]}."
            )

        def match(source: jax.Array, target: jax.Array) -> dict[str, jax.Array]:
            """`source` and `target` are RGB, stretched to this size.

            `volume` scores each source cell with each target cell. `flow` is the (dx, dy) from each
            target pixel to its match in the source, with its `confidence`.

            Up to rounding, they are those of `freqjax predict` for two images of this very size.
            It stretches any others with antialiasing, and gives the flow in their own pixels.
            """
            volume = forward(self._matcher(), variables, source, target)
            flow, confidence = ops.dense_flow(
                volume, source_size=(height, width), target_size=(height, width)
            )
            return {"volume": volume, "flow": flow, "confidence": confidence}

        return match, dict.fromkeys(
            _IMAGES, jax.ShapeDtypeStruct((batch_size, height, width, 3), jnp.uint8)
        )

    def data(self, name: str) -> PairSplit:
        """A split, prepared and checked."""
        return self.splits[name]
