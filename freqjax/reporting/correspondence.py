"""PCK by protocol and class, and matches for people to look at."""

import collections
import dataclasses
import io
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from freqjax import metrics
from freqjax.data.correspondence.lists import read_csv
from freqjax.data.correspondence.pair import outside
from freqjax.data.correspondence.split import Example, PairSplit
from freqjax.errors import InputError
from freqjax.reporting import display
from freqjax.reporting.files import Output, distinct
from freqjax.reporting.predictions import Item, Rendered, Writer

ALPHA = 0.1
PROTOCOLS = {
    "image": "the source image's side, once it is stretched to a square",
    "box": "the longer side of the source object's box",
    "keypoint_box": "the longer side of the box around the source's keypoints",
}
_PANEL = 256
_GRID = 5


@dataclasses.dataclass(frozen=True)
class PairScore:
    """One pair's PCK at each alpha, by protocol. `unseen`: training had neither of its images."""

    category: str
    unseen: bool
    pck: dict[str, np.ndarray]


def pair_pck(
    example: Example, predicted: np.ndarray, alphas: Sequence[float]
) -> dict[str, np.ndarray]:
    """PCK at each alpha, by each protocol that the pair's annotation allows."""
    truth, box = example.pair.points[:, :2], example.pair.box
    valid = np.ones(len(truth), bool)
    references = {
        "image": np.array(example.source.shape[1::-1]),
        "keypoint_box": metrics.keypoint_extent(truth, valid),
    }
    if box is not None:
        references["box"] = (box[2:] - box[:2]).max(keepdims=True)
    return {
        name: metrics.pck(predicted, truth, valid, length, alphas)
        for name, length in references.items()
    }


def summarise(
    scores: Sequence[PairScore], standard: str, alphas: Sequence[float]
) -> dict[str, Any]:
    """Means over pairs. "pck" is by the `standard` protocol at alpha 0.1."""
    protocols = [name for name in PROTOCOLS if all(name in score.pck for score in scores)]

    def summary(pairs: Sequence[PairScore]) -> dict[str, Any]:
        unseen = [pair for pair in pairs if pair.unseen]

        def means(protocol: str, index: int) -> dict[str, float | None]:
            return {
                key: statistics.fmean(pair.pck[protocol][index] for pair in part) if part else None
                for key, part in (("pck", pairs), ("pck_unseen", unseen))
            }

        details = [
            {"protocol": protocol, "alpha": alpha, **means(protocol, index)}
            for protocol in protocols
            for index, alpha in enumerate(alphas)
        ]
        counts = {"num_examples": len(pairs), "num_unseen": len(unseen)}
        return counts | means(standard, alphas.index(ALPHA)) | {"by_protocol": details}

    names = sorted({score.category for score in scores} - {""})
    classes = [
        {"name": name} | summary([s for s in scores if s.category == name]) for name in names
    ]
    return summary(scores) | {"classes": classes}


def table(scores: Mapping[str, Any]) -> str:
    """The standard score by class, then each protocol and alpha."""
    protocol = scores["protocol"]
    classes = [(row["name"], row["pck"], row["pck_unseen"]) for row in scores["classes"]]
    mean = (f"mean ({protocol['name']}, {ALPHA})", scores["pck"], scores["pck_unseen"])
    others = [
        (f"{row['protocol']}, {row['alpha']}", row["pck"], row["pck_unseen"])
        for row in scores["by_protocol"]
    ]
    sections: list[Any] = [*filter(None, [classes]), [mean], others]
    return "\n".join(
        [
            f"PCK within {ALPHA} of {protocol['reference']}; mean over pairs",
            f"{scores['num_unseen']} pairs are unseen: they share no image with training",
            display.format_table(("class", "PCK", "unseen"), *sections),
        ]
    )


def picture(predict: Any, data: PairSplit, indices: Sequence[int]) -> Image.Image:
    """A column for each pair. In the source, a line joins each prediction to its true place."""
    examples = ((e.source, e.target, e) for e in map(data.__getitem__, indices))
    columns = []
    for example, matches in predict.stream(examples):
        truth, points = np.hsplit(example.pair.points, 2)
        source, target = map(data.bands.to_rgb, (example.source, example.target))
        columns.append([_dots(target, points), _dots(source, matches.transfer(points)[0], truth)])
    return display.sheet(
        ("target keypoints", "found in the source, with lines to the truth"), columns
    )


def _dots(image: np.ndarray, points: np.ndarray, truth: np.ndarray | None = None) -> Image.Image:
    panel, scale = display.panel(image, _PANEL), _PANEL / max(image.shape[:2])
    draw = ImageDraw.Draw(panel)
    ends = points if truth is None else truth
    for point, end, colour in zip(
        points * scale, ends * scale, display.palette(len(points)), strict=True
    ):
        draw.line((*point, *end), fill=tuple(colour), width=2)
        draw.circle(tuple(point), 4, fill=tuple(colour), outline="black")
    return panel


def match_lines(
    images: Sequence[np.ndarray], points: Sequence[np.ndarray], side: int
) -> Image.Image:
    """The source beside the target, with a line for each of their matching points."""
    left, right = (display.panel(image, side) for image in images)
    page = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
    page.paste(left)
    page.paste(right, (left.width, 0))
    starts, ends = (
        own * side / max(image.shape[:2]) for own, image in zip(points, images, strict=True)
    )
    draw = ImageDraw.Draw(page)
    for start, end, colour in zip(
        starts, ends + np.array([left.width, 0]), display.palette(len(starts)), strict=True
    ):
        draw.line((*start, *end), fill=tuple(colour))
        for point in (start, end):
            draw.circle(tuple(point), 3, fill=tuple(colour), outline="black")
    return page


def class_counts(data: PairSplit, names: Sequence[str]) -> display.ClassCounts:
    """The pairs of each class."""
    counts = collections.Counter(sorted(pair.category or "(none)" for pair in data.pairs))
    return display.ClassCounts("pairs", counts)


def draw_examples(
    examples: Sequence[Mapping[str, Any]], names: Sequence[str]
) -> tuple[list[Image.Image], display.Legend]:
    """Rows of training batches, with lines between the matching points."""
    sides = ("source", "target")
    return [
        match_lines([e[x] for x in sides], [e[f"{x}_points"][e["valid"]] for x in sides], _PANEL)
        for e in examples
    ], ()


class MatchWriter(Writer):
    """Each pair's flow as a NumPy archive, and its transferred points."""

    def items(self, inputs: Sequence[Path], output: Output) -> dict[str, Item]:
        """Files two by two, or pair lists with or without the target's points."""
        if all(path.suffix.lower() == ".csv" for path in inputs):
            pairs = [
                pair
                for path in inputs
                for pair in read_csv(path.parent, path, labelled=False).pairs
            ]
            items = [Item((pair.source, pair.target), pair.points[:, 2:]) for pair in pairs]
        elif len(inputs) % 2 or any(path.is_dir() for path in inputs):
            raise InputError("Give images two by two as SOURCE TARGET, or a CSV file of pairs.")
        else:
            items = [Item(files) for files in zip(inputs[::2], inputs[1::2], strict=True)]
        names = distinct(["--".join(file.stem[:100] for file in item.files) for item in items])
        return dict(zip(names, items, strict=True))

    def render(self, name: str, item: Item, images: Sequence[np.ndarray], result: Any) -> Rendered:
        """A pair that comes without points gets a grid of them."""
        flow, confidence = result.flow()
        archive = io.BytesIO()
        np.savez(archive, flow=flow, confidence=confidence)
        points = item.points
        if points is None or not len(points):
            points = (
                (np.indices((_GRID, _GRID)).reshape(2, -1).T + 0.5)
                / _GRID
                * result.target_size[::-1]
            )
        height, width = result.target_size
        for point in points[outside(points, height, width)]:
            raise InputError(
                f"The point {point.tolist()} lies outside the {width}x{height} {item.files[1]}; "
                "give (x, y) in the upright image's pixels"
            )
        moved, confidence = result.transfer(points)
        entry = {
            **dict(zip(("source_image", "target_image"), map(str, item.files), strict=True)),
            "target_points": points.tolist(),
            "source_points": moved.tolist(),
            "confidence": confidence.tolist(),
            "flow": f"flows/{name}.npz",
        }
        overlay = match_lines(images, (moved, points), 512)
        return entry, overlay, {entry["flow"]: archive.getvalue()}

    def summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        """The entries as "pairs"."""
        return {"pairs": entries}
