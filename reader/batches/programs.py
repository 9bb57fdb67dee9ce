"""Turns one field's passes into lists of compiled stages, and runs them."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from reader.augment.operations import Effect
from reader.augment.passes import DTYPES, Change, Filter, Keep, Paint, Share, limits_of
from reader.batches.memory import aligned
from reader.batches.pictures import Pictures
from reader.batches.records import addresses_of, layer_records, picture_records
from reader.format.normalization import Scaling
from reader.kernels import (
    bands,
    colours,
    filters,
    layers,
    patches,
    picks,
    program,
    records,
    warps,
    windows,
    writes,
)
from reader.kernels.jit import stage
from reader.kernels.streaming import LINE

Array = np.ndarray
_EFFECTS = {
    Effect.BRIGHTNESS: colours.brightness,
    Effect.CONTRAST: colours.contrast,
    Effect.SATURATION: colours.saturation,
    Effect.HUE: colours.hue,
    Effect.SOLARIZE: colours.solarize,
    Effect.POSTERIZE: colours.posterize,
    Effect.AUTOCONTRAST: colours.autocontrast,
    Effect.EQUALIZE: colours.equalize,
    Effect.GAMMA: colours.gamma,
    Effect.NOISE: patches.noise,
    Effect.ERASE: patches.erase,
    Effect.BLEND: patches.blend,
    Effect.RESCALE: colours.rescale,
    Effect.CLIP: colours.clip,
    Effect.TO_LEVELS: colours.to_levels,
}
_MEASURED = np.isin(np.arange(len(Effect)), [Effect.CONTRAST, Effect.AUTOCONTRAST, Effect.EQUALIZE])
_ITEMSIZES = np.array([np.dtype(dtype).itemsize for dtype in DTYPES])
_FILL, _PICK, _PICK_TURNED, _RESAMPLE, _WARP, _WARP_WIDE = range(6)
_THREAD = threading.local()


class _Round(NamedTuple):
    """What runs for all samples before any may go on."""

    instructions: Array  # (slots, samples)
    inputs: Array
    outputs: Array


class Program:
    """Takes the `Picture` records `inputs` to `outputs`, which have `dtype`."""

    def __init__(self, pictures: Pictures, inputs: Array, outputs: Array, dtype: str) -> None:
        self._field, self._channels = pictures.field, pictures.field.channels
        self._held: list[Any] = []  # all that the records point to
        self._rounds: list[_Round] = []
        self._slots: list[Array] = []
        self._inputs, self._loaded = inputs, np.zeros(len(inputs), bool)
        self._stored = np.column_stack([inputs["height"], inputs["width"]])
        self._size, self._widest = self._stored, int(outputs["width"].max())
        self._picture_bytes = 0
        passes = pictures.passes
        for one in passes.passes:
            getattr(self, f"_{type(one).__name__.lower()}")(one)
        self._write(passes.dtype, passes.scaling, outputs, dtype)

    def run(self, first: int, stop: int) -> None:
        for instructions, inputs, outputs in self._rounds:
            plane, room = program.room_for(len(instructions), self._channels, self._widest)
            scratch = _scratch("run", 2 * self._picture_bytes + room)
            program.run(
                instructions, inputs, outputs, first, stop, scratch, self._picture_bytes, plane
            )

    def _add(
        self, role: Any, stages: Array, argument: Array | None = None, dtype: Any = None
    ) -> None:
        """`dtype` is that of the picture which it leaves in the scratch memory, if it does."""
        slot = np.zeros(len(stages), records.Instruction.dtype)
        slot["stage"], slot["role"] = stages, role
        if argument is not None:
            slot["argument"] = addresses_of(argument) if len(argument) > 1 else argument.ctypes.data
            self._held.append(argument)
        if dtype is not None:
            slot["pixel"] = pixel = _ITEMSIZES[dtype] * self._channels
            largest = int((self._size[:, 0] * self._size[:, 1] * pixel * (stages != 0)).max())
            self._picture_bytes = max(self._picture_bytes, (largest // LINE + 1) * LINE)
        self._slots.append(slot)

    def _paint(self, paint: Paint) -> None:
        own, rgb = paint.layers, self._channels == 3
        upright, unblended = own.upright, own.unblended
        how = np.where(unblended | (self._field.kind == "mask"), _PICK_TURNED, _WARP) - upright
        if not upright.all():
            how += (how == _WARP) & (own.high - own.low >= 2).all(axis=-1)
        how[own.source == records.FILL] = _FILL

        def painter(choice: int) -> int:
            dtype, how = DTYPES[choice // 6], choice % 6
            if how <= _PICK_TURNED:
                return stage((layers.fill, picks.pick, picks.pick_turned)[how])
            if how == _RESAMPLE:
                return stage(
                    windows.resample_rgb8 if rgb and dtype == "uint8" else windows.resample, dtype
                )
            fast = rgb and dtype == "uint8" and how == _WARP_WIDE
            return stage(warps.warp_rgb8) if fast else stage(warps.warp, dtype)

        filled, on = layer_records(own), paint.on[:, None] & (own.source != records.UNUSED)
        filled.records["stage"] = _stages(painter, 6 * paint.dtype[:, None] + how, on)
        if (how == _PICK).any():
            forwards = (
                (own.matrix[..., 0, 0] > 0) & (own.matrix[..., 1, 1] > 0) & ~own.flip.any(axis=-1)
            )
            filled.records["shifted"] = unblended & forwards
        for dtype in set(paint.dtype[paint.on].tolist()) if (how == _FILL).any() else ():
            whole = np.dtype(DTYPES[dtype]).kind != "f"
            colour = (np.rint(own.fill) if whole else own.fill).astype(DTYPES[dtype], order="C")
            at = addresses_of(colour.reshape(-1, self._channels)).reshape(on.shape)
            filled.records["fill"][paint.dtype == dtype] = at[paint.dtype == dtype]
            self._held.append(colour)
        painting = np.zeros(len(on), records.Painting.dtype)
        painting["height"], painting["width"] = paint.size.T
        painting["layers"], painting["count"] = addresses_of(filled.records), on.shape[1]
        painting["inputs"], self._size = (
            self._inputs.ctypes.data,
            np.where(paint.on[:, None], paint.size, self._size),
        )
        self._held.append(filled)
        self._add(program.REPLACE, paint.on * stage(layers.paint), painting, paint.dtype)

    def _filter(self, one: Filter) -> None:
        kernel = np.zeros(len(one.on), records.Kernel.dtype)
        for axis, name in enumerate(("across", "down")):
            weights = getattr(one, name).astype(np.float32)
            kernel[name], kernel["radius"][:, axis] = (
                addresses_of(weights),
                (weights[:, 1:] != 0).sum(1),
            )
            self._held.append(weights)
        kernel["own"], kernel["keeps_border"] = one.own, one.keeps_border
        kernel["low"], kernel["high"] = one.limits
        self._add(program.REPLACE, _typed(filters.convolve, one.dtype, one.on), kernel, one.dtype)

    def _load(self, on: Array, dtype: Array) -> None:
        if (new := on & ~self._loaded).any():
            self._add(program.LOAD, _typed(bands.load, dtype, new))
            self._loaded = self._loaded | new
            self._widest = max(self._widest, int(self._size[:, 1].max()))

    def _change(self, one: Change) -> None:
        self._load(one.on, one.dtype)
        change = np.zeros(len(one.on), records.Change.dtype)
        change["amount"], change["second"], change["key"] = one.amount, one.second, one.key
        (change["low"], change["high"]), change["box"] = one.limits, one.box
        if one.values is not None:
            change["values"] = addresses_of(one.values)
            self._held.append(one.values)
        if one.partner is not None:
            change["partner"] = addresses_of(self._inputs)[one.partner]
            change["load"] = _typed(bands.load, one.dtype[one.partner], one.on)
        measured = _MEASURED[one.effect] | ((one.effect == Effect.GAMMA) & np.isinf(one.limits[1]))
        stages = _stages(lambda effect: stage(_EFFECTS[Effect(effect)]), one.effect, one.on)
        self._add(np.where(measured, program.MEASURE, program.CHANGE), stages, change)

    def _keep(self, keep: Keep) -> None:
        scaling = np.zeros(len(keep.on), records.Scaling.dtype)
        unchanged = _stages(
            lambda k: _unchanged(DTYPES[k], self._channels).ctypes.data, keep.dtype, keep.on
        )
        scaling["constants"] = unchanged
        self._add(program.KEEP, _typed(bands.store, keep.dtype, keep.on), scaling, keep.dtype)
        self._loaded = self._loaded & ~keep.on

    def _share(self, share: Share) -> None:
        itemsize = _ITEMSIZES[share.dtype]
        sizes = (share.size.prod(axis=1) * self._channels * itemsize // LINE + 1) * LINE
        room = _scratch(f"share {len(self._rounds)}", int(sizes.sum()))
        self._held.append(room)
        starts = room.ctypes.data + sizes.cumsum() - sizes
        outputs = picture_records(starts, share.size, self._channels, itemsize)
        self._add(program.WRITE, np.full(len(outputs), stage(writes.copy)))
        self._end_round(outputs)

    def _write(self, held: Array, scaling: Scaling | None, outputs: Array, dtype: str) -> None:
        """The last stage. A picture that needs no arithmetic skips the float32 bands."""
        planar, streamed = bool(outputs[0]["plane"]), bool(outputs[0]["streamed"])
        starts = outputs["address"] | outputs["stride"] | outputs["plane"]

        def direct(choice: int) -> int:
            own = DTYPES[choice]
            if scaling is None and own == dtype:
                return stage(writes.cast, own, dtype) if planar else stage(writes.copy)
            if scaling is None and "float" not in own + dtype:
                return stage(writes.cast, own, dtype)
            usual = (own, dtype, self._channels) == ("uint8", "float32", 3) and planar and streamed
            whole_lines = usual and not (starts % LINE | outputs["width"] % 16).any()
            return (
                stage(writes.normalize_rgb8) if whole_lines and not (scaling and scaling.log) else 0
            )

        limited = self._field.dtype if np.dtype(dtype.lstrip("b")).kind in "iu" else "float32"
        constants = scaling.constants if scaling else _unchanged(limited, self._channels)
        argument = addresses_of(constants).view(records.Scaling.dtype)
        self._held.append(constants)
        stages = _stages(direct, held, ~self._loaded)
        if stages.any():
            self._add(program.WRITE, stages, argument)
        if (rest := stages == 0).any():
            self._load(rest, held)
            if scaling and scaling.log:
                self._add(program.CHANGE, rest * stage(bands.log1p))
            self._add(program.STORE, rest * stage(bands.store, dtype), argument)
        self._end_round(outputs)

    def _end_round(self, outputs: Array) -> None:
        words = np.array([slot.view(np.int64) for slot in self._slots])  # faster than records
        self._rounds.append(_Round(words.view(records.Instruction.dtype), self._inputs, outputs))
        self._inputs, self._slots = outputs, []


def _stages(address: Callable[[int], int], choices: Array, on: Array) -> Array:
    """`address(choice)` where `on`, else 0. Only the stages that are used get compiled."""
    used = np.bincount(choices[on])
    table = np.zeros(len(used) + 1, np.int64)
    for choice in np.flatnonzero(used).tolist():
        table[choice] = address(choice)
    return table.take(choices, mode="clip") * on


def _typed(function: Callable[..., None], dtypes: Array, on: Array) -> Array:
    return _stages(lambda choice: stage(function, DTYPES[choice]), dtypes, on)


@lru_cache(None)
def _unchanged(dtype: str, channels: int) -> Array:
    """The constants of a normalization that only keeps values within a dtype."""
    low, high = np.array(limits_of(dtype), np.float32)
    high = np.nextafter(high, low) if high > limits_of(dtype)[1] else high
    return np.tile(np.array([0, 1, 0, low, high], np.float32)[:, None], (1, 1, channels))


def _scratch(name: str, size: int) -> Array:
    """This thread's buffer of that name. It is kept, since fresh pages are slow to get."""
    buffers = vars(_THREAD)
    if name not in buffers or len(buffers[name]) < size:
        buffers[name] = aligned(size + size // 4)
    return buffers[name]
