"""Opens a folder for a task, and gives its training labels as lists."""

from freqjax.config import make_config
from freqjax.runs import prepare_task


def open_task(root, task, **keys):
    data = {"path": str(root), "val_split": ""} | keys
    return prepare_task(make_config({"task": task, "data": data}))


def labels_in(task):
    data = task.data("train")
    return [data[n].labels.tolist() for n in range(len(data))]


def objects_in(task):
    """For each image, each object's class and area."""
    data = task.data("train")
    return [
        [(data.categories[x["category_id"]], x["area"]) for x in data.annotations(data[n])]
        for n in range(len(data))
    ]
