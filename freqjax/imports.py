"""The authors' checkpoints as models that `eval`, `predict` and fine-tuning open."""

import collections
import dataclasses
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from freqjax import exports, runs
from freqjax.config import make_config
from freqjax.data import published
from freqjax.errors import InputError
from freqjax.metrics.coco import STANDARD_DETECTIONS
from freqjax.tasks import TASKS, CorrespondenceTask, InstanceTask, SemanticTask
from freqjax.tasks.backbones import make_backbone
from freqjax.tasks.base import BaseTask, Variables
from freqjax.weights.convert import fill
from freqjax.weights.dialects import translate
from freqjax.weights.sources import read_checkpoint

_CLASSIFIERS = {
    "semantic": ("decode_head.conv_seg.bias", 0),
    "instance": ("box_head.cls_score.bias", 1),
}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Imported:
    """A `task` with its `variables`, and why each key in `skipped` was left out."""

    task: BaseTask
    variables: Variables
    skipped: dict[str, str]


def import_checkpoint(config: ConfigDict, source: str | Path, output: str | Path) -> None:
    """Writes the weights in `source`, for the network of `config`, into the new folder `output`."""
    folder = Path(output).expanduser()
    exports.check_empty(folder)
    imported = read(config, source)
    task = imported.task
    history = {"history": task.splits.history.to_json()} if task.config.data.path else {}
    record = exports.Record(0, task.config.to_dict(), task.class_names, task.model_facts | history)
    exports.write_model(folder, record, imported.variables)
    lines = [f"{key}\t{why}\n" for key, why in imported.skipped.items()]
    (folder / "skipped.tsv").write_text("".join(lines))
    for why, count in collections.Counter(imported.skipped.values()).items():
        example = next(key for key, own in imported.skipped.items() if own == why)
        _log.info("Skipped %d as %s, such as %s", count, why, example)


def read(config: ConfigDict, source: str | Path) -> Imported:
    """Refuses a file with a missing or misshapen array, or with one that nothing accounts for."""
    config, (state, notes) = make_config(config), read_checkpoint(source)
    try:
        backbone = make_backbone(config.model.backbone, TASKS[config.task].SCHEMA, None)
        translation = translate(state, backbone)
        if translation.dialect == "ANC-Net" and config.task == "correspondence":
            config = make_config(config, _anc_options(notes))
        task = _task(config, translation.arrays, notes)
        shapes = jax.eval_shape(task.init, jax.random.key(0))
        variables = fill(shapes, translation.arrays, "the config's network", "check --config")
        translation.check_strides(backbone)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    count = sum(array.size for array in jax.tree.leaves(variables["params"]))
    used = len(state) - len(translation.skipped)
    _log.info("Used %d of %d arrays, by %s's names", used, len(state), translation.dialect)
    _log.info("%d parameters, %d classes", count, len(task.class_names))
    return Imported(task, variables, translation.skipped)


def _anc_options(arguments: dict[str, Any]) -> dict[str, str]:
    """Their checkpoint records its own input size and variant."""
    options = {"eval.convention": "authors"}
    if side := arguments.get("image_size"):
        options["augment.size"] = f"{side},{side}"
    if arguments.get("noniso") in range(4):
        options["model.variant"] = "abcd"[arguments["noniso"]]
    if "pss" in arguments:
        options["model.self_similarity"] = str(bool(arguments["pss"]))
    _log.info("Set %s", ", ".join(f"{key}={value}" for key, value in options.items()))
    return options


def _task(config: ConfigDict, arrays: dict[str, np.ndarray], notes: dict[str, Any]) -> BaseTask:
    """Classes come from the data if there is any; else from the config, the file or their count."""
    if config.data.path:
        # These weights may have trained on any of it, so nothing counts as held out.
        val_split, config.data.val_split = config.data.val_split, ""
        task = runs.prepare_task(config)
        config.data.val_split = val_split
        runs.make_paths_absolute(config)
        return task
    if config.task == "correspondence":
        return CorrespondenceTask(config, ())
    classifier, background = _CLASSIFIERS[config.task]
    if classifier not in arrays:
        raise InputError(
            f"It holds no model for the {config.task} task; check --config. A backbone alone goes "
            "in model.backbone.weights."
        )
    count, noted = len(arrays[classifier]) - background, notes.get("CLASSES")
    names = tuple(str(name).strip() for name in noted) if isinstance(noted, list | tuple) else ()
    names = names if len(names) == count else ()
    if config.task == "semantic":
        config.data.class_names = config.data.class_names or names
        return SemanticTask(config, config.data.class_names or tuple(map(str, range(count))))
    categories = _categories(names, count)
    names, ids = tuple(categories.values()), list(categories)
    return InstanceTask(config, names, category_ids=ids, most_instances=STANDARD_DETECTIONS)


def _categories(names: tuple[str, ...], count: int) -> dict[int, str]:
    for title, known in (
        ("COCO", published.COCO_CLASSES),
        ("Cityscapes", published.CITYSCAPES_THINGS),
    ):
        if len(known) == count and names in ((), tuple(known.values())):
            _log.info("The %d classes are taken to be %s's. --data gives others", count, title)
            return known
    if not names:
        raise InputError(f"It does not name its {count} classes. Give its training data in --data.")
    return dict(enumerate(names, start=1))
