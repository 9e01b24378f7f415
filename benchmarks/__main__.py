"""Times freqjax beside PyTorch on the device that JAX finds, and prints a Markdown table."""

import argparse
import importlib.util
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

_COLUMNS = "Case", "Input", "Pass", "Ours", "Usual", "Best", "Floor", "Temp. MB", "Compile s"


def main() -> None:
    """Runs the chosen cases, forward and forward+backward."""
    if importlib.util.find_spec("torchvision") is None:
        sys.exit("The benchmarks need PyTorch and torchvision: pip install -e '.[bench]'")
    import jax
    import torch

    from benchmarks import timing
    from benchmarks.cases import CASES, STEPS

    backend = jax.default_backend()
    shared = backend == "cpu" or (backend == "gpu" and torch.cuda.is_available())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for flag, choices in [("--cases", [*CASES, *STEPS]), ("--sizes", ["large", "small"])]:
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    both = ["usual", "best"]
    parser.add_argument("--baselines", nargs="*", choices=both, default=both if shared else [])
    dtype = "float32" if backend == "cpu" else "bfloat16"
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default=dtype)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--output", type=Path, help="also write the figures to this JSON file")
    arguments = parser.parse_args()
    options = timing.Options(arguments.dtype, arguments.baselines, arguments.repeats)

    setting = {
        "device": jax.devices()[0].device_kind,
        "cores": os.cpu_count(),
        "dtype": options.dtype,
        "jax": jax.__version__,
        "torch": torch.__version__,
    }
    print(", ".join(f"{key} {value}" for key, value in setting.items()))
    print("Milliseconds, with each baseline's ratio to ours. The usual CARAFE is the authors' slow")
    print("unfold fallback, not mmcv's CUDA kernel.\n")
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|")
    rows = []
    for name in arguments.cases:
        for row in _rows(name, arguments.sizes, options):
            rows.append({"case": name} | row)
            print(_line(rows[-1]), flush=True)
    if arguments.output:
        arguments.output.write_text(json.dumps({**setting, "rows": rows}, indent=2) + "\n")


def _rows(name: str, sizes: Sequence[str], options: Any) -> Iterator[dict[str, Any]]:
    from benchmarks import timing
    from benchmarks.cases import CASES, STEPS

    shapes = dict(zip(("large", "small"), (CASES | STEPS)[name][1:], strict=True))
    for shape in map(shapes.__getitem__, sizes):
        if name in STEPS:
            yield {"shape": shape, "pass": "step"} | STEPS[name][0](shape, options)
            continue
        case = CASES[name][0](shape)
        for backward in (False, True) if case.backward else (False,):
            row = {"shape": shape, "pass": "fwd+bwd" if backward else "fwd"}
            yield row | timing.measure(case, options, backward=backward)


def _line(row: dict[str, Any]) -> str:
    ours = row["ours_ms"]
    rivals = (row.get("usual_ms"), row.get("best_ms"))
    cells = [
        row["case"],
        "x".join(map(str, row["shape"])),
        row["pass"],
        f"{ours:.1f}",
        *("-" if time is None else f"{time:.1f} ({time / ours:.1f}x)" for time in rivals),
        f"{row['floor_ms']:.1f}" if "floor_ms" in row else "-",
        f"{row['temporary_mb']:.0f}",
        f"{row['compile_s']:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
