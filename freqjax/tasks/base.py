"""What every task does alike: it trains a model on a ResNet, and is validated by its evaluation."""

import abc
import logging
from collections.abc import Mapping, Sized
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax import weights
from freqjax.errors import InputError
from freqjax.models import ResNet
from freqjax.settings import Schema
from freqjax.tasks.schema import MAX_CLASSES

Variables = dict[str, Any]

_log = logging.getLogger(__name__)


def automatic_dtype(platform: str) -> str:
    """What `model.dtype="auto"` means there."""
    return "float32" if platform == "cpu" else "bfloat16"


def stated(config: ConfigDict, key: str, typical: int) -> int:
    """A count that the data would give, for a dry run: the config's, or else a `typical` one."""
    if not config[key]:
        _log.info("%s is not stated, so %d is assumed", key, typical)
    return config[key] or typical


def check_class_count(config: ConfigDict, names: tuple[str, ...]) -> None:
    """Refuses data whose classes are not as many as `data.num_classes` states."""
    if config.data.num_classes not in (0, len(names)):
        raise InputError(
            f"data.num_classes is {config.data.num_classes}, but the data has {len(names)}. "
            "Set it to 0 to take them from the data."
        )


class BaseTask(abc.ABC):
    """With `batches` and `loss`, a subclass implements `engine.Task`.

    Its constructor takes the config, the class names and, by keyword, its `facts`. It opens data
    only when that is needed.

    Attributes:
        SCHEMA: Its config keys.
        facts: What it has learnt of the data besides the classes. Checkpoints keep them as JSON.
        backbone: The ResNet. An "auto" dtype is bfloat16 on accelerators and float32 on the CPU.
    """

    SCHEMA: ClassVar[Schema]
    main_metric: str

    def __init__(self, config: ConfigDict, class_names: tuple[str, ...]) -> None:
        """A task whose classes are known, as they are from a checkpoint."""
        if len(class_names) > MAX_CLASSES:
            raise InputError(f"{len(class_names)} classes are over the limit of {MAX_CLASSES}.")
        self.config, self.class_names = config, class_names
        self.facts: dict[str, Any] = {}
        automatic = automatic_dtype(jax.default_backend())
        dtype = jnp.dtype(automatic if config.model.dtype == "auto" else config.model.dtype)
        fields = {key: value for key, value in config.model.backbone.items() if key != "weights"}
        self.backbone = ResNet(**fields, dtype=dtype)

    @classmethod
    @abc.abstractmethod
    def for_training(cls, config: ConfigDict) -> Self:
        """Takes the classes from the data, and checks the training and validation splits."""

    @classmethod
    @abc.abstractmethod
    def without_data(cls, config: ConfigDict) -> Self:
        """For a dry run, with the class count and the caps that the config states."""

    @abc.abstractmethod
    def blank_example(self) -> dict[str, Any]:
        """One row of a training batch, for its shapes and types."""

    @abc.abstractmethod
    def data(self, name: str) -> Sized:
        """A split, prepared and checked."""

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Variables:
        """Random variables, with the backbone's under "backbone"."""

    @abc.abstractmethod
    def predictor(self, variables: Variables, mesh: Mesh) -> Any:
        """What `freqjax.load` returns."""

    @abc.abstractmethod
    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """Scores a split, each host its own share. Predictions worth a file go under "results"."""

    @staticmethod
    @abc.abstractmethod
    def table(scores: Mapping[str, Any]) -> str:
        """The scores, for people to read."""

    @abc.abstractmethod
    def picture(self, variables: Variables, mesh: Mesh, split: str) -> Image.Image:
        """A few evenly spaced examples beside their labels and predictions."""

    def load_pretrained(self, variables: Variables) -> Variables:
        """Puts in the backbone's weights, if the config names any."""
        source = self.config.model.backbone.weights
        if not source:
            _log.info("model.backbone.weights is empty, so the backbone starts at random")
            return variables
        loaded = weights.pretrained_resnet(self.backbone, source)
        _log.info("Loaded the backbone from %s", source)
        return {name: {**tree, "backbone": loaded[name]} for name, tree in variables.items()}

    def role(self, path: tuple[str, ...]) -> str:
        """Whether a parameter is "frozen", or trained as "backbone" or as "head"."""
        if path[0] != "backbone":
            return "head"
        return "frozen" if self.backbone.is_frozen(path[1:]) else "backbone"

    def validate(self, variables: Variables, mesh: Mesh) -> dict[str, float]:
        """The scalar scores on the validation split, if there is one."""
        if not self.config.data.val_split:
            return {}
        scores = self.evaluate(variables, mesh, self.config.data.val_split)
        return {name: value for name, value in scores.items() if isinstance(value, float)}
