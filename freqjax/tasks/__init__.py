"""Each task ties data, model, loss, prediction, metrics and pictures together."""

from freqjax.tasks.semantic import SemanticTask

TASKS = {"semantic": SemanticTask}
