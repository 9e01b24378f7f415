"""Train a model. Running the same command again resumes."""

import argparse

from freqjax.cli import cluster, process
from freqjax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    parser.add_argument(
        "--workdir",
        help="folder or gs:// path for checkpoints and logs (default: runs/CONFIG-DATA)",
    )
    process.add_arguments(parser)
    cluster.add_arguments(parser)
    group = parser.add_argument_group("checking a config without data or an accelerator")
    group.add_argument("--dry_run", action="store_true", help="print what the step would cost")
    group.add_argument(
        "--platform",
        choices=("tpu", "cuda", "cpu"),
        help="default: tpu. cuda also compiles, if jax[cuda] is installed",
    )
    group.add_argument("--devices", type=int, help="default: 1")
    parser.epilog = "Change any key with --config.KEY=VALUE, as in --config.data.path=DIR."


def run(options: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Trains."""
    import jax

    from freqjax import dry_run, engine, hosts, runs
    from freqjax.config import read_config

    if options.dry_run:
        jax.config.update("jax_platforms", "cpu")
        devices = 1 if options.devices is None else options.devices
        config = read_config(options.config, overrides)
        for line in dry_run.report(config, options.platform or "tpu", devices):
            print(line, flush=True)
        return
    if options.platform or options.devices is not None:
        raise InputError("--platform and --devices go with --dry_run. Training uses every device.")
    cluster.join(options)
    process.cache_compilations(options.compilation_cache)
    config, workdir = read_config(options.config, overrides, allow_unused=True), options.workdir
    if not workdir:
        workdir = hosts.by_first(lambda: runs.default_workdir(options.config, config.data.path))
        print(f"The work directory is {workdir}")
    if not hosts.by_first(engine.Checkpoints(workdir).steps):
        read_config(options.config, overrides)  # Only a new run is refused for unused keys.
    runs.train(config, workdir)
