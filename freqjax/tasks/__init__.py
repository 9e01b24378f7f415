"""Each task ties data, model, loss, prediction, metrics and pictures together."""

from freqjax.tasks.correspondence import CorrespondenceTask
from freqjax.tasks.instance import InstanceTask
from freqjax.tasks.semantic import SemanticTask

TASKS: dict[str, type[SemanticTask | InstanceTask | CorrespondenceTask]] = {
    "semantic": SemanticTask,
    "instance": InstanceTask,
    "correspondence": CorrespondenceTask,
}
