"""The same computations in PyTorch, on [B, C, H, W] tensors.

`Usual` has the formulations that the authors run without compiled extensions. `Fusable` has the
ones that `torch.compile` does best on, for channels-last memory.
"""

import functools
import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


class Usual:
    """Eager PyTorch, with `unfold` for windows."""

    @staticmethod
    def carafe(x: Tensor, kernels: Tensor) -> Tensor:
        """Unfolds, enlarges the k*k-fold copy, multiplies and sums."""
        batch, channels, height, width = x.shape
        size = round(kernels.shape[1] ** 0.5)
        windows = functional.unfold(x, size, padding=size // 2).view(batch, -1, height, width)
        if kernels.shape[2] != height:
            windows = functional.interpolate(windows, kernels.shape[2:], mode="nearest")
        return (windows.unflatten(1, (channels, -1)) * kernels[:, None]).sum(2)

    @staticmethod
    def local_similarity(x: Tensor) -> Tensor:
        """3x3 at dilation 2."""
        windows = functional.unfold(x, 3, dilation=2, padding=2)
        windows = windows.view(*x.shape[:2], 9, *x.shape[2:])
        return functional.cosine_similarity(x[:, :, None], windows, dim=1)

    @staticmethod
    def resample(x: Tensor, offsets: Tensor) -> Tensor:
        """`grid_sample` with the groups in the batch. `offsets` is [B, 2G, H, W] as (G, 2)."""
        height, width = x.shape[2:]
        shifts = offsets.float().reshape(-1, 2, height, width)
        xs = (shifts[:, 0] + torch.arange(width, device=x.device) + 0.5) * (2 / width) - 1
        ys = (shifts[:, 1] + torch.arange(height, device=x.device)[:, None] + 0.5) * (
            2 / height
        ) - 1
        grouped = x.float().reshape(len(shifts), -1, height, width)
        grid = torch.stack([xs, ys], dim=-1)
        sampled = functional.grid_sample(grouped, grid, padding_mode="border", align_corners=False)
        return sampled.reshape(x.shape).to(x.dtype)

    @staticmethod
    def global_shift(x: Tensor) -> Tensor:
        """Half of the channels, on a 4x4 grid that divides the map."""
        batch, channels, height, width = x.shape
        kept = channels - channels // 32 * 16
        patches = x[:, kept:].reshape(batch, 16, -1, 4, height // 4, 4, width // 4).transpose(4, 5)
        groups = patches.flatten(3, 4).unbind(1)
        rotated = torch.stack([group.roll(-k, 2) for k, group in enumerate(groups)], dim=1)
        moved = rotated.unflatten(3, (4, 4)).transpose(4, 5).reshape(batch, -1, height, width)
        return torch.cat([x[:, :kept], moved], dim=1)


class Fusable(Usual):
    """Sums of shifted slices and of gathers, which Inductor turns into single loops."""

    @staticmethod
    def carafe(x: Tensor, kernels: Tensor) -> Tensor:
        """A weighted sum of k*k views."""
        height, width = x.shape[2:]
        size, scale = round(kernels.shape[1] ** 0.5), kernels.shape[2] // height
        taps = kernels.permute(0, 2, 3, 1).reshape(-1, height, scale, width, scale, size**2)
        views = _neighbours(x, size, 1)
        terms = [view[:, :, None, :, None] * taps[..., n, None] for n, view in enumerate(views)]
        return sum(terms[1:], terms[0]).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)

    @staticmethod
    def local_similarity(x: Tensor) -> Tensor:
        """Normalises once, then takes nine dot products."""
        views = _neighbours(functional.normalize(x, dim=1, eps=1e-8), 3, 2)
        return torch.stack([(view * views[4]).sum(-1) for view in views], -1).permute(0, 3, 1, 2)

    @staticmethod
    def resample(x: Tensor, offsets: Tensor) -> Tensor:
        """Four gathers of channel rows. A compiled `grid_sample` is slower than the eager one."""
        batch, channels, height, width = x.shape
        shifts = offsets.float().permute(0, 2, 3, 1).unflatten(-1, (-1, 2))
        groups, count = shifts.shape[3], functools.partial(torch.arange, device=x.device)
        xs = (shifts[..., 0] + count(width)[:, None]).clamp(0, width - 1)
        ys = (shifts[..., 1] + count(height)[:, None, None]).clamp(0, height - 1)
        left, top = xs.detach().floor(), ys.detach().floor()
        rows = x.permute(0, 2, 3, 1).reshape(-1, channels // groups)
        first = count(batch).view(-1, 1, 1, 1) * height
        terms = []
        for (dy, down), (dx, across) in itertools.product(
            enumerate([1 + top - ys, ys - top]), enumerate([1 + left - xs, xs - left])
        ):
            line = first + (top.long() + dy).clamp(max=height - 1)
            index = (line * width + (left.long() + dx).clamp(max=width - 1)) * groups + count(
                groups
            )
            terms.append(rows.index_select(0, index.flatten()) * (down * across).reshape(-1, 1))
        return (
            sum(terms[1:], terms[0]).view(batch, height, width, -1).permute(0, 3, 1, 2).to(x.dtype)
        )


def _neighbours(x: Tensor, size: int, dilation: int) -> list[Tensor]:
    height, width = x.shape[2:]
    padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, *[size // 2 * dilation] * 4))
    corners = itertools.product(range(0, size * dilation, dilation), repeat=2)
    return [padded[:, top : top + height, left : left + width] for top, left in corners]


class FreqFusion(nn.Module):
    """The module with the options of the published R-CNN configs."""

    def __init__(self, channels: int, ops: type[Usual]) -> None:
        """Both inputs have `channels`. Parameters have the authors' names."""
        super().__init__()
        self.ops = ops
        self.hr_channel_compressor = nn.Conv2d(channels, 64, 1)
        self.lr_channel_compressor = nn.Conv2d(channels, 64, 1)
        self.content_encoder = nn.Conv2d(64, 25, 3, padding=1)
        self.content_encoder2 = nn.Conv2d(64, 9, 3, padding=1)
        widths = {"offset": 32, "direct_scale": 32, "hr_offset": 8, "hr_direct_scale": 8}
        self.dysampler = nn.ModuleDict(
            {name: nn.Conv2d(72, width, 3, padding=1) for name, width in widths.items()}
            | {name: nn.GroupNorm(8, 64) for name in ("norm_hr", "norm_lr")}
        )

    def forward(self, hr: Tensor, lr: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the sharpened `hr` and the upsampled `lr`."""
        carafe, low_of, high_of = self.ops.carafe, self.content_encoder, self.content_encoder2
        hr_code, lr_code = self.hr_channel_compressor(hr), self.lr_channel_compressor(lr)
        high = high_of(hr_code)
        hr_code = 2 * hr_code - carafe(hr_code, _filters(high))
        low = low_of(hr_code)
        low = _filters(low + carafe(low_of(lr_code), _filters(low)))
        high = _filters(high + carafe(high_of(lr_code), low))
        offsets = self._offsets(hr_code, lr_code)
        return 2 * hr - carafe(hr, high), self.ops.resample(carafe(lr, low), offsets)

    def _offsets(self, hr_code: Tensor, lr_code: Tensor) -> Tensor:
        layers, guides = self.dysampler, []
        for x in (layers["norm_hr"](hr_code), layers["norm_lr"](lr_code)):
            cosines = self.ops.local_similarity(x)
            guides.append(torch.cat([x, cosines[:, :4], cosines[:, 5:]], dim=1))
        direction, scale = (
            layers[f"hr_{name}"](guides[0]) + functional.pixel_shuffle(layers[name](guides[1]), 2)
            for name in ("offset", "direct_scale")
        )
        return (2 * direction * scale.sigmoid()).unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)


def _filters(logits: Tensor) -> Tensor:
    size = round(logits.shape[1] ** 0.5)
    taper = 0.54 - 0.46 * torch.cos(torch.linspace(0, 2 * torch.pi, size, device=logits.device))
    weights = logits.softmax(1) * torch.outer(taper, taper).view(-1, 1, 1)
    return (weights / weights.sum(1, keepdim=True)).to(logits.dtype)
