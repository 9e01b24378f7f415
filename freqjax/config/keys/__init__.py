"""Each task's keys, with their defaults and allowed values. docs/config.md explains them."""

from freqjax.config import training
from freqjax.config.keys import correspondence, instance, semantic
from freqjax.config.settings import Schema, choice

SCHEMAS: dict[str, Schema] = {
    name: {"task": choice(name), **training.SCHEMA, **keys.SCHEMA}
    for name, keys in (
        ("semantic", semantic),
        ("instance", instance),
        ("correspondence", correspondence),
    )
}
