"""COCO's scores of a detector on a split. Each host predicts its own share."""

import logging
from typing import Any, NamedTuple

import numpy as np

from freqjax import hosts
from freqjax.data import pipeline
from freqjax.data.formats.records import Id
from freqjax.data.instance.split import InstanceSplit
from freqjax.metrics.coco import pair_objects
from freqjax.reporting import instance as report
from freqjax.tasks.base import Details
from freqjax.tasks.instance.predictor import Predictor

_log = logging.getLogger(__name__)


class _Scored(NamedTuple):
    id: Id
    size: tuple[int, int]
    overflow: bool
    annotations: report.Entries
    results: report.Entries
    pairs: list[tuple[Any, Any]]


def score(predict: Predictor, data: InstanceSplit) -> dict[str, Any]:
    """The scores, the protocol and the "details"."""
    cap, ids = predict.model.max_detections, data.ids_of(predict.class_names)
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
