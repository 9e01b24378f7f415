"""Train a model. Running the same command again resumes."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    parser.add_argument("--workdir", required=True, help="folder for checkpoints and logs")
    parser.epilog = "Change any key with --config.KEY=VALUE, as in --config.data.path=DIR."


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Trains."""
    from freqjax import runs
    from freqjax.config import read_config

    runs.train(read_config(options.config, overrides), options.workdir)
