"""Score a checkpoint: print a table and write JSON."""

import argparse
import json

from freqjax.cli import cluster, process
from freqjax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--workdir", required=True, help="the folder that training wrote")
    parser.add_argument("--data", help="a data folder (default: the run's own)")
    parser.add_argument("--split", help="a split (default: the run's validation split)")
    parser.add_argument("--step", type=_step, help="a step, or 'best' (default: the latest)")
    parser.add_argument("--output", help="JSON file (default: WORKDIR/scores.json)")
    parser.add_argument("--picture", help="also save a few predictions to this PNG")
    process.add_arguments(parser)
    cluster.add_arguments(parser)
    parser.epilog = (
        "Change the protocol with --config.eval.KEY=VALUE, as in --config.eval.flip=True."
    )


def _step(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Evaluates."""
    from freqjax import hosts, paths, runs

    cluster.join(options)
    process.cache_compilations(options.compilation_cache)
    if options.data:
        overrides = {**overrides, "data.path": options.data}
    opened = runs.open_run(options.workdir, options.step, overrides)
    task = opened.task
    split = options.split or task.config.data.val_split
    if not split:
        raise InputError("This run has no validation split. Name one with --split.")
    output = paths.resolve(
        "--output", options.output or f"{options.workdir.rstrip('/')}/scores.json"
    )
    picture = paths.resolve("--picture", options.picture) if options.picture else None
    hosts.by_first(
        lambda: [p.parent.mkdir(parents=True, exist_ok=True) for p in (output, picture) if p]
    )
    hosts.check_alike("the data to score", len(hosts.first_then_rest(lambda: task.data(split))))
    scores = task.evaluate(opened.variables, opened.mesh, split)

    def report() -> None:
        print(f"Step {opened.step}, {scores['num_examples']} examples of {split}")
        print(task.table(scores))
        if "results" in scores:
            results = output.with_name(f"{output.stem}_results.json")
            results.write_text(json.dumps(scores.pop("results")) + "\n")
            print(f"Wrote {results}")
        record = {"step": opened.step, "data": task.config.data.path, "split": split, **scores}
        output.write_text(json.dumps(record, indent=2) + "\n")
        print(f"Wrote {output}")

    hosts.by_first(report)
    if picture and hosts.is_first():
        image = task.picture(opened.variables, opened.mesh, split)
        with picture.open("wb") as file:
            image.save(file, "PNG")
        print(f"Wrote {picture}")
