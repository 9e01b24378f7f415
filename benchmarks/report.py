"""Rows of figures as a Markdown table, and as JSON beside the versions and the hardware."""

import importlib.metadata
import json
import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

Row = dict[str, Any]
_TITLE = (
    "Milliseconds, with each baseline's ratio to ours. The usual CARAFE is the authors' slow "
    "unfold fallback, not mmcv's CUDA kernel."
)
_COLUMNS = "Case", "Input", "Pass", "Ours", "Usual", "Best", "Floor", "MB", "Compile s"


class Report:
    """Prints each row as it comes and keeps the JSON whole, so a run may be cut short."""

    def __init__(self, output: Path | None, **options: Any) -> None:
        """`options` are recorded too."""
        packages = {d.name: d.version for d in importlib.metadata.distributions()}
        self._setting = {
            "device": jax.devices()[0].device_kind,
            "processor": _processor(),
            "cores": len(os.sched_getaffinity(0)),
            "python": platform.python_version(),
            **{name: packages.get(name) for name in ("jax", "flax", "torch", "torchvision")},
            **options,
        }
        self._output, self._title = output, ""
        self._rows: list[Row] = []
        print(", ".join(f"{key} {value}" for key, value in self._setting.items()))

    def add(self, row: Row) -> None:
        """Prints and saves a row of times."""
        self._add(_TITLE, _COLUMNS, line(row), row)

    def add_counts(self, title: str, columns: dict[str, str], row: Row) -> None:
        """Prints and saves a row of another table, whose `columns` are headings by key."""
        values = (row.get(key, "-") for key in columns)
        cells = [f"{value:.1f}" if isinstance(value, float) else str(value) for value in values]
        self._add(title, list(columns.values()), f"| {' | '.join(cells)} |", row)

    def _add(self, title: str, columns: Sequence[str], text: str, row: Row) -> None:
        if title != self._title:
            print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        self._title = title
        self._rows.append(row)
        print(text, flush=True)
        if self._output:
            self._output.write_text(
                json.dumps(self._setting | {"rows": self._rows}, indent=2) + "\n"
            )


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def line(row: Row) -> str:
    """One row of the table."""

    def number(key: str) -> str:
        value = row.get(key)
        return (
            "-" if value is None else f"{value:.{0 if value >= 100 else 1 if value >= 1 else 2}f}"
        )

    def rival(key: str) -> str:
        return f"{number(key)} ({row[key] / row['ours_ms']:.1f}x)" if key in row else "-"

    cells = [
        *(row["case"], "x".join(map(str, row["shape"])), row["pass"]),
        *(number("ours_ms"), rival("usual_ms"), rival("best_ms"), number("floor_ms")),
        f"{row['memory_mb']:.0f}" if "memory_mb" in row else "-",
        f"{row['compile_s']:.1f}" if "compile_s" in row else "-",
    ]
    return f"| {' | '.join(cells)} |"
