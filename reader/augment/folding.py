"""Folds a plan into passes for one field: neighbouring moves become one, and units are its own."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from reader.augment import operations as asked
from reader.augment.layers import Layers, moves_whole_pixels
from reader.augment.operations import Effect, Operation
from reader.augment.passes import (
    DTYPES,
    Change,
    Filter,
    Keep,
    Paint,
    Pass,
    Passes,
    Share,
    limits_of,
)
from reader.augment.plan import mirrorings, where, whole_move
from reader.augment.window import Window
from reader.format.geometry import matrix_of
from reader.format.manifest import Field
from reader.format.normalization import BASE, HIGH, LOW, SCALE, SHIFT, Scaling, log_floor
from reader.format.sides import Twins
from reader.kernels.records import CURRENT

Array = np.ndarray
UNLIMITED = -np.inf, np.inf
_FARTHEST = 1e15  # source pixels; beyond it, float64 cannot tell neighbours apart
_FLOAT32 = DTYPES.index("float32")
_NEEDS_RGB = np.isin(np.arange(len(Effect)), [Effect.SATURATION, Effect.HUE])


class Units(NamedTuple):
    """`stored` is the normalization to undo first, and `returned` the one applied at the end."""

    stored: Scaling | None = None
    returned: Scaling | None = None


def full_range(field: Field) -> float | None:
    """The value of white, if an image field has one. CT and HDR have none."""
    if field.dtype in ("uint8", "uint16"):
        return limits_of(field.dtype)[1]
    return field.normalize.divisor if field.normalize and field.normalize.divisor > 1 else None


def concerns(operation: Operation, field: Field, names: set[str]) -> bool:
    if isinstance(operation, asked.Warp | asked.Tile | asked.Mix | asked.Clean):
        return not isinstance(operation, asked.Clean)
    return field.kind == "image" and (not operation.fields or bool(names & set(operation.fields)))


def fold(
    window: Window | None, operations: list[Operation], field: Field, sizes: Array, units: Units,
    sparse: Array | bool = False, twins: Twins | None = None,
) -> Passes:  # fmt: skip
    """`sizes` are the field's stored ones; `window` and `operations` are in its pixels too.

    A flow that is `sparse` has unknown vectors, which blending would spread. A mirror swaps a
    mask's `twins`.
    """
    if not (window or operations or units.stored):
        return Passes([], sizes, *_as_stored(len(sizes), field.stored_dtype), units.returned, False)
    # Other normalizations are linear, so that it is enough to undo them within the window.
    logs = window and units.stored and units.stored.log
    late = window if window and logs and not moves_whole_pixels(window.matrix).all() else None
    folding = _Folding(None if late else window, field, sizes, units, sparse)
    if units.stored:
        folding.undo_normalization(units.stored)
    if late:
        folding.take_window(late)
    mirrored = mirrorings(window, operations)
    for number, operation in enumerate(operations):
        if twins and isinstance(operation, asked.Tile | asked.Mix):
            folding.swap_classes(next(mirrored), twins)
        folding.last_move_done = not any(
            isinstance(o, asked.Warp | asked.Tile) for o in operations[number:]
        )
        getattr(folding, type(operation).__name__.lower())(operation)
    if twins:
        folding.swap_classes(next(mirrored), twins)
    if field.kind in ("flow", "disparity"):
        linear = whole_move(window or Window.whole(sizes), operations)[:, :2, :2]
        (folding.move_vectors if field.kind == "flow" else folding.scale_with_width)(linear)
    return folding.finished()


@lru_cache(16)
def _as_stored(count: int, dtype: str) -> tuple[Array, Array]:
    """The `dtype` and `changed` of samples with no pass. No one writes to them."""
    return np.full(count, DTYPES.index(dtype)), np.zeros(count, bool)


def _unfoldable(layers: Layers, warp: asked.Warp) -> Array:
    """The samples for which one resampling cannot stand for the moves so far and then `warp`.

    It cannot both turn a picture and average over a wide area. A resize would also bring back
    detail that a shrink has lost, and leave the seams between layers hard.
    """
    if warp.exact:
        apart = ~layers.unblended
    elif warp.antialiased:
        moved = layers.after(warp)
        regained = (layers.reach > np.maximum(moved.reach, 1) + 1e-6).any(axis=-1)
        apart = regained | ~layers.covering(warp.before) | (moved.averaging & ~moved.upright)
    else:
        apart = layers.averaging & warp.matrix[:, (0, 1), (1, 0)].any(axis=1, keepdims=True)
    return (apart & (layers.source >= CURRENT)).any(axis=1)


class _Folding:
    """Has a method for each operation. A sample's moves wait in `layers` until they are needed."""

    def __init__(
        self, window: Window | None, field: Field, sizes: Array, units: Units, sparse: Array | bool
    ) -> None:
        self.field, self.units, count = field, units, len(sizes)
        self.passes: list[Pass] = []
        self.everyone, self.no_one = np.ones(count, bool), np.zeros(count, bool)
        self.size = window.size if window else sizes
        self.layers = Layers.of(window, np.arange(count), field.channels) if window else None
        self.waiting = self.everyone if window else self.no_one  # has moves in `layers`
        self.touched = self.no_one  # has had a pass since the last `Share`
        self.changed = self.no_one  # is float32 after a `Change`
        self.unrounded = self.no_one  # and has values between its levels
        self.fractional = self.no_one  # must never be rounded to its levels again
        self.dtype = np.full(count, DTYPES.index(field.stored_dtype))
        self.has_levels = field.kind == "mask" or field.dtype in ("uint8", "uint16")
        self.nearest = self.no_one | sparse if field.kind in ("image", "flow") else self.everyone
        self.blended = self.last_move_done = self.warped = False

    @property
    def limits(self) -> tuple[float, float]:
        white = full_range(self.field)
        return (0.0, white) if white else UNLIMITED

    def finished(self) -> Passes:
        self._paint(self.waiting)
        self._round()
        changes = any(isinstance(one, Change) for one in self.passes)
        loose = self.blended or self.fractional.any() or (changes and not self.has_levels)
        return Passes(
            self.passes, self.size, self.dtype, self.changed, self.units.returned, bool(loose)
        )

    def warp(self, warp: asked.Warp) -> None:
        layers = self._layers()
        # A mask is never blended, and each further resampling would only shift its edges.
        if (moving := warp.on & self.waiting & (warp.exact | ~self.nearest)).any():
            self._paint(moving & _unfoldable(layers, warp))
            layers = self._layers()
        moved = layers.after(warp)
        self.layers = moved if warp.fill is None else moved.over(self._colour(warp.fill), warp.on)
        self.size, self.waiting, self.warped = warp.size, self.waiting | warp.on, True

    def tile(self, tile: asked.Tile) -> None:
        if self.touched.any():
            self._share(one_dtype=True)
        own, samples = self._layers(), tile.samples.ravel()
        matrix, size = matrix_of(offset=tile.corners.reshape(-1, 2)), tile.size.repeat(4, axis=0)
        placed = asked.Warp(tile.on.repeat(4), matrix, tile.before[samples], size, fill=())
        tiles = own.take(samples).after(placed)
        count = 4 * own.source.shape[1]
        joined = Layers(*(part.reshape(len(tile.on), count, *part.shape[2:]) for part in tiles))
        self.layers = own.unless(tile.on, joined.over(self._colour(tile.fill), tile.on))
        self.size, self.waiting = tile.size, self.waiting | tile.on

    def recolour(self, recolour: asked.Recolour) -> None:
        on, effect, amount = recolour.on, recolour.effect, recolour.amount
        if self.field.channels != 3:
            on = on & ~_NEEDS_RGB[effect]
        if recolour.relative:
            amount = np.where(effect == Effect.SOLARIZE, amount * self.limits[1], amount)
        self._change(on, effect, self.limits, amount=amount)
        self.unrounded = self.unrounded | on
        if not full_range(self.field):
            self._keep_logs_finite(on)

    def noise(self, noise: asked.Noise) -> None:
        unit, limits = full_range(self.field) or 1, self.limits if noise.clip else UNLIMITED
        if not noise.clip:
            self._round()
            self._paint(noise.on)
            self.fractional = self.fractional | noise.on
        arguments = {"amount": noise.sigma * unit, "second": noise.mean * unit, "key": noise.keys}
        self._change(noise.on, Effect.NOISE, limits, **arguments)
        self.unrounded = self.unrounded | noise.on
        if limits == UNLIMITED:
            self._keep_logs_finite(noise.on)

    def _keep_logs_finite(self, on: Array) -> None:
        if (floor := log_floor(self.field)) is not None:
            values = self._values(np.array(floor), np.array(np.inf))
            self._change(on, Effect.CLIP, UNLIMITED, values=values)

    def erase(self, erase: asked.Erase) -> None:
        """Writes what the normalization will turn into the wanted value."""
        self._round()
        returned, gain, bias = self.units.returned, np.ones(1), np.zeros(1)
        value = np.array(erase.value or 0.0)
        if returned:
            gain, bias = self._inverse(returned)
            low, high = returned.constants[:, LOW], returned.constants[:, HIGH]
            beyond = np.isfinite(low) if erase.value is None else (value < low) | (value > high)
            if beyond.any():
                self._clip_early(erase.on, returned, gain, bias)
        values = self._values(gain * (erase.value is None), bias + gain * value)
        log = bool(returned and returned.log)
        arguments = {"box": erase.box, "key": erase.keys, "values": values, "second": log}
        self._change(erase.on, Effect.ERASE, UNLIMITED, **arguments)
        self.fractional = self.fractional | erase.on

    def _clip_early(self, on: Array, scaling: Scaling, gain: Array, bias: Array) -> None:
        """A normalization that clips would clip the erased value too, so it clips first."""
        constants = np.broadcast_to(scaling.constants, (len(on), 5, self.field.channels)).copy()
        on = on & np.isfinite(constants[:, LOW, 0])
        ends = np.sort([where(on, constants[:, end], 0) * gain + bias for end in (LOW, HIGH)], 0)
        self._change(on, Effect.CLIP, UNLIMITED, values=self._values(*ends))
        constants[on, LOW], constants[on, HIGH] = UNLIMITED
        self.units = self.units._replace(returned=scaling._replace(constants=constants))

    def mix(self, mix: asked.Mix) -> None:
        self._share(one_dtype=False)
        arguments = {"amount": mix.weight, "box": mix.box, "partner": mix.partner}
        self._change(mix.on, Effect.BLEND, UNLIMITED, **arguments)
        self.fractional = self.fractional | (mix.on & self.fractional[mix.partner])
        self.blended = self.field.kind == "image"

    def blur(self, blur: asked.Blur) -> None:
        weights = []
        for radius in blur.radius[::-1]:
            own = np.exp(-0.5 * (np.arange(radius + 1) / blur.sigma[:, None]) ** 2)
            own[own < (2e-3 if self.field.dtype == "uint8" else 1e-9)] = 0  # far below a level
            weights.append(own / (2 * own.sum(axis=1, keepdims=True) - 1))
        *deep, down, across = weights
        self._filter(blur.on, down, across, 0.0, False, *deep)

    def sharpen(self, sharpen: asked.Sharpen) -> None:
        """Away from Pillow's smoothing, which weighs a pixel 5 and its eight neighbours 1."""
        ones, smooth = np.ones((len(sharpen.on), 2)), (1 - sharpen.factor) / 13
        own = sharpen.factor + 4 * smooth
        self._filter(sharpen.on, ones * smooth[:, None], ones, own, keeps_border=True)

    def undo_normalization(self, stored: Scaling) -> None:
        values = self._values(*self._inverse(stored))
        self._change(self.everyone, Effect.RESCALE, UNLIMITED, values=values, second=stored.log)
        if np.dtype(self.field.dtype).kind in "iu":
            self._change(self.everyone, Effect.TO_LEVELS, UNLIMITED)

    def move_vectors(self, linear: Array) -> None:
        moved = (linear != np.eye(2)).any(axis=(1, 2))
        self._change(moved, Effect.VECTORS, UNLIMITED, values=linear.astype(np.float32, order="C"))

    def scale_with_width(self, linear: Array) -> None:
        gain = np.hypot(linear[:, :1, 0], linear[:, 1:, 0])
        values = self._values(gain, np.zeros(1))
        self._change(gain[:, 0] != 1, Effect.RESCALE, UNLIMITED, values=values)

    def swap_classes(self, mirrored: Array | bool, twins: Twins) -> None:
        table = np.tile(np.array(twins[:2], np.float32), (len(self.size), 1, 1))
        on = self.everyone & mirrored
        self._change(on, Effect.RELABEL, UNLIMITED, values=table, amount=len(twins.labels))

    def take_window(self, window: Window) -> None:
        self.layers = Layers.of(window, np.full(len(self.size), CURRENT), self.field.channels)
        self.size, self.waiting = window.size, self.everyone

    def _inverse(self, scaling: Scaling) -> tuple[Array, Array]:
        """The gain and bias that take normalized values back."""
        constants = scaling.constants.astype(float)
        gain = 1 / np.where(constants[:, SCALE], constants[:, SCALE], np.inf)
        return gain, constants[:, SHIFT] - constants[:, BASE] * gain

    def _values(self, gain: Array, bias: Array) -> Array:
        values = np.empty((len(self.size), 2, self.field.channels), np.float32)
        values[:, 0], values[:, 1] = gain, bias
        return values

    def _colour(self, fill: asked.Colour) -> Array:
        return np.array(fill if self.field.kind == "image" else self.field.fill)

    def _identity(self) -> Layers:
        source = np.where(self.touched, CURRENT, np.arange(len(self.size)))
        return Layers.of(Window.whole(self.size), source, self.field.channels)

    def _layers(self) -> Layers:
        """Brings up to date the rows of the samples that have had a pass since it last moved."""
        if self.layers is None or not self.waiting.any():
            return self._identity()
        if self.waiting.all():
            return self.layers
        return self.layers.unless(~self.waiting, self._identity())

    def _paint(self, on: Array) -> None:
        if self.layers is not None and np.count_nonzero(on := on & self.waiting):
            on = self.waiting if self.last_move_done else on  # the others have nothing to wait for
            self._keep(on)
            layers = self.layers.within(self.size) if self.warped else self.layers
            if self.warped and not np.abs(layers.matrix).max() < _FARTHEST:
                raise ValueError("the steps shrink a picture to nothing; use milder scales")
            self.passes.append(Paint(on, layers, self.size, self.dtype, self.nearest))
            self.waiting, self.touched = self.waiting & ~on, self.touched | on

    def _keep(self, on: Array) -> None:
        if np.count_nonzero(on := on & self.changed):
            own = DTYPES.index(self.field.dtype) if self.has_levels else _FLOAT32
            self.dtype = np.where(on, np.where(self.fractional, _FLOAT32, own), self.dtype)
            self.passes.append(Keep(on, self.dtype))
            self.changed, self.unrounded = self.changed & ~on, self.unrounded & ~on

    def _change(self, on: Array, effect: Any, limits: tuple[float, float], **given: Any) -> None:
        if np.count_nonzero(on):
            self._paint(on)
            self.passes.append(Change(on, on * effect, limits, self.dtype, **given))
            self.changed, self.touched = self.changed | on, self.touched | on

    def _round(self) -> None:
        if self.has_levels:
            self._change(
                self.unrounded & ~self.fractional & ~self.waiting, Effect.TO_LEVELS, UNLIMITED
            )
        self.unrounded = self.no_one

    def _filter(
        self, on: Array, down: Array, across: Array, own: Any, keeps_border: bool,
        deep: Array | None = None,
    ) -> None:  # fmt: skip
        self._paint(on)
        self._keep(on)
        limits = self.limits if keeps_border else UNLIMITED  # a blur cannot overshoot
        self.passes.append(Filter(on, down, across, own, keeps_border, limits, self.dtype, deep))
        self.touched = self.touched | on

    def _share(self, one_dtype: bool) -> None:
        self._paint(self.waiting)
        self._keep(self.changed)
        if one_dtype and (self.dtype != self.dtype[0]).any():
            self.fractional = self.everyone
            self._change(self.everyone, Effect.BRIGHTNESS, UNLIMITED, amount=1.0)
            self._keep(self.everyone)
        self.passes.append(Share(self.size, self.dtype))
        self.touched = self.no_one
