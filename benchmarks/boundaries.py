"""Draws the outlines that two semantic models find, side by side, for the README."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import freqjax
from freqjax.metrics.boundaries import is_rim
from freqjax.reporting import display

_SIDE = 300
_YELLOW = (255, 230, 0)


def outlined(image: np.ndarray, labels: np.ndarray) -> Image.Image:
    """RGB [H, W, 3] with class 0 dimmed, and a line around the rest."""
    is_object = labels > 0
    drawn = np.where(is_object[..., None], image, image // 2)
    drawn[is_object & is_rim(labels, 2)] = _YELLOW
    return display.panel(drawn, _SIDE)


def main() -> None:
    """A row for each model, and a column for each image."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.boundaries", description=__doc__)
    parser.add_argument(
        "--run", nargs=2, action="append", metavar=("TITLE", "WORKDIR"), required=True
    )
    parser.add_argument("--output", type=Path, default=Path("boundaries.jpg"))
    parser.add_argument("images", nargs="+", type=Path)
    options = parser.parse_args()
    titles, workdirs = zip(*options.run, strict=True)
    predictors = [freqjax.load(workdir) for workdir in workdirs]
    images = [np.asarray(Image.open(path).convert("RGB")) for path in options.images]
    columns = [[outlined(image, predict(image)) for predict in predictors] for image in images]
    display.sheet(titles, columns).save(options.output, quality=90)


if __name__ == "__main__":
    main()
