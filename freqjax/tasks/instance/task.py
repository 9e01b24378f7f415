"""Instance segmentation as the engine and the commands see it."""

import functools
import logging
from collections.abc import Generator, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax import hosts, losses, ops
from freqjax.data import colour, pipeline
from freqjax.data.geometry import scaled_size
from freqjax.data.instance.augment import Augmentation
from freqjax.data.instance.layout import find_layout
from freqjax.data.instance.listing import Id
from freqjax.data.instance.split import Example, InstanceSplit
from freqjax.errors import InputError
from freqjax.metrics.coco import pair_objects
from freqjax.models import Truth
from freqjax.models.anchors import padded_size
from freqjax.settings import Schema
from freqjax.tasks.base import (
    BaseTask,
    Details,
    Program,
    Variables,
    check_class_count,
    pad_images,
    padded_images,
    stated,
)
from freqjax.tasks.display import Legend
from freqjax.tasks.history import NEW_MODEL, History
from freqjax.tasks.instance import report, schema
from freqjax.tasks.instance.network import make_detector
from freqjax.tasks.instance.predictor import Predictor, canvas_for, forward, sides_for_inference
from freqjax.tasks.splits import Splits

_log = logging.getLogger(__name__)


class _Scored(NamedTuple):
    id: Id
    size: tuple[int, int]
    overflow: bool
    annotations: report.Entries
    results: report.Entries
    pairs: list[tuple[Any, Any]]


def _details(
    images: dict[int, _Scored], categories: dict[Id, str], results: report.Entries
) -> Details:
    """An image is the worse, the more objects it misses, misnames or makes up."""
    places = {key: index for index, key in enumerate([*categories, None])}
    counts = np.zeros((len(places),) * 2, int)
    for true, found in (pair for image in images.values() for pair in image.pairs):
        counts[places[true], places[found]] += 1
    qualities = {
        n: -sum(true != found for true, found in image.pairs) for n, image in images.items()
    }
    return Details(qualities, (counts, [*categories.values(), "nothing"]), results)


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
    ) -> None:
        """`most_instances` is the largest number of objects in a training image."""
        super().__init__(config, class_names)
        if not config.augment.short_sides:
            raise InputError("augment.short_sides needs at least one size, such as (800,).")
        self.model_facts = {"category_ids": list(category_ids), "most_instances": most_instances}
        self.model = make_detector(config, self.backbone, len(class_names), most_instances)

    @staticmethod
    def open_splits(options: ConfigDict, history: History) -> Splits[InstanceSplit]:
        """Images and their objects."""
        read = functools.partial(InstanceSplit, mask_size=options.mask_size, crowds=options.crowds)
        return Splits(options, find_layout, read, history)

    @classmethod
    def for_training(cls, config: ConfigDict, history: History = NEW_MODEL) -> Self:
        """Takes the classes and the caps from the data, and checks both splits."""
        splits = cls.open_splits(config.data, history)
        splits.open_for_training()
        splits.begin_training()
        data = splits[config.data.train_split]
        objects = data.images.objects
        task = cls(
            config,
            tuple(data.categories.values()),
            category_ids=list(data.categories),
            most_instances=int(objects.max()),
        )
        check_class_count(config, task.class_names)
        task.splits = splits
        for name in filter(None, (config.data.train_split, splits.validation)):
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
        count = stated(config, "data.num_classes", 80)
        cap = stated(config, "data.max_instances", 100)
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
        cap = self.config.data.max_instances or self.model_facts["most_instances"]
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
        most_instances = max(most_instances, self.model_facts["most_instances"])
        model = make_detector(self.config, self.backbone, len(self.class_names), most_instances)
        classes = list(zip(self.class_names, self.model_facts["category_ids"], strict=True))
        return Predictor(model, variables, self.config, classes, mesh)

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """COCO's scores at the images' own sizes, and the results behind them."""
        data = self.data(split)
        predict = self.predictor(variables, mesh, int(data.images.objects.max()))
        cap, ids = predict.model.max_detections, data.ids_of(self.class_names)
        own = {}
        examples = ((e.image, (n, e)) for n, e in pipeline.own_examples(data))
        for (index, example), found in hosts.stop_together(predict.stream(examples)):
            truth, detections = data.annotations(example), report.as_results(found, example.id, ids)
            own[index] = _Scored(
                example.id,
                found.image_size,
                found.overflow,
                truth,
                detections,
                pair_objects(truth, detections),
            )
        images = dict(sorted(item for part in hosts.gather(own) for item in part.items()))
        sizes = {image.id: image.size for image in images.values()}
        annotations = [entry for image in images.values() for entry in image.annotations]
        results = [entry for image in images.values() for entry in image.results]
        overflows = sum(image.overflow for image in images.values())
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
            "details": _details(images, data.categories, results),
        }

    def picture(
        self, variables: Variables, mesh: Mesh, split: str, indices: Sequence[int]
    ) -> Image.Image:
        """Some examples with their labels and predictions."""
        data = self.data(split)
        examples = [data[index] for index in indices]
        images, ids = [example.image for example in examples], data.ids_of(self.class_names)
        predict = self.predictor(variables, mesh, int(data.images.objects.max()))
        results = [report.as_results(found, 0, ids) for found in predict(images)]
        return report.picture(
            images, list(map(data.annotations, examples)), results, data.categories
        )

    def class_counts(self) -> tuple[str, dict[str, int]]:
        """Annotations of each class, crowds and held-out images included."""
        return "objects", self.data(self.config.data.train_split).counts

    def draw_examples(self, examples: Sequence[dict[str, Any]]) -> tuple[list[Image.Image], Legend]:
        """Each object has its name beside it."""
        return [report.draw_example(example, self.class_names) for example in examples], ()

    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """By default on the wide canvas of inference."""
        short, long = sides = sides_for_inference(self.config)
        wide = padded_size(sorted(sides))
        size = size or wide
        canvas = canvas_for(size, sides)
        is_canvas = size in (wide, wide[::-1], (wide[0],) * 2)
        if not is_canvas and (scaled := scaled_size(size, sides, 1)) != size:
            raise InputError(
                f"predict scales an image of {size} to {scaled}, so the program would find other "
                f"objects. Use --size={scaled[0]},{scaled[1]}, or add "
                f"--config.eval.short_side={min(size)} --config.eval.long_side={max(size)}."
            )

        def detect(images: jax.Array, extents: jax.Array) -> dict[str, jax.Array]:
            """`images` are RGB, padded beyond each one's (height, width) in `extents`.

            The `valid` detections come in order of score, with `boxes` as (x0, y0, x1, y1) in those
            pixels. Stretch each of `masks` bilinearly over its box, and cut it at 0.5.

            Up to rounding, they are those of `freqjax predict` for an image that:

            - just fits a short side of {short} and a long side of {long}. `predict` scales any
              other to that first.
            - is {least[0]} to {size[0]} high and {least[1]} to {size[1]} wide. `predict` pads any
              other differently, and padding changes the result.
            """
            found, masks = forward(self.model, variables, pad_images(images, canvas), extents)
            if self.model.has_dct_head:
                masks = ops.dct_decode(masks, size=self.model.mask_size)
            return found._asdict() | {"masks": masks}

        least = [wide[0] + 1 if side > wide[0] else 1 for side in canvas]
        detect.__doc__ = str(detect.__doc__).format(short=short, long=long, least=least, size=size)
        return detect, padded_images(size, batch_size)

    def data(self, name: str) -> InstanceSplit:
        """A split, prepared and checked against the classes."""
        data = self.splits[name].for_classes(self.class_names)
        if not data.labelled.any():
            raise InputError(
                f"{data.source} has no object with a mask, so {name!r} cannot be used."
                + " If its crowds are single objects, set data.crowds=objects." * bool(data.crowds)
            )
        return data
