"""Train a model. Running the same command again resumes."""

import argparse

from freqjax.cli import cluster, process
from freqjax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument(
        "--config", help="a config file, or a shipped config's name (default: that of --workdir)"
    )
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

    from freqjax import engine, hosts, runs
    from freqjax.config import read_config
    from freqjax.runs import dry_run, workdirs

    if not (options.config or options.workdir):
        raise InputError("Give --config to start a run, or --workdir alone to resume one.")
    if options.dry_run:
        jax.config.update("jax_platforms", "cpu")
    elif options.platform or options.devices is not None:
        raise InputError("--platform and --devices go with --dry_run. Training uses every device.")
    else:
        cluster.join(options)
        process.cache_compilations(options.compilation_cache)
    workdir = options.workdir
    if not options.config:
        config = workdirs.stored_config(workdir, overrides)
    else:
        # A run that has begun always resumes, even if it sets a key that has no effect.
        config = read_config(options.config, overrides, allow_unused=not options.dry_run)
    if options.dry_run:
        devices = 1 if options.devices is None else options.devices
        for line in dry_run.report(config, options.platform or "tpu", devices):
            print(line, flush=True)
        return
    if not workdir:
        workdir = hosts.by_first(lambda: workdirs.default_workdir(options.config, config.data.path))
        print(f"The work directory is {workdir}")
    if not hosts.by_first(engine.Checkpoints(workdir).steps):
        read_config(options.config, overrides)
    runs.train(config, workdir)
