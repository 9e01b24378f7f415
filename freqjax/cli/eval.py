"""Score a checkpoint: print a table, and write JSON and pictures."""

import argparse
import functools
from typing import Any

from freqjax.cli import cluster, flags, process
from freqjax.json_text import json_text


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
    from freqjax import hosts, paths, reporting
    from freqjax.runs import exports

    cluster.join(options)
    process.cache_compilations(options.compilation_cache)
    opened = flags.open_run(options, overrides)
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
    selection = task.splits.select(split)
    scores = {"split": selection.title, **task.evaluate(opened.variables, opened.mesh, split)}
    scores["num_trained_on"] = task.splits.count_trained_on(split)
    scores["num_left_out"] = selection.num_left_out

    if hosts.is_first():
        print(_heading(opened.step, scores))
        print(reporting.FOR_TASK[task.name].table(scores))
    in_export = not options.output and exports.is_export(output.parent)
    hosts.by_first(lambda: _write(opened, split, scores, output, picture, in_export))


def _heading(step: int, scores: dict[str, Any]) -> str:
    """What was scored, and how much of it the model has seen."""
    split, trained_on = scores["split"], scores["num_trained_on"]
    what = {"all": "data that is not divided", "unseen": "data that is not divided"}.get(
        split, split
    )
    lines = [f"Step {step}, {scores['num_examples']} examples of {what}"]
    if scores["num_left_out"]:
        lines.append(f"{scores['num_left_out']} more are left out, as the model trained on them")
    if trained_on:
        lines.append(f"The model has trained on {trained_on} of them, which raises these scores")
    if trained_on is None:
        lines.append("The model lacks a full record of its training data, which may include these")
    return "\n".join(lines)


def _write(
    opened: Any, split: str, scores: dict[str, Any], output: Any, picture: Any, in_export: bool
) -> None:
    """An export is made to be shared, so no path, picture or prediction of the data goes in."""
    from freqjax.reporting import FOR_TASK, display

    def beside(ending: str) -> Any:
        return output.with_name(f"{output.stem}_{ending}")

    task, details = opened.task, scores.pop("details")
    record = {"step": opened.step, "data": opened.config.data.path, **scores}
    if in_export:
        paths = dict.fromkeys(scores["protocol"].keys() & {"annotations", "pairs"})
        record |= {"data": None, "protocol": scores["protocol"] | paths}
    output.write_text(json_text(record, indent=2))
    print(f"Wrote {output}")
    draw = functools.partial(FOR_TASK[task.name].picture, opened.predictor(), task.data(split))
    pictures = {}
    if in_export:
        print("Pictures of the data stay out of an export. Give --output=FILE to get them.")
    else:
        if details.results is not None:
            beside("results.json").write_text(json_text(details.results))
            print(f"Wrote {beside('results.json')}")
        pictures[beside("worst.png")] = draw(details.worst(display.PICTURED))
    if details.confusion is not None:
        pictures[beside("confusion.png")] = display.confusion_picture(*details.confusion)
    if picture:
        pictures[picture] = draw(display.spaced_indices(scores["num_examples"]))
    for path, image in pictures.items():
        with path.open("wb") as file:
            image.save(file, "PNG")
        print(f"Wrote {path}")
