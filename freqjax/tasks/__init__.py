"""A task joins a model to its data, loss, prediction and scores."""

from freqjax.tasks.base import Task
from freqjax.tasks.correspondence import Correspondence
from freqjax.tasks.instance import Instance
from freqjax.tasks.semantic import Semantic

__all__ = ["Correspondence", "Instance", "Semantic", "Task"]
