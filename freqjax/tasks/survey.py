"""A look at a task's data before training."""

import contextlib
import itertools

import numpy as np
from PIL import Image

from freqjax.data.colour import apply_jitter
from freqjax.tasks import display
from freqjax.tasks.base import BaseTask

_EXAMPLES = 18


def describe(task: BaseTask) -> str:
    """Each split's counts and sizes, then the balance of the training classes."""
    options, lines = task.config.data, []
    for name in dict.fromkeys(filter(None, (options.train_split, task.splits.validation))):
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
    if (name := task.splits.validation) and (count := task.splits.count_trained_on(name)):
        lines.append(f"{count} examples of {name} are also trained on, which raises its scores")
    unit, counts = task.class_counts()
    width, total = max(map(len, ["class", *counts])), max(sum(counts.values()), 1)
    lines += ["", f"{'class':{width}}{unit:>14}{'share':>9}"]
    remarks = {name: "never occurs" for name, count in counts.items() if not count}
    remarks |= task.class_remarks()
    for name, count in counts.items():
        row = f"{name:{width}}{count:14,}{count / total:9.2%}  {remarks.get(name, '')}"
        lines.append(row.rstrip())
    return "\n".join(lines)


def contact_sheet(task: BaseTask) -> Image.Image:
    """The first examples of training, as the network will see them, with their labels."""
    with contextlib.closing(task.batches(1, 0)) as stream:
        batches = list(itertools.islice(stream, _EXAMPLES))
    for batch in batches:
        for key in [key for key in batch if key.endswith("jitter")]:
            name = key.removesuffix("jitter").rstrip("_") or "image"
            batch[name] = np.asarray(apply_jitter(batch[name], batch[key])).astype(np.uint8)
    panels, legend = task.draw_examples(
        [{key: x[0] for key, x in batch.items()} for batch in batches]
    )
    columns = 3 if panels[0].width > 400 else 6
    return display.sheet(
        [""] * (_EXAMPLES // columns), [panels[n::columns] for n in range(columns)], legend
    )
