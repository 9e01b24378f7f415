"""The four flagship steps as XLA's GPU compiler sees them, beside the authors' formulation.

Nothing is timed, and no GPU is needed. Ours is the whole step of a shipped config on eight H100s.
"""

from collections.abc import Iterator
from typing import Any

from benchmarks.baselines.counting import count_step
from benchmarks.cases import CASES
from freqjax import engine
from freqjax.config import read_config
from freqjax.config.tasks import without_data
from freqjax.engine import h100
from freqjax.engine.hlo import Counts
from freqjax.runs import dry_run

DEVICES, EXAMPLES = 8, 2
# Each config, and the case and shape of the same network in PyTorch.
STEPS = {
    "freqfusion_fpn_r50_ade20k": ("freqfusion_fpn_step", (50, EXAMPLES, 512, 512)),
    "fcn_plus_r50_ade20k": ("fcn_plus_step", (50, EXAMPLES, 512, 512)),
    "dct_mask_r50_coco": ("dct_mask_step", (50, EXAMPLES, 800, 1344, 7)),
    "anc_r101_pf_pascal": ("anc_net_step", (101, EXAMPLES, 256, 256)),
}
TITLE = (
    f"Compiled, not timed: each of {DEVICES} H100s, with {EXAMPLES} examples in bfloat16. The "
    "usual formulation is counted in float32. Ours needs the CUDA plug-in: pip install '.[cuda]'"
)
COLUMNS = {
    "config": "Step",
    "launches": "Launches",
    "waiting_loops": "Loops that wait",
    "collectives": "Collectives",
    "traffic_gb": "Traffic, GB",
    "peak_gb": "Peak, GB",
    "usual_operators": "Usual: operators",
    "usual_traffic_gb": "Usual: traffic, GB",
}


def rows() -> Iterator[dict[str, Any]]:
    """Without JAX's CUDA plug-in, they have PyTorch's figures alone."""
    for name, (case, shape) in STEPS.items():
        operators, traffic = count_step(CASES[case].build(shape, "float32"))
        usual = {"usual_operators": operators, "usual_traffic_gb": traffic / 1e9}
        yield {"config": name} | _ours(name) | usual


def _ours(name: str) -> dict[str, Any]:
    config = read_config(name, {"model.dtype": "bfloat16"})
    config.train.scale = DEVICES * EXAMPLES / config.train.batch_size
    if not (mesh := h100.make_mesh(engine.abstract_mesh(DEVICES, 1))):
        return {}
    task = without_data(config)
    _, step = dry_run.trace_step(config, task, mesh, "cuda")
    compiled = h100.compile_program(step)
    counts = Counts.of(compiled.as_text() or "")
    return {
        "launches": counts.launches,
        "waiting_loops": counts.waiting_loops,
        "collectives": counts.collectives.total(),
        "traffic_gb": counts.traffic_bytes / 1e9,
        "peak_gb": dry_run.peak_bytes(compiled) / 1e9,
    }
