"""Each `Effect` in torch, on (B, H, W, C) floats: the twins of `kernels.colours` and `.patches`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from reader.augment.operations import Effect
from reader.augment.passes import Change
from reader.kernels.colours import LUMA

Tensor = torch.Tensor


class _Given(NamedTuple):
    """A `Change` for some samples, as tensors that broadcast against their pictures."""

    change: Change
    rows: np.ndarray
    batch: Tensor  # all samples
    sizes: np.ndarray

    def each(self, values: Any, floats: bool = True) -> Tensor:
        own = np.broadcast_to(values, len(self.sizes))[self.rows]
        dtype = self.batch.dtype if floats else None
        return torch.tensor(own, dtype=dtype, device=self.batch.device).view(-1, 1, 1, 1)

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
        return self.each(self.change.amount)

    @property
    def valid(self) -> Tensor:
        return self.within(0, 0, self.sizes[:, 1], self.sizes[:, 0])

    @property
    def in_box(self) -> Tensor:
        return self.within(*np.transpose(self.change.box))

    @property
    def values(self) -> Tensor:
        """(2, B, 1, 1, C)."""
        own = np.asarray(self.change.values)[self.rows].swapaxes(0, 1)
        return self.batch.new_tensor(own)[:, :, None, None]

    @property
    def white(self) -> float:
        return self.change.limits[1]

    def range(self, x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """The lowest finite value, and the distance to the highest."""
        counted = self.valid & x.isfinite()
        low = x.where(counted, math.inf).amin(axes, keepdim=True)
        return low, x.where(counted, -math.inf).amax(axes, keepdim=True) - low

    def normal(self) -> Tensor:
        height, width = (self.each(side, floats=False) for side in self.sizes.T)
        index = (self.along(3) * height + self.along(1)) * width + self.along(2)
        key, word = self.each(self.change.key, floats=False), 0xFFFFFFFF
        bits = (index * 0x9E3779B1 + key) & word
        bits = ((bits ^ bits >> 16) * 0x21F0AAAD ^ key >> 32) & word
        bits = (bits ^ bits >> 15) * 0x735A2D97 & word
        return math.sqrt(2) * torch.erfinv((((bits ^ bits >> 15) >> 9) + 0.5) * 2.0**-22 - 1)


def _gray(x: Tensor) -> Tensor:
    weights = x.new_tensor(LUMA if x.shape[3] == 3 else [1 / x.shape[3]])
    return (x * weights).sum(3, keepdim=True)


def _levels(x: Tensor) -> Tensor:
    return (x + 0.5).floor()


def _contrast(x: Tensor, given: _Given) -> Tensor:
    total = _gray(x.where(given.valid & x.isfinite(), 0)).sum((1, 2), keepdim=True)
    missing = _gray((given.valid & ~x.isfinite()).to(x.dtype)).sum((1, 2), keepdim=True)
    mean = (total / (given.each(given.sizes.prod(axis=1)) - missing)).where(total != 0, 0)
    return x * given.amount + mean * (1 - given.amount)


def _hue(x: Tensor, given: _Given) -> Tensor:
    (r, g, b), most = x.split(1, dim=3), x.amax(3, keepdim=True)
    chroma = most - x.amin(3, keepdim=True)
    safe = chroma.where(chroma > 0, 1)
    angle = torch.where(most == g, (b - r) / safe + 2, (r - g) / safe + 4)
    angle = torch.where(most == r, (g - b) / safe, angle) + 6 * given.amount
    k = (x.new_tensor([5, 3, 1]) + angle) % 6
    return most - chroma * torch.minimum(k, 4 - k).clamp(0, 1)


def _solarize(x: Tensor, given: _Given) -> Tensor:
    return torch.where(_levels(x) >= given.amount, given.white - _levels(x), _levels(x))


def _posterize(x: Tensor, given: _Given) -> Tensor:
    step = (given.white + 1) / 2**given.amount
    return (_levels(x) / step).floor() * step


def _autocontrast(x: Tensor, given: _Given) -> Tensor:
    low, span = given.range(x, (1, 2))
    return torch.where(span > 0, (x - low) * given.white / span, x)


def _equalize(x: Tensor, given: _Given) -> Tensor:
    bins = _levels(x.nan_to_num().clamp(0, given.white) * (255 / given.white)).long().flatten(1, 2)
    counts = bins.new_zeros(len(x), 256, x.shape[3])
    counts.scatter_add_(1, bins, given.valid.flatten(1, 2).long().expand_as(bins))
    below = counts.cumsum(1) - counts
    step = below.where(counts > 0, 0).amax(1, keepdim=True) // 255
    table = ((below + step // 2) // step.clamp(min=1)).clamp(max=255) * (given.white / 255)
    return torch.where(step[:, None] > 0, table.gather(1, bins).view_as(x), x)


def _gamma(x: Tensor, given: _Given) -> Tensor:
    low, span = (0, given.white) if given.white < math.inf else given.range(x, (1, 2, 3))
    share = (x - low) / span
    return torch.where((share > 0) & (share < 1), low + span * share**given.amount, x)


def _rescaled(x: Tensor, given: _Given) -> Tensor:
    gain, bias = given.values
    return (x * gain + bias).expm1() if given.change.second else x * gain + bias


def _relabelled(x: Tensor, given: _Given) -> Tensor:
    labels, others = given.values[:, 0, 0, 0]
    at = torch.searchsorted(labels.contiguous(), x.contiguous()).clamp(max=len(labels) - 1)
    return torch.where(labels[at] == x, others[at], x)


def _blend(x: Tensor, given: _Given) -> Tensor:
    theirs = given.batch[np.asarray(given.change.partner)[given.rows]]
    mixed = torch.where(given.amount == 1, theirs, x + (theirs - x) * given.amount)
    return torch.where(given.in_box, mixed, x)


_EFFECTS: dict[int, Callable[[Tensor, _Given], Tensor]] = {
    Effect.BRIGHTNESS: lambda x, given: x * given.amount,
    Effect.CONTRAST: _contrast,
    Effect.SATURATION: lambda x, given: x * given.amount + _gray(x) * (1 - given.amount),
    Effect.HUE: _hue,
    Effect.SOLARIZE: _solarize,
    Effect.POSTERIZE: _posterize,
    Effect.AUTOCONTRAST: _autocontrast,
    Effect.EQUALIZE: _equalize,
    Effect.GAMMA: _gamma,
    Effect.NOISE: lambda x, given: x + given.change.second + given.amount * given.normal(),
    Effect.ERASE: lambda x, given: torch.where(given.in_box, _rescaled(given.normal(), given), x),
    Effect.BLEND: _blend,
    Effect.RESCALE: _rescaled,
    Effect.CLIP: lambda x, given: x.clamp(*given.values),
    Effect.TO_LEVELS: lambda x, _: _levels(x),
    Effect.VECTORS: lambda x, given: (x * given.values).sum(-1).movedim(0, -1),
    Effect.RELABEL: _relabelled,
}


def changed(change: Change, batch: Tensor, sizes: np.ndarray) -> Tensor:
    """Changes `batch` in place, and returns it."""
    for effect in set(change.effect[change.on].tolist()):
        rows = np.flatnonzero(change.on & (change.effect == effect))
        result = _EFFECTS[effect](batch[rows], _Given(change, rows, batch, sizes))
        batch[rows] = result.clamp(*change.limits).to(batch.dtype)
    return batch
