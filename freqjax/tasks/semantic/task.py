"""Semantic segmentation as the engine and the commands see it."""

import dataclasses
import functools
import logging
from collections.abc import Generator, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax import hosts, losses
from freqjax.data import colour, pipeline
from freqjax.data.semantic.augment import Augmentation
from freqjax.data.semantic.classes import means_no_object
from freqjax.data.semantic.layout import find_layout
from freqjax.data.semantic.split import VOID, Example, SemanticSplit
from freqjax.errors import InputError, refuse
from freqjax.metrics import Confusion, boundary_confusion
from freqjax.settings import Schema
from freqjax.tasks.base import (
    BaseTask,
    Details,
    Program,
    Variables,
    check_class_count,
    stated,
)
from freqjax.tasks.display import Legend
from freqjax.tasks.history import NEW_MODEL, History
from freqjax.tasks.semantic import report, schema
from freqjax.tasks.semantic.network import check_grc_grid, make_segmenter
from freqjax.tasks.semantic.predictor import Predictor, forward
from freqjax.tasks.semantic.program import make_program
from freqjax.tasks.semantic.views import Protocol
from freqjax.tasks.splits import Splits

_UNUSABLE = "The data cannot be used as it is:"
_log = logging.getLogger(__name__)


class SemanticTask(BaseTask):
    """Labels each pixel."""

    SCHEMA: ClassVar[Schema] = schema.SCHEMA
    main_metric = "miou"
    table = staticmethod(report.table)

    def __init__(
        self,
        config: ConfigDict,
        class_names: tuple[str, ...],
        *,
        palette: Sequence[Sequence[int]] = (),
        white_foreground: bool = False,
    ) -> None:
        """With `white_foreground`, the mask value 255 is class 1. `palette` is training's."""
        super().__init__(config, class_names)
        self.model_facts = {
            "white_foreground": white_foreground,
            "palette": [list(entry) for entry in palette],
        }
        self.model = make_segmenter(config.model, self.backbone, len(class_names))
        if config.model.backbone.grc_stages:
            check_grc_grid(self.backbone, config.augment.crop_size)
        self._protocol = Protocol.of(config)
        self.class_weights = config.loss.class_weights or (1.0,) * len(class_names)
        if len(self.class_weights) != len(class_names):
            raise InputError(
                f"loss.class_weights has {len(self.class_weights)} entries for "
                f"{len(class_names)} classes."
            )
        if not config.loss.cross_entropy and not config.loss.dice:
            raise InputError("loss.cross_entropy and loss.dice are both 0; raise one.")

    @staticmethod
    def open_splits(options: ConfigDict, history: History) -> Splits[SemanticSplit]:
        """Images and masks."""
        keys = options.image_key, options.mask_key
        find = functools.partial(find_layout, cache_dir=options.cache_dir, keys=keys)
        read = functools.partial(
            SemanticSplit,
            ignore_label=options.ignore_label,
            reduce_zero_label=options.reduce_zero_label,
        )
        return Splits(options, find, read, history)

    @classmethod
    def for_training(cls, config: ConfigDict, history: History = NEW_MODEL) -> Self:
        """Takes the classes from the data, and checks the training and validation splits."""
        splits = cls.open_splits(config.data, history)
        sources = splits.open_for_training()
        names = config.data.class_names or sources[0].listed_classes
        if is_binary := sources[0].is_black_and_white() and len(names) in (0, 2):
            _log.info("The masks are black and white, so values above 127 are read as class 1")
            sources = [source.with_white_foreground() for source in sources]
        pixels = sources[0].class_pixels()
        listed, names = names, names or sources[0].numbered_classes()
        refuse(
            _UNUSABLE, [problem for source in sources for problem in source.problems(len(names))]
        )
        check_class_count(config, names)
        _check_ignored(config.data, sources[0], listed)
        if len(pixels) < 2:
            raise InputError(
                f"The training masks hold one class only, apart from data.ignore_label="
                f"{config.data.ignore_label}. If that value is an object, save it as its class."
            )
        splits.begin_training()
        task = cls(config, names, white_foreground=is_binary)
        task.splits, data = splits, splits[config.data.train_split]
        task._balance(pixels)
        task.model_facts["palette"] = sources[0].palette
        if splits.validation:
            task.data(splits.validation)
        _log.info("%d training images, %d classes", len(data), len(names))
        return task

    @classmethod
    def without_data(cls, config: ConfigDict) -> Self:
        """Classes that the config names or counts."""
        listed = len(config.data.class_names or config.loss.class_weights)
        return cls(config, ("",) * (listed or stated(config, "data.num_classes", 20)))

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
            both = losses.segmentation(
                coarse, labels, ignore_label=VOID, class_weights=self.class_weights
            )
            for kind, term in zip(("cross_entropy", "dice"), both, strict=True):
                if options[kind]:
                    terms[prefix + kind] = weight * options[kind] * term
        return terms, dict(changed)

    def predictor(self, variables: Variables, mesh: Mesh) -> Predictor:
        """A callable from images to labels."""
        return Predictor(self.model, variables, self.config, self.class_names, mesh)

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """Scores each example of a split once, at its original resolution."""
        data, predict = self.data(split), self.predictor(variables, mesh)
        shapes = [self._protocol.tile_shapes((image.height, image.width)) for image in data.facts]
        examples = ((e.image, (n, e.labels)) for n, e in pipeline.own_examples(data, shapes))
        count = len(self.class_names)
        areas, rims, qualities = Confusion.empty(count), Confusion.empty(count + 1), {}
        for (index, labels), predicted in hosts.stop_together(predict.stream(examples)):
            single = Confusion.of(labels, predicted, num_classes=count, ignore_label=VOID)
            qualities[index] = single.pixel_accuracy() if single.counts.any() else 1.0
            areas += single
            rims += boundary_confusion(labels, predicted, num_classes=count, ignore_label=VOID)
        *counts, shares = zip(*hosts.gather((areas, rims, qualities)), strict=True)
        confusion, rims = (sum(parts[1:], parts[0]) for parts in counts)
        qualities = {index: value for share in shares for index, value in share.items()}
        return {
            "num_examples": len(qualities),
            **report.summarise(confusion, rims, self.class_names, data.ignored_class),
            "protocol": dataclasses.asdict(self._protocol),
            "details": Details(qualities, (confusion.counts, self.class_names)),
        }

    def picture(
        self, variables: Variables, mesh: Mesh, split: str, indices: Sequence[int]
    ) -> Image.Image:
        """Some examples above their labels and predictions."""
        examples = list(map(self.data(split).__getitem__, indices))
        predictions = self.predictor(variables, mesh)([example.image for example in examples])
        return report.picture(examples, predictions, self.class_names)

    def class_counts(self) -> tuple[str, dict[str, int]]:
        """Pixels of each class, held-out images included."""
        pixels = self.data(self.config.data.train_split).class_pixels()
        return "pixels", {
            f"{n} {name}": pixels.get(n, 0) for n, name in enumerate(self.class_names)
        }

    def class_remarks(self) -> dict[str, str]:
        """Says which class `data.ignore_label` takes out."""
        data = self.data(self.config.data.train_split)
        remark = (
            f"ignored by data.ignore_label: its {data.ignored_pixels():,} pixels are neither "
            "trained on nor scored"
        )
        rows = enumerate(self.class_counts()[1])
        return {row: remark for n, row in rows if n == data.ignored_class}

    def draw_examples(self, examples: Sequence[dict[str, Any]]) -> tuple[list[Image.Image], Legend]:
        """Void and padding are dark."""
        panels = [
            report.blend(e["image"], e["labels"], len(self.class_names), 256) for e in examples
        ]
        return panels, report.legend([e["labels"] for e in examples], self.class_names)

    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """By default of one window's size, or else of the training crop's."""
        network = functools.partial(forward, self.model, variables)
        return make_program(
            network, self._protocol, self.config.augment.crop_size, size, batch_size
        )

    def data(self, name: str) -> SemanticSplit:
        """A split, prepared and checked against the classes."""
        data = self.splits[name]
        data = data.with_white_foreground() if self.model_facts["white_foreground"] else data
        listed = self.config.data.class_names or data.listed_classes
        is_numbered = self.class_names == tuple(map(str, range(len(listed))))
        if listed and listed != self.class_names and not is_numbered:
            raise InputError(
                f"The model knows the classes {self.class_names}, but the data lists {listed}. "
                "Mend classes.txt or, if the indices do agree, set data.class_names."
            )
        problems = data.problems(len(self.class_names))
        refuse(_UNUSABLE, problems or data.palette_problems(self.model_facts["palette"]))
        if not data.labelled.any():
            raise InputError(
                f"Every pixel of the split {name!r} is ignored, as in {data.names[0]}. Label its "
                "masks, or check data.ignore_label."
            )
        return data

    def _balance(self, pixels: dict[int, int]) -> None:
        """Scales each class's weight by share ** -class_balance, to a mean of 1 over pixels."""
        power = self.config.loss.class_balance
        shares = {label: count / sum(pixels.values()) for label, count in pixels.items()}
        mean = sum(share ** (1 - power) for share in shares.values())
        self.class_weights = tuple(
            weight * shares.get(label, 1.0) ** -power / mean
            for label, weight in enumerate(self.class_weights)
        )


def _check_ignored(options: ConfigDict, data: SemanticSplit, listed: Sequence[str]) -> None:
    """Refuses options that would take a `listed` class out unasked, or shift the names."""
    if listed and options.reduce_zero_label:
        lists_zero = means_no_object(listed[0]) and len(listed) - 1 not in data.class_pixels()
        if lists_zero or (data.has_colours and listed == data.listed_classes):
            raise InputError(
                f"The classes begin with {listed[0]!r} for the value 0, so data.reduce_zero_label "
                "would give each class the name before its own. Unset it, and set "
                "data.ignore_label=0; or name only the other classes in data.class_names."
            )
    if not 0 <= data.ignored_class < len(listed):
        return
    name = listed[data.ignored_class]
    if not means_no_object(name) and name != options.ignore_class:
        raise InputError(
            f"data.ignore_label={options.ignore_label} is the listed class {name!r}, which would "
            "be neither trained on nor scored. Set it to the value of unlabelled pixels, or to "
            f"65535 if there are none. To ignore that class, set data.ignore_class={name!r}."
        )
    _log.info("The class %r is ignored, as data.ignore_label is %d", name, options.ignore_label)
