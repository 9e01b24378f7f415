"""Joins the other processes of a run, if the flags or the environment name any."""

import argparse
import logging
import os
from typing import Any

from freqjax.errors import InputError

_FLAGS = "--coordinator=HOST:PORT, --num_processes=N and --process_id=I"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags that `join` reads."""
    group = parser.add_argument_group("several hosts", "not needed on a TPU pod or under srun")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--num_processes", type=int, help="1 keeps this process out of any cluster")
    group.add_argument("--process_id", type=int, help="from 0")


def join(options: argparse.Namespace) -> None:
    """Starts JAX's distributed runtime. On a plain machine it opens no connection."""
    import jax

    settings = _from_flags(options)
    if settings is None:
        settings = _from_environment()
    if not settings:
        return
    jax.config.update("jax_enable_preemption_service", False)  # The loop handles SIGTERM itself.
    try:
        jax.distributed.initialize(**settings)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Cannot join the other hosts: {error}\nCheck {_FLAGS}.") from error
    if jax.process_index():
        logging.getLogger("freqjax").setLevel(logging.ERROR)


def _from_flags(options: argparse.Namespace) -> dict[str, Any] | None:
    address, count, index = options.coordinator, options.num_processes, options.process_id
    if count == 1 and not index:
        return {}
    if (address, count, index) == (None, None, None):
        return None
    if (
        None in (address, count, index)
        or not 0 <= index < count
        or not address.rpartition(":")[2].isdecimal()
    ):
        raise InputError(f"Give all of {_FLAGS}, with I from 0 to N - 1.")
    return {
        "coordinator_address": address,
        "num_processes": count,
        "process_id": index,
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address),
    }


def _from_environment() -> dict[str, Any]:
    # A batch script has SLURM_NTASKS too, but only what srun starts is one of those tasks.
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        return {"cluster_detection_method": "slurm"}
    # Importing jax sets this if it finds TPU chips. Their VM's metadata then names the other hosts.
    told_of_hosts = "TPU_WORKER_HOSTNAMES" in os.environ or "TPU_SKIP_MDS_QUERY" not in os.environ
    if "TPU_ML_PLATFORM" in os.environ and told_of_hosts:
        return {"cluster_detection_method": None}
    return {}
