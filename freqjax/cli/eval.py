"""Score a checkpoint: print a table, and write JSON and pictures."""

import argparse
import functools
import json
from typing import Any

from freqjax.cli import cluster, flags, process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    flags.add_checkpoint(parser)
    parser.add_argument("--data", help="a data folder (default: the run's own)")
    parser.add_argument("--split", help="a split (default: the run's validation split)")
    parser.add_argument("--output", help="JSON file (default: WORKDIR/scores.json)")
    parser.add_argument("--picture", help="also save a few predictions to this PNG")
    process.add_arguments(parser)
    cluster.add_arguments(parser)
    parser.epilog = (
        "Change the protocol with --config.eval.KEY=VALUE, as in --config.eval.flip=True."
    )


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Evaluates."""
    from freqjax import hosts, paths, runs

    cluster.join(options)
    process.cache_compilations(options.compilation_cache)
    opened = runs.open_run(options.workdir, options.step, overrides)
    task = opened.task
    split = opened.split_to_score(options.split)
    output = paths.resolve(
        "--output", options.output or f"{options.workdir.rstrip('/')}/scores.json"
    )
    picture = paths.resolve("--picture", options.picture) if options.picture else None
    hosts.by_first(
        lambda: [p.parent.mkdir(parents=True, exist_ok=True) for p in (output, picture) if p]
    )
    hosts.check_alike("the data to score", len(hosts.first_then_rest(lambda: task.data(split))))
    scores = task.evaluate(opened.variables, opened.mesh, split)

    if hosts.is_first():
        print(f"Step {opened.step}, {scores['num_examples']} examples of {split}")
        print(task.table(scores))
    hosts.by_first(lambda: _write(opened, split, scores, output, picture))


def _write(opened: Any, split: str, scores: dict[str, Any], output: Any, picture: Any) -> None:
    from freqjax.tasks import display

    def beside(ending: str) -> Any:
        return output.with_name(f"{output.stem}_{ending}")

    task, details = opened.task, scores.pop("details")
    record = {"step": opened.step, "data": task.config.data.path, "split": split, **scores}
    output.write_text(json.dumps(record, indent=2) + "\n")
    print(f"Wrote {output}")
    if details.results is not None:
        beside("results.json").write_text(json.dumps(details.results) + "\n")
        print(f"Wrote {beside('results.json')}")
    draw = functools.partial(task.picture, opened.variables, opened.mesh, split)
    pictures = {beside("worst.png"): draw(details.worst(display.PICTURED))}
    if details.confusion is not None:
        pictures[beside("confusion.png")] = display.confusion_picture(*details.confusion)
    if picture:
        pictures[picture] = draw(display.spaced_indices(scores["num_examples"]))
    for path, image in pictures.items():
        with path.open("wb") as file:
            image.save(file, "PNG")
        print(f"Wrote {path}")
