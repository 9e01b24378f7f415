"""ANC-Net's 4-D convolution and consensus module, beside two PyTorch formulations."""

import functools
import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import freqjax
from benchmarks.case import Case, Cases, Shape

_I, _A = (5, 5, 5, 5), (3, 3, 5, 5)
_STAGES = [
    {"conv00": (_A, 1, 8), "conv01": (_I, 1, 8)},
    {"conv10": (_A, 16, 8), "conv11": (_I, 16, 8)},
    {"conv2": (_I, 16, 1)},
]


def looped(x: Tensor, weight: Tensor) -> Tensor:
    """As the authors run it: a conv3d for each slice and tap of the first axis, added in place."""
    taps, padding = len(weight), [side // 2 for side in weight.shape[3:]]
    slices = functional.pad(x, (0, 0) * 3 + (taps // 2,) * 2).movedim(2, 0).contiguous()
    total = x.new_zeros(x.shape[2], len(x), weight.shape[1], *x.shape[3:])
    for start, tap in itertools.product(range(len(total)), range(taps)):
        total[start] += functional.conv3d(slices[start + tap], weight[tap], padding=padding)
    return total.movedim(0, 2).contiguous()


def batched(x: Tensor, weight: Tensor) -> Tensor:
    """One channels-last conv3d. The first axis joins the batch, and its taps the thinner side."""
    (taps, features, channels), (batch, _, length) = weight.shape[:3], x.shape[:3]
    convolve = functools.partial(
        functional.conv3d, padding=[side // 2 for side in weight.shape[3:]]
    )
    border = (0, 0) * 4 + (taps // 2,) * 2
    x = x.movedim(1, -1)
    if channels <= features:
        padded = functional.pad(x, border)
        stacked = torch.cat([padded[:, tap : tap + length] for tap in range(taps)], dim=-1)
        y = convolve(stacked.flatten(0, 1).movedim(-1, 1), weight.transpose(0, 1).flatten(1, 2))
        return y.unflatten(0, (batch, length)).transpose(1, 2)
    y = convolve(x.flatten(0, 1).movedim(-1, 1), weight.flatten(0, 1)).movedim(1, -1)
    parts = functional.pad(y.unflatten(0, (batch, length)), border).chunk(taps, dim=-1)
    terms = [part[:, tap : tap + length] for tap, part in enumerate(parts)]
    return sum(terms[1:], terms[0]).movedim(-1, 1)


class _Layer(nn.Module):
    """The parameters of a 4-D convolution, in the authors' layout."""

    def __init__(self, size: Shape, channels: int, features: int, rival: str) -> None:
        super().__init__()
        scale = 1 / math.sqrt(channels * math.prod(size))
        self.weight = nn.Parameter(scale * torch.randn(size[0], features, channels, *size[1:]))
        self.bias = nn.Parameter(0.1 + scale * torch.randn(features))
        self.convolve = looped if rival == "usual" else batched

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.weight) + self.bias.view(-1, 1, 1, 1, 1)


class _Consensus(nn.ModuleDict):
    """Variant d."""

    def __init__(self, rival: str) -> None:
        layers = {
            name: nn.Sequential(_Layer(*sizes, rival))
            for stage in _STAGES
            for name, sizes in stage.items()
        }
        super().__init__(layers)
        self.stage = self._by_swapping_images if rival == "usual" else self._by_swapping_kernels

    def forward(self, x: Tensor) -> Tensor:
        for names in _STAGES:
            x = self.stage(x, [self[name][0] for name in names])
        return x

    @staticmethod
    def _by_swapping_images(x: Tensor, layers: list[_Layer]) -> Tensor:
        swap = (0, 1, 4, 5, 2, 3)
        return torch.cat(
            [layer(x).relu() + layer(x.permute(swap)).relu().permute(swap) for layer in layers],
            dim=1,
        )

    @staticmethod
    def _by_swapping_kernels(x: Tensor, layers: list[_Layer]) -> Tensor:
        """All of a stage's kernels, in both orders, as one convolution."""
        kernels = []
        for layer in layers:
            margin = (5 - len(layer.weight)) // 2
            kernels.append(functional.pad(layer.weight.movedim(0, 2), (0,) * 4 + (margin,) * 4))
        kernel = torch.cat(kernels)
        both = torch.cat([kernel, kernel.permute(0, 1, 4, 5, 2, 3)]).movedim(2, 0)
        bias = torch.cat([layer.bias for layer in layers] * 2).view(-1, 1, 1, 1, 1)
        forward, backward = (batched(x, both) + bias).relu().chunk(2, dim=1)
        return forward + backward


def _case(
    shape: Shape,
    module: freqjax.Conv4D | freqjax.NeighbourhoodConsensus,
    build: functools.partial[nn.Module],
    taps: int,
) -> Case:
    """The floor counts the products at each frequency, about 2/25 of the direct form's."""

    def baseline(rival: str) -> nn.Module:
        torch.manual_seed(0)
        return build(rival)

    state = {key: value.numpy() for key, value in baseline("usual").state_dict().items()}
    params = freqjax.weights.from_torch(module, state, np.empty(shape, np.float32))
    flops = 2 * math.prod(shape[:-1]) * taps * 2 / 25
    return Case(
        [shape],
        lambda params, x: module.clone(dtype=x.dtype).apply(params, x),
        baseline,
        flops,
        params,
    )


def conv4d(shape: Shape) -> Case:
    """A 5^4 kernel with as many features as channels."""
    channels = shape[-1]
    build = functools.partial(_Layer, _I, channels, channels)
    return _case(shape, freqjax.Conv4D(channels, _I), build, 625 * channels**2)


def consensus(shape: Shape) -> Case:
    """Variant d, symmetric."""
    taps = 2 * sum(math.prod(size) * c * f for stage in _STAGES for size, c, f in stage.values())
    return _case(shape, freqjax.NeighbourhoodConsensus("d"), functools.partial(_Consensus), taps)


CASES: Cases = {
    "conv4d": (conv4d, (1, 25, 25, 25, 25, 16), (3, 11, 9, 13, 7, 10)),
    "consensus_d": (consensus, (1, 25, 25, 25, 25, 1), (3, 11, 9, 13, 7, 1)),
}
