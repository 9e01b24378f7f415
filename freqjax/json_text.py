"""JSON that every parser reads."""

import json
import math
from typing import Any


def json_text(value: Any, *, indent: int | None = None) -> str:
    """One document and a newline. JSON has no NaN or infinity, so they become null."""
    return json.dumps(_finite(value), indent=indent) + "\n"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
