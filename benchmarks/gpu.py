"""Runs the reference tests and the benchmarks that settle a GPU's defaults, within a time limit.

It needs only jax, flax, optax, chex, pytest and torch. Compiling takes most of the time, so all
cases first compile side by side into the caches, and are then timed one by one.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_NETWORKS = ("freqfusion_fpn", "fcn_plus", "dct_mask", "anc_net")
# Each op whose formulation depends on the platform, and the one that a GPU does not get.
_OTHER_FORMULATION = {
    "tpu": ["carafe_k5_x2", "carafe_k3_x1", "local_similarity", "global_shift", "resize"],
    "cpu": [
        *("resample", "conv2d", "max_pool", "segmentation_loss"),
        *("dct_paste", "roi_align_7", "conv4d"),
    ],
}
_SINGLE = ["dct_encode", "dct_decode"]
_MODULES = ["freqfusion", "grc_block", "plain_block", "dct_head", "consensus_d"]
_COMPILING_SHARE = 0.45


def _jobs(part: str) -> dict[str, list[str]]:
    """The arguments of `python -m benchmarks`, by a name for its results."""
    groups = {
        "steps": {name: [f"{name}_step"] for name in _NETWORKS},
        "ops": {**_OTHER_FORMULATION, "single": _SINGLE},
        "modules": {"all": _MODULES},
    }[part]
    jobs = {}
    for dtype, baseline in (("bfloat16", "best"), ("float32", "usual")):
        for group, cases in groups.items():
            name, own = f"{part}-{group}-{dtype}", [f"--dtype={dtype}", "--cases", *cases]
            jobs[name] = [*own, "--baselines", baseline]
            if group in _OTHER_FORMULATION:
                jobs[f"{name}-other"] = [*own, f"--formulations={group}", "--baselines"]
    return jobs


def main() -> int:
    """Returns 1 if anything failed or did not finish."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parts = ["tests", "steps", "ops", "modules"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--size", choices=["paper", "small"], default="paper")
    parser.add_argument("--minutes", type=float, default=7.9, help="the limit (default: 7.9)")
    parser.add_argument("--output", type=Path, default=Path("runs/gpu"), help="for JSON and logs")
    options = parser.parse_args()
    folder, start = options.output.resolve(), time.monotonic()
    folder.mkdir(parents=True, exist_ok=True)
    environment = {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "xla"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    } | os.environ

    def run(name: str, arguments: list[str], share: float = 1) -> str:
        left = start + 60 * options.minutes * share - time.monotonic()
        with (folder / f"{name}.log").open("w") as log:
            command, root = [sys.executable, "-m", *arguments], Path(__file__).parents[1]
            try:
                done = subprocess.run(
                    command, cwd=root, env=environment, stdout=log, stderr=log, timeout=left
                )
            except subprocess.TimeoutExpired:
                return "out of time"
        return "failed" if done.returncode else "done"

    common = ["benchmarks", f"--sizes={options.size}", "--last_pass"]
    jobs = {
        k: common + v for part in options.parts if part != "tests" for k, v in _jobs(part).items()
    }
    outcomes = {}
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 2)) as pool:
        if "tests" in options.parts:
            tests = pool.submit(run, "tests", ["pytest", "-q", "tests/reference"])
        for name, arguments in jobs.items():
            pool.submit(run, name, [*arguments, "--repeats=0"], _COMPILING_SHARE)
    if "tests" in options.parts:
        outcomes["tests"] = tests.result()
    for name, arguments in jobs.items():
        outcomes[name] = run(name, [*arguments, f"--output={folder / name}.json"])
    for name, outcome in outcomes.items():
        print(f"\n{name}: {outcome}\n{(folder / f'{name}.log').read_text()[-3000:]}")
    print(f"{time.monotonic() - start:.0f} s. The JSON and logs are in {folder}.")
    return int(set(outcomes.values()) != {"done"})


if __name__ == "__main__":
    sys.exit(main())
