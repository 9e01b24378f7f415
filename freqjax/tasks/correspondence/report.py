"""PCK by protocol and class, and matches for people to look at."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from freqjax import metrics
from freqjax.data.correspondence.split import Example
from freqjax.tasks import display

ALPHA = 0.1
PROTOCOLS = {
    "image": "the source image's side, once it is stretched to a square",
    "box": "the longer side of the source object's box",
    "keypoint_box": "the longer side of the box around the source's keypoints",
}
_PANEL = 256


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


def picture(examples: Sequence[Example], predictions: Sequence[np.ndarray]) -> Image.Image:
    """A column for each pair. In the source, a line joins each prediction to its true place."""
    columns = [
        [_dots(e.target, e.pair.points[:, 2:]), _dots(e.source, predicted, e.pair.points[:, :2])]
        for e, predicted in zip(examples, predictions, strict=True)
    ]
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
