"""What a segmenter's fused features look like, in figures and in pictures."""

from collections.abc import Callable, Sequence

import numpy as np
import tqdm
from PIL import Image

from freqjax.data.geometry import Size, scaled_crop
from freqjax.data.semantic.split import VOID, SemanticSplit
from freqjax.metrics import Similarity
from freqjax.reporting import display, feature_pictures
from freqjax.reporting import semantic as report

# An image and a size -> its "fused" map at that size; or for None, each inner map at its own.
FeatureMaps = Callable[[np.ndarray, Size | None], dict[str, np.ndarray]]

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


def analyse_features(
    feature_maps: FeatureMaps, data: SemanticSplit, names: Sequence[str], split: str, limit: int
) -> display.Analysis:
    """Similarities over at most `limit` evenly spaced images, and pictures of a few."""
    count = len(names)
    indices = display.spaced_indices(len(data), limit)
    sums = dict.fromkeys(_EDGES, Similarity.empty(count))
    for index in tqdm.tqdm(indices, leave=False, disable=None):
        example = data[index]
        size = display.fitted(example.labels.shape, min(max(example.labels.shape), _LONG_SIDE))
        labels = scaled_crop(example.labels, size, (0, 0), size, nearest=True)
        maps = feature_maps(example.image, size)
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
    columns = [_panels(feature_maps, data, n, count) for n in display.spaced_indices(len(data), 4)]
    return display.Analysis(
        figures | {"class_names": names, "by_class": classes},
        display.format_table((f"{len(indices)} images of {split}", "all", "boundaries"), rows),
        display.sheet(list(columns[0]), [list(column.values()) for column in columns]),
    )


def _panels(
    feature_maps: FeatureMaps, data: SemanticSplit, index: int, num_classes: int
) -> dict[str, Image.Image]:
    example = data[index]
    maps = feature_maps(example.image, None)
    drawn = {
        title: draw(maps[name])
        for title, (name, draw) in feature_pictures.ROWS.items()
        if name in maps
    }
    return {
        "image": display.panel(data.bands.to_rgb(example.image), _PANEL),
        "labels": report.paint(example.labels, num_classes, _PANEL),
        **{title: display.panel(rgb, _PANEL) for title, rgb in drawn.items()},
    }
