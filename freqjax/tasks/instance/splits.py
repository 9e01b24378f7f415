"""A run's splits. Where the data has no validation file, some training images are held out."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from freqjax.data.coco.layout import find_annotations
from freqjax.data.coco.split import InstanceSplit
from freqjax.errors import InputError

_HELD_OUT_SHARE = 0.1
_log = logging.getLogger(__name__)


class Splits:
    """Opens each annotation file once.

    Attributes:
        held_out: File names of the training file's images that serve as the validation split.
    """

    def __init__(self, options: ConfigDict, held_out: Sequence[str] = ()) -> None:
        """`options` is the config's `data` section."""
        self.held_out = list(held_out)
        self._options = options
        self._files: dict[Path, InstanceSplit] = {}

    def __getitem__(self, name: str) -> InstanceSplit:
        """A split by name. Another folder, which lacks the held-out images, is not divided."""
        data, options = self._whole(name), self._options
        is_divided = name in (options.train_split, options.val_split) and self.held_out
        if not is_divided or not set(self.held_out) <= set(data.names) or not self._share_a_file():
            return data
        return data.subset(np.isin(data.names, self.held_out) == (name == options.val_split))

    def hold_out_if_needed(self) -> None:
        """Chooses a tenth of the images with objects, whatever the run's seed."""
        options = self._options
        if options.val_split in ("", options.train_split) or not self._share_a_file():
            return
        data = self._whole(options.train_split)
        names = sorted(set(data.subset(data.images.objects > 0).names))
        if len(names) < 2:
            raise InputError(
                f"{data.source} has too few images with objects to hold any out. Add a validation "
                "split, or train without one: --config.data.val_split=''"
            )
        count = max(round(_HELD_OUT_SHARE * len(names)), 1)
        self.held_out = sorted(
            np.random.default_rng(0).choice(names, count, replace=False).tolist()
        )
        _log.info(
            "There is no validation file, so %d images of %s are held out", count, data.source
        )

    def _share_a_file(self) -> bool:
        return self._find(self._options.train_split) == self._find(self._options.val_split)

    def _find(self, name: str) -> Path:
        return find_annotations(self._root(), name)

    def _root(self) -> Path:
        if not self._options.path:
            raise InputError("No data folder is set. Give --config.data.path=DIR.")
        return Path(self._options.path).expanduser().resolve()

    def _whole(self, name: str) -> InstanceSplit:
        source, options = self._find(name), self._options
        if source not in self._files:
            self._files[source] = InstanceSplit(
                self._root(), source, cache_dir=options.cache_dir, mask_size=options.mask_size
            )
        return self._files[source]
