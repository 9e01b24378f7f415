"""Semantic segmentation: a class for each pixel."""

import dataclasses
import functools
import logging
from collections.abc import Generator, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from freqjax import hosts, losses, ops
from freqjax.data import pipeline
from freqjax.data.labels import MAX_LABEL
from freqjax.data.record import DataRecord
from freqjax.data.semantic import checks
from freqjax.data.semantic.arrays import SemanticArrays
from freqjax.data.semantic.augment import Augmentation
from freqjax.data.semantic.layout import find_layout
from freqjax.data.semantic.split import VOID, Example, SemanticSplit
from freqjax.data.sources import Reader
from freqjax.data.splits import Splits
from freqjax.errors import InputError
from freqjax.metrics import Confusion, boundary_confusion
from freqjax.models import Segmenter
from freqjax.reporting.semantic import summarise
from freqjax.tasks.base import Batch, Details, Program, Stream, Task, Variables, loss_terms
from freqjax.tasks.predicting import Network
from freqjax.tasks.semantic.options import DataOptions, Inference, Loss
from freqjax.tasks.semantic.predictor import Predictor, forward, named_outputs
from freqjax.tasks.semantic.program import make_program
from freqjax.tasks.semantic.views import Tiling

_log = logging.getLogger(__name__)


class Semantic(Task[SemanticSplit]):
    """Labels each pixel.

    The model is called as `model(images, train=)` on normalised [B, H, W, C]. It returns logits
    [B, h, w, K], or a dict with "logits" and perhaps "aux_logits". An example is a dict of "image"
    [H, W, C] and "labels" [H, W].

    A user's loss is called as `loss(logits, labels)` on [B, H, W, K] and [B, H, W], where ignored
    pixels are -1. It returns a scalar, a dict of scalars, or [B, H, W], which is averaged over the
    other pixels.
    """

    name, main_metric = "semantic", "miou"
    options: ClassVar = {
        "augment": Augmentation,
        "loss": Loss,
        "inference": Inference,
        "data": DataOptions,
    }
    _pixel_shares: dict[int, float] | None = None

    @classmethod
    def replace_augmentation(cls, augmentation: Any, transform: Any) -> Any:
        """Only the crop stays random."""
        replaced = super().replace_augmentation(augmentation, transform)
        return dataclasses.replace(replaced, scale_range=(1.0, 1.0), max_class_share=1.0)

    def _reader(self) -> Reader[SemanticSplit]:
        options = self.data_options
        if options.ignore_label < 0 and any(
            isinstance(x, str) and x for x in (self.train, self.val)
        ):
            raise InputError(
                "Mask files hold no negative values, so data.ignore_label cannot be one."
            )
        keys, globs = (options.image_key, options.mask_key), (options.image_glob, options.mask_glob)
        return Reader(
            functools.partial(
                find_layout,
                cache_dir=options.cache_dir,
                keys=keys,
                class_names=options.class_names,
                globs=globs,
            ),
            functools.partial(
                SemanticSplit,
                ignore_label=options.ignore_label,
                reduce_zero_label=options.reduce_zero_label,
                mask_values=options.mask_values,
                max_bad_files=options.max_bad_files,
            ),
            functools.partial(SemanticArrays, ignore_label=options.ignore_label),
        )

    def _learn(self, splits: Splits[SemanticSplit]) -> DataRecord:
        options = self.data_options
        are_files = isinstance(self.train, str) and isinstance(self.val, str | None)
        if options.reduce_zero_label and not are_files:
            raise InputError(
                "data.reduce_zero_label is for mask files. Give labels that start at 0."
            )
        record = checks.learn_classes(splits.open_for_training(), options)
        splits.begin_training()
        count = len(splits[options.train_split])
        _log.info("%d training images, %d classes", count, record.num_classes)
        return record

    def prepare(self, *arguments: Any, **options: Any) -> "Semantic":
        """Also notes each class's share of the pixels, which `class_weights` needs."""
        task = super().prepare(*arguments, **options)
        pixels = task.data(self.data_options.train_split).class_pixels()
        task._pixel_shares = {label: n / sum(pixels.values()) for label, n in pixels.items()}
        _ = task.tiling, task.class_weights  # Bad options fail now, before a run has begun.
        return task

    def data(self, split: str) -> SemanticSplit:
        """A split, prepared and checked against the classes."""
        return checks.fit_to_record(
            self.splits[split], split, self.record, self.data_options.class_names
        )

    def init(self, key: jax.Array, size: Sequence[int] = ()) -> Variables:
        """Random variables, for images of this `size` or by default of the crop's."""
        images = jnp.zeros(self.blank_images(size or self.augmentation.crop_size).shape)
        return self._init(key, images, train=True)

    def blank_example(self) -> Batch:
        """One row of a training batch."""
        blank = self.blank_images((8, 8))
        example = Example("", np.zeros(blank.shape[1:], blank.dtype), np.zeros((8, 8), np.int32))
        augment = dataclasses.replace(self.augmentation, transform=None)
        return augment(example, np.random.default_rng(0))

    def batches(
        self, stream: Stream, batch_size: int, start: int = 0, rows: Sequence[int] | None = None
    ) -> Generator[Batch, None, None]:
        """Augmented training batches."""
        ignored, count = self.data_options.ignore_label, self.record.num_classes
        if 0 <= ignored < count:  # A user's augmentation must be able to tell it from a class.
            ignored = 255 if count <= 255 else MAX_LABEL
        augment = dataclasses.replace(self.augmentation, ignore_label=ignored, num_classes=count)
        groups = [(self.data(self.data_options.train_split), augment)]
        return pipeline.training_batches(
            groups, seed=stream.seed, batch_size=batch_size, start=start, rows=rows
        )

    @property
    def class_weights(self) -> tuple[float, ...]:
        """The given weights times share ** -class_balance, scaled to a mean of 1 over pixels."""
        options, count = self.loss_options, self.record.num_classes
        weights = options.class_weights or (1.0,) * count
        if len(weights) != count:
            raise InputError(f"loss.class_weights has {len(weights)} entries for {count} classes.")
        if not (options.cross_entropy or options.dice or options.function):
            raise InputError("loss.cross_entropy and loss.dice are both 0; raise one.")
        if not (shares := self._pixel_shares):
            return weights
        power = options.class_balance
        mean = sum(share ** (1 - power) for share in shares.values())
        return tuple(x * shares.get(label, 1.0) ** -power / mean for label, x in enumerate(weights))

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[Batch, Variables]:
        """The weighted terms of each head, at the labels' size."""
        images = self.record.bands.normalise(batch["image"], batch["extent"], batch.get("jitter"))
        outputs, changed = self._train_apply(variables, key, images, train=True)
        outputs, terms = named_outputs(outputs), dict[str, jax.Array]()
        for prefix, weight in (("", 1.0), ("aux_", self.loss_options.aux)):
            if (logits := outputs.get(f"{prefix}logits")) is not None:
                own = self._terms(logits, batch["labels"])
                terms |= {prefix + name: weight * term for name, term in own.items()}
        return terms, changed

    def _terms(self, logits: jax.Array, labels: jax.Array) -> dict[str, jax.Array]:
        options, count = self.loss_options, self.record.num_classes
        if logits.ndim != 4 or (len(logits), logits.shape[-1]) != (len(labels), count):
            raise InputError(
                f"The model gives logits {list(logits.shape)}, but the data has {count} classes. "
                f"They must be [{len(labels)}, h, w, {count}], with the classes last."
            )
        if options.function:
            full_size = ops.resize(logits.astype(jnp.float32), labels.shape[1:])
            value, valid = options.function(full_size, labels.astype(jnp.int32)), labels != VOID
            if getattr(value, "shape", None) == labels.shape:
                value = jnp.where(valid, value, 0).sum() / jnp.maximum(valid.sum(), 1)
            return loss_terms(value)
        both = losses.segmentation(
            logits,
            labels,
            ignore_label=VOID,
            class_weights=self.class_weights,
            focal_gamma=options.focal_gamma,
        )
        weighted = zip(
            ("cross_entropy", "dice"), (options.cross_entropy, options.dice), both, strict=True
        )
        return {name: weight * term for name, weight, term in weighted if weight}

    @functools.cached_property
    def tiling(self) -> Tiling:
        """How images are cut up for the model. One that takes a single size gets windows."""
        options, crop_size = self.inference, self.augmentation.crop_size
        if not options.scales:
            raise InputError("eval.scales needs at least one ratio, such as (1.0,).")
        window = stride = ()
        is_auto = options.mode == "auto"
        if options.mode == "slide" or (is_auto and (options.window or self._takes_one_size())):
            window = options.window or crop_size
            stride = options.stride or tuple(max(2 * side // 3, 1) for side in window)
            if any(step > side for step, side in zip(stride, window, strict=True)):
                raise InputError(f"eval.stride {stride} leaves gaps between windows of {window}.")
        base_size, whole = options.base_size or self.augmentation.base_size, options.mode == "whole"
        return Tiling(
            base_size, options.scales, options.flip, window, stride, whole, options.multiple
        )

    def _takes_one_size(self) -> bool:
        """Whether the variables' shapes depend on the image's, as a position embedding's do."""
        if isinstance(self.model, Segmenter):  # It takes any size, and tracing it is slow.
            return False
        shapes = []
        for size in (self.augmentation.crop_size, (192, 320)):
            try:
                init = functools.partial(self.init, size=size)
                shapes.append(jax.tree.map(jnp.shape, jax.eval_shape(init, jax.random.key(0))))
            except (TypeError, ValueError, AssertionError):  # The model's own check of its input.
                return True
        return shapes[0] != shapes[1]

    @property
    def _network(self) -> Network:
        return Network(self.model, self.record.bands)

    def predictor(self, variables: Variables, mesh: Mesh) -> Predictor:
        """A callable from images to labels."""
        batch_size = self.inference.batch_size
        return Predictor(self.model, variables, self.record, mesh, batch_size, self.tiling)

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """Scores each example of a split once, at its original resolution."""
        data, predict = self.data(split), self.predictor(variables, mesh)
        shapes = [self.tiling.tile_shapes((image.height, image.width)) for image in data.facts]
        examples = ((e.image, (n, e.labels)) for n, e in pipeline.own_examples(data, shapes))
        count = self.record.num_classes
        areas, boundaries, qualities = Confusion.empty(count), Confusion.empty(count + 1), {}
        for (index, labels), found in hosts.stop_together(predict.stream(examples)):
            single = Confusion.of(labels, found, num_classes=count, ignore_label=VOID)
            qualities[index] = single.pixel_accuracy() if single.counts.any() else 1.0
            areas += single
            boundaries += boundary_confusion(labels, found, num_classes=count, ignore_label=VOID)
        *counts, shares = zip(*hosts.gather((areas, boundaries, qualities)), strict=True)
        areas, boundaries = (sum(parts[1:], parts[0]) for parts in counts)
        qualities = {index: value for share in shares for index, value in share.items()}
        return {
            "num_examples": len(qualities),
            **summarise(areas, boundaries, self.class_names, data.ignored_class),
            "protocol": dataclasses.asdict(self.tiling),
            "details": Details(qualities, (areas.counts, self.class_names)),
        }

    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """By default of one window's size, or else of the training crop's."""
        network = functools.partial(forward, self._network, variables)
        blank = functools.partial(self.blank_images, batch_size=batch_size)
        return make_program(network, self.tiling, self.augmentation.crop_size, size, blank)
