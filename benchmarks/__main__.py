"""Times freqjax beside PyTorch on the device that JAX finds, and prints a Markdown table."""

import argparse
import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

# These parts, and "compiled", need all of freqjax's dependencies.
_ON_FILES = ("pipelines", "commands")


def main() -> None:
    """Runs the chosen parts and cases."""
    if importlib.util.find_spec("torch") is None:
        sys.exit("The benchmarks need PyTorch: pip install -e '.[bench]'")
    from benchmarks import cases, platforms
    from benchmarks.report import Report

    options = _parse(
        ["compiled", *cases.PARTS, *_ON_FILES], list(cases.CASES), platforms.own_platform()
    )
    recorded = {key: vars(options)[key] for key in ("dtype", "formulations")}
    report = Report(options.output, **recorded)
    with contextlib.ExitStack() as stack:
        if options.formulations != platforms.own_platform():
            stack.enter_context(platforms.formulations_of(options.formulations))
        for name in options.what:
            if name == "compiled":
                from benchmarks import compiled

                for row in compiled.rows():
                    report.add_counts(compiled.TITLE, compiled.COLUMNS, row)
                continue
            if name in _ON_FILES:
                rows = importlib.import_module(f"benchmarks.{name}").rows(options.sizes)
            else:
                rows = (
                    row for case in cases.PARTS.get(name, [name]) for row in _rows(case, options)
                )
            for row in rows:
                report.add(row)


def _parse(parts: list[str], cases: list[str], platform: str) -> argparse.Namespace:
    from benchmarks.baselines import DEVICE
    from benchmarks.platforms import PLATFORMS

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--cases", dest="what", nargs="+", choices=[*parts, *cases], default=parts)
    parser.add_argument(
        "--sizes",
        nargs="+",
        choices=["large", "small", "paper", "tenfold"],
        default=["large" if platform == "cpu" else "paper", "small"],
    )
    both = ["usual", "best"]
    parser.add_argument("--baselines", nargs="*", choices=both, default=both)
    dtype = "float32" if platform == "cpu" else "bfloat16"
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default=dtype)
    parser.add_argument("--formulations", choices=PLATFORMS, default=platform)
    parser.add_argument("--last_pass", action="store_true", help="skip fwd where there is fwd+bwd")
    parser.add_argument("--repeats", type=int, default=5, help="0 only compiles and compares")
    parser.add_argument("--output", type=Path, help="also write the figures to this JSON file")
    options = parser.parse_args()
    if options.baselines and platform != DEVICE:
        print(f"PyTorch cannot use the {platform} device, so only freqjax is timed.")
        options.baselines = []
    return options


def _rows(name: str, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    from benchmarks.cases import CASES
    from benchmarks.measure import Options, measure

    how = Options(options.dtype, options.baselines, options.repeats)
    for shape in map(CASES[name].shape, options.sizes):
        case = CASES[name].build(shape, options.dtype)
        for kind in case.passes[-1:] if options.last_pass else case.passes:
            yield {"case": name, "shape": shape, "pass": kind} | measure(case, kind, how)


if __name__ == "__main__":
    main()
