"""Each stage of `kernels.colours` and `.patches` in torch, on (B, H, W, C) floats."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from reader.kernels import colours, opencv_colours, patches
from reader.kernels.colours import LUMA

Tensor = torch.Tensor


class Given(NamedTuple):
    """Some samples' changes, as tensors that broadcast against their pictures."""

    change: np.ndarray  # `Change` records. They agree in their limits and in `log`
    numbers: np.ndarray  # (samples, 2, count): what their `values` point to; or stencils
    batch: Tensor  # those samples
    sizes: np.ndarray
    partners: Tensor | None  # all samples, as they were last shared

    def each(self, values: np.ndarray, floats: bool = True) -> Tensor:
        dtype = self.batch.dtype if floats else None
        return torch.tensor(values.copy(), dtype=dtype, device=self.batch.device).view(-1, 1, 1, 1)

    def along(self, axis: int) -> Tensor:
        places = torch.arange(self.batch.shape[axis], device=self.batch.device)
        return places.view(-1, *[1] * (3 - axis))

    def within(self, left: Any, top: Any, right: Any, bottom: Any) -> Tensor:
        y, x = self.along(1), self.along(2)
        return (
            (x >= self.each(left))
            & (x < self.each(right))
            & (y >= self.each(top))
            & (y < self.each(bottom))
        )

    @property
    def amount(self) -> Tensor:
        return self.each(self.change["amount"])

    @property
    def valid(self) -> Tensor:
        height, width = self.sizes.T
        return self.within(0 * width, 0 * height, width, height)

    @property
    def in_box(self) -> Tensor:
        return self.within(*np.transpose(self.change["box"]))

    @property
    def values(self) -> Tensor:
        """(2, B, 1, 1, C)."""
        return self.batch.new_tensor(self.numbers.swapaxes(0, 1))[:, :, None, None]

    @property
    def further(self) -> list[Tensor]:
        """The first two of `values`, for an effect with more than one amount."""
        return [self.each(column) for column in self.numbers.reshape(len(self.batch), -1).T[:2]]

    @property
    def white(self) -> float:
        return float(self.change["high"][0])

    def range(self, x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """The lowest finite value, and the distance to the highest."""
        counted = self.valid & x.isfinite()
        low = x.where(counted, math.inf).amin(axes, keepdim=True)
        return low, x.where(counted, -math.inf).amax(axes, keepdim=True) - low

    def normal(self) -> Tensor:
        height, width = (self.each(side, floats=False) for side in self.sizes.T)
        index = (self.along(3) * height + self.along(1)) * width + self.along(2)
        key, word = self.each(self.change["key"], floats=False), 0xFFFFFFFF
        bits = (index * 0x9E3779B1 + key) & word
        bits = ((bits ^ bits >> 16) * 0x21F0AAAD ^ key >> 32) & word
        bits = (bits ^ bits >> 15) * 0x735A2D97 & word
        return math.sqrt(2) * torch.erfinv((((bits ^ bits >> 15) >> 9) + 0.5) * 2.0**-22 - 1)


def _gray(x: Tensor) -> Tensor:
    weights = x.new_tensor(LUMA if x.shape[3] == 3 else [1 / x.shape[3]])
    return (x * weights).sum(3, keepdim=True)


def _levels(x: Tensor) -> Tensor:
    return (x + 0.5).floor()


def _contrast(x: Tensor, given: Given) -> Tensor:
    total = _gray(x.where(given.valid & x.isfinite(), 0)).sum((1, 2), keepdim=True)
    missing = _gray((given.valid & ~x.isfinite()).to(x.dtype)).sum((1, 2), keepdim=True)
    mean = (total / (given.each(given.sizes.prod(axis=1)) - missing)).where(total != 0, 0)
    return x * given.amount + mean * (1 - given.amount)


def _hue(x: Tensor, given: Given) -> Tensor:
    (r, g, b), most = x.split(1, dim=3), x.amax(3, keepdim=True)
    chroma = most - x.amin(3, keepdim=True)
    safe = chroma.where(chroma > 0, 1)
    angle = torch.where(most == g, (b - r) / safe + 2, (r - g) / safe + 4)
    angle = torch.where(most == r, (g - b) / safe, angle) + 6 * given.amount
    return _with_hue(most, chroma, angle)


def _with_hue(most: Tensor, chroma: Tensor, angle: Tensor) -> Tensor:
    k = (most.new_tensor([5, 3, 1]) + angle) % 6
    return most - chroma * torch.minimum(k, 4 - k).clamp(0, 1)


def _shift_hsv(x: Tensor, given: Given) -> Tensor:
    def quotient(value: Tensor, factor: int, divisor: Tensor) -> Tensor:
        return _levels(value * (x.new_tensor(4096 * factor) / divisor.clamp(min=1)).round() / 4096)

    (r, g, b), most = _levels(x).expand(-1, -1, -1, 3).split(1, 3), _levels(x).amax(3, keepdim=True)
    chroma, (richer, brighter) = most - _levels(x).amin(3, keepdim=True), given.further
    rise = torch.where(most == g, b - r + 2 * chroma, r - g + 4 * chroma)
    angle = (quotient(torch.where(most == r, g - b, rise), 30, chroma) + given.amount.floor()) / 30
    share = (quotient(chroma, 255, most) + richer).clamp(0, 255) * (chroma > 0)
    most = (most + brighter).clamp(0, 255)
    return _with_hue(most, most * share / 255, angle)[..., : x.shape[3]]


def _permuted(x: Tensor, given: Given) -> Tensor:
    orders = np.array(colours.ORDERS)[given.change["amount"].astype(int)]
    return x.gather(3, torch.tensor(orders, device=x.device)[:, None, None].expand_as(x))


def _solarize(x: Tensor, given: Given) -> Tensor:
    return torch.where(_levels(x) >= given.amount, given.white - _levels(x), _levels(x))


def _solarize_add(x: Tensor, given: Given) -> Tensor:
    return _levels(x) + given.amount * (_levels(x) < (given.white + 1) / 2)


def _posterize(x: Tensor, given: Given) -> Tensor:
    step = (given.white + 1) / 2**given.amount
    return (_levels(x) / step).floor() * step


def _autocontrast(x: Tensor, given: Given) -> Tensor:
    low, span = given.range(x, (1, 2))
    return torch.where(span > 0, (x - low) * given.white / span, x)


def _histogram(x: Tensor, given: Given) -> tuple[Tensor, Tensor]:
    """Each value's bin as (B, pixels, C), and the bins' counts."""
    bins = _levels(x.nan_to_num().clamp(0, given.white) * (255 / given.white)).long().flatten(1, 2)
    counts = bins.new_zeros(len(x), 256, x.shape[3])
    counts.scatter_add_(1, bins, given.valid.flatten(1, 2).long().expand_as(bins))
    return bins, counts


def _equalize_from_black(x: Tensor, given: Given) -> Tensor:
    bins, counts = _histogram(x, given)
    above = counts.cumsum(1) - counts.gather(1, (counts > 0).byte().argmax(1, keepdim=True))
    table = (above * (x.new_tensor(255) / above[:, -1:])).round()
    return torch.where(above[:, None, -1:] > 0, table.gather(1, bins).view_as(x), x)


def _equalize(x: Tensor, given: Given) -> Tensor:
    bins, counts = _histogram(x, given)
    below = counts.cumsum(1) - counts
    step = below.where(counts > 0, 0).amax(1, keepdim=True) // 255
    table = ((below + step // 2) // step.clamp(min=1)).clamp(max=255) * (given.white / 255)
    return torch.where(step[:, None] > 0, table.gather(1, bins).view_as(x), x)


def _gamma(x: Tensor, given: Given) -> Tensor:
    low, span = (0, given.white) if given.white < math.inf else given.range(x, (1, 2, 3))
    share = (x - low) / span
    return torch.where((share > 0) & (share < 1), low + span * share**given.amount, x)


def _rescaled(x: Tensor, given: Given) -> Tensor:
    gain, bias = given.values
    return (x * gain + bias).expm1() if given.change["log"][0] else x * gain + bias


def _relabelled(x: Tensor, given: Given) -> Tensor:
    labels, others = given.values[:, 0, 0, 0]
    at = torch.searchsorted(labels.contiguous(), x.contiguous()).clamp(max=len(labels) - 1)
    return torch.where(labels[at] == x, others[at], x)


def _blend(x: Tensor, given: Given) -> Tensor:
    theirs = cast(Tensor, given.partners)[given.change["sample"].copy(), : x.shape[1], : x.shape[2]]
    mixed = torch.where(given.amount == 1, theirs, x + (theirs - x) * given.amount)
    taken = torch.tensor(given.numbers[..., None], device=x.device)
    return torch.where(given.in_box & taken, mixed, x)


EFFECTS: dict[Callable[..., None], Callable[[Tensor, Given], Tensor]] = {
    colours.brightness: lambda x, given: x * given.amount,
    colours.contrast: _contrast,
    colours.saturation: lambda x, given: x * given.amount + _gray(x) * (1 - given.amount),
    colours.hue: _hue,
    colours.luma: lambda x, _: _gray(x).expand_as(x),
    colours.permute: _permuted,
    colours.solarize: _solarize,
    colours.solarize_add: _solarize_add,
    colours.invert: lambda x, given: given.white - x,
    colours.posterize: _posterize,
    colours.autocontrast: _autocontrast,
    colours.equalize: _equalize,
    colours.gamma: _gamma,
    patches.noise: lambda x, given: (
        x + given.each(given.change["mean"]) + given.amount * given.normal()
    ),
    patches.erase: lambda x, given: torch.where(given.in_box, _rescaled(given.normal(), given), x),
    patches.blend: _blend,
    colours.rescale: _rescaled,
    colours.clip: lambda x, given: x.clamp(*given.values),
    colours.to_levels: lambda x, _: _levels(x),
    colours.vectors: lambda x, given: (x * given.values).sum(-1).movedim(0, -1),
    colours.relabel: _relabelled,
    opencv_colours.scale_and_add: lambda x, given: (x * given.amount + given.further[0]).floor(),
    opencv_colours.shift_hsv: _shift_hsv,
    opencv_colours.equalize_from_black: _equalize_from_black,
}
