"""Instance segmentation as the engine and the commands see it."""

import functools
import logging
from collections.abc import Generator, Iterable, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax import hosts, losses
from freqjax.data import colour, pipeline
from freqjax.data.coco.augment import Augmentation
from freqjax.data.coco.layout import find_annotations
from freqjax.data.coco.listing import Id
from freqjax.data.coco.split import Example, InstanceSplit
from freqjax.data.geometry import scaled_size
from freqjax.errors import InputError
from freqjax.models import Truth
from freqjax.models.anchors import padded_size
from freqjax.settings import Schema
from freqjax.tasks.base import BaseTask, Variables, check_class_count, stated
from freqjax.tasks.display import spaced_indices
from freqjax.tasks.instance import report, schema
from freqjax.tasks.instance.network import make_detector
from freqjax.tasks.instance.predictor import Predictor
from freqjax.tasks.splits import Splits

_log = logging.getLogger(__name__)


class InstanceTask(BaseTask):
    """Finds each object, with its class, box and mask."""

    SCHEMA: ClassVar[Schema] = schema.SCHEMA
    main_metric = "mask_ap"
    table = staticmethod(report.table)

    def __init__(
        self,
        config: ConfigDict,
        class_names: tuple[str, ...],
        *,
        category_ids: Sequence[Id],
        most_instances: int,
        held_out: Sequence[str] = (),
    ) -> None:
        """`most_instances` is the largest number of objects in a training image."""
        super().__init__(config, class_names)
        if not config.augment.short_sides:
            raise InputError("augment.short_sides needs at least one size, such as (800,).")
        self.facts = {
            "category_ids": list(category_ids),
            "most_instances": most_instances,
            "held_out": list(held_out),
        }
        self.model = make_detector(config, self.backbone, len(class_names), most_instances)
        self._splits = _splits(config.data, held_out)

    @classmethod
    def for_training(cls, config: ConfigDict) -> Self:
        """Takes the classes and the caps from the data, and checks both splits."""
        splits = _splits(config.data)
        splits.hold_out_if_needed()
        data = splits[config.data.train_split]
        objects = data.images.objects
        task = cls(
            config,
            tuple(data.categories.values()),
            category_ids=list(data.categories),
            most_instances=int(objects.max()),
            held_out=splits.held_out,
        )
        check_class_count(config, task.class_names)
        task._splits = splits
        for name in filter(None, (config.data.train_split, config.data.val_split)):
            task.data(name)
        _log.info(
            "%d training images with %d objects, at most %d in one; %d classes",
            *(len(data), objects.sum(), objects.max(), len(task.class_names)),
        )
        if 0 < (cap := config.data.max_instances) < objects.max():
            _log.warning(
                "%d images have more objects than data.max_instances=%d, so each epoch trains on "
                "%d objects as background. Set it to 0 to keep them all.",
                *((objects > cap).sum(), cap, np.maximum(objects - cap, 0).sum()),
            )
        return task

    @classmethod
    def without_data(cls, config: ConfigDict) -> Self:
        """Takes the number of classes and the cap on objects from the config."""
        count, cap = (
            stated(config, "data.num_classes", 80),
            stated(config, "data.max_instances", 100),
        )
        return cls(config, ("",) * count, category_ids=range(count), most_instances=cap)

    def blank_example(self) -> dict[str, Any]:
        """One row of a training batch, on the largest wide canvas."""
        side, options = self.config.data.mask_size, self.config.augment
        objects = np.zeros(0, np.int32), np.zeros((0, 4)), np.zeros((0, side, side // 8), np.uint8)
        example = Example(0, np.zeros((8, 8, 3), np.uint8), *objects, b"[]")
        augment = self._augmentation([(max(options.short_sides), options.long_side)])
        return augment(example, np.random.default_rng(0))

    def init(self, key: jax.Array) -> Variables:
        """Random variables."""
        return dict(self.model.init(key, jnp.zeros((1, 64, 64, 3)), jnp.full((1, 2), 64)))

    def batches(
        self, batch_size: int, start: int, rows: Sequence[int] | None = None
    ) -> Generator[dict[str, np.ndarray], None, None]:
        """Training batches on one canvas if there is a crop size, else on a wide and a tall one."""
        data, options = self.data(self.config.data.train_split), self.config.augment
        data = data.subset(data.labelled | self.config.data.keep_empty)
        is_tall = (data.images.height > data.images.width) & (not options.crop_size)
        groups = [
            (group, self._augmentation(zip(group.images.height, group.images.width, strict=True)))
            for group in filter(len, map(data.subset, (~is_tall, is_tall)))
        ]
        return pipeline.training_batches(
            groups, seed=self.config.seed, batch_size=batch_size, start=start, rows=rows
        )

    def _augmentation(self, sizes: Iterable[tuple[int, int]]) -> Augmentation:
        """Unless there is a crop size, its canvas holds images of all these sizes."""
        options = self.config.augment.to_dict()
        bounds = options["long_side"], max(options["short_sides"])
        largest = np.max([scaled_size(size, bounds, 1) for size in set(sizes)], axis=0)
        cap = self.config.data.max_instances or self.facts["most_instances"]
        return Augmentation(options.pop("crop_size") or padded_size(largest), cap, **options)

    def loss(
        self, variables: Variables, batch: dict[str, jax.Array], key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """The five terms of Mask R-CNN, and the new statistics."""
        images, extents, options = batch["image"], batch["extent"], self.config.loss
        if "jitter" in batch:
            images = colour.apply_jitter(images, batch["jitter"])
        truth = Truth(*(batch[name] for name in Truth._fields))
        samples, changed = self.model.apply(
            variables,
            *(colour.normalise(images, extents), extents, truth, key),
            method="sample",
            mutable=["batch_stats"],
        )
        terms = losses.mask_rcnn(samples, dct_weight=options.dct, distance=options.dct_distance)
        return terms, dict(changed)

    def predictor(self, variables: Variables, mesh: Mesh, most_instances: int = 0) -> Predictor:
        """A callable from images to objects, with room for at least `most_instances` in each."""
        most_instances = max(most_instances, self.facts["most_instances"])
        model = make_detector(self.config, self.backbone, len(self.class_names), most_instances)
        classes = list(zip(self.class_names, self.facts["category_ids"], strict=True))
        return Predictor(model, variables, self.config, classes, mesh)

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """COCO's scores at the images' own sizes, and the "results" behind them."""
        data = self.data(split)
        predict = self.predictor(variables, mesh, int(data.images.objects.max()))
        cap, ids = predict.model.max_detections, data.ids_of(self.class_names)
        examples = ((example.image, example) for example in pipeline.own_examples(data))
        own = {
            example.id: (
                found.image_size,
                found.overflow,
                data.annotations(example),
                report.as_results(found, example.id, ids),
            )
            for example, found in predict.stream(examples)
        }
        merged = {key: value for part in hosts.gather(own) for key, value in part.items()}
        sizes, annotations, results, overflows = {}, [], [], 0
        for key in sorted(merged, key=lambda key: (isinstance(key, str), key)):
            sizes[key], overflow, truth, detections = merged[key]
            annotations += truth
            results += detections
            overflows += overflow
        if overflows:
            _log.warning(
                "%d images have over %d detections, of which the weakest are left out. "
                "eval.max_detections sets that cap.",
                overflows,
                cap,
            )
        return {
            "num_examples": len(sizes),
            **report.summarise(sizes, data.categories, annotations, results, cap),
            "overflowing_images": overflows,
            "protocol": {
                "annotations": str(data.source),
                "short_side": predict.short_side,
                "long_side": predict.long_side,
                "score_threshold": predict.model.score_threshold,
                "nms_threshold": predict.model.nms_threshold,
                "max_detections": cap,
            },
            "results": results,
        }

    def picture(self, variables: Variables, mesh: Mesh, split: str) -> Image.Image:
        """A few evenly spaced examples with their labels and predictions."""
        data = self.data(split)
        examples = [data[index] for index in spaced_indices(len(data))]
        images, ids = [example.image for example in examples], data.ids_of(self.class_names)
        predict = self.predictor(variables, mesh, int(data.images.objects.max()))
        results = [report.as_results(found, 0, ids) for found in predict(images)]
        return report.picture(
            images, list(map(data.annotations, examples)), results, data.categories
        )

    def data(self, name: str) -> InstanceSplit:
        """A split, prepared and checked against the classes."""
        data = self._splits[name].for_classes(self.class_names)
        if not data.labelled.any():
            raise InputError(
                f"{data.source} has no object with a mask, so {name!r} cannot be used."
            )
        return data


def _splits(options: ConfigDict, held_out: Sequence[str] = ()) -> Splits[InstanceSplit]:
    read = functools.partial(InstanceSplit, mask_size=options.mask_size)
    return Splits(options, find_annotations, read, held_out)
