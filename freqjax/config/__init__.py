"""Config keys, and the objects that they stand for."""

from freqjax.config.reading import (
    default_config,
    flatten,
    make_config,
    read_config,
    shipped_configs,
)

__all__ = ["default_config", "flatten", "make_config", "read_config", "shipped_configs"]
