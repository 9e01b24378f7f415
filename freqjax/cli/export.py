"""Export a checkpoint as safetensors with its config, and as StableHLO that needs no freqjax."""

import argparse
from pathlib import Path

from freqjax.cli import flags
from freqjax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    flags.add_checkpoint(parser)
    parser.add_argument("--output", required=True, help="a new or empty folder")
    parser.add_argument("--size", default="", metavar="H,W", help="the StableHLO's image size")
    parser.add_argument("--batch_size", type=int, default=1, help="its batch (default: 1)")


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Exports."""
    from freqjax.config.settings import pair, whole
    from freqjax.runs import exports

    sides = pair((), whole(16, 16, 2**14), optional=True)
    size = sides.check("--size", sides.parse(options.size))
    batch_size = whole(1).check("--batch_size", options.batch_size)
    if "://" in options.output:
        raise InputError(f"--output must be a local or mounted folder, got {options.output}.")
    opened = flags.open_run(options, overrides)
    exports.write(
        Path(options.output).expanduser(),
        opened.config,
        opened.task,
        opened.variables,
        opened.step,
        size,
        batch_size,
    )
    print(f"Wrote step {opened.step} to {options.output}")
