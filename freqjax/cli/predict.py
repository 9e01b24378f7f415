"""Predict files or folders: write masks, COCO JSON or matches, and an overlay of each."""

import argparse

from freqjax.cli import flags, process
from freqjax.errors import refuse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    flags.add_checkpoint(parser)
    parser.add_argument("--output", required=True, help="folder for the results")
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="FILE",
        help="images or folders; for correspondence SOURCE TARGET ..., or a CSV of pairs",
    )
    process.add_arguments(parser)
    parser.epilog = "Change the protocol with --config.eval.KEY=VALUE."


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Predicts."""
    from freqjax.config.reading import refuse_unused

    process.cache_compilations(options.compilation_cache)
    opened = flags.open_run(options, overrides)
    refuse_unused(opened.config, overrides, "predict")
    failed = opened.predictor().write(options.inputs, options.output)
    print(f"Wrote {options.output.rstrip('/')}/predictions.json and the files that it lists")
    refuse("These files were left out:", failed)
