"""The authors' checkpoints as models that `eval`, `predict` and fine-tuning open."""

import collections
import dataclasses
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from freqjax.config.networks.backbones import make_backbone
from freqjax.config.reading import make_config, to_json, with_choices, with_values
from freqjax.config.tasks import make_task
from freqjax.data import published
from freqjax.data.bands import Bands
from freqjax.data.intensity import EIGHT_BITS, measure_range
from freqjax.data.record import DataRecord
from freqjax.errors import InputError
from freqjax.metrics.coco import STANDARD_DETECTIONS
from freqjax.runs import exports
from freqjax.runs.training import with_absolute_paths
from freqjax.tasks.base import Task, Variables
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

    config: ConfigDict
    task: Task[Any]
    variables: Variables
    skipped: dict[str, str]


def import_checkpoint(config: ConfigDict, source: str | Path, output: str | Path) -> None:
    """Writes the weights in `source`, for the network of `config`, into the new folder `output`."""
    folder = Path(output).expanduser()
    exports.check_empty(folder)
    imported = read(config, source)
    task = imported.task
    facts = task.record.to_json(with_history=bool(config.data.path))
    record = exports.Record(
        0, to_json(with_absolute_paths(imported.config)), task.class_names, facts
    )
    exports.write_model(folder, record, imported.variables)
    lines = [f"{key}\t{why}\n" for key, why in imported.skipped.items()]
    (folder / "skipped.tsv").write_text("".join(lines))
    for why, count in collections.Counter(imported.skipped.values()).items():
        example = next(key for key, own in imported.skipped.items() if own == why)
        _log.info("Skipped %d as %s, such as %s", count, why, example)


def read(config: ConfigDict, source: str | Path) -> Imported:
    """Refuses a file with a missing or misshapen array, or with one that nothing accounts for."""
    config, (state, notes) = with_choices(config, "cuda"), read_checkpoint(source)
    try:
        backbone = make_backbone(config, None)
        translation = translate(state)
        if translation.dialect == "ANC-Net" and config.task == "correspondence":
            config = make_config(config, _anc_options(notes))
        record = _record(config, translation.arrays, notes)
        if config.task == "semantic" and not config.data.path and record.class_names[0] != "0":
            config = with_values(config, {"data.class_names": record.class_names})
        task = make_task(config).restore(record)
        shapes = jax.eval_shape(task.init, jax.random.key(0))
        variables = fill(shapes, translation.arrays, "the config's network", "check --config")
        translation.check_options(backbone)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    count = sum(array.size for array in jax.tree.leaves(variables["params"]))
    used = len(state) - len(translation.skipped)
    _log.info("Used %d of %d arrays, by %s's names", used, len(state), translation.dialect)
    _log.info("%d parameters, %d classes", count, len(task.class_names))
    return Imported(config, task, variables, translation.skipped)


def _anc_options(arguments: dict[str, Any]) -> dict[str, str]:
    """The keys for the input size and the variant, which ANC-Net's checkpoints record."""
    options = {"eval.convention": "authors"}
    if side := arguments.get("image_size"):
        options["augment.size"] = f"{side},{side}"
    if arguments.get("noniso") in range(4):
        options["model.variant"] = "abcd"[arguments["noniso"]]
    if "pss" in arguments:
        options["model.self_similarity"] = str(bool(arguments["pss"]))
    _log.info("Set %s", ", ".join(f"{key}={value}" for key, value in options.items()))
    return options


def _record(config: ConfigDict, arrays: dict[str, np.ndarray], notes: dict[str, Any]) -> DataRecord:
    """Classes come from the data if there is any; else from the config, the file or their count."""
    bands = Bands(intensity_range=config.data.intensity_range or EIGHT_BITS)  # They take RGB.
    if config.data.path:
        # These weights may have trained on any of it, so nothing counts as held out.
        task = make_task(with_values(config, {"data.val_split": ""})).prepare(bands=bands)
        levels = measure_range(x.levels for x in task.data(config.data.train_split).facts)
        bands = Bands(intensity_range=config.data.intensity_range or levels)
        return dataclasses.replace(task.record, bands=bands)
    if config.task == "correspondence":
        return DataRecord(bands=bands)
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
        return DataRecord(config.data.class_names or names or tuple(map(str, range(count))), bands)
    categories = _categories(names, count)
    names, ids = tuple(categories.values()), list(categories)
    return DataRecord(names, bands, category_ids=ids, most_instances=STANDARD_DETECTIONS)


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
