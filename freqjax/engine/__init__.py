"""One training loop for every task: mesh, state, optimiser, step, checkpoints and logs."""

from freqjax.engine.callbacks import Callback
from freqjax.engine.checkpoints import Checkpoints, Info
from freqjax.engine.dry_run import trace_step
from freqjax.engine.lock import exclusive
from freqjax.engine.loop import train
from freqjax.engine.mesh import abstract_mesh, make_mesh, to_local, with_shardings
from freqjax.engine.mismatch import MismatchError
from freqjax.engine.optimizer import Optimizer, OptimizerOptions
from freqjax.engine.plan import Plan
from freqjax.engine.recovery import newest_info, read_live
from freqjax.engine.task import Task

__all__ = [
    "Callback",
    "Checkpoints",
    "Info",
    "MismatchError",
    "Optimizer",
    "OptimizerOptions",
    "Plan",
    "Task",
    "abstract_mesh",
    "exclusive",
    "make_mesh",
    "newest_info",
    "read_live",
    "to_local",
    "trace_step",
    "train",
    "with_shardings",
]
