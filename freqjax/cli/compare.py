"""Train a config and its baseline with the same seeds, and print what the method gains."""

import argparse

from freqjax.cli import cluster, process
from freqjax.errors import InputError
from freqjax.json_text import json_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    parser.add_argument("--data", help="a data folder (default: the config's data.path)")
    parser.add_argument("--workdir", required=True, help="folder or gs:// path for all the runs")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each (default: 3)")
    parser.add_argument(
        "--baseline",
        action="append",
        nargs="+",
        metavar="KEY=VALUE",
        help="the keys that make a baseline; repeat it for more (default: the method turned off)",
    )
    process.add_arguments(parser)
    cluster.add_arguments(parser)
    parser.epilog = "--config.KEY=VALUE changes a key for all. Running the command again resumes."


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Compares. The table and comparison.json are brought up to date after each seed."""
    from freqjax import hosts, paths
    from freqjax.config import read_config
    from freqjax.reporting.comparison import gains, table
    from freqjax.runs import comparison

    if options.seeds < 1:
        raise InputError(f"--seeds must be at least 1, got {options.seeds}.")
    baselines = [dict(map(_key_and_value, words)) for words in options.baseline or []]
    cluster.join(options)
    process.cache_compilations(options.compilation_cache)
    config = read_config(options.config, overrides)
    configs = comparison.variants(config, baselines or [comparison.usual_baseline(config)])
    output = paths.resolve("--workdir", options.workdir) / "comparison.json"
    for scores in comparison.compare(configs, options.workdir, options.seeds):
        (_, method), *others = scores.items()
        rows = {name: gains(method, runs) for name, runs in others}
        if hosts.is_first():
            print("", *(table(name, own) for name, own in rows.items()), "", sep="\n\n")
            output.write_text(json_text({"scores": scores, "gains": rows}, indent=2))
            print(f"Wrote {output}")


def _key_and_value(word: str) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    if not equals:
        raise InputError(f"--baseline takes KEY=VALUE, such as model.fusion=bilinear; got {word}.")
    return key, value
