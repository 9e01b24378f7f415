"""Tables and picture sheets, in one style for every task."""

import colorsys
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

Row = tuple[Any, ...]  # A name, then scores or None.
Legend = Sequence[tuple[str, np.ndarray]]

PICTURED = 6
OVERLAY_SIDE = 2048  # The longer side to which a larger image is reduced under its overlay.
_CONFUSED = 40
_GAP = 4
_LINE = 16


@dataclasses.dataclass(frozen=True)
class ClassCounts:
    """How many of some `unit`, such as pixels, each class has; and `remarks` on some classes."""

    unit: str
    counts: Mapping[str, int]
    remarks: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Analysis:
    """What `freqjax analyze` writes as JSON, prints, and draws."""

    figures: dict[str, Any]
    table: str
    picture: Image.Image


def format_table(header: Sequence[str], *sections: Sequence[Row]) -> str:
    """Rows of a name and its scores, with a rule before each section."""
    width = max(len(header[0]), *(len(row[0]) for rows in sections for row in rows))
    widths = [max(len(title) + 2, 10) for title in header[1:]]
    lines = [header[0].ljust(width) + "".join(map(str.rjust, header[1:], widths))]
    for rows in sections:
        lines.append("-" * len(lines[0]))
        for name, *values in rows:
            cells = ("-" if value is None else f"{value:.4f}" for value in values)
            lines.append(name.ljust(width) + "".join(map(str.rjust, cells, widths)))
    return "\n".join(lines)


def spaced_indices(count: int, most: int = PICTURED) -> list[int]:
    """The indices of at most `most` of `count` examples, evenly spaced."""
    return np.linspace(0, count - 1, min(most, count)).astype(int).tolist()


def palette(count: int) -> np.ndarray:
    """RGB uint8 [count, 3], of which neighbours differ clearly."""
    hues = [colorsys.hsv_to_rgb(0.6 + 0.382 * n, 0.65, 1 - 0.17 * (n % 3)) for n in range(count)]
    return (255 * np.reshape(hues, (count, 3))).astype(np.uint8)


def fitted(size: Sequence[int], side: int) -> tuple[int, int]:
    """A (height, width) scaled so that the longer is `side`."""
    ratio = side / max(size[:2])
    return max(round(size[0] * ratio), 1), max(round(size[1] * ratio), 1)


def panel(rgb: np.ndarray, side: int) -> Image.Image:
    """An image whose longer side is scaled to `side`."""
    return Image.fromarray(rgb).resize(fitted(rgb.shape, side)[::-1], Image.Resampling.BOX)


def sheet(
    titles: Sequence[str],
    columns: Sequence[Sequence[Image.Image]],
    legend: Legend = (),
) -> Image.Image:
    """A column of panels for each example, a title on each row, and (name, colour) at the right."""
    column_width = max(column[0].width for column in columns) + _GAP
    row_height = _LINE + max(column[0].height for column in columns) + _GAP
    legend_left = len(columns) * column_width + _GAP
    height = max(len(titles) * row_height, _LINE * (len(legend) + 1))
    page = Image.new("RGB", (legend_left + 144 * bool(legend), height), "white")
    draw = ImageDraw.Draw(page)
    for row, title in enumerate(titles):
        draw.text((_GAP, row * row_height + 2), title, fill="black")
        for index, column in enumerate(columns):
            page.paste(column[row], (_GAP + index * column_width, row * row_height + _LINE))
    for index, (name, colour) in enumerate(legend, start=1):
        top = index * _LINE
        draw.rectangle((legend_left, top, legend_left + 11, top + 11), fill=tuple(colour))
        draw.text((legend_left + _LINE, top), name, fill="black")
    return page


def confusion_picture(counts: np.ndarray, names: Sequence[str]) -> Image.Image:
    """Each true class's row in percent, for the 40 classes that occur most."""
    totals = counts.sum(axis=1)
    weight = totals + counts.sum(axis=0)
    shown = np.sort(np.argsort(-weight, kind="stable")[: min(_CONFUSED, np.count_nonzero(weight))])
    shares = (counts / np.maximum(totals, 1)[:, None])[np.ix_(shown, shown)]
    cell, margin = 26, 130
    page = Image.new("RGB", (margin + cell * len(shown) + _GAP,) * 2, "white")
    for position, index in enumerate(shown):
        label = Image.new("RGB", (margin, cell), "white")
        ImageDraw.Draw(label).text(
            (margin - _GAP, cell / 2), " ".join(names[index].split())[:22], "black", anchor="rm"
        )
        page.paste(label, (0, margin + position * cell))
        page.paste(label.transpose(Image.Transpose.ROTATE_270), (margin + position * cell, 0))
    draw = ImageDraw.Draw(page)
    draw.text((_GAP, _GAP), "rows: truth\ncolumns: prediction\npercent of each row", "black")
    for (row, column), share in np.ndenumerate(shares):
        x, y = margin + column * cell, margin + row * cell
        shade = tuple(round(245 - share * depth) for depth in (225, 175, 85))
        draw.rectangle((x, y, x + cell - 2, y + cell - 2), shade)
        if share >= 0.005:
            ink = "white" if share > 0.5 else "black"
            draw.text((x + cell / 2, y + cell / 2), f"{100 * share:.0f}", ink, anchor="mm")
    return page
