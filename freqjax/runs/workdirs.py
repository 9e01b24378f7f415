"""Which work directory a run gets, and whether it may use it."""

import os
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from freqjax import engine, hosts
from freqjax.config import make_config, migration
from freqjax.data import digests
from freqjax.data.splits import data_exists, data_root
from freqjax.errors import InputError
from freqjax.runs import exports


def default_workdir(config_name: str, data_path: str) -> str:
    """runs/CONFIG-DATA, with a suffix if another data set of that name has its run there."""
    place = Path(data_path.rpartition(":")[2]).expanduser().resolve()
    plain = f"runs/{Path(config_name).stem}-{place.stem}"
    if not data_path:
        return plain
    own = f"{plain}-{digests.of_value(str(data_root(data_path)))[:6]}"
    earlier = engine.newest_info(engine.Checkpoints(plain))
    other = earlier.config["data"]["path"] if earlier else data_path
    is_taken = data_exists(other) and data_root(other) != data_root(data_path)  # If gone, it moved.
    return own if is_taken or os.path.isdir(own) else plain


def stored_config(workdir: str, overrides: Mapping[str, str]) -> ConfigDict:
    """The config with which the run in `workdir` resumes."""
    checkpoints = engine.Checkpoints(workdir)
    check_usable(checkpoints)
    if not (info := hosts.by_first(lambda: engine.newest_info(checkpoints))):
        raise InputError(f"{workdir} holds no checkpoint to resume. Give --config to start a run.")
    config = migration.complete_config(info.config)
    if own := [name for name, mark in config.custom.items() if mark and name != "pretrained"]:
        raise InputError(
            f"{workdir} was trained with your own {', '.join(own)}, and a checkpoint holds no "
            "code. Run the script that began it again, or give its file in --config."
        )
    return make_config(config, overrides)


def check_usable(checkpoints: engine.Checkpoints) -> None:
    """Refuses a folder whose model a new run would hide or replace."""

    def check() -> None:
        workdir = checkpoints.workdir
        advice = f"Use a new --workdir, with --config.train.init_from={workdir} to start from it."
        if exports.is_export(workdir) and (workdir / exports.WEIGHTS).exists():
            raise InputError(f"{workdir} holds an export, which cannot be resumed. {advice}")
        if not checkpoints.steps() and checkpoints.steps("best"):
            raise InputError(
                f"{workdir} has lost checkpoints/latest, and its best checkpoint lacks the "
                f"optimiser's state that resuming needs. {advice}"
            )

    hosts.by_first(check)
