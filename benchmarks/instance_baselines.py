"""The codec in PyTorch, and torchvision's detection ops."""

import math
from collections.abc import Sequence

import torch
import torchvision
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import torch_device
from freqjax import ops

SIDE, COUNT, FREQUENCIES = 128, 300, 24


class FourierCodec:
    """As the authors run it: a whole DCT by FFT, float64 for encoding, then `grid_sample`."""

    def __init__(self) -> None:
        """Makes the constants on the device."""
        self.device = torch_device()
        self.rows, self.columns = torch.tensor(ops.zigzag(SIDE)[:COUNT].T, device=self.device)
        steps = torch.arange(SIDE, dtype=torch.float64, device=self.device)
        self.norms = torch.where(steps == 0, 1.0, 2.0).double().div(SIDE).sqrt()
        self.turns = torch.exp(-0.5j * math.pi * steps / SIDE)
        # With the even samples first and the odd ones reversed, an FFT of length K is enough.
        self.order = torch.cat([steps[::2], steps[1::2].flip(0)]).long()

    def encode(self, masks: Tensor) -> Tensor:
        """[R, K, K] -> [R, N]."""
        x = masks.double()
        for _ in range(2):
            x = (torch.fft.fft(x[..., self.order]) * (self.turns * self.norms)).real.mT
        return x[:, self.rows, self.columns].float()

    def decode(self, vectors: Tensor) -> Tensor:
        """[R, N] -> [R, K, K]."""
        x = self._spectra(vectors, SIDE)
        factors = (self.turns.conj() * self.norms * SIDE).to(torch.complex64)
        for _ in range(2):
            x = torch.fft.ifft(x * factors).real[..., self.order.argsort()].mT
        return x

    def paste(self, vectors: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
        """As in detectron2: on the CPU mask by mask, around its box; on a GPU whole images."""
        masks = self.decode(vectors)[:, None]
        if self.device != "cpu":
            return self._sample(masks, boxes, range(height), range(width))
        pasted = torch.zeros(len(masks), height, width, dtype=torch.bool)
        for index, (x0, y0, x1, y1) in enumerate(boxes.tolist()):
            ys = range(max(int(y0) - 1, 0), min(math.ceil(y1) + 1, height))
            xs = range(max(int(x0) - 1, 0), min(math.ceil(x1) + 1, width))
            window = self._sample(masks[index, None], boxes[index, None], ys, xs)
            pasted[index, ys.start : ys.stop, xs.start : xs.stop] = window[0]
        return pasted

    def _spectra(self, vectors: Tensor, side: int) -> Tensor:
        spectra = vectors.new_zeros(len(vectors), side, side)
        spectra[:, self.rows, self.columns] = vectors
        return spectra

    def _fractions(self, boxes: Tensor, pixels: range, axis: int) -> Tensor:
        """How far into each box the pixel centres lie: [R, pixels]."""
        start, stop = boxes[:, axis, None], boxes[:, axis + 2, None]
        centres = torch.arange(pixels.start, pixels.stop, device=self.device) + 0.5
        return (centres - start) / (stop - start)

    def _sample(self, masks: Tensor, boxes: Tensor, ys: range, xs: range) -> Tensor:
        across, down = 2 * self._fractions(boxes, xs, 0) - 1, 2 * self._fractions(boxes, ys, 1) - 1
        grid = torch.stack(torch.broadcast_tensors(across[:, None], down[:, :, None]), dim=-1)
        return functional.grid_sample(masks, grid, align_corners=False)[:, 0] >= 0.5


class BasisCodec(FourierCodec):
    """Matmuls with the truncated basis, as in freqjax."""

    def __init__(self) -> None:
        """Makes the basis [S, K]."""
        super().__init__()
        self.cells = torch.arange(SIDE, device=self.device) + 0.5
        angles = torch.arange(FREQUENCIES, device=self.device)[:, None] * self.cells.double()
        self.basis = (self.norms[:FREQUENCIES, None] * torch.cos(angles * math.pi / SIDE)).float()

    def encode(self, masks: Tensor) -> Tensor:
        """[R, K, K] -> [R, N]."""
        return (self.basis @ (masks @ self.basis.T))[:, self.rows, self.columns]

    def decode(self, vectors: Tensor) -> Tensor:
        """[R, N] -> [R, K, K]."""
        return self.basis.T @ self._spectra(vectors, FREQUENCIES) @ self.basis

    def paste(self, vectors: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
        """The interpolation matrices folded into the basis."""
        down, across = (
            (
                1 - (self._fractions(boxes, range(side), axis)[..., None] * SIDE - self.cells).abs()
            ).relu()
            @ self.basis.T
            for axis, side in ((1, height), (0, width))
        )
        return down @ self._spectra(vectors, FREQUENCIES) @ across.mT >= 0.5


def pyramid_roi_align(*inputs: Tensor, bins: int, strides: Sequence[int]) -> Tensor:
    """Torchvision's kernel on each level. `inputs` are the levels, then boxes [B, N, 4]."""
    *levels, boxes = inputs
    images = torch.arange(len(boxes), device=boxes.device).repeat_interleave(boxes.shape[1])
    rois = torch.cat([images[:, None], boxes.flatten(0, 1)], dim=1)
    sides = torchvision.ops.box_area(rois[:, 1:]).sqrt()
    homes = (2 + torch.log2(sides / 224)).floor().clamp(0, len(levels) - 1)
    pooled = levels[0].new_zeros(len(rois), levels[0].shape[1], bins, bins)
    for index, (level, stride) in enumerate(zip(levels, strides, strict=True)):
        chosen = (homes == index).nonzero()[:, 0]
        pooled[chosen] = torchvision.ops.roi_align(level, rois[chosen], bins, 1 / stride, 0, True)
    return pooled


def nms(boxes: Tensor, scores: Tensor, levels: Tensor, threshold: float, count: int) -> Tensor:
    """Torchvision's kernel, which has no early stop."""
    return torchvision.ops.batched_nms(boxes, scores, levels, threshold)[:count]
