"""Finds the lists of pairs in a folder."""

from pathlib import Path

from freqjax.data.layout import Layout
from freqjax.errors import InputError

_CSV = "pairs in CSV"
_ENDINGS = ("", "_pairs", "_pairs_pf_pascal", "_pairs_pf")  # Of two lists, the earlier is used.
_PUBLISHED = {
    "PF-dataset-PASCAL": "PF-PASCAL's archive has no pair lists. train_pairs.csv, val_pairs.csv "
    "and test_pairs.csv are published with NC-Net, at https://github.com/ignacio-rocco/ncnet.",
    "PF-dataset": "PF-WILLOW's archive has no pair list. Its only split, test, is published apart "
    "as test_pairs_pf.csv.",
}


def find_layout(root: Path) -> Layout[Path]:
    """Each source is a CSV file, or one of SPair-71k's layout files. `root` may be a CSV itself."""
    if not root.exists():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    if root.is_file():
        return Layout(
            root, _by_name([root]), lambda _: "it is a single list.", only=root, format=_CSV
        )
    spair = [*root.glob("Layout/large/*.txt"), *root.glob("*/Layout/large/*.txt")]
    tables = [
        path for path in (*root.glob("*"), *root.glob("*/*")) if path.suffix.lower() == ".csv"
    ]
    files = sorted(path for path in spair or tables if "/." not in f"/{path.relative_to(root)}")
    hints = [
        hint for name, hint in _PUBLISHED.items() if root.name == name or (root / name).is_dir()
    ]

    def needs(split: str) -> str:
        layout = f"Layout/large/{'trn' if split == 'train' else split}.txt"
        return " ".join([f"{layout if spair else f'{split}_pairs.csv'} is missing.", *hints])

    is_published = bool(spair or hints)
    only = files[0] if len(files) == 1 and not is_published else None
    name = "SPair-71k" if spair else _CSV if files else ""
    return Layout(root, _by_name(files), needs, only, not is_published, name)


def _by_name(files: list[Path]) -> list[tuple[str, Path]]:
    """Each list under its stem, and under that stem without its ending."""
    named: list[tuple[str, Path]] = []
    for ending in _ENDINGS:
        taken = {name.lower() for name, _ in named}
        stems = [(path.stem[: len(path.stem) - len(ending)], path) for path in files]
        named += [
            (stem, path)
            for stem, path in stems
            if path.stem.lower().endswith(ending) and stem.lower() not in taken
        ]
    return named
