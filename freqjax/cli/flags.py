"""Flags that several commands share."""

import argparse

WORKDIR_HELP = "a folder from training, export or import"


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    """Declares the flags that choose a checkpoint."""
    parser.add_argument("--workdir", required=True, help=WORKDIR_HELP)
    add_step(parser)


def add_step(parser: argparse.ArgumentParser) -> None:
    """Declares --step, which gives a number or a name."""
    parser.add_argument("--step", type=_parse_step, help="a step, or 'best' (default: the latest)")


def _parse_step(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
