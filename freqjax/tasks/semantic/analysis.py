"""What a segmenter's fused features look like, in figures and in pictures."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import tqdm
from flax import traverse_util
from PIL import Image

from freqjax.data.colour import normalise
from freqjax.data.geometry import Size, scaled_crop
from freqjax.data.semantic.split import VOID, Example
from freqjax.metrics import Similarity
from freqjax.models import Segmenter
from freqjax.tasks import display
from freqjax.tasks.base import Analysis, Variables
from freqjax.tasks.semantic import feature_pictures, report
from freqjax.tasks.semantic.task import SemanticTask
from freqjax.tasks.semantic.views import Axis, Protocol

_LONG_SIDE = 512  # Larger images are compared at this size, as the authors' tool does.
_EDGES = {"all": 0, "boundaries": 5}
_PANEL = 256
_TITLES = {
    "intra": "intra-category similarity",
    "inter": "inter-category similarity, pixel to centre (paper)",
    "margin": "similarity margin (paper)",
    "accuracy": "similarity accuracy, mean of classes",
    "pixel_accuracy": "similarity accuracy, all pixels",
    "inter_centres": "inter-category similarity, centre to centre (authors' tool)",
}


@functools.partial(jax.jit, static_argnums=0)
def _insides(model: Segmenter, variables: Any, tile: jax.Array, extent: jax.Array) -> Any:
    """One tile's "fused" map [h, w, C], and the filters and offsets of its finest FreqFusion."""
    images = normalise(tile[None], extent[None])
    _, state = model.apply(variables, images, train=False, mutable="intermediates")
    sown = {path: x[0][0] for path, x in traverse_util.flatten_dict(state["intermediates"]).items()}
    by_size = sorted(sown, key=lambda path: sown[path].shape[0])
    return {path[-1]: jax.lax.collapse(sown[path], 2).astype(np.float32) for path in by_size}


def _maps(
    task: SemanticTask, variables: Variables, image: np.ndarray, size: Size | None
) -> dict[str, np.ndarray]:
    """The fused map at `size`, or else every map at its own, stitched as in evaluation."""
    protocol = dataclasses.replace(Protocol.of(task.config), scales=(1.0,), flip=False)
    (view,) = protocol.views((image.shape[0], image.shape[1]))
    maps: dict[str, np.ndarray] = {}
    for number, (tile, extent) in enumerate(view.tiles(image)):
        row, column = divmod(number, len(view.horizontal.starts))
        found = _insides(task.model, variables, tile, np.array(extent, np.int32))
        for name, x in jax.device_get({"fused": found["fused"]} if size else found).items():
            down = _placement(view.vertical, row, x.shape[0], size[0] if size else 0)
            across = _placement(view.horizontal, column, x.shape[1], size[1] if size else 0)
            rows, columns = (np.flatnonzero(matrix.any(axis=1)) for matrix in (down, across))
            if name not in maps:
                maps[name] = np.zeros((len(down), len(across), x.shape[-1]), np.float32)
            maps[name][np.ix_(rows, columns)] += np.tensordot(down[rows], across[columns] @ x, 1)
    return maps


@functools.lru_cache(maxsize=16)
def _stitching(axis: Axis, cells: int) -> Any:
    return axis.stitching(cells).tocsc()


def _placement(axis: Axis, tile: int, cells: int, length: int) -> np.ndarray:
    """From one tile's `cells` to `length` pixels or, if that is 0, to the whole image's cells."""
    length = length or max(round(axis.length * cells / axis.side), 1)
    matrix = _stitching(dataclasses.replace(axis, original=length), cells)
    return matrix[:, tile * cells : (tile + 1) * cells].toarray()


def analyse_features(task: SemanticTask, variables: Variables, split: str, limit: int) -> Analysis:
    """Similarities over at most `limit` evenly spaced images, and pictures of a few."""
    data, count = task.data(split), len(task.class_names)
    indices = display.spaced_indices(len(data), limit)
    sums = dict.fromkeys(_EDGES, Similarity.empty(count))
    for index in tqdm.tqdm(indices, leave=False, disable=None):
        example = data[index]
        size = display.fitted(example.labels.shape, min(max(example.labels.shape), _LONG_SIDE))
        labels = scaled_crop(example.labels, size, (0, 0), size, nearest=True)
        maps = _maps(task, variables, example.image, size)
        for name, edge in _EDGES.items():
            sums[name] += Similarity.of(
                maps["fused"], labels, num_classes=count, ignore_label=VOID, edge=edge
            )
    scores = {name: own.scores() for name, own in sums.items()}
    rows = [(title, *(own[key] for own in scores.values())) for key, title in _TITLES.items()]
    classes = {
        name: {key: list(map(report.or_none, values)) for key, values in own.by_class().items()}
        for name, own in sums.items()
    }
    figures = {"split": split, "num_examples": len(indices), **scores}
    columns = [_panels(task, variables, data[n]) for n in display.spaced_indices(len(data), 4)]
    return Analysis(
        figures | {"class_names": task.class_names, "by_class": classes},
        display.format_table((f"{len(indices)} images of {split}", "all", "boundaries"), rows),
        display.sheet(list(columns[0]), [list(column.values()) for column in columns]),
    )


def _panels(task: SemanticTask, variables: Variables, example: Example) -> dict[str, Image.Image]:
    maps = _maps(task, variables, example.image, None)
    drawn = {
        title: draw(maps[name])
        for title, (name, draw) in feature_pictures.ROWS.items()
        if name in maps
    }
    return {
        "image": display.panel(example.image, _PANEL),
        "labels": report.paint(example.labels, len(task.class_names), _PANEL),
        **{title: display.panel(rgb, _PANEL) for title, rgb in drawn.items()},
    }
