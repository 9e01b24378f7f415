"""Prepares data in each format at one size and at ten times that, and prints how the cost grows."""

import argparse
import concurrent.futures
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from benchmarks.exports import EXPORTS

_TASKS = ("semantic", "instance")


def _prepare(name: str, task: str, root: Path) -> tuple[float, float]:
    """The CPU seconds to check and copy a folder, and the process's peak memory in MB."""
    from freqjax.config import make_config
    from freqjax.runs import prepare_task

    def prepare(folder: Path) -> None:
        data = {"path": str(folder), "cache_dir": f"{root}-{task}", "val_split": ""}
        prepare_task(make_config({"task": task, "data": EXPORTS[name].keys_for(task) | data}))

    prepare(root.with_name("first"))  # Libraries load parts of themselves on first use.
    start = time.process_time()
    prepare(root)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def row(name: str, task: str, counts: tuple[int, int]) -> str:
    """Each size is prepared in a new process."""
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        EXPORTS[name].written(Path(scratch, "first"), train=2)
        for count in counts:
            EXPORTS[name].written(root := Path(scratch, str(count)), train=count)
            spawn = multiprocessing.get_context("spawn")
            with concurrent.futures.ProcessPoolExecutor(1, spawn) as process:
                results.append(process.submit(_prepare, name, task, root).result())
    (short, less), (long, more) = results
    return (
        f"| `{name}` | {task} | {short:.1f} s, {less:.0f} MB | {long:.1f} s, {more:.0f} MB "
        f"| {long / short:.1f}x |"
    )


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.formats", description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=EXPORTS, default=list(EXPORTS))
    parser.add_argument("--tasks", nargs="+", choices=_TASKS, default=_TASKS)
    parser.add_argument("--images", type=int, default=500, help="the smaller number")
    options = parser.parse_args()
    counts = options.images, 10 * options.images
    print(f"| Format | Task | {counts[0]:,} images | {counts[1]:,} images | Time |")
    print("|---" * 5 + "|")
    for name in options.formats:
        for task in options.tasks:
            print(row(name, task, counts), flush=True)


if __name__ == "__main__":
    main()
