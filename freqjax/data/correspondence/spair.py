"""SPair-71k (Min et al., 2019), as it is downloaded."""

import json
from pathlib import Path

import numpy as np

from freqjax.data.correspondence.pair import Pair, PairList, visible
from freqjax.errors import InputError, refuse


def read_spair(layout: Path) -> PairList:
    """The pairs that a file such as Layout/large/test.txt names."""
    root, pairs, problems = layout.parents[2], [], []
    for name in layout.read_text(encoding="utf-8-sig").split():
        path = root / "PairAnnotation" / layout.stem / f"{name}.json"
        if not path.exists():  # Windows allows no colon in a name, so its archivers replace it.
            path = path.with_name(path.name.replace(":", "_"))
        try:
            entry = json.loads(path.read_bytes())
            images = root / "JPEGImages" / entry["category"]
            points = visible(
                np.hstack([entry["src_kps"], entry["trg_kps"]], dtype=float).reshape(-1, 4)
            )
            files = images / entry["src_imname"], images / entry["trg_imname"]
            box = np.array(entry["src_bndbox"], float).reshape(4)
            pairs.append(Pair(str(path), *files, points, entry["category"], box))
        except InputError as error:
            problems.append(f"{path} {error}")
        except (OSError, ValueError, KeyError, TypeError) as error:
            problems.append(f"{name}: {type(error).__name__}: {error}")
    refuse(f"{layout} lists pairs that cannot be read. Unpack the archive again:", problems)
    return PairList(pairs, "box")
