"""A segmenter's inner maps over a whole image, for `freqjax analyze`."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from freqjax.data.geometry import Size
from freqjax.errors import InputError
from freqjax.tasks.predicting import Network
from freqjax.tasks.semantic.predictor import Predictor
from freqjax.tasks.semantic.views import Axis


@functools.partial(jax.jit, static_argnums=0)
def _intermediates(network: Network, variables: Any, tile: jax.Array, extent: jax.Array) -> Any:
    """One tile's "fused" map [h, w, C], and the filters and offsets of its finest FreqFusion."""
    images = network.bands.normalise(tile[None], extent[None])
    _, state = network.model.apply(variables, images, train=False, mutable="intermediates")
    sown = traverse_util.flatten_dict(state.get("intermediates", {}))
    sown = {path: x[0][0] for path, x in sown.items()}
    if not any(path[-1] == "fused" for path in sown):
        raise InputError(
            'The model does not say which map to analyse. Add self.sow("intermediates", "fused", '
            "x), where x is the [B, h, w, C] that it classifies."
        )
    by_size = sorted(sown, key=lambda path: sown[path].shape[0])
    return {path[-1]: jax.lax.collapse(sown[path], 2).astype(np.float32) for path in by_size}


def feature_maps(predict: Predictor, image: np.ndarray, size: Size | None) -> dict[str, np.ndarray]:
    """The fused map at `size`, or else every map at its own, stitched as in evaluation."""
    network = Network(predict.model, predict.bands)
    tiling = dataclasses.replace(predict.tiling, scales=(1.0,), flip=False)
    (view,) = tiling.views((image.shape[0], image.shape[1]))
    maps: dict[str, np.ndarray] = {}
    for number, (tile, extent) in enumerate(view.tiles(image)):
        row, column = divmod(number, len(view.horizontal.starts))
        found = _intermediates(network, predict.variables, tile, np.array(extent, np.int32))
        for name, x in jax.device_get({"fused": found["fused"]} if size else found).items():
            down = _placement(view.vertical, row, x.shape[0], size[0] if size else 0)
            across = _placement(view.horizontal, column, x.shape[1], size[1] if size else 0)
            rows, columns = (np.flatnonzero(matrix.any(axis=1)) for matrix in (down, across))
            if name not in maps:
                maps[name] = np.zeros((len(down), len(across), x.shape[-1]), np.float32)
            maps[name][np.ix_(rows, columns)] += np.tensordot(down[rows], across[columns] @ x, 1)
    return maps


@functools.lru_cache(maxsize=16)
def _stitching(axis: Axis, cells: int) -> Any:
    return axis.stitching(cells).tocsc()


def _placement(axis: Axis, tile: int, cells: int, length: int) -> np.ndarray:
    """From one tile's `cells` to `length` pixels or, if that is 0, to the whole image's cells."""
    length = length or max(round(axis.length * cells / axis.side), 1)
    matrix = _stitching(dataclasses.replace(axis, original=length), cells)
    return matrix[:, tile * cells : (tile + 1) * cells].toarray()
