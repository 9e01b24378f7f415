"""One training loop for every task: mesh, state, optimiser, step, checkpoints and logs."""

from freqjax.engine.checkpoints import Checkpoints
from freqjax.engine.loop import train
from freqjax.engine.mesh import make_mesh, with_shardings
from freqjax.engine.plan import SCHEMA, Plan
from freqjax.engine.task import Task

__all__ = ["SCHEMA", "Checkpoints", "Plan", "Task", "make_mesh", "train", "with_shardings"]
