"""Trains a config and its baselines on the same data with the same seeds, and scores them all."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from freqjax.config.reading import flatten, make_config, refuse_unused, with_values
from freqjax.config.tasks import custom_objects
from freqjax.errors import InputError
from freqjax.reporting.comparison import Scores, headline_scores
from freqjax.runs import training
from freqjax.runs.opening import open_run

Changes = Mapping[str, str]  # Config keys and their values, as typed on the command line.

METHOD = "method"
_log = logging.getLogger(__name__)


def usual_baseline(config: ConfigDict) -> Changes:
    """The key that turns off the method in a config. With several methods, it turns off all."""
    if config.custom.model is not None:
        raise InputError("A model of your own has no usual baseline. Give --baseline KEY=VALUE.")
    model, changes = config.model, {}
    if model.get("fusion") == "freqfusion" and model.get("head") != "fcn":
        changes["model.fusion"] = "bilinear"
    if model.backbone.grc_stages:
        changes["model.backbone.grc_stages"] = "()"
    if config.task == "instance" and model.mask.head != "grid":
        changes["model.mask.head"] = "grid"
    if config.task == "correspondence" and model.variant != "a":
        changes["model.variant"] = "a"
    if not changes:
        raise InputError("This config uses none of the methods. Give --baseline KEY=VALUE.")
    return changes


def variants(config: ConfigDict, baselines: Sequence[Changes]) -> dict[str, ConfigDict]:
    """The config and each baseline's, by name. Refuses a baseline that would not be a fair one."""
    if not config.data.val_split:
        raise InputError("data.val_split is empty, so there would be nothing to score.")
    configs = {METHOD: config}
    for changes in baselines:
        name = " ".join(f"{key}={value}" for key, value in changes.items())
        for key in changes:
            if key == "seed" or key.startswith("data."):
                raise InputError(f"A baseline shares the seeds and the data; drop {key} from it.")
        baseline = make_config(config, changes)
        if flatten(baseline) == flatten(config):
            raise InputError(f"The config has {name} already, so that is no baseline for it.")
        refuse_unused(baseline, changes, "train")
        configs[name] = baseline
    # "auto" slides windows only for global receptive convolution. All must be scored alike.
    if any(x.model.backbone.grc_stages and x.eval.get("mode") == "auto" for x in configs.values()):
        sliding = {"eval.mode": "slide"}
        return {
            name: with_values(x, sliding if x.eval.mode == "auto" else {})
            for name, x in configs.items()
        }
    return configs


def compare(
    configs: Mapping[str, ConfigDict], workdir: str, seeds: int
) -> Iterator[dict[str, list[Scores]]]:
    """After each seed, the validation scores so far. Runs that exist are resumed or reused."""
    scores: dict[str, list[Scores]] = {name: [] for name in configs}
    for index in range(seeds):
        for name, config in configs.items():
            seed = config.seed + index
            _log.info("Seed %d, %d of %d: %s", seed, index + 1, seeds, name)
            folder = f"{workdir.rstrip('/')}/{_folder_name(name)}/seed-{seed}"
            scores[name].append(_train_and_score(with_values(config, {"seed": seed}), folder))
        yield scores


def _folder_name(name: str) -> str:
    return "".join(x if x.isalnum() or x in "._-" else "_" for x in name.replace("=", "-"))[:200]


def _train_and_score(config: ConfigDict, folder: str) -> Scores:
    """Scores the last step: the best one is picked by these very scores."""
    task: Any = training.train(config, folder)
    run = open_run(folder, custom=custom_objects(config), task=task)
    scores = task.evaluate(run.variables, run.mesh, run.split_to_score(None))
    return headline_scores(task.name, scores)
