"""A look at a task's data before training."""

import contextlib
import itertools
from collections.abc import Generator
from typing import Any

import numpy as np
from PIL import Image

from freqjax.reporting import FOR_TASK, display

_EXAMPLES = 18


def describe(task: Any) -> str:
    """A prepared task's splits with their counts and sizes, then the balance of its classes."""
    options = task.data_options
    lines = [f"Format: {task.splits.format}"] if task.splits.format else []
    names = dict.fromkeys(filter(None, (options.train_split, task.splits.validation)))
    for name in names:
        data = task.data(name)
        sizes = np.array([facts[:2] for facts in data.facts])
        spans = [
            "{:.0f} to {:.0f} (median {:.0f})".format(*np.quantile(side, (0, 1, 0.5)))
            for side in sizes.T
        ]
        lines.append(
            f"{name}: {len(data)} examples, {data.labelled.sum()} labelled; "
            f"heights {spans[0]}, widths {spans[1]}"
        )
    if skipped := {problem: None for name in names for problem in task.data(name).skipped}:
        lines += [f"{len(skipped)} bad files are skipped:", *(f"  {x}" for x in skipped)]
    if not (bands := task.record.bands).is_rgb:
        lines.append(f"The images have {bands.count} bands, read as {bands.dtype}")
    if (name := task.splits.validation) and (count := task.splits.count_trained_on(name)):
        lines.append(f"{count} examples of {name} are also trained on, which raises its scores")
    classes = FOR_TASK[task.name].class_counts(task.data(options.train_split), task.class_names)
    unit, counts = classes.unit, classes.counts
    width, total = max(map(len, ["class", *counts])), max(sum(counts.values()), 1)
    lines += ["", f"{'class':{width}}{unit:>14}{'share':>9}"]
    remarks = {name: "never occurs" for name, count in counts.items() if not count}
    remarks |= classes.remarks
    for name, count in counts.items():
        row = f"{name:{width}}{count:14,}{count / total:9.2%}  {remarks.get(name, '')}"
        lines.append(row.rstrip())
    return "\n".join(lines)


def contact_sheet(task: Any, batches: Generator[dict[str, Any], None, None]) -> Image.Image:
    """The first of the task's `batches` of one, as the network will see them, with their labels."""
    with contextlib.closing(batches):
        examples = [
            {key: rows[0] for key, rows in batch.items()}
            for batch in itertools.islice(batches, _EXAMPLES)
        ]
    for example in examples:
        for name in example.keys() & {"image", "source", "target"}:
            jitter = example.get("jitter", example.get(f"{name}_jitter"))
            example[name] = task.record.bands.to_rgb(example[name], jitter)
    panels, legend = FOR_TASK[task.name].draw_examples(examples, task.class_names)
    columns = 3 if panels[0].width > 400 else 6
    return display.sheet(
        [""] * (_EXAMPLES // columns), [panels[n::columns] for n in range(columns)], legend
    )
