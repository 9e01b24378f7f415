"""Semantic segmentation as the engine and the commands see it."""

import dataclasses
import logging
from collections.abc import Generator, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax import hosts, losses, ops
from freqjax.data import colour, pipeline
from freqjax.data.geometry import Augmentation
from freqjax.data.semantic import VOID, Example, SemanticSplit
from freqjax.errors import InputError
from freqjax.metrics import Confusion
from freqjax.settings import Schema
from freqjax.tasks.base import BaseTask, Variables, check_class_count, stated
from freqjax.tasks.display import spaced_indices
from freqjax.tasks.semantic import report, schema
from freqjax.tasks.semantic.network import check_grc_grid, make_segmenter
from freqjax.tasks.semantic.predictor import Predictor
from freqjax.tasks.semantic.views import Protocol

_log = logging.getLogger(__name__)


class SemanticTask(BaseTask):
    """Labels each pixel."""

    SCHEMA: ClassVar[Schema] = schema.SCHEMA
    main_metric = "miou"
    table = staticmethod(report.table)

    def __init__(self, config: ConfigDict, class_names: tuple[str, ...]) -> None:
        """A task whose classes are known, as they are from a checkpoint."""
        super().__init__(config, class_names)
        self.model = make_segmenter(config.model, self.backbone, len(class_names))
        check_grc_grid(self.backbone, config.augment.crop_size)
        self._protocol = Protocol.of(config)
        self.class_weights = config.loss.class_weights or (1.0,) * len(class_names)
        self._splits: dict[str, SemanticSplit] = {}
        if len(self.class_weights) != len(class_names):
            raise InputError(
                f"loss.class_weights has {len(self.class_weights)} entries for "
                f"{len(class_names)} classes."
            )
        if not config.loss.cross_entropy and not config.loss.dice:
            raise InputError("loss.cross_entropy and loss.dice are both 0; raise one.")

    @classmethod
    def for_training(cls, config: ConfigDict) -> Self:
        """Takes the classes from the data, and checks the training and validation splits."""
        data = _open(config.data, config.data.train_split)
        pixels = data.class_pixels()
        names = config.data.class_names or data.listed_classes or data.numbered_classes()
        check_class_count(config, names)
        data.check_labels(len(names))
        if len(pixels) < 2:
            raise InputError(
                f"The training masks hold one class only, apart from data.ignore_label="
                f"{config.data.ignore_label}. If that value is the foreground, save it as 1."
            )
        task = cls(config, names)
        task._splits[config.data.train_split] = data
        task._balance(pixels)
        if config.data.val_split:
            task.data(config.data.val_split)
        _log.info("%d training images, %d classes", len(data), len(names))
        return task

    @classmethod
    def without_data(cls, config: ConfigDict) -> Self:
        """Classes that the config names or counts."""
        count = len(config.data.class_names or config.loss.class_weights) or stated(
            config, "data.num_classes", 20
        )
        return cls(config, ("",) * count)

    def blank_example(self) -> dict[str, Any]:
        """One row of a training batch."""
        example = Example("", np.zeros((8, 8, 3), np.uint8), np.zeros((8, 8), np.int32))
        return Augmentation(**self.config.augment)(example, np.random.default_rng(0))

    def init(self, key: jax.Array) -> Variables:
        """Random variables."""
        images = jnp.zeros((1, *self.config.augment.crop_size, 3))
        return dict(self.model.init(key, images, train=False))

    def batches(
        self, batch_size: int, start: int, rows: Sequence[int] | None = None
    ) -> Generator[dict[str, np.ndarray], None, None]:
        """Augmented training batches, from position `start` of the stream."""
        return pipeline.training_batches(
            [(self.data(self.config.data.train_split), Augmentation(**self.config.augment))],
            seed=self.config.seed,
            batch_size=batch_size,
            start=start,
            rows=rows,
        )

    def loss(
        self, variables: Variables, batch: dict[str, jax.Array], key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """The weighted terms of each head, at the labels' size, and the new statistics."""
        images, labels, options = batch["image"], batch["labels"], self.config.loss
        if "jitter" in batch:
            images = colour.apply_jitter(images, batch["jitter"])
        outputs, changed = self.model.apply(
            variables,
            colour.normalise(images, batch["extent"]),
            train=True,
            rngs={"dropout": key},
            mutable=["batch_stats"],
        )
        terms = {}
        for name, coarse in outputs.items():
            prefix, weight = ("", 1.0) if name == "logits" else ("aux_", options.aux)
            logits = ops.resize(coarse, labels.shape[1:])
            if options.cross_entropy:
                term = losses.cross_entropy(
                    logits, labels, ignore_label=VOID, class_weights=self.class_weights
                )
                terms[f"{prefix}cross_entropy"] = weight * options.cross_entropy * term
            if options.dice:
                term = losses.dice(logits, labels, ignore_label=VOID)
                terms[f"{prefix}dice"] = weight * options.dice * term
        return terms, dict(changed)

    def predictor(self, variables: Variables, mesh: Mesh) -> Predictor:
        """A callable from images to labels."""
        return Predictor(self.model, variables, self.config, self.class_names, mesh)

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """Scores each example of a split once, at its original resolution."""
        examples = pipeline.own_examples(self.data(split))
        stream = self.predictor(variables, mesh).stream((e.image, e.labels) for e in examples)
        num_classes = len(self.class_names)
        confusion, count = Confusion.empty(num_classes), 0
        for labels, predicted in stream:
            confusion += Confusion.of(labels, predicted, num_classes=num_classes, ignore_label=VOID)
            count += 1
        confusions, counts = zip(*hosts.gather((confusion, count)), strict=True)
        confusion = sum(confusions[1:], confusions[0])
        void_class = self.config.data.ignore_label - self.config.data.reduce_zero_label
        return {
            "num_examples": sum(counts),
            **report.summarise(confusion, self.class_names, void_class),
            "protocol": dataclasses.asdict(self._protocol),
        }

    def picture(self, variables: Variables, mesh: Mesh, split: str) -> Image.Image:
        """A few evenly spaced examples beside their labels and predictions."""
        data = self.data(split)
        examples = [data[index] for index in spaced_indices(len(data))]
        predictions = self.predictor(variables, mesh)([example.image for example in examples])
        return report.picture(examples, predictions, self.class_names)

    def data(self, name: str) -> SemanticSplit:
        """A split, prepared and checked against the classes."""
        if name not in self._splits:
            data = _open(self.config.data, name)
            listed = self.config.data.class_names or data.listed_classes
            if listed and listed != self.class_names:
                raise InputError(
                    f"The model knows the classes {self.class_names}, but the data lists {listed}. "
                    "Mend classes.txt or, if the indices do agree, set data.class_names."
                )
            data.check_labels(len(self.class_names))
            self._splits[name] = data
        return self._splits[name]

    def _balance(self, pixels: dict[int, int]) -> None:
        """Scales each class's weight by share ** -class_balance, to a mean of 1 over pixels."""
        power = self.config.loss.class_balance
        shares = {label: count / sum(pixels.values()) for label, count in pixels.items()}
        mean = sum(share ** (1 - power) for share in shares.values())
        self.class_weights = tuple(
            weight * shares.get(label, 1.0) ** -power / mean
            for label, weight in enumerate(self.class_weights)
        )


def _open(options: ConfigDict, split: str) -> SemanticSplit:
    return SemanticSplit(
        options.path,
        split,
        cache_dir=options.cache_dir,
        ignore_label=options.ignore_label,
        reduce_zero_label=options.reduce_zero_label,
    )
