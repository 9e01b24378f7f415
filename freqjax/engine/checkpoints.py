"""Checkpoints in a work directory. The only module that touches Orbax.

checkpoints/latest/STEP/{info,variables,optimizer}
checkpoints/best/STEP/{info,variables}
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp

from freqjax.engine.task import Tree
from freqjax.errors import InputError, check_local

FORMAT_VERSION = 1
_KEPT = {"latest": 2, "best": 1}


@dataclasses.dataclass(frozen=True)
class Info:
    """What a checkpoint says of itself. `score` is set on the best one."""

    step: int
    config: dict[str, Any]
    class_names: tuple[str, ...]
    score: float | None = None
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)
    format_version: int = FORMAT_VERSION


class Checkpoints:
    """The latest and the best checkpoints of one run. Reading changes nothing on disk."""

    def __init__(self, workdir: str | Path) -> None:
        """`workdir` need not exist yet."""
        check_local("The work directory", workdir)
        self.workdir = Path(workdir).expanduser().absolute()
        self._writers: dict[str, ocp.CheckpointManager] = {}

    def steps(self, kind: str = "latest") -> list[int]:
        """The steps of the complete checkpoints of a kind, in order."""
        folder = self._folder(kind)
        return sorted(ocp.utils.checkpoint_steps(folder)) if folder.is_dir() else []

    def read_info(self, step: int | str | None = None) -> Info:
        """The record of a step, of "best", or by default of the latest checkpoint."""
        latest, best = self.steps("latest"), self.steps("best")
        if not latest and not best:
            raise InputError(f"{self.workdir} holds no checkpoint. Give the --workdir of a run.")
        if step == "best" and not best:
            raise InputError(f"{self.workdir} has no best checkpoint, as no validation has run.")
        known = sorted({*latest, *best})
        found = best[-1] if step == "best" else known[-1] if step is None else step
        if not isinstance(found, int) or found not in known:
            raise InputError(f"{self.workdir} has no step {step!r}; choose 'best' or from {known}.")
        kind = "best" if step == "best" or found not in latest else "latest"
        record = self._restore(kind, found, "info", ocp.args.JsonRestore())
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.workdir} has checkpoint format {record['format_version']}, and this "
                f"freqjax reads up to {FORMAT_VERSION}. Upgrade freqjax."
            )
        return Info(**{**record, "class_names": tuple(record["class_names"])})

    def read(self, step: int, item: str, shapes: Tree) -> Tree:
        """Restores "variables" or "optimizer" onto the shardings of `shapes`."""
        kind = "latest" if step in self.steps("latest") else "best"
        return self._restore(kind, step, item, ocp.args.StandardRestore(shapes))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Allows `save`, and on leaving waits until everything is on disk."""
        with contextlib.ExitStack() as stack:
            for kind, kept in _KEPT.items():
                options = ocp.CheckpointManagerOptions(
                    max_to_keep=kept, cleanup_tmp_directories=True
                )
                manager = ocp.CheckpointManager(self._folder(kind), options=options)
                self._writers[kind] = stack.enter_context(manager)
            yield

    def save(self, kind: str, info: Info, **items: Tree) -> None:
        """Starts writing in the background. The arrays may be donated once this returns."""
        arrays = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        args = ocp.args.Composite(info=ocp.args.JsonSave(dataclasses.asdict(info)), **arrays)
        self._writers[kind].save(info.step, args=args, force=True)

    def wait(self) -> None:
        """Returns once every save has finished."""
        for writer in self._writers.values():
            writer.wait_until_finished()

    def _folder(self, kind: str) -> Path:
        return self.workdir / "checkpoints" / kind

    def _restore(self, kind: str, step: int, item: str, args: ocp.args.CheckpointArgs) -> Any:
        folder = self._folder(kind) / str(step)
        try:
            with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as reader:
                return reader.restore(folder, args=ocp.args.Composite(**{item: args}))[item]
        except Exception as error:  # TensorStore and Orbax raise many kinds for damaged files.
            reason = str(error).partition("\n")[0][:300]
            raise InputError(
                f"Cannot read the checkpoint {folder}: {reason}\n"
                "If it is damaged, move it away to fall back on the one before."
            ) from error
