"""What every task does alike: it trains a model on a backbone, and validates by evaluating."""

import abc
import copy
import dataclasses
import functools
import io
import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax import weights
from freqjax.errors import InputError
from freqjax.settings import Schema
from freqjax.tasks import display
from freqjax.tasks.backbones import make_backbone
from freqjax.tasks.finetuning import EarlierRun, take_over
from freqjax.tasks.history import NEW_MODEL, History
from freqjax.tasks.schema import MAX_CLASSES
from freqjax.tasks.splits import Split, Splits, content_digest

Variables = dict[str, Any]
Program = tuple[Callable[..., dict[str, jax.Array]], dict[str, jax.ShapeDtypeStruct]]

_ABOUT_EXAMPLES = ("held_out", "history", "trained_on", "validation")  # Keys of stored facts.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Details:
    """What an evaluation finds besides its scores.

    Attributes:
        qualities: How well each example went, by index.
        confusion: Counts [truth, prediction], and the name of each row and column.
        results: The predictions, where a standard file holds them.
    """

    qualities: Mapping[int, float]
    confusion: tuple[np.ndarray, Sequence[str]] | None = None
    results: list[dict[str, Any]] | None = None

    def worst(self, count: int) -> list[int]:
        """The indices of the worst examples, worst first."""
        return sorted(self.qualities, key=lambda index: (self.qualities[index], index))[:count]


@dataclasses.dataclass(frozen=True)
class Analysis:
    """What `freqjax analyze` writes as JSON, prints, and draws."""

    figures: dict[str, Any]
    table: str
    picture: Image.Image


def padded_images(size: tuple[int, ...], batch_size: int) -> dict[str, jax.ShapeDtypeStruct]:
    """The inputs of a program that takes images and each one's (height, width) before padding."""
    return {
        "images": jax.ShapeDtypeStruct((batch_size, *size, 3), jnp.uint8),
        "extents": jax.ShapeDtypeStruct((batch_size, 2), jnp.int32),
    }


def pad_images(images: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Pads the bottom and right of [B, H, W, C] to at least `size`."""
    below, beside = (max(side - own, 0) for side, own in zip(size, images.shape[1:3], strict=True))
    return jnp.pad(images, [(0, 0), (0, below), (0, beside), (0, 0)])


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
    """A subclass implements `engine.Task`.

    Its constructor takes the config, the class names and, by keyword, its `model_facts`. It opens
    data only when that is needed.

    Attributes:
        SCHEMA: Its config keys.
        model_facts: What the model needs to know of its data besides the classes, as JSON.
        splits: Its data, and the record of what the model has trained on.
        earlier_run: Reads `train.init_from`.
        backbone_weights: Gives the variables of `model.backbone.weights`.
        backbone: A module. Its "auto" dtype is bfloat16 on accelerators and float32 on the CPU.
    """

    SCHEMA: ClassVar[Schema]
    main_metric: str

    def __init__(self, config: ConfigDict, class_names: tuple[str, ...]) -> None:
        """A task whose classes are known, as they are from a checkpoint."""
        if len(class_names) > MAX_CLASSES:
            raise InputError(f"{len(class_names)} classes are over the limit of {MAX_CLASSES}.")
        self.config, self.class_names = config, class_names
        self.model_facts: dict[str, Any] = {}
        self.splits = self.open_splits(config.data, History(complete=False))
        self.earlier_run: Callable[[], EarlierRun] | None = None
        automatic = automatic_dtype(jax.default_backend())
        dtype = jnp.dtype(automatic if config.model.dtype == "auto" else config.model.dtype)
        self.backbone: Any = make_backbone(config.model.backbone, self.SCHEMA, dtype)
        self.backbone_weights: Callable[[], Variables] = lambda: weights.pretrained_backbone(
            self.backbone, config.model.backbone.weights
        )

    @classmethod
    def backbone_of(cls, config: ConfigDict) -> Any:
        """The backbone that the task will have, before its data is known."""
        config = copy.deepcopy(config)
        for key in {"num_classes", "max_instances"} & set(config.data):
            config.data[key] = config.data[key] or 1  # No backbone depends on these counts.
        return cls.without_data(config).backbone

    @classmethod
    def restore(
        cls, config: ConfigDict, class_names: Sequence[str], facts: Mapping[str, Any], past: History
    ) -> Self:
        """The task of a checkpoint or an export, from the `facts` that it stores."""
        own = {key: value for key, value in facts.items() if key not in _ABOUT_EXAMPLES}
        task = cls(config, tuple(class_names), **own)
        task.splits = cls.open_splits(config.data, past)
        return task

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """What a training run's checkpoints keep, as JSON."""
        splits = self.splits
        return self.model_facts | {
            "held_out": splits.held_out_names,
            "history": splits.history.to_json(),
            "validation": splits.validation and content_digest(splits[splits.validation]),
        }

    @staticmethod
    @abc.abstractmethod
    def open_splits(options: ConfigDict, history: History) -> Splits[Any]:
        """The data that the `data` section of a config names."""

    @classmethod
    @abc.abstractmethod
    def for_training(cls, config: ConfigDict, history: History = NEW_MODEL) -> Self:
        """Takes the classes from the data, holds out examples if needed, and checks all splits."""

    @classmethod
    @abc.abstractmethod
    def without_data(cls, config: ConfigDict) -> Self:
        """For a dry run, with the class count and the caps that the config states."""

    @abc.abstractmethod
    def blank_example(self) -> dict[str, Any]:
        """One row of a training batch, for its shapes and types."""

    @abc.abstractmethod
    def data(self, name: str) -> Split:
        """A split, prepared and checked."""

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Variables:
        """Random variables, with the backbone's under "backbone"."""

    @abc.abstractmethod
    def predictor(self, variables: Variables, mesh: Mesh) -> Any:
        """What `freqjax.load` returns."""

    @abc.abstractmethod
    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """Scores a split, each host its own share. What is no score goes under "details"."""

    @staticmethod
    @abc.abstractmethod
    def table(scores: Mapping[str, Any]) -> str:
        """The scores, for people to read."""

    @abc.abstractmethod
    def picture(
        self, variables: Variables, mesh: Mesh, split: str, indices: Sequence[int]
    ) -> Image.Image:
        """Some examples beside their labels and predictions."""

    @abc.abstractmethod
    def batches(
        self, batch_size: int, start: int, rows: Sequence[int] | None = None
    ) -> Generator[dict[str, Any], None, None]:
        """As in `engine.Task`."""

    @abc.abstractmethod
    def loss(
        self, variables: Variables, batch: dict[str, jax.Array], key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """As in `engine.Task`."""

    @abc.abstractmethod
    def class_counts(self) -> tuple[str, dict[str, int]]:
        """What is counted, and how much of it each class has in the training data."""

    def class_remarks(self) -> dict[str, str]:
        """What else to say of some rows of `class_counts`."""
        return {}

    @abc.abstractmethod
    def draw_examples(
        self, examples: Sequence[dict[str, Any]]
    ) -> tuple[list[Image.Image], display.Legend]:
        """Rows of training batches with their labels drawn on, and the legend."""

    @abc.abstractmethod
    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """What is exported: a function whose docstring explains it, and its inputs by name."""

    def preview(self, variables: Variables, mesh: Mesh) -> bytes:
        """A PNG of a few evenly spaced validation examples."""
        split, file = self.splits.validation, io.BytesIO()
        indices = display.spaced_indices(len(self.data(split)))
        self.picture(variables, mesh, split, indices).save(file, "PNG")
        return file.getvalue()

    def load_pretrained(self, variables: Variables) -> Variables:
        """Puts in an earlier run's variables or the backbone's weights, if the config names any."""
        if self.earlier_run:
            earlier = self.earlier_run()
            return take_over(
                variables,
                earlier.variables,
                source=self.config.train.init_from,
                same_classes=earlier.class_names == self.class_names,
            )
        source = self.config.model.backbone.weights
        if not source:
            _log.info("model.backbone.weights is empty, so the backbone starts at random")
            return variables
        loaded = self.backbone_weights()
        _log.info("Loaded the backbone from %s", source)
        return variables | {name: {**variables[name], "backbone": x} for name, x in loaded.items()}

    def role(self, path: tuple[str, ...]) -> str:
        """Whether a parameter is "frozen", or trained as "backbone" or as "head"."""
        if path[0] != "backbone":
            return "head"
        return "frozen" if self.backbone.is_frozen(path[1:]) else "backbone"

    def validate(self, variables: Variables, mesh: Mesh) -> dict[str, float]:
        """The scalar scores on the validation split, if there is one."""
        if not (split := self.splits.validation):
            return {}
        scores = self.evaluate(variables, mesh, split)
        scalars = {name: value for name, value in scores.items() if isinstance(value, float)}
        repeated = self.splits.count_trained_on(split)
        return scalars | ({"num_trained_on": repeated} if repeated else {})
