"""Turn a checkpoint of the authors' code into a model for eval, predict and fine-tuning."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--config", required=True, help="the config of the checkpoint's network")
    parser.add_argument("--output", required=True, help="a new or empty folder")
    parser.add_argument("--data", help="its training data, to take the classes from")
    parser.add_argument("checkpoint", metavar="FILE", help=".pth, .pth.tar, .pkl or .safetensors")
    parser.epilog = "Change any key with --config.KEY=VALUE."


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Imports."""
    from freqjax.config import read_config
    from freqjax.runs import imports

    config = read_config(options.config, overrides)
    imports.import_checkpoint(config, options.checkpoint, options.output)
    print(f"Wrote {options.output}. Give it as --workdir, or as --config.train.init_from.")
