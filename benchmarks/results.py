"""Trains each method beside its baseline, and prints the table of docs/results.md.

Run it again to go on after an interruption.
"""

import argparse
import dataclasses
import json
import statistics
from contextlib import nullcontext
from pathlib import Path

from benchmarks.platforms import formulations_of
from freqjax import cli


@dataclasses.dataclass(frozen=True)
class Entry:
    """A row: a small `config` on the data in `folder`, with some keys `changed`."""

    name: str
    title: str
    config: str
    folder: str
    changed: tuple[str, ...] = ()
    is_trained: bool = True


_UNTRAINED = ("eval.matching=plain", "optimizer.learning_rate=0")
_FPN, _FCN = ("camvid_freqfusion", "camvid"), ("camvid_fcn_plus", "camvid")
_RCNN, _ANC = ("pennfudan_dct_mask", "pennfudan"), ("pf_pascal_anc", "pf-pascal")
ENTRIES = [
    Entry("bilinear", "Semantic FPN, bilinear", *_FPN, ("model.fusion=bilinear",)),
    Entry("freqfusion", "Semantic FPN, FreqFusion", *_FPN),
    Entry("fcn", "FCN", *_FCN, ("model.backbone.grc_stages=()", "eval.mode=slide")),
    Entry("fcn_plus", "FCN+", *_FCN),
    Entry("grid", "Mask R-CNN, grid", *_RCNN, ("model.mask.head=grid",)),
    Entry("dct", "Mask R-CNN, DCT", *_RCNN),
    Entry("plain", "Plain matching", *_ANC, _UNTRAINED, is_trained=False),
    Entry("isotropic", "Isotropic (a)", *_ANC, ("model.variant=a",)),
    Entry("non_isotropic", "Non-isotropic (d)", *_ANC),
]
_SCORES = {
    "miou": "mIoU",
    "boundary_iou": "boundary IoU",
    "margin": "similarity margin",
    "mask_ap": "mask AP",
    "box_ap": "box AP",
    "pck": "PCK@0.1",
    "pck_unseen": "unseen pairs",
}


def scores_of(entry: Entry, seed: int, options: argparse.Namespace) -> dict[str, float]:
    """Trains for a share of the config's steps, and scores the last checkpoint."""
    steps, warmup = schedule(entry, options.share)
    variant = f"-{options.formulations}" if options.formulations else ""
    workdir = options.output / f"{entry.name}{variant}-{steps}-{seed}"
    scores, analysis = workdir / "scores.json", workdir / "analysis.json"
    if not scores.is_file():
        keys = [f"data.path={options.data / entry.folder}", "data.val_split=", f"seed={seed}"]
        keys += [f"train.steps={steps}", f"optimizer.warmup_steps={warmup}", *entry.changed]
        keys += ["model.dtype=bfloat16"] if options.formulations else []
        flags = (f"--config.{key}" for key in keys)
        _run("train", f"--config={entry.config}", f"--workdir={workdir}", *flags)
        _run("eval", f"--workdir={workdir}", "--split=val")
    found = json.loads(scores.read_text())
    if entry.config != _FPN[0]:
        return found
    if not analysis.is_file():
        _run("analyze", f"--workdir={workdir}", "--split=val", f"--output={workdir}")
    return found | json.loads(analysis.read_text())["all"]


def schedule(entry: Entry, share: float) -> tuple[int, int]:
    """The steps and the warm-up. An untrained entry takes one step at a rate of 0."""
    from freqjax.config import read_config

    config = read_config(entry.config)
    steps, warmup = (
        max(round(share * count * entry.is_trained), 1)
        for count in (config.train.steps, config.optimizer.warmup_steps)
    )
    return steps, warmup


def _run(*arguments: str) -> None:
    if cli.main(arguments):
        raise SystemExit(f"freqjax {' '.join(arguments)} failed.")


def row(entry: Entry, runs: list[dict[str, float]]) -> str:
    """The mean of each score, with its range over several runs."""
    cells = []
    for key in filter(runs[0].__contains__, _SCORES):
        values = [run[key] for run in runs]
        spread = f" ({min(values):.3f} to {max(values):.3f})" if len(values) > 1 else ""
        cells.append(f"{_SCORES[key]} {statistics.fmean(values):.3f}{spread}")
    steps = runs[0]["step"] * entry.is_trained
    return f"| {' | '.join([entry.title, str(steps), *cells, *[''] * (3 - len(cells))])} |"


def main() -> None:
    """Runs whatever is missing."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    parser.add_argument("data", type=Path, help="holds camvid/, pennfudan/ and pf-pascal/")
    parser.add_argument("--output", type=Path, default=Path("runs/results"))
    parser.add_argument("--share", type=float, default=1.0, help="of each config's steps")
    parser.add_argument("--seeds", type=int, default=3)
    names = [entry.name for entry in ENTRIES]
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--formulations",
        choices=("cuda", "tpu"),
        help="train and score as that platform would: with its ops, and in bfloat16",
    )
    options = parser.parse_args()
    cli.process.set_up()  # Before JAX starts its threads.
    rows = []
    with formulations_of(options.formulations) if options.formulations else nullcontext():
        for entry in (entry for entry in ENTRIES if entry.name in options.rows):
            seeds = range(options.seeds if entry.is_trained else 1)
            rows.append(row(entry, [scores_of(entry, seed, options) for seed in seeds]))
    print("\n".join(["| Model | Steps | Validation scores | | |", "|---" * 5 + "|", *rows]))


if __name__ == "__main__":
    main()
