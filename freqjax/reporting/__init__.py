"""What people read and look at: tables, pictures, analyses and the files of `predict`."""

from typing import Any

from freqjax.reporting import correspondence, instance, semantic

# Each module has `table`, `picture`, `class_counts` and `draw_examples`.
FOR_TASK: dict[str, Any] = {
    "semantic": semantic,
    "instance": instance,
    "correspondence": correspondence,
}
