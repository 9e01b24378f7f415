"""Checkpoints in a work directory.

checkpoints/latest/STEP/{info,variables,optimizer}, and live_variables if `variables` is an average
checkpoints/best/STEP/{info,variables}
"""

import contextlib
import dataclasses
import functools
import json
import os
import uuid
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from etils import epath

from freqjax import hosts, paths
from freqjax.engine.mismatch import MismatchError, check_matches
from freqjax.engine.read_errors import DamagedError, ReadError, reading, reason
from freqjax.engine.task import Tree
from freqjax.errors import InputError

FORMAT_VERSION = 2
_KEPT = {"latest": 2, "best": 1}


@dataclasses.dataclass(frozen=True)
class Info:
    """The JSON record in each checkpoint.

    Attributes:
        step: Optimiser updates so far.
        config: The `record` that `train` was given.
        class_names: The task's.
        score: The validation score. Only the best checkpoint has one.
        facts: What the task has learnt about its data.
        is_average: Whether the item "variables" is a moving average of the trained variables.
        validations_since_best: Those before this step that have not beaten the best score.
        checksums: For each item, the sum of its 32-bit words.
        format_version: Of the whole checkpoint.
    """

    step: int
    config: dict[str, Any]
    class_names: tuple[str, ...]
    score: float | None = None
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)
    is_average: bool = False
    validations_since_best: int = 0
    checksums: dict[str, int] = dataclasses.field(default_factory=dict)
    format_version: int = FORMAT_VERSION


def _words(array: jax.Array) -> jax.Array:
    """The bits as 32-bit words. A narrower value gets a word to itself."""
    if jnp.iscomplexobj(array):
        array = jnp.stack([array.real, array.imag])
    if array.dtype != bool:
        bits = min(jax.dtypes.itemsize_bits(array.dtype), 32)
        array = jax.lax.bitcast_convert_type(array, jnp.dtype(f"uint{bits}"))
    return array.astype(jnp.uint32)


def _is_sound(array: jax.Array, is_optimizer: bool) -> jax.Array:
    """Some optimisers keep an infinite scalar, such as the lowest loss before any is known."""
    return ~jnp.isnan(array) if is_optimizer and not array.ndim else jnp.isfinite(array).all()


@functools.partial(jax.jit, static_argnums=1)
def _examine(tree: Tree, is_optimizer: bool) -> tuple[jax.Array, jax.Array]:
    """The sum of all 32-bit words, which no sharding changes, and whether all values are finite."""
    leaves = [
        jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x
        for x in jax.tree.leaves(tree)
    ]
    sums = [_words(x).sum(dtype=jnp.uint32) for x in leaves]
    finite = [_is_sound(x, is_optimizer) for x in leaves]
    return jnp.array(sums, jnp.uint32).sum(dtype=jnp.uint32), jnp.array(finite, bool).all()


class Checkpoints:
    """The latest and the best checkpoints of one run. Reading changes nothing on disk.

    `steps` and `read_info` are for any one host. The other methods are for all of them together.
    """

    def __init__(self, workdir: str | os.PathLike[str]) -> None:
        """`workdir` need not exist yet."""
        self.workdir = paths.resolve("The work directory", workdir)
        self._writers: dict[str, ocp.CheckpointManager] = {}

    def steps(self, kind: str = "latest") -> list[int]:
        """The steps of the complete checkpoints of a kind, in order."""
        folder = self._folder(kind)
        with reading(folder):
            names = [name for name in _listing(folder) if name.isdigit()]
            if paths.is_bucket(folder):  # On a disk, a folder gets its name once it is complete.
                names = [name for name in names if "commit_success.txt" in _listing(folder / name)]
        return sorted(map(int, names))

    def find(self, step: int | str | None = None) -> tuple[str, int]:
        """The kind and the step of a given step, of "best", or by default of the latest."""
        latest, best = self.steps("latest"), self.steps("best")
        if not latest and not best:
            raise InputError(f"{self.workdir} holds no checkpoint. Give the --workdir of a run.")
        if step == "best" and not best:
            raise InputError(f"{self.workdir} has no best checkpoint, as no validation has run.")
        known = sorted({*latest, *best})
        found = best[-1] if step == "best" else known[-1] if step is None else step
        if not isinstance(found, int) or found not in known:
            raise InputError(f"{self.workdir} has no step {step!r}; choose 'best' or from {known}.")
        return "best" if step == "best" or found not in latest else "latest", found

    def read_info(self, kind: str, step: int) -> Info:
        """The record of a checkpoint."""
        folder = self._folder(kind) / str(step)
        with reading(folder):
            record = json.loads((folder / "info" / "metadata").read_bytes())
            if record["format_version"] <= FORMAT_VERSION:
                return Info(**{**record, "class_names": tuple(record["class_names"])})
        raise InputError(
            f"{self.workdir} has checkpoint format {record['format_version']}, and this freqjax "
            f"reads up to {FORMAT_VERSION}. Upgrade freqjax."
        )

    def shapes(self, kind: str, step: int) -> Tree:
        """The shapes and types of a checkpoint's variables."""
        folder = self._folder(kind) / str(step)
        with contextlib.closing(ocp.StandardCheckpointHandler()) as handler, reading(folder):
            stored = handler.metadata(folder / "variables").tree
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), stored)

    def read(self, kind: str, step: int, **shapes: Tree) -> dict[str, Tree]:
        """Restores the named items, such as `variables`, onto the shardings of their `shapes`.

        Raises:
            MismatchError: If it was written for another model or optimiser.
            DamagedError: If a file is missing or garbled.
            ReadError: If it cannot be reached.
        """
        folder, items, problem = self._folder(kind) / str(step), {}, None
        try:
            checksums = self.read_info(kind, step).checksums
            items = {name: _read_item(folder, name, tree) for name, tree in shapes.items()}
        except (ReadError, MismatchError) as error:
            problem = error
        if problems := [error for error in hosts.gather(problem) if error]:
            # All hosts raise the same error, and it is damage only if none has another trouble.
            raise min(problems, key=lambda error: isinstance(error, DamagedError))
        for name in sorted(items.keys() & checksums.keys()):
            if int(_examine(items[name], name == "optimizer")[0]) != checksums[name]:
                raise DamagedError(
                    f"Cannot read the checkpoint {folder}: the checksum of its {name} has changed"
                )
        return items

    def set_aside(self, kind: str, step: int) -> epath.Path:
        """Moves a damaged checkpoint out of the way, and says where it now is."""

        def move() -> epath.Path:
            target = self.workdir / "checkpoints" / f"damaged-{kind}-{step}-{uuid.uuid4().hex[:8]}"
            (self._folder(kind) / str(step)).rename(target)
            return target

        return hosts.by_first(move)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Allows `save`, and on leaving waits until everything is on disk."""
        with self._saving():
            for kind, kept in _KEPT.items():
                options = ocp.CheckpointManagerOptions(
                    max_to_keep=kept, cleanup_tmp_directories=True
                )
                self._writers[kind] = ocp.CheckpointManager(self._folder(kind), options=options)
        try:
            yield
        finally:
            with self._saving():
                for writer in self._writers.values():
                    writer.close()

    def save(self, kind: str, info: Info, **items: Tree) -> None:
        """Starts writing in the background. The arrays may be donated once this returns."""
        examined = jax.device_get(
            {name: _examine(tree, name == "optimizer") for name, tree in items.items()}
        )
        if broken := [name for name, (_, finite) in examined.items() if not finite]:
            raise not_finite(info.step, broken)
        checksums = {name: int(checksum) for name, (checksum, _) in examined.items()}
        record = dataclasses.asdict(dataclasses.replace(info, checksums=checksums))
        arrays = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        self.wait()
        with self._saving():
            args = ocp.args.Composite(info=ocp.args.JsonSave(record), **arrays)
            self._writers[kind].save(info.step, args=args, force=True)

    def wait(self) -> None:
        """Returns once every save has finished."""
        with self._saving():
            for writer in self._writers.values():
                writer.wait_until_finished()

    def check(self) -> None:
        """Raises if a save in the background has failed."""
        with self._saving():
            for writer in self._writers.values():
                writer.check_for_errors()

    def _folder(self, kind: str) -> epath.Path:
        return self.workdir / "checkpoints" / kind

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # TensorStore and Orbax raise many kinds.
            intact = ""
            with contextlib.suppress(ReadError, IndexError):
                intact = f"The checkpoint of step {self.steps()[-1]} is intact. "
            raise InputError(
                f"Cannot write a checkpoint in {self.workdir}: {reason(error)}\n{intact}Free "
                "some space or mend the permissions, and run the same command again."
            ) from error


def not_finite(step: int, names: list[str]) -> InputError:
    """The error that stops a run which has diverged."""
    return InputError(
        f"Not finite at step {step}: {', '.join(names)}. Earlier checkpoints are intact. Lower "
        "the learning rate (optimizer.learning_rate) or clip the gradients (optimizer.clip_norm)."
    )


def _read_item(folder: epath.Path, name: str, shapes: Tree) -> Tree:
    # The handler alone has no barrier, at which the other hosts would wait for one that failed.
    with contextlib.closing(ocp.StandardCheckpointHandler()) as handler:
        with reading(folder):
            _listing(folder / name)  # Orbax reports a forbidden folder as a missing one.
            stored = handler.metadata(folder / name).tree
        # Orbax's own errors for another tree look like damage, and it casts other types silently.
        check_matches(folder, name, stored, shapes)
        with reading(folder):
            return handler.restore(folder / name, args=ocp.args.StandardRestore(shapes))


def _listing(folder: epath.Path) -> list[str]:
    """The names in a folder, if it exists. Unlike `is_dir`, this raises if it cannot be reached."""
    try:
        return [path.name for path in folder.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []
