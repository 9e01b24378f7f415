"""Instance segmentation: each object's class, box and mask."""

import dataclasses
import functools
import logging
import math
from collections.abc import Generator, Iterable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from freqjax import losses, ops
from freqjax.data import pipeline
from freqjax.data.geometry import scaled_size
from freqjax.data.instance.arrays import InstanceArrays
from freqjax.data.instance.augment import Augmentation
from freqjax.data.instance.layout import find_layout
from freqjax.data.instance.split import Example, InstanceSplit
from freqjax.data.record import DataRecord
from freqjax.data.sources import Reader
from freqjax.data.splits import Splits
from freqjax.errors import InputError
from freqjax.models import MaskRCNN, Truth
from freqjax.models.anchors import padded_size
from freqjax.tasks.base import Batch, Program, Stream, Task, Variables, loss_terms
from freqjax.tasks.instance.options import DataOptions, Inference, Loss
from freqjax.tasks.instance.predictor import Predictor, canvas_for, forward
from freqjax.tasks.instance.scoring import score
from freqjax.tasks.predicting import Network, pad_images, with_extents

_PROPOSALS_FOR_AN_OBJECT = 4
_log = logging.getLogger(__name__)


class Instance(Task[InstanceSplit]):
    """Finds each object, with its class, box and mask.

    The model is a `freqjax.models.MaskRCNN` of any parts, or a subclass. An example is a dict of
    "image" [H, W, C], "masks" [N, H, W] and "classes" [N]. A user's loss is called as
    `loss(samples)` on what `MaskRCNN.sample` returns, and gives a scalar or a dict of scalars.
    """

    name, main_metric = "instance", "mask_ap"
    options: ClassVar = {
        "augment": Augmentation,
        "loss": Loss,
        "inference": Inference,
        "data": DataOptions,
    }

    @classmethod
    def replace_augmentation(cls, augmentation: Any, transform: Any) -> Any:
        """Images are still scaled, but to one size."""
        replaced = super().replace_augmentation(augmentation, transform)
        return dataclasses.replace(replaced, short_sides=tuple(sorted(replaced.short_sides)[-1:]))

    def _reader(self) -> Reader[InstanceSplit]:
        options = self.data_options
        return Reader(
            functools.partial(
                find_layout,
                cache_dir=options.cache_dir,
                class_names=options.class_names,
                globs=(options.image_glob, options.mask_glob),
            ),
            functools.partial(
                InstanceSplit,
                mask_size=options.mask_size,
                crowds=options.crowds,
                mask_values=options.mask_values,
                max_bad_files=options.max_bad_files,
            ),
            functools.partial(
                InstanceArrays, class_names=options.class_names, mask_size=options.mask_size
            ),
        )

    def _learn(self, splits: Splits[InstanceSplit]) -> DataRecord:
        splits.open_for_training()
        splits.begin_training()
        data = splits[self.data_options.train_split]
        objects, listed = data.images.objects, tuple(data.categories.values())
        names = self.data_options.class_names or listed
        ids = data.ids_of(names)
        if unlisted := [name for name, key in zip(names, ids, strict=True) if key is None]:
            raise InputError(f"class_names has {unlisted}, but {data.source} lists only {listed}.")
        _log.info(
            "%d training images with %d objects, at most %d in one; %d classes",
            *(len(data), objects.sum(), objects.max(), len(names)),
        )
        if 0 < (cap := self.data_options.max_instances) < objects.max():
            _log.warning(
                "%d images have more objects than data.max_instances=%d, so each epoch trains on "
                "%d objects as background. Set it to 0 to keep them all.",
                *((objects > cap).sum(), cap, np.maximum(objects - cap, 0).sum()),
            )
        category_ids = [key for key in ids if key is not None]
        return DataRecord(names, category_ids=category_ids, most_instances=int(objects.max()))

    def build_model(self, record: DataRecord) -> MaskRCNN:
        """With the thresholds of `inference`, and caps that leave room for the data's objects."""
        model, options = super().build_model(record), self.inference
        if not isinstance(model, MaskRCNN):
            raise InputError(f"The model must be a freqjax.models.MaskRCNN, got {type(model)}.")
        if not self.augmentation.short_sides:
            raise InputError("augment.short_sides needs at least one size, such as (800,).")
        count, proposals = record.most_instances, _PROPOSALS_FOR_AN_OBJECT * record.most_instances
        roomy = math.ceil(1.5 * count / 100) * 100  # Half as many again, in hundreds.
        detections = model.max_detections if count <= model.max_detections else roomy
        return model.clone(
            proposals=max(model.proposals, proposals),
            train_candidates=max(model.train_candidates, proposals),
            max_detections=options.max_detections or detections,
            score_threshold=options.score_threshold,
            nms_threshold=options.nms_threshold,
        )

    def data(self, split: str) -> InstanceSplit:
        """A split, prepared and checked against the classes."""
        data = self.splits[split].for_classes(self.class_names)
        if not data.labelled.any():
            raise InputError(
                f"{data.source} has no object with a mask, so {split!r} cannot be used."
                + " If its crowds are single objects, set data.crowds=objects." * bool(data.crowds)
            )
        return data

    def init(self, key: jax.Array) -> Variables:
        """Random variables."""
        return self._init(key, jnp.zeros(self.blank_images((64, 64)).shape), jnp.full((1, 2), 64))

    def blank_example(self) -> Batch:
        """One row of a training batch, on the largest wide canvas."""
        side, options, blank = (
            self.data_options.mask_size,
            self.augmentation,
            self.blank_images((8, 8)),
        )
        objects = np.zeros(0, np.int32), np.zeros((0, 4)), np.zeros((0, side, side // 8), np.uint8)
        example = Example(0, np.zeros(blank.shape[1:], blank.dtype), *objects, b"[]")
        augment = self._augmentation([(max(options.short_sides), options.long_side)])
        return dataclasses.replace(augment, transform=None)(example, np.random.default_rng(0))

    def batches(
        self, stream: Stream, batch_size: int, start: int = 0, rows: Sequence[int] | None = None
    ) -> Generator[Batch, None, None]:
        """Training batches on one canvas if there is a crop size, else on a wide and a tall one."""
        data = self.data(self.data_options.train_split)
        data = data.subset(data.labelled | self.data_options.keep_empty)
        is_tall = (data.images.height > data.images.width) & (not self.augmentation.crop_size)
        groups = [
            (group, self._augmentation(zip(group.images.height, group.images.width, strict=True)))
            for group in filter(len, map(data.subset, (~is_tall, is_tall)))
        ]
        return pipeline.training_batches(
            groups, seed=stream.seed, batch_size=batch_size, start=start, rows=rows
        )

    def _augmentation(self, sizes: Iterable[tuple[int, int]]) -> Augmentation:
        """Unless there is a crop size, its canvas holds images of all these sizes."""
        options = self.augmentation
        bounds = options.long_side, max(options.short_sides)
        largest = np.max([scaled_size(size, bounds, 1) for size in set(sizes)], axis=0)
        return dataclasses.replace(
            options,
            crop_size=options.crop_size or padded_size(largest),
            max_instances=self.data_options.max_instances or self.record.most_instances,
            num_classes=self.record.num_classes,
        )

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[Batch, Variables]:
        """The five terms of Mask R-CNN."""
        if (own := self.model.box_head.num_classes) != self.record.num_classes:
            raise InputError(
                f"The model's box head has {own} classes, but the data has {self.class_names}. The "
                "background does not count."
            )
        extents, options = batch["extent"], self.loss_options
        images = self.record.bands.normalise(batch["image"], extents, batch.get("jitter"))
        truth = Truth(*(batch[name] for name in Truth._fields))
        samples, changed = self._train_apply(
            variables, jax.random.fold_in(key, 1), images, extents, truth, key, method="sample"
        )
        if options.function:
            return loss_terms(options.function(samples)), changed
        terms = losses.mask_rcnn(samples, dct_weight=options.dct, distance=options.dct_distance)
        return terms, changed

    @property
    def sides(self) -> tuple[int, int]:
        """The short side that inference scales images to, and the limit on the long one."""
        short = self.inference.short_side or max(self.augmentation.short_sides)
        return short, self.inference.long_side or self.augmentation.long_side

    def predictor(self, variables: Variables, mesh: Mesh, most_instances: int = 0) -> Predictor:
        """A callable from images to objects, with room for at least `most_instances` in each."""
        most_instances = max(most_instances, self.record.most_instances)
        record = dataclasses.replace(self.record, most_instances=most_instances)
        model = self.build_model(record) if record != self.record else self.model
        return Predictor(model, variables, record, mesh, self.inference.batch_size, self.sides)

    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """COCO's scores at the images' own sizes, and the results behind them."""
        data = self.data(split)
        return score(self.predictor(variables, mesh, int(data.images.objects.max())), data)

    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """By default on the wide canvas of inference."""
        short, long = sides = self.sides
        wide = padded_size(sorted(sides))
        size = size or wide
        canvas, network = canvas_for(size, sides), Network(self.model, self.record.bands)
        is_canvas = size in (wide, wide[::-1], (wide[0],) * 2)
        if not is_canvas and (scaled := scaled_size(size, sides, 1)) != size:
            raise InputError(
                f"predict scales an image of {size} to {scaled}, so the program would find other "
                f"objects. Use --size={scaled[0]},{scaled[1]}, or add "
                f"--config.eval.short_side={min(size)} --config.eval.long_side={max(size)}."
            )

        def detect(images: jax.Array, extents: jax.Array) -> dict[str, jax.Array]:
            """`images` are padded beyond each one's (height, width) in `extents`.

            The `valid` detections come in order of score, with `boxes` as (x0, y0, x1, y1) in those
            pixels. Stretch each of `masks` bilinearly over its box, and cut it at 0.5.

            Up to rounding, they are those of `freqjax predict` for an image that:

            - just fits a short side of {short} and a long side of {long}. `predict` scales any
              other to that first.
            - is {least[0]} to {size[0]} high and {least[1]} to {size[1]} wide. `predict` pads any
              other differently, and padding changes the result.
            """
            found, masks = forward(network, variables, pad_images(images, canvas), extents)
            if self.model.has_dct_head:
                masks = ops.dct_decode(masks, size=self.model.mask_size)
            return found._asdict() | {"masks": masks}

        least = [wide[0] + 1 if side > wide[0] else 1 for side in canvas]
        detect.__doc__ = str(detect.__doc__).format(short=short, long=long, least=least, size=size)
        return detect, with_extents(self.blank_images(size, batch_size))
