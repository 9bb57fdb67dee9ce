"""Runs passes with batched torch operations: on a device, and as the kernels' plain twin.

A batch is one (B, H, W, C) float tensor. Smaller pictures lie in its top left corner.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from reader.augment.layers import Layers
from reader.augment.passes import DTYPES, Change, Filter, Keep, Paint, limits_of
from reader.batches.pictures import Pictures
from reader.batches.torch_effects import changed
from reader.kernels.records import CURRENT, FILL

Array = np.ndarray
Tensor = torch.Tensor


class Canvas(NamedTuple):
    """Pictures within one (pixels, channels) tensor. Unsigned ones may be held as signed."""

    pixels: Tensor
    starts: Array
    strides: Array
    sizes: Array
    dtype: str = "float32"

    @classmethod
    def of(cls, batch: Tensor, sizes: Array) -> "Canvas":
        count, height, width, channels = batch.shape
        starts = np.arange(count) * height * width
        return cls(batch.reshape(-1, channels), starts, np.full(count, width), sizes)

    def at(self, samples: Array, y: Tensor, x: Tensor) -> Tensor:
        start, stride = (_per_sample(part[samples], y) for part in (self.starts, self.strides))
        return self.numbers(self.pixels[start + y * stride + x])

    def numbers(self, held: Tensor) -> Tensor:
        unsigned = self.dtype in ("uint16", "uint32")
        return held.to(torch.int64) & int(limits_of(self.dtype)[1]) if unsigned else held


def widest_float(device: torch.device) -> torch.dtype:
    """Apple's GPUs, among others, have no float64."""
    return torch.float64 if device.type in ("cpu", "cuda") else torch.float32


def _per_sample(values: Array, like: Tensor) -> Tensor:
    """(B, 1, 1), on the device."""
    dtype = widest_float(like.device) if values.dtype == np.float64 else None
    return torch.tensor(values, dtype=dtype, device=like.device)[:, None, None]


def run_passes(pictures: Pictures, stored: Canvas, one_size: bool) -> Tensor:
    """The pictures before their normalization."""
    passes, sizes, inputs = pictures.passes.passes, stored.sizes, stored
    if passes and isinstance(passes[0], Paint) and passes[0].on.all():
        batch = stored.pixels[:0, None, None]  # only the pixels that it paints are gathered
    else:
        batch = _whole(stored, one_size)
    if not passes:
        return batch
    narrow = stored.pixels.element_size() < 4 or stored.dtype == "float32"
    batch = batch.to(torch.float32 if narrow else widest_float(batch.device))
    for one in passes:
        if isinstance(one, Paint):
            batch = _painted(one, batch, sizes, inputs)
            sizes = np.where(one.on[:, None], one.size, sizes)
        elif isinstance(one, Filter):
            rows = np.flatnonzero(one.on)
            batch[rows] = _filtered(one, batch[rows], sizes[rows])
        elif isinstance(one, Change):
            batch = changed(one, batch, sizes)
        elif not isinstance(one, Keep):
            inputs = Canvas.of(batch.clone(), sizes)
        if isinstance(one, Paint | Filter | Keep):
            for dtype in set(one.dtype[one.on].tolist()):
                rows = np.flatnonzero(one.on & (one.dtype == dtype))
                batch[rows] = _held_as(batch[rows], DTYPES[dtype])
    height, width = sizes.max(axis=0).tolist()
    whole_numbers = np.dtype(pictures.dtype).kind in "iu"
    return _held_as(batch, pictures.field.dtype if whole_numbers else "float64")[:, :height, :width]


def _held_as(values: Tensor, dtype: str) -> Tensor:
    if np.dtype(dtype).kind == "f":
        return values.half().to(values.dtype) if dtype == "float16" else values
    return (values + 0.5).floor().clamp(*limits_of(dtype))


def _whole(stored: Canvas, one_size: bool) -> Tensor:
    (height, width), device = stored.sizes.max(axis=0).tolist(), stored.pixels.device
    if one_size:
        rows = torch.tensor(stored.starts // (height * width), device=device)
        return stored.numbers(stored.pixels.view(-1, height, width, stored.pixels.shape[1])[rows])
    y, x = torch.arange(height, device=device)[:, None], torch.arange(width, device=device)
    y, x = (at.minimum(_per_sample(stored.sizes[:, axis] - 1, x)) for axis, at in enumerate((y, x)))
    return stored.at(np.arange(len(stored.sizes)), y, x)


def _painted(paint: Paint, batch: Tensor, sizes: Array, inputs: Canvas) -> Tensor:
    size = np.where(paint.on[:, None], paint.size, sizes)
    height, width = size.max(axis=0).tolist()
    result = batch.new_zeros(len(size), height, width, batch.shape[3])
    if not paint.on.all():
        result[:, : batch.shape[1], : batch.shape[2]] = batch[:, :height, :width]
    y = torch.arange(height, dtype=widest_float(batch.device), device=batch.device)[:, None] + 0.5
    x = torch.arange(width, dtype=y.dtype, device=batch.device) + 0.5
    for number in range(paint.layers.source.shape[1]):
        every = Layers(*(part[:, number] for part in paint.layers))
        for chosen in (every.source == FILL, every.source == CURRENT, every.source >= 0):
            if not (rows := np.flatnonzero(chosen & paint.on)).size:
                continue
            layer, nearest = every.take(rows), paint.nearest[rows]
            if layer.source[0] == FILL:
                values = _per_sample(layer.fill, x).to(batch.dtype)
            elif layer.source[0] == CURRENT:
                values = _sampled(Canvas.of(batch, sizes), rows, layer, size[rows], y, x, nearest)
            else:
                values = _sampled(inputs, layer.source, layer, size[rows], y, x, nearest)
            inside = torch.ones((), dtype=torch.bool, device=batch.device)
            for a, b, c in layer.edges.transpose(1, 2, 0):
                inside = inside & (
                    _per_sample(a, x) * x + _per_sample(b, x) * y >= _per_sample(-c, x)
                )
            result[rows] = torch.where(inside[..., None], values.to(batch.dtype), result[rows])
    return result


def _sampled(
    source: Canvas, samples: Array, layer: Layers, size: Array, y: Tensor, x: Tensor, nearest: Array
) -> Tensor:
    """Sums over a triangle of source pixels along each axis, one tap of all samples at a time."""
    mirrored = [
        torch.where(_per_sample(layer.flip[:, axis], x), _per_sample(size[:, 1 - axis], x) - at, at)
        for axis, at in enumerate((x, y))
    ]
    picks = layer.unblended | nearest
    xs, ys = (
        _taps(layer, axis, mirrored, source.sizes[samples, 1 - axis], picks) for axis in (0, 1)
    )
    if picks.all():
        return source.at(samples, ys[0][0], xs[0][0])
    total: Any = 0
    for row, down in ys:
        for column, across in xs:
            weight = (down * across)[..., None]
            total = total + torch.where(weight > 0, source.at(samples, row, column) * weight, 0)
    return total


def _taps(
    layer: Layers, axis: int, outputs: list[Tensor], limit: Array, picks: Array
) -> list[tuple[Tensor, Tensor]]:
    """Each tap's source pixel along one axis, and its weight."""
    like, (*steps, offset) = outputs[0], layer.matrix[:, axis].T
    centre = _per_sample(offset, like)
    for step, at in zip(steps, outputs, strict=True):
        if step.any():  # in two exact parts, so that ties fall as in the kernels' fused arithmetic
            coarse = step.astype(np.float32).astype(float)
            centre = centre + _per_sample(coarse, like) * at + _per_sample(step - coarse, like) * at
    low = np.floor(layer.low[:, axis] + 1e-6).clip(0, limit - 1)
    last = np.maximum(np.minimum(np.ceil(layer.high[:, axis] - 1e-6), limit) - 1, low)
    first, final = _per_sample(low, like), _per_sample(last, like)
    centre = torch.where(_per_sample(picks, like), centre.floor() + 0.5, centre)
    centre = centre.clamp(first, final + 1 - 1e-9)
    if picks.all():
        return [(centre.minimum(final).long(), centre)]
    widths = np.where(picks, 1, np.maximum(layer.reach[:, axis], 1))
    reach, places, weights = _per_sample(widths, like), [], []
    for tap in range(int(np.ceil(2 * widths.max() - 1e-9))):
        place = (centre - reach + 0.5).floor() + tap
        weight = (1 - (place + 0.5 - centre).abs() / reach).clamp(min=0)
        places.append(place.clamp(first, final).long())
        weights.append(weight * ((place >= first) & (place <= final)))
    total = torch.stack(weights).sum(dim=0)
    return [
        (place, (weight / total).float()) for place, weight in zip(places, weights, strict=True)
    ]


def _filtered(one: Filter, batch: Tensor, sizes: Array) -> Tensor:
    result, border = batch, torch.zeros((), dtype=torch.bool, device=batch.device)
    for axis, given in enumerate((one.down, one.across)):
        weights, side = given[one.on], _per_sample(sizes[:, axis], batch)[..., None]
        at = torch.arange(batch.shape[axis + 1], device=batch.device).view(-1, *[1] * (2 - axis))
        radius, period, total = (
            int((weights[:, 1:] != 0).sum(axis=1).max()),
            2 * side - 2,
            batch.new_zeros(()),
        )
        for shift in range(-radius, radius + 1):
            place = (at + shift).abs() % period.clamp(min=1)
            place = torch.where(place < side, place, period - place).expand_as(batch)
            weight = _per_sample(weights[:, abs(shift)], batch)[..., None].to(batch.dtype)
            total = total + torch.where(weight != 0, result.gather(axis + 1, place) * weight, 0)
        result, border = total, border | (at == 0) | (at == side - 1)
    if one.keeps_border:
        own = _per_sample(np.broadcast_to(one.own, one.on.shape)[one.on], batch)[..., None]
        result = torch.where(border, batch, result + own.to(batch.dtype) * batch)
    return result.clamp(*one.limits)
