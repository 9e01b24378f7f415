"""Finds the list of a split's pairs."""

from pathlib import Path

from freqjax.errors import InputError

_ALIASES = {"train": ("train", "trn"), "val": ("val", "valid", "validation")}
_ENDINGS = ("", "_pairs", "_pairs_pf_pascal", "_pairs_pf")
_PUBLISHED = {
    "PF-dataset-PASCAL": "PF-PASCAL's archive has no pair lists. train_pairs.csv, val_pairs.csv "
    "and test_pairs.csv are published with NC-Net, at https://github.com/ignacio-rocco/ncnet.",
    "PF-dataset": "PF-WILLOW's archive has no pair list. Its only split, test, is published apart "
    "as test_pairs_pf.csv.",
}


def find_list(root: Path, split: str) -> Path:
    """A CSV file, or SPair-71k's layout file. `root` may be the CSV itself.

    "train" falls back on a folder's only list, and "val" on the list of "train".
    """
    if not root.exists():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    if root.is_file():
        return root
    layouts = [*root.glob("Layout/large/*.txt"), *root.glob("*/Layout/large/*.txt")]
    tables = [
        path for path in (*root.glob("*"), *root.glob("*/*")) if path.suffix.lower() == ".csv"
    ]
    files = sorted(path for path in layouts or tables if "/." not in f"/{path.relative_to(root)}")
    hints = [
        hint for name, hint in _PUBLISHED.items() if root.name == name or (root / name).is_dir()
    ]
    may_fall_back = not (layouts or hints)  # A published data set has splits of its own.
    for wanted in (split, "train") if split == "val" and may_fall_back else (split,):
        for stem in (name + end for name in _ALIASES.get(wanted, (wanted,)) for end in _ENDINGS):
            found = [path for path in files if path.stem.lower() == stem.lower()]
            if len(found) > 1:
                raise InputError(f"Both {found[0]} and {found[1]} list {wanted!r}; move one away.")
            if found:
                return found[0]
    if len(files) == 1 and split in _ALIASES and may_fall_back:
        return files[0]
    layout = f"Layout/large/{'trn' if split == 'train' else split}.txt"
    missing = layout if layouts else f"{split}_pairs.csv"
    others = f" It has {', '.join(path.stem for path in files[:8])}." if files else ""
    problem = f"{root} has no pair list for the split {split!r}: {missing} is missing.{others}"
    raise InputError(" ".join([problem, *hints]))
