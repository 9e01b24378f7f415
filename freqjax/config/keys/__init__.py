"""Each task's keys, with their defaults and allowed values. docs/config.md explains them."""

from freqjax.config import automatic, training
from freqjax.config.keys import correspondence, instance, semantic
from freqjax.config.settings import Schema, choice, or_none


def _schema(task: str, own: Schema) -> Schema:
    schema = {"task": choice(task), **training.SCHEMA, **own}
    return schema | {key: or_none(schema[key]) for key in automatic.CHOICES[task]}


SCHEMAS: dict[str, Schema] = {
    name: _schema(name, keys.SCHEMA)
    for name, keys in (
        ("semantic", semantic),
        ("instance", instance),
        ("correspondence", correspondence),
    )
}
