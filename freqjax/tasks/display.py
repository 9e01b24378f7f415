"""Tables and picture sheets, in one style for every task."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

Row = tuple[str, *tuple[float | None, ...]]

_PICTURED = 6
_GAP = 4
_LINE = 16


def format_table(header: Sequence[str], *sections: Sequence[Row]) -> str:
    """Rows of a name and its scores, with a rule before each section."""
    width = max(len(header[0]), *(len(row[0]) for rows in sections for row in rows))
    lines = [header[0].ljust(width) + "".join(title.rjust(10) for title in header[1:])]
    for rows in sections:
        lines.append("-" * len(lines[0]))
        for name, *values in rows:
            cells = ("-" if value is None else f"{value:.4f}" for value in values)
            lines.append(name.ljust(width) + "".join(cell.rjust(10) for cell in cells))
    return "\n".join(lines)


def spaced_indices(count: int) -> list[int]:
    """Which of `count` examples to picture."""
    return np.linspace(0, count - 1, min(_PICTURED, count)).astype(int).tolist()


def palette(count: int) -> np.ndarray:
    """RGB uint8 [count, 3], of which neighbours differ clearly."""
    hues = [colorsys.hsv_to_rgb(0.6 + 0.382 * n, 0.65, 1 - 0.17 * (n % 3)) for n in range(count)]
    return (255 * np.reshape(hues, (count, 3))).astype(np.uint8)


def panel(rgb: np.ndarray, side: int) -> Image.Image:
    """An image whose longer side is scaled to `side`."""
    ratio = side / max(rgb.shape[:2])
    size = max(round(rgb.shape[1] * ratio), 1), max(round(rgb.shape[0] * ratio), 1)
    return Image.fromarray(rgb).resize(size, Image.Resampling.BOX)


def sheet(
    titles: Sequence[str],
    columns: Sequence[Sequence[Image.Image]],
    legend: Sequence[tuple[str, np.ndarray]] = (),
) -> Image.Image:
    """A column of panels for each example, a title on each row, and (name, colour) at the right."""
    column_width = max(column[0].width for column in columns) + _GAP
    row_height = _LINE + max(column[0].height for column in columns) + _GAP
    legend_left = len(columns) * column_width + _GAP
    height = max(len(titles) * row_height, _LINE * (len(legend) + 1))
    page = Image.new("RGB", (legend_left + 128 * bool(legend), height), "white")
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
