"""Trains one contender, adds its curve of score against time to a JSON file, and plots them all.

The peers need segmentation-models-pytorch, timm and pycocotools, and the plot needs matplotlib.
"""

import argparse
import importlib
import json
import time
from pathlib import Path
from typing import Any

from freqjax.cli import process

Curve = list[tuple[float, int, float]]  # Seconds, steps and score.

# Each data set's title, freqjax's config and score, and the peer's name, module and recipe.
_CONTESTS: dict[str, tuple[str, str, str, str, str, dict[str, Any]]] = {
    "voc": (
        "VOC 2007, mIoU",
        *("voc_freqfusion", "labelled_miou"),
        *("segmentation_models.pytorch", "segmenter"),
        {
            "encoder": "vit_small_patch14_dinov2.lvd142m",
            "decoder": "DPT",
            "encoder_multiplier": 0,
            "bfloat16": True,
        },
    ),
    "pennfudan": (
        "Penn-Fudan, mask AP",
        *("pennfudan_dct_mask", "mask_ap"),
        *("torchvision's Mask R-CNN", "detector"),
        {
            "encoder": "convnext_atto.d2_in1k",
            "batch_size": 2,
            "encoder_multiplier": 0.3,
            "bfloat16": True,
        },
    ),
}
_POINTS = 6


def measure(folder: Path, is_ours: bool, minutes: float) -> tuple[str, Curve]:
    """A contender's name and curve. The clock starts before its libraries are imported."""
    started = time.monotonic()
    _, config, score, name, module, options = _CONTESTS[folder.name]
    if is_ours:
        from benchmarks.peers.ours import train_and_score

        keys = {"data.path": str(folder)}
        return "freqjax", train_and_score(config, keys, score, _POINTS, started)
    import torch

    from benchmarks.peers.training import Recipe, train

    torch.manual_seed(0)
    recipe = Recipe(**options)
    peer = importlib.import_module(f"benchmarks.peers.{module}").make_peer(folder, recipe, "cpu")
    return name, list(train(peer, recipe, 60 * minutes, _POINTS, started))


def plot(curves: dict[str, dict[str, Curve]], path: Path) -> None:
    """A panel for each data set."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(curves), 3.2), layout="constrained")
    for axes, data in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        for name, curve in sorted(curves[data].items()):
            seconds, _, scores = zip(*curve, strict=True)
            axes.plot([x / 60 for x in seconds], scores, marker="o", label=name)
        axes.set(title=_CONTESTS[data][0], xlabel="Minutes of training", xlim=0)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(path)


def main() -> None:
    """Run it on a machine that does nothing else."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("data", type=Path, help="holds voc/ and pennfudan/")
    parser.add_argument("contest", choices=_CONTESTS)
    parser.add_argument("contender", choices=("freqjax", "peer"))
    parser.add_argument("--minutes", type=float, default=15, help="for a peer (default: 15)")
    parser.add_argument("--output", type=Path, default=Path("runs/peers"), help="a folder")
    options = parser.parse_args()
    process.set_up()  # Its setting of malloc speeds up PyTorch too.
    is_ours = options.contender == "freqjax"
    name, curve = measure(options.data / options.contest, is_ours, options.minutes)
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / "peers.json"
    curves = json.loads(path.read_text()) if path.exists() else {}
    curves.setdefault(options.contest, {})[name] = curve
    path.write_text(json.dumps(curves))
    print(
        *(f"{seconds:4.0f} s, step {step}: {score:.3f}" for seconds, step, score in curve), sep="\n"
    )
    plot(curves, path.with_suffix(".png"))


if __name__ == "__main__":
    main()
