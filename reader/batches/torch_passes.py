"""Runs passes with batched torch operations: the planner's records, on a device.

A batch is one (B, H, W, C) float tensor. Smaller pictures lie in its top left corner.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from reader.augment.step import limits_of
from reader.batches.passes import Folded
from reader.batches.pictures import Pictures
from reader.batches.torch_effects import EFFECTS, Given
from reader.batches.torch_remaps import per_sample, remapped, widest_float
from reader.kernels import colours, patches, records, stages
from reader.kernels.records import CURRENT, FILL
from reader.kernels.stages import DTYPES

Array = np.ndarray
Tensor = torch.Tensor
_PICKING = records.SHIFTED, records.PICKED, records.PICKED_TURNED, records.SAMPLED, records.PADDED
_CUBICS = {records.RESAMPLED_CUBIC: -0.5, records.SAMPLED_CUBIC: -1.0}  # Keys's constant of each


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
        start, stride = (per_sample(part[samples], y) for part in (self.starts, self.strides))
        places = start + y * stride + x  # of a picture that is here only in part, any may be asked
        return self.numbers(self.pixels[places.clamp(0, len(self.pixels) - 1)])

    def numbers(self, stored: Tensor) -> Tensor:
        unsigned = self.dtype in ("uint16", "uint32")
        return stored.to(torch.int64) & int(limits_of(self.dtype)[1]) if unsigned else stored


def run_passes(pictures: Pictures, stored: Canvas, one_size: bool) -> Tensor:
    """The pictures before their normalization. Samples with a like next pass take it together."""
    folded, sizes = pictures.passes, stored.sizes.copy()
    if not isinstance(folded, Folded) or not (at := folded.foldings["first"].copy()).any():
        return _whole(stored, one_size)
    read, inputs, shared = folded.plan.read, stored, None
    if at.all() and (read(at, records.Pass.dtype)["stage"] == stages.PAINT).all():
        batch = stored.pixels[:0, None, None]  # only the pixels that they paint are gathered
    else:
        batch = _whole(stored, one_size)
    narrow = stored.pixels.element_size() < 4 or stored.dtype == "float32"
    batch = batch.to(torch.float32 if narrow else widest_float(batch.device))
    while at.any():
        passes = read(at, records.Pass.dtype)
        ready = (at != 0) & (passes["role"] != records.SNAPSHOT)
        if not ready.any():
            shared, at = batch.clone(), passes["next"].copy()
            inputs = Canvas.of(shared, sizes.copy())
        for stage in np.unique(passes["stage"][ready]).tolist():
            rows = np.flatnonzero(ready & (passes["stage"] == stage))
            arguments, at[rows] = passes["argument"][rows], passes["next"][rows]
            if stage == stages.PAINT:
                batch = _painted(folded, rows, arguments, batch, sizes, inputs)
            elif stage == stages.FILTER:
                batch[rows] = _filtered(folded, arguments, batch[rows], sizes[rows])
            elif stage != stages.KEEP:
                _change(folded, stage, rows, arguments, batch, sizes, shared)
                continue
            for dtype in np.unique(passes["element"][rows]).tolist():
                alike = rows[passes["element"][rows] == dtype]
                batch[alike] = _rounded_to(batch[alike], DTYPES[dtype])
    height, width = sizes.max(axis=0).tolist()
    whole_numbers = np.dtype(pictures.dtype).kind in "iu"
    return _rounded_to(batch, pictures.field.dtype if whole_numbers else "float64")[
        :, :height, :width
    ]


def _change(
    folded: Folded, stage: int, rows: Array, arguments: Array, batch: Tensor, sizes: Array,
    shared: Tensor | None,
) -> None:  # fmt: skip
    changes, effect = folded.plan.read(arguments, records.Change.dtype), stages.EFFECTS[stage]
    settings = np.column_stack([changes["high"], changes["log"]])
    for setting in np.unique(settings, axis=0):
        alike = (settings == setting).all(axis=1)
        chosen, change = rows[alike], changes[alike]
        numbers = folded.plan.read(change["values"], np.dtype([("", "f4", (2, batch.shape[3]))]))[
            "f0"
        ]
        numbers = folded.field.twins[None] if effect is colours.relabel else numbers
        numbers = _stencils(folded, change, batch) if effect is patches.blend else numbers
        values = batch[chosen]
        result = EFFECTS[effect](values, Given(change, numbers, values, sizes[chosen], shared))
        batch[chosen] = result.clamp(change["low"][0], change["high"][0]).to(batch.dtype)


def _stencils(folded: Folded, changes: Array, batch: Tensor) -> Array:
    """For each blend, the pixels that it may take: all, unless it pastes instances."""
    taken = np.ones(
        (len(changes), *(batch.shape[1:3] if changes["values"].any() else (1, 1))), bool
    )
    for stencil, change in zip(taken, changes, strict=True):
        left, top, right, bottom = change["box"].tolist()
        if change["values"]:
            box = np.dtype([("", bool, (bottom - top, right - left))])
            stencil[top:bottom, left:right] = folded.plan.read(change["values"][None], box)["f0"][0]
    return taken


def _rounded_to(values: Tensor, dtype: str) -> Tensor:
    if np.dtype(dtype).kind == "f":
        return values.half().to(values.dtype) if dtype == "float16" else values
    return (values + 0.5).floor().clamp(*limits_of(dtype))


def _whole(stored: Canvas, one_size: bool) -> Tensor:
    (height, width), device = stored.sizes.max(axis=0).tolist(), stored.pixels.device
    if one_size:
        rows = torch.tensor(stored.starts // (height * width), device=device)
        return stored.numbers(stored.pixels.view(-1, height, width, stored.pixels.shape[1])[rows])
    y, x = torch.arange(height, device=device)[:, None], torch.arange(width, device=device)
    y, x = (at.minimum(per_sample(stored.sizes[:, axis] - 1, x)) for axis, at in enumerate((y, x)))
    return stored.at(np.arange(len(stored.sizes)), y, x)


def _painted(
    folded: Folded, rows: Array, arguments: Array, batch: Tensor, sizes: Array, inputs: Canvas
) -> Tensor:
    """A new batch. The painted rows of `sizes` are changed in place."""
    read, current = folded.plan.read, Canvas.of(batch, sizes.copy())
    paintings = read(arguments, records.Painting.dtype)
    sizes[rows, 0], sizes[rows, 1], at = (
        paintings["height"],
        paintings["width"],
        paintings["layers"],
    )
    height, width = sizes.max(axis=0).tolist()
    result = batch.new_zeros(len(sizes), height, width, batch.shape[3])
    if len(rows) < len(sizes):
        result[:, : batch.shape[1], : batch.shape[2]] = batch[:, :height, :width]
    y = torch.arange(height, dtype=widest_float(batch.device), device=batch.device)[:, None] + 0.5
    x = torch.arange(width, dtype=y.dtype, device=batch.device) + 0.5
    while len(rows):  # from each sample's lowest layer up
        layers = read(at, records.Layer.dtype)
        sources = layers["source"]
        forms = np.minimum(sources, 0) * records.PAINTER_COUNT + layers["painter"] * (
            layers["painter"] >= records.RESAMPLED_CUBIC
        )
        for form in np.unique(forms * 2 + (layers["remap"] != 0)):
            chosen = forms * 2 + (layers["remap"] != 0) == form
            layer, painted = layers[chosen], rows[chosen]
            fill = per_sample(folded.field.colours[layer["step"]], x)
            if layer["source"][0] == FILL:
                values = fill
            else:
                is_current = layer["source"][0] == CURRENT
                source, samples = (current, painted) if is_current else (inputs, layer["source"])
                if layer["remap"][0]:
                    places, seen = remapped(read, layer, source.sizes[samples], y, x)
                    values = _sampled(source, samples, layer, places).where(seen[..., None], fill)
                else:
                    values = _sampled(source, samples, layer, _places(layer, sizes[painted], y, x))
            inside = torch.ones((), dtype=torch.bool, device=batch.device)
            for number in range(layer["edge_count"].max()):
                edge = read(
                    layer["edges"] + number * records.Edge.dtype.itemsize, records.Edge.dtype
                )
                edge[number >= layer["edge_count"]] = 0
                a, b, c = (per_sample(part, x) for part in (*edge["normal"].T[:2], edge["offset"]))
                inside = inside & (a * x + b * y >= -c)
            result[painted] = torch.where(
                inside[..., None], values.to(batch.dtype), result[painted]
            )
        rows, at = rows[layers["above"] != 0], layers["above"][layers["above"] != 0]
    return result


def _places(layer: Array, size: Array, y: Tensor, x: Tensor) -> list[Tensor]:
    """The x and the y in the source of each pixel's centre."""
    mirrored = [
        torch.where(
            per_sample(layer["flip"][:, axis] > 0, x), per_sample(size[:, 1 - axis], x) - at, at
        )
        for axis, at in enumerate((x, y))
    ]
    places = []
    for axis in range(2):
        *steps, _, offset = layer["matrix"][..., axis].T
        centre = per_sample(offset, x)
        for step, at in zip(steps, mirrored, strict=True):
            if step.any():  # in two exact parts, so that ties fall as in the kernels' arithmetic
                coarse = step.astype(np.float32).astype(float)
                centre = centre + per_sample(coarse, x) * at + per_sample(step - coarse, x) * at
        places.append(centre)
    return places


def _sampled(source: Canvas, samples: Array, layer: Array, places: list[Tensor]) -> Tensor:
    """Sums over the source pixels around each place, one tap of all samples at a time."""
    picks, painter = np.isin(layer["painter"], _PICKING), layer["painter"][0]
    xs, ys = (_taps(layer, n, places[n], source.sizes[samples, 1 - n], picks) for n in (0, 1))
    if picks.all():
        return source.at(samples, ys[0][0], xs[0][0])
    low, high = (per_sample(layer[end], places[0])[..., None] for end in ("lowest", "highest"))
    total: Any = 0
    for row, down in ys:
        line: Any = 0
        for column, across in xs:
            weight = across[..., None]
            line = line + torch.where(weight != 0, source.at(samples, row, column) * weight, 0)
        if painter == records.RESAMPLED_CUBIC:  # its rows are stored before they are blended
            line = line.clamp(low, high).where(
                high > 2.0**64, (line.clamp(low, high) + 0.5).floor()
            )
        total = total + torch.where(down[..., None] != 0, line * down[..., None], 0)
    return total.clamp(low, high) if painter in _CUBICS else total


def _taps(
    layer: Array, axis: int, centre: Tensor, limit: Array, picks: Array
) -> list[tuple[Tensor, Tensor]]:
    """Each tap's source pixel along one axis, and its weight."""
    low = np.floor(layer["low"][:, axis] + 1e-6).clip(0, limit - 1)
    last = np.maximum(np.minimum(np.ceil(layer["high"][:, axis] - 1e-6), limit) - 1, low)
    first, final = per_sample(low, centre), per_sample(last, centre)
    centre = torch.where(per_sample(picks, centre), centre.floor() + 0.5, centre)
    centre = centre.clamp(first, final + 1 - 1e-9)
    if picks.all():
        return [(centre.minimum(final).long(), centre)]
    painter = layer["painter"][0]
    widths = np.where(
        picks | (painter >= records.SAMPLED), 1, np.maximum(layer["reach"][:, axis], 1)
    )
    radius, reach, places, weights = 1 + (painter in _CUBICS), per_sample(widths, centre), [], []
    for tap in range(int(np.ceil(2 * radius * widths.max() - 1e-9))):
        place = (centre - radius * reach + 0.5).floor() + tap
        apart = (place + 0.5 - centre).abs() / reach
        weight = _cubic(apart, _CUBICS[painter]) if radius == 2 else (1 - apart).clamp(min=0)
        places.append(place.clamp(first, final).long())
        repeats_edge = bool(painter == records.SAMPLED_CUBIC)
        weights.append(weight * ((place >= first) & (place <= final) | repeats_edge))
    total = torch.stack(weights).sum(dim=0)
    return [
        (place, (weight / total).float()) for place, weight in zip(places, weights, strict=True)
    ]


def _cubic(x: Tensor, a: float) -> Tensor:
    far = (((x - 5) * x + 8) * x - 4) * a * (x < 2)
    return torch.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, far)


def _filtered(folded: Folded, arguments: Array, batch: Tensor, sizes: Array) -> Tensor:
    kernels = folded.plan.read(arguments, records.Kernel.dtype)
    result, border = batch, torch.zeros((), dtype=torch.bool, device=batch.device)

    def each(values: Array) -> Tensor:
        return per_sample(values, batch)[..., None]

    for axis, name in enumerate(("down", "across")):
        radii, side = kernels["radius"][:, 1 - axis], each(sizes[:, axis])
        at = torch.arange(batch.shape[axis + 1], device=batch.device).view(-1, *[1] * (2 - axis))
        period, total = 2 * side - 2, batch.new_zeros(())
        for shift in range(-radii.max(), radii.max() + 1):
            place = (at + shift).abs() % period.clamp(min=1)
            place = torch.where(place < side, place, period - place).expand_as(batch)
            weights = folded.plan.read(kernels[name] + 4 * abs(shift), np.dtype(np.float32))
            weight = each(np.where(abs(shift) <= radii, weights, 0)).to(batch.dtype)
            total = total + torch.where(weight != 0, result.gather(axis + 1, place) * weight, 0)
        result, border = total, border | (at == 0) | (at == side - 1)
    if kernels["keeps_border"].any():
        sharpened = torch.where(
            border, batch, result + each(kernels["centre"]).to(batch.dtype) * batch
        )
        result = torch.where(each(kernels["keeps_border"]), sharpened, result)
    return result.clamp(*(each(kernels[end]).to(batch.dtype) for end in ("low", "high")))
