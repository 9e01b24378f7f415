"""Runs `freqjax compare` for each table of docs/results.md.

Run it again to go on after an interruption. Other flags, such as --seeds=1, go to that command.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

from benchmarks.platforms import formulations_of
from freqjax import cli

# By name: the config, its data's folder, and each baseline's keys.
COMPARISONS = {
    "voc": (
        *("voc_freqfusion", "voc"),
        ("model.fusion=bilinear", "model.fusion=bilinear model.light.num_convs=1"),
    ),
    "camvid": ("camvid_freqfusion", "camvid", ("model.fusion=bilinear",)),
    "pennfudan": (
        *("pennfudan_dct_mask", "pennfudan"),
        ("model.mask.head=grid", "model.mask.head=grid model.mask.grid_size=56"),
    ),
    "voc_instances": ("pennfudan_dct_mask", "voc", ("model.mask.head=grid",)),
    "fcn_plus": ("voc_fcn_plus", "voc", ("model.backbone.grc_stages=()",)),
    "pf_pascal": ("pf_pascal_anc_dinov2", "pf-pascal", ("model.variant=a",)),
}


def command(name: str, data: Path, workdir: Path) -> list[str]:
    """The arguments of `freqjax` for one of the `COMPARISONS`."""
    config, folder, baselines = COMPARISONS[name]
    flags = [word for keys in baselines for word in ("--baseline", *keys.split())]
    return [
        "compare",
        f"--config={config}",
        f"--data={data / folder}",
        f"--workdir={workdir}",
        *flags,
    ]


def main() -> None:
    """Runs whatever is missing."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    parser.add_argument("data", type=Path, help="holds voc/, camvid/, pennfudan/ and pf-pascal/")
    parser.add_argument("--output", type=Path, default=Path("runs/results"))
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument(
        "--formulations",
        choices=("cuda", "tpu"),
        help="train and score as that platform would: with its ops, and in bfloat16",
    )
    options, flags = parser.parse_known_args()
    cli.process.set_up()  # Before JAX starts its threads.
    output = options.output / (options.formulations or "")
    flags += ["--config.model.dtype=bfloat16"] if options.formulations else []
    with formulations_of(options.formulations) if options.formulations else nullcontext():
        for name in options.only:
            if cli.main([*command(name, options.data, output / name), *flags]):
                raise SystemExit(f"The comparison {name} failed.")


if __name__ == "__main__":
    main()
