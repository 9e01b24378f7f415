"""Flags that several commands share."""

import argparse
from typing import Any

from freqjax.errors import InputError

WORKDIR_HELP = "a folder from training, export or import"


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    """Declares the flags that choose a checkpoint."""
    parser.add_argument("--workdir", required=True, help=WORKDIR_HELP)
    add_step(parser)
    parser.add_argument("--config", help="for a model of your own, the config file that builds it")


def open_run(options: argparse.Namespace, overrides: dict[str, str]) -> Any:
    """The `runs.Run` that those flags choose."""
    from freqjax import runs
    from freqjax.config.reading import read_config
    from freqjax.config.tasks import custom_objects

    custom = options.config and custom_objects(read_config(options.config, allow_unused=True))
    if options.config and not custom:
        raise InputError(
            f"{options.config} sets no custom.* key, and a run keeps all its other keys. Drop "
            "--config; --config.KEY=VALUE changes a key."
        )
    return runs.open_run(options.workdir, options.step, overrides, custom)


def add_step(parser: argparse.ArgumentParser) -> None:
    """Declares --step, which gives a number or a name."""
    parser.add_argument("--step", type=_parse_step, help="a step, or 'best' (default: the latest)")


def _parse_step(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
