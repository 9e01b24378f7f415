"""Check a data set, print its counts and sizes, and save a sheet of augmented examples."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    parser.add_argument("--data", help="a data folder (default: the config's data.path)")
    parser.add_argument("--output", type=Path, default="inspect.png", help="default: inspect.png")
    parser.epilog = "Change any key with --config.KEY=VALUE."


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Inspects."""
    from freqjax import runs
    from freqjax.config import read_config
    from freqjax.reporting import survey
    from freqjax.reporting.ledger import Ledger, encode_picture
    from freqjax.tasks.base import Stream

    config = read_config(options.config, overrides)
    task = runs.prepare_task(config)
    print(survey.describe(task))
    print("\nNo problem stands in the way of training.")
    path = options.output.expanduser()
    path = path / "inspect.png" if path.is_dir() or not path.suffix else path
    sheet = survey.contact_sheet(task, task.batches(Stream(config.seed), 1))
    Ledger(path.parent).write({path.name: encode_picture(sheet, "PNG")})
    print(f"Wrote {path}")
