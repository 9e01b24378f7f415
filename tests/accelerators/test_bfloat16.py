"""Short runs as a GPU and a TPU would compute them, beside the CPU's, with XLA's optimiser on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.platforms import formulations_of
from freqjax.cli import main
from tests import coco, folders, pairs
from tests.launch import ROOT

STEPS = 60
FREQFUSION = {
    "model.head": "fpn",
    "model.neck_features": 8,
    "model.fusion": "freqfusion",
    "model.freqfusion.compressed_channels": 8,
    "loss.dice": 1,
}
UNSMOOTHED = {
    "loss.smoothing": 0,
    "loss.smoothing_milestones": "()",
    "optimizer.learning_rate": 2e-4,
}
# The detector's other terms rise at first, as it finds more foreground to train on.
FALLING = {"semantic": "loss", "instance": "rpn_objectness", "correspondence": "loss"}
# The generated data, its further keys, the folder of real data, and the keys that that needs.
TASKS = {
    "semantic": (folders, FREQFUSION, "camvid", {"data.ignore_label": 11}),
    "instance": (coco, {"augment.crop_size": "64,64"}, "pennfudan", {}),
    "correspondence": (pairs, UNSMOOTHED, "pf-pascal", {}),
}


def train(task, root, name, data, steps, *flags):
    helper, keys, _, real_keys = TASKS[task]
    common = {"optimizer.learning_rate": 3e-3, "optimizer.schedule": "constant"}
    common |= {"train.log_every": 10, "train.steps": steps, "data.path": data}
    keys = helper.TINY | common | keys | ({} if root in data.parents else real_keys)
    flags = [*flags, "--config.data.val_split=", *(f"--config.{k}={v}" for k, v in keys.items())]
    assert (
        main(["train", f"--config={root / 'config.py'}", f"--workdir={root / name}", *flags]) == 0
    )


def run_all(task, root, data):
    train(task, root, "cpu", data, STEPS // 2)
    train(task, root, "cpu", data, STEPS)
    assert main(["export", f"--workdir={root / 'cpu'}", f"--output={root / 'export'}"]) == 0
    small = TASKS[task][0].write_folder(root / "small") if task == "correspondence" else data
    flags = [f"--data={small}", "--split=val", *["--config.eval.mode=whole"] * (task == "semantic")]
    assert main(["eval", f"--workdir={root / 'export'}", *flags]) == 0
    for platform in ("cuda", "tpu"):
        with formulations_of(platform):
            train(task, root, platform, data, STEPS, "--config.model.dtype=bfloat16")


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
def test_a_run_resumes_exports_and_learns_alike_as_on_each_platform(task, tmp_path, request):
    """On real images if there are any."""
    if task != "semantic":
        request.getfixturevalue("slow")
    helper, _, folder, _ = TASKS[task]
    real = os.environ.get("FREQJAX_TEST_DATA")
    data = Path(real, folder) if real else helper.write_folder(tmp_path / "data")
    (tmp_path / "config.py").write_text(f"def get_config(): return {{'task': '{task}'}}")
    result = subprocess.run(
        [sys.executable, __file__, task, tmp_path, data],
        env=os.environ | {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    assert json.loads((tmp_path / "export/scores.json").read_text())["step"] == STEPS

    def logged(name, key):
        records = map(json.loads, (tmp_path / name / "metrics.jsonl").read_text().splitlines())
        return np.array([record[key] for record in records])

    for platform in ("cuda", "tpu"):
        differences = logged(platform, "loss") / logged("cpu", "loss") - 1
        assert 0 < np.abs(differences).mean() < 0.05
        falling = logged(platform, FALLING[task])
        assert falling[-2:].mean() < falling[:2].mean()


if __name__ == "__main__":
    run_all(sys.argv[1], *map(Path, sys.argv[2:]))
