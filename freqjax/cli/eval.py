"""Score a checkpoint: print a table and write JSON."""

import argparse
import json
from pathlib import Path

from freqjax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--workdir", required=True, help="the folder that training wrote")
    parser.add_argument("--data", help="a data folder (default: the run's own)")
    parser.add_argument("--split", help="a split (default: the run's validation split)")
    parser.add_argument("--step", type=_step, help="a step, or 'best' (default: the latest)")
    parser.add_argument("--output", type=Path, help="JSON file (default: WORKDIR/scores.json)")
    parser.add_argument("--picture", type=Path, help="also save a few predictions to this PNG")
    parser.epilog = (
        "Change the protocol with --config.eval.KEY=VALUE, as in --config.eval.flip=True."
    )


def _step(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Evaluates."""
    from freqjax import runs

    if options.data:
        overrides = {**overrides, "data.path": options.data}
    opened = runs.open_run(options.workdir, options.step, overrides)
    task = opened.task
    split = options.split or task.config.data.val_split
    if not split:
        raise InputError("This run has no validation split. Name one with --split.")
    output = options.output or Path(options.workdir).expanduser() / "scores.json"
    for path in filter(None, (output, options.picture)):
        path.parent.mkdir(parents=True, exist_ok=True)

    scores = task.evaluate(opened.variables, opened.mesh, split)
    print(f"Step {opened.step}, {scores['num_examples']} examples of {split}")
    print(task.table(scores))
    if "results" in scores:
        results = output.with_name(f"{output.stem}_results.json")
        results.write_text(json.dumps(scores.pop("results")) + "\n")
        print(f"Wrote {results}")
    record = {"step": opened.step, "data": task.config.data.path, "split": split, **scores}
    output.write_text(json.dumps(record, indent=2) + "\n")
    print(f"Wrote {output}")
    if options.picture:
        task.picture(opened.variables, opened.mesh, split).save(options.picture, "PNG")
        print(f"Wrote {options.picture}")
