"""What a new run starts from: an earlier run, a pretrained backbone, or a user's variables."""

import dataclasses
import functools
import logging
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from freqjax import hosts, weights
from freqjax.config.networks.backbones import weights_source
from freqjax.config.tasks import assumed_record, custom_objects
from freqjax.data.history import NEW_MODEL, History
from freqjax.data.record import DataRecord
from freqjax.engine.placement import fingerprint
from freqjax.errors import InputError, refuse
from freqjax.runs.opening import Stored, read_stored, read_variables
from freqjax.tasks.base import Task, Variables
from freqjax.weights.backbones import adapt_to_bands, pretrained_shapes

Flat = dict[tuple[str, ...], Any]

_log = logging.getLogger(__name__)


class StartingWeights:
    """Reads `train.init_from` or else `model.backbone.weights`, once. Every host calls it."""

    def __init__(self, config: ConfigDict, task: Task[Any]) -> None:
        """The `task` need not be prepared. Nothing is read yet."""
        self._config, self._task = config, task
        self._init_from = config.train.init_from
        self._read_backbone = functools.cache(self._read_pretrained_backbone)

    def check(self) -> History:
        """Reads the weights, so that a wrong file fails early. Returns what they trained on."""
        if self._init_from:
            return self._earlier_run[1].history
        self._read_backbone(3)
        return NEW_MODEL

    def put_into(self, variables: Variables, task: Task[Any]) -> Variables:
        """The variables to start from, given the prepared `task`'s random ones."""
        if self._init_from:
            variables = self._take_over(variables, task)
        elif loaded := self._read_backbone(task.record.bands.count):
            _log.info("Loaded the backbone from %s", weights_source(self._config))
            variables = weights.merge_backbone(variables, loaded)
        elif self._config.custom.model is None:
            _log.info("model.backbone.weights is empty, so the backbone starts at random")
        if pretrained := custom_objects(self._config).get("pretrained"):
            expected = _shapes(variables)
            variables = pretrained(variables)
            found = _shapes(variables or {})
            refuse(
                "`pretrained` must return the variables that it is given, in the same shapes:",
                [
                    f"{'/'.join(path)} is {found.get(path)}, not {expected.get(path)}"
                    for path in sorted(found.keys() | expected.keys())
                    if found.get(path) != expected.get(path)
                ],
                most=5,
            )
            hosts.check_alike("what `pretrained` returns", _fingerprint_of_host_arrays(variables))
        return variables

    @functools.cached_property
    def _backbone(self) -> Any:
        """The model's `models.Backbone`, which does not depend on the data; None if it has none."""
        model = self._task.build_model(assumed_record(self._config, quiet=True))
        backbone = getattr(model, "backbone", None)
        return backbone if hasattr(backbone, "layers_above") else None

    def _read_pretrained_backbone(self, bands: int) -> Variables:
        if not (source := weights_source(self._config)):
            return {}
        if self._backbone is None:
            raise InputError(
                "model.backbone.weights needs a model with a field `backbone`, such as a "
                "freqjax.models.ConvNeXt. For any other model, give a `pretrained` function."
            )
        try:  # The first host goes first, so that hosts with a shared cache download once.
            variables = hosts.first_then_rest(
                lambda: jax.device_get(weights.pretrained_backbone(self._backbone, source, bands))
            )
        except InputError as error:
            raise InputError(f"Cannot use model.backbone.weights. {error}") from error
        hosts.check_alike(f"their copies of {source}", fingerprint(variables))
        return variables

    @functools.cached_property
    def _earlier_run(self) -> tuple[Flat, DataRecord]:
        """The variables and the record of `train.init_from`, whose backbone must fit."""
        source, key = self._init_from, "model.backbone.stride_in_1x1"
        stored: list[Stored] = []
        try:
            variables, _ = read_variables(source, None, stored.append)
        except InputError as error:
            raise InputError(f"Cannot use train.init_from. {error}") from error
        config, record = read_stored(stored[0])
        are_ours = not (config.custom.model or self._config.custom.model)
        if are_ours and config[key] != self._config[key]:  # No shape would give this away.
            raise InputError(f"To fine-tune {source}, set {key}={config[key]}, as it has.")
        variables = jax.device_get(variables)
        earlier = _shapes(variables)
        wanted = pretrained_shapes(self._backbone, record.bands.count) if self._backbone else {}
        for (collection, *path), shape in _shapes(wanted).items():
            if earlier.get((collection, "backbone", *path)) != shape:
                raise InputError(
                    f"The backbone of {source} does not fit at backbone/{'/'.join(path)}. Use that "
                    "run's model.backbone keys."
                )
        hosts.check_alike(f"their copies of {source}", fingerprint(variables))
        return traverse_util.flatten_dict(variables), record

    def _take_over(self, fresh: Variables, task: Task[Any]) -> Variables:
        """`fresh` with each layer that the earlier run has in the same shape.

        Layers with an output for each class start afresh unless the classes are the same.
        """
        (earlier, record), new = self._earlier_run, traverse_util.flatten_dict(fresh)
        earlier = {path: _fit_bands(x, new.get(path), record, task) for path, x in earlier.items()}
        misfits = {
            path for path, x in new.items() if path not in earlier or earlier[path].shape != x.shape
        }
        if record.class_names != task.class_names:
            more = dataclasses.replace(task.record, class_names=(*task.class_names, ""))
            other = _shapes(jax.eval_shape(task.restore(more).init, jax.random.key(0)))
            misfits |= {path for path, x in new.items() if other.get(path) != x.shape}
        afresh = sorted({path[1:-1] for path in misfits})
        if all(path[1:-1] in afresh for path in new):
            raise InputError(
                f"No layer of {self._init_from} fits this model; check train.init_from."
            )
        _log.info(
            "Fine-tuning from %s. These layers start afresh: %s",
            self._init_from,
            ", ".join(map("/".join, afresh)) or "none",
        )
        return traverse_util.unflatten_dict(
            {path: x if path[1:-1] in afresh else earlier[path] for path, x in new.items()}
        )


def _shapes(variables: Variables) -> dict[tuple[str, ...], tuple[int, ...]]:
    return {path: np.shape(x) for path, x in traverse_util.flatten_dict(variables).items()}


def _fingerprint_of_host_arrays(variables: Variables) -> Any:
    """Of the arrays that each host has made for itself."""
    flat = traverse_util.flatten_dict(variables, sep="/")
    own = {key: x for key, x in flat.items() if getattr(x, "is_fully_addressable", True)}
    return fingerprint(jax.device_get(own)) if jax.process_count() > 1 else None


def _fit_bands(kernel: np.ndarray, new: Any, earlier: DataRecord, task: Task[Any]) -> np.ndarray:
    """Adapts a first layer [H, W, 3, F] from RGB to the task's bands. Others stay as they are."""
    bands = task.record.bands.count
    is_first = kernel.ndim == 4 and kernel.shape[2] == earlier.bands.count == 3 != bands
    if not is_first or new is None or new.shape != (*kernel.shape[:2], bands, kernel.shape[3]):
        return kernel
    return adapt_to_bands(kernel.T, bands).T.astype(kernel.dtype)
