"""PF-PASCAL (Ham et al., 2018): the annotations beside its images."""

import functools
from pathlib import Path

import numpy as np
import scipy.io

from freqjax.data.published import VOC_CLASSES
from freqjax.errors import InputError


def class_of(image: Path, listed: str) -> str | None:
    """The name of a pair list's class number, if the image lies in PF-PASCAL's layout."""
    is_number = listed.isdecimal() and 1 <= int(listed) <= len(VOC_CLASSES)
    if (
        is_number
        and image.parent.name == "JPEGImages"
        and (image.parents[1] / "Annotations").is_dir()
    ):
        return VOC_CLASSES[int(listed) - 1]
    return None


class Annotations:
    """Reads each file once."""

    def __init__(self) -> None:
        """Nothing is read yet."""
        self.of = functools.cache(self._read)

    @staticmethod
    def _read(image: Path, category: str) -> tuple[np.ndarray, np.ndarray]:
        """An object's keypoints [K, 2], NaN where hidden, and its box [4]."""
        path = image.parents[1] / "Annotations" / category / f"{image.stem}.mat"
        try:
            with path.open("rb") as file:
                content = scipy.io.loadmat(file, variable_names=("kps", "bbox"))
            points, box = (content[name].astype(float) for name in ("kps", "bbox"))
            return points.reshape(-1, 2), box.reshape(4)
        except Exception as error:  # SciPy raises many kinds for a damaged file.
            raise InputError(f"needs {path}, which cannot be read ({error}); restore it") from error
