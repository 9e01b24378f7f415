"""A shipped config of freqjax, timed as the peers are."""

import tempfile
import time
from collections.abc import Mapping

from freqjax.config import read_config
from freqjax.runs.training import train


def train_and_score(
    name: str, keys: Mapping[str, str], score: str, points: int, started: float
) -> list[tuple[float, int, float]]:
    """The (seconds since `started`, step, `score`) at evenly spaced `points`.

    Compiling the training step is timed. Scoring is not.
    """
    config, curve, elapsed = read_config(name, keys), [], 0.0
    config.train.eval_every = config.train.log_every = -(-config.train.steps // points)

    def note(step: int, scalars: Mapping[str, float]) -> None:
        """Gets a row for training, and then one for the validation of that step."""
        nonlocal started, elapsed
        if "loss" in scalars:
            elapsed = time.monotonic() - started
        else:
            curve.append((elapsed, step, scalars[f"val/{score}"]))
            started = time.monotonic() - elapsed

    config.custom.callbacks = (note,)
    with tempfile.TemporaryDirectory() as workdir:
        train(config, workdir)
    return curve
