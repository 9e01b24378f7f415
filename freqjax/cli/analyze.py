"""Analyse a semantic model's fused features, or how well DCT vectors hold a data set's masks."""

import argparse
from pathlib import Path
from typing import Any

from freqjax.cli import flags, process
from freqjax.errors import InputError
from freqjax.json_text import json_text
from freqjax.settings import whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--workdir", help=flags.WORKDIR_HELP)
    subject.add_argument("--config", default="instance", help="without a model (default: instance)")
    flags.add_step(parser)
    parser.add_argument("--data", help="a data folder (default: the config's data.path)")
    parser.add_argument("--split", help="default: validation for features, training for masks")
    parser.add_argument("--limit", type=int, default=2000, help="most images or objects to look at")
    parser.add_argument(
        "--output", type=Path, default="analysis", help="folder (default: analysis)"
    )
    process.add_arguments(parser)
    parser.epilog = "Change any key with --config.KEY=VALUE."


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Analyses."""
    from freqjax.tasks.ledger import Ledger, encode_picture

    if options.step is not None and not options.workdir:
        raise InputError("--step chooses a checkpoint, so it needs --workdir.")
    process.cache_compilations(options.compilation_cache)
    analysis, folder = _analyse(options, overrides), options.output.expanduser()
    print(analysis.table)
    figures = json_text(analysis.figures, indent=2).encode()
    picture = encode_picture(analysis.picture, "PNG")
    Ledger(folder).write({"analysis.json": figures, "analysis.png": picture})
    print(f"Wrote {folder / 'analysis.json'} and {folder / 'analysis.png'}")


def _analyse(options: argparse.Namespace, overrides: dict[str, str]) -> Any:
    from freqjax import runs
    from freqjax.config import read_config
    from freqjax.tasks import SemanticTask
    from freqjax.tasks.instance.analysis import analyse_masks
    from freqjax.tasks.semantic.analysis import analyse_features

    limit = whole(1).check("--limit", options.limit)
    if options.workdir:
        opened = runs.open_run(options.workdir, options.step, overrides)
        config = opened.task.config
        if isinstance(opened.task, SemanticTask):
            split = opened.split_to_score(options.split)
            return analyse_features(opened.task, opened.variables, split, limit)
    else:
        config = read_config(options.config, overrides)
    if config.task != "instance":
        raise InputError(
            "Give the --workdir of a semantic model, or instance segmentation data in --data."
        )
    return analyse_masks(config, options.split or config.data.train_split, limit)
