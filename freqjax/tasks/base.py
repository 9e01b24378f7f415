"""What the three tasks share: their fields, and how they take in their data."""

import abc
import copy
import dataclasses
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from freqjax.data.bands import Bands, check_bands, measure_bands
from freqjax.data.history import NEW_MODEL, History
from freqjax.data.record import DataRecord
from freqjax.data.sources import Data, Reader
from freqjax.data.splits import Splits
from freqjax.errors import InputError

Variables = dict[str, Any]
Batch = dict[str, Any]
Program = tuple[Callable[..., dict[str, jax.Array]], dict[str, jax.ShapeDtypeStruct]]
Model = nn.Module | Callable[[DataRecord], nn.Module]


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
class Stream:
    """A run's training examples: the `seed` of their order, and their number in all."""

    seed: int = 0
    length: int = 1


class Task(abc.ABC, Generic[Data]):
    """Making a task reads no data. `prepare` and `restore` give a copy that is ready to run.

    Attributes:
        name: Its name in configs.
        main_metric: The score, higher being better, that picks the best checkpoint.
        options: The types of its `augment`, `loss`, `inference` and `data` arguments.
        record: What is known of the training data. Only a ready task has it.
        model: The Linen module, built for that record.
        splits: The data.
    """

    name: ClassVar[str]
    main_metric: ClassVar[str]
    options: ClassVar[Mapping[str, Any]]
    _crop_field: ClassVar[str] = "crop_size"  # The field of the augmentation that `crop_size` sets.
    record: DataRecord
    model: Any
    splits: Splits[Data]

    def __init__(
        self,
        model: Model,
        train: Any,
        val: Any = None,
        *,
        class_names: Sequence[str] = (),
        crop_size: Sequence[int] | None = None,
        augment: Any = None,
        loss: Any = None,
        inference: Any = None,
        data: Any = None,
    ) -> None:
        """See docs/own_models.md.

        Args:
            model: A Linen module, or a function that builds one for a `DataRecord`.
            train: A folder, or anything with `__len__` and `__getitem__` that gives examples.
            val: The same. By default, `train`'s own validation split or else a tenth of it.
            class_names: By default, those that the data gives.
            crop_size: (height, width) of the training images.
            augment: A function `(example, rng) -> example` or an Albumentations pipeline, which
                takes the place of our random changes; or the task's `Augmentation`.
            loss: A function, as the task describes it; or the task's `Loss`.
            inference: The task's `Inference`.
            data: The task's `DataOptions`.
        """
        if isinstance(model, type) or not callable(model):
            raise InputError(f"model must be a Linen module, such as MyNet(), got {model!r}.")
        if isinstance(class_names, str):
            raise InputError(f"class_names must be a list of names, got {class_names!r}.")
        self.given_model = model
        self.train, self.val = _source("train", train), _source("val", val)
        if isinstance(self.train, str) and isinstance(self.val, str) and self.val == self.train:
            self.val = None
        self.augmentation = self._options("augment", augment, self.replace_augmentation)
        self.loss_options = self._options("loss", loss, self.replace_loss)
        self.inference = self._options("inference", inference)
        self.data_options = self._options("data", data)
        if len(class_names):
            names = tuple(map(str, class_names))
            self.data_options = dataclasses.replace(self.data_options, class_names=names)
        if crop_size is not None:
            size = {self._crop_field: tuple(np.ravel(crop_size).tolist())}
            self.augmentation = dataclasses.replace(self.augmentation, **size)

    def prepare(self, history: History = NEW_MODEL, bands: Bands | None = None) -> Self:
        """Checks the data, and learns from it, for a model that has this `history` and `bands`."""
        options = self.data_options
        splits = Splits(self.train, self.val, options, self._reader(), history)
        record = self._learn(splits)
        if options.num_classes not in (0, record.num_classes):
            raise InputError(
                f"data.num_classes is {options.num_classes}, but the data has "
                f"{record.num_classes}. Set it to 0 to take them from the data."
            )
        validation = [name for name in [splits.validation] if name not in ("", options.train_split)]
        bands = bands or measure_bands(
            splits[options.train_split],
            others=[splits[name] for name in validation],
            intensity_range=options.intensity_range,
            bands=options.bands,
            check=options.check_intensity,
        )
        record = dataclasses.replace(record, bands=bands, history=splits.history)
        task = self.restore(record, splits)
        task.data(options.train_split)
        for name in validation:
            task.check_split(name)
        return task

    def restore(self, record: DataRecord, splits: Splits[Data] | None = None) -> Self:
        """The task of a model with this `record`. Data is opened only when it is needed."""
        task = copy.copy(self)
        task.record, task.model = record, self.build_model(record)
        task.splits = splits or Splits(
            self.train, self.val, self.data_options, self._reader(), record.history
        )
        task.splits.bands = record.bands
        return task

    def build_model(self, record: DataRecord) -> Any:
        """The model for data of this `record`."""
        model = self.given_model
        return model if isinstance(model, nn.Module) else model(record)

    @property
    def class_names(self) -> tuple[str, ...]:
        """Those of the training data."""
        return self.record.class_names

    def check_split(self, split: str) -> None:
        """Refuses a split whose images do not suit the model."""
        is_held_out = split == self.splits.validation and bool(self.splits.held_out_names)
        check_bands(self.record.bands, self.data(split), split, is_held_out=is_held_out)

    def role(self, path: tuple[str, ...]) -> str:
        """Whether a parameter is "frozen", or trained as "backbone" or as "head"."""
        backbone: Any = getattr(self.model, "backbone", None)
        if path[0] != "backbone" or not hasattr(backbone, "layers_above"):
            return "head"
        if backbone.is_frozen(path[1:]):
            return "frozen"
        return "head" if backbone.layers_above(path[1:]) is None else "backbone"

    def layers_above(self, path: tuple[str, ...]) -> int:
        """The number of the backbone's layers that follow a parameter."""
        return self.model.backbone.layers_above(path[1:]) if self.role(path) == "backbone" else 0

    def blank_images(self, size: Sequence[int], batch_size: int = 1) -> jax.ShapeDtypeStruct:
        """The shape and type of a batch of images as the host sends them."""
        bands = self.record.bands
        return jax.ShapeDtypeStruct((batch_size, *size, bands.count), bands.dtype)

    def _init(self, key: jax.Array, *inputs: Any, **options: Any) -> Variables:
        rngs = {"params": key, "dropout": jax.random.fold_in(key, 1)}
        variables = dict(self.model.init(rngs, *inputs, **options))
        if not variables.get("params"):
            raise InputError(f"{type(self.model).__name__} has no parameters to train.")
        return variables

    def _train_apply(
        self, variables: Variables, key: jax.Array, *inputs: Any, **options: Any
    ) -> Any:
        """The model's outputs, and the new values of all collections but "params"."""
        mutable = [name for name in variables if name != "params"]
        outputs, changed = self.model.apply(
            variables, *inputs, rngs={"dropout": key}, mutable=mutable, **options
        )
        return outputs, dict(changed)

    def _options(self, name: str, given: Any, wrap: Callable[[Any, Any], Any] | None = None) -> Any:
        kind = self.options[name]
        if given is None or isinstance(given, kind):
            return given or kind()
        if wrap and callable(given):
            return wrap(kind(), given)
        expected = "a function or " * bool(wrap) + f"a freqjax.tasks.{self.name}.{kind.__name__}"
        raise InputError(f"{name} must be {expected}, got {given!r}.")

    @classmethod
    def replace_augmentation(cls, augmentation: Any, transform: Any) -> Any:
        """Keeps the sizes of `augmentation`, with `transform` in place of its random changes."""
        still = {"flip": False, "vertical_flip": False, "rotation": 0.0, "colour_jitter": False}
        return dataclasses.replace(augmentation, transform=transform, **still)

    @staticmethod
    def replace_loss(loss: Any, function: Any) -> Any:
        """`loss` with a user's `function` in place of our terms."""
        return dataclasses.replace(loss, function=function)

    @abc.abstractmethod
    def _reader(self) -> Reader[Data]:
        """How the data is opened."""

    @abc.abstractmethod
    def _learn(self, splits: Splits[Data]) -> DataRecord:
        """Checks the data, begins training on `splits`, and returns the classes and caps."""

    @abc.abstractmethod
    def data(self, split: str) -> Data:
        """A split, prepared and checked against the classes."""

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Variables:
        """Random variables."""

    @abc.abstractmethod
    def blank_example(self) -> Batch:
        """One row of a training batch, for its shapes and types."""

    @abc.abstractmethod
    def batches(
        self, stream: Stream, batch_size: int, start: int = 0, rows: Sequence[int] | None = None
    ) -> Generator[Batch, None, None]:
        """These `rows` of endless training batches, from `start` examples into the stream."""

    @abc.abstractmethod
    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[Batch, Variables]:
        """Named scalar terms, whose sum is minimised, and the collections that changed."""

    @abc.abstractmethod
    def predictor(self, variables: Variables, mesh: Mesh) -> Any:
        """What `freqjax.load` returns."""

    @abc.abstractmethod
    def evaluate(self, variables: Variables, mesh: Mesh, split: str) -> dict[str, Any]:
        """Scores a split, each host its own share. What is no score goes under "details"."""

    @abc.abstractmethod
    def program(self, variables: Variables, size: tuple[int, ...], batch_size: int) -> Program:
        """What is exported: a function whose docstring explains it, and its inputs by name."""


def loss_terms(value: Any) -> dict[str, jax.Array]:
    """What a user's loss returned, as named scalars."""
    terms = dict(value) if isinstance(value, Mapping) else {"custom": value}
    for name, term in terms.items():
        if term is None or jnp.ndim(term):
            got = None if term is None else f"the shape {jnp.shape(term)}"
            raise InputError(f"loss must return a scalar or a dict of scalars; {name} has {got}.")
    return terms


def _source(name: str, source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    is_sequence = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    if (source is None and name == "val") or (is_sequence and not isinstance(source, dict)):
        return source
    raise InputError(
        f"{name} must be a path, or have __len__ and __getitem__ as a list of examples does; got "
        f"{type(source).__name__}."
    )
