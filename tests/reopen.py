"""A task as `eval` would open it from a checkpoint, without any training."""

import json

from freqjax.config import make_config
from freqjax.tasks.history import History


def reopened(task, **overrides):
    facts, stored = json.loads(json.dumps(task.facts)), task.config.to_dict()
    config = make_config(stored, {key: str(value) for key, value in overrides.items()})
    return type(task).restore(config, task.class_names, facts, History.read(facts, stored))
