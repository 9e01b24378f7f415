"""Tasks as training stores them and as `eval` opens them, without any training."""

import json

from freqjax.config.tasks import make_task
from freqjax.data.history import History
from freqjax.data.record import DataRecord
from freqjax.runs.job import Job
from freqjax.tasks.base import Stream


def job_of(task):
    return Job(task, Stream(), None)


def reopened(task, path=None, history=None):
    facts = json.loads(json.dumps(job_of(task).facts))
    record = DataRecord.from_json(task.class_names, facts, history or History.read(facts, {}))
    other = type(task)(task.given_model, path or task.train, data=task.data_options)
    return other.restore(record)


def around(model, config, class_names=("r", "g", "b")):
    """The task of a config, with another model in it."""
    task = make_task(config)
    task.given_model = model
    return task.restore(DataRecord(class_names))
