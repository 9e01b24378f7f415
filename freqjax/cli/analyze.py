"""Analyse a semantic model's fused features, or how well DCT vectors hold a data set's masks."""

import argparse
import functools
from pathlib import Path
from typing import Any

from freqjax.cli import flags, process
from freqjax.errors import InputError
from freqjax.json_text import json_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--workdir", help=flags.WORKDIR_HELP)
    parser.add_argument(
        "--config", help="what builds a model of your own; without --workdir, default: instance"
    )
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
    from freqjax.reporting.ledger import Ledger, encode_picture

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
    from freqjax.config import read_config
    from freqjax.config.settings import whole
    from freqjax.reporting.feature_analysis import analyse_features
    from freqjax.reporting.mask_analysis import analyse_masks
    from freqjax.tasks.semantic.features import feature_maps

    limit = whole(1).check("--limit", options.limit)
    if options.workdir:
        opened = flags.open_run(options, overrides)
        config, task = opened.config, opened.task
        if config.task == "semantic":
            split = opened.split_to_score(options.split)
            maps = functools.partial(feature_maps, opened.predictor())
            return analyse_features(maps, task.data(split), task.class_names, split, limit)
    else:
        config = read_config(options.config or "instance", overrides)
    if config.task != "instance":
        raise InputError(
            "Give the --workdir of a semantic model, or instance segmentation data in --data."
        )
    data, mask = config.data, config.model.mask
    split, coding = (
        options.split or data.train_split,
        {"side": mask.size, "length": mask.num_coefficients},
    )
    return analyse_masks(data.path, split, limit, options=data, **coding)
