"""Turns one field's passes into lists of compiled stages, and runs them."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reader.augment.operations import Effect
from reader.augment.passes import DTYPES, Change, Filter, Keep, Paint, Share
from reader.batches.memory import aligned
from reader.batches.pictures import Pictures
from reader.batches.records import addresses_of, layer_records, picture_records
from reader.batches.writing import Destination, unchanged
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
    volume_painters,
    volumes,
    voxels,
    warps,
    windows,
    writes,
)
from reader.kernels.jit import stage
from reader.kernels.streaming import LINE

Array = np.ndarray
_EFFECTS: dict[int, Callable[..., None]] = {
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
    Effect.VECTORS: colours.vectors,
    Effect.RELABEL: colours.relabel,
}
_PAINTERS: dict[int, Callable[..., None]] = {
    records.FILLED: layers.fill,
    records.SHIFTED: picks.pick,
    records.PICKED: picks.pick,
    records.PICKED_TURNED: picks.pick_turned,
}
_NO_ARGUMENTS = np.zeros(1, records.Change.dtype)
_MEASURED = np.isin(np.arange(len(Effect)), [Effect.CONTRAST, Effect.AUTOCONTRAST, Effect.EQUALIZE])
_ITEMSIZES = np.array([np.dtype(dtype).itemsize for dtype in DTYPES])
_THREAD = threading.local()


class _Round(NamedTuple):
    """What runs for all samples before any may go on."""

    slots: Array
    stages: Array  # (slots, samples)
    inputs: Array
    outputs: Array


class Program:
    """Takes the `Picture` records `inputs` through a field's passes to their destination."""

    def __init__(self, pictures: Pictures, inputs: Array, to: Destination) -> None:
        self._field, self._channels = pictures.field, pictures.field.channels
        self._held: list[Any] = []  # all that the records point to
        self._rounds: list[_Round] = []
        self._slots: list[tuple[int, int, int]] = []
        self._stages: list[Array] = []
        self._inputs, self._loaded = inputs, np.zeros(len(inputs), bool)
        self._heights, self._widths = inputs["height"], inputs["width"]
        self._widest = self._picture_bytes = 0
        passes = pictures.passes
        whole = [one for one in passes.passes if isinstance(one, Paint | Filter)]
        self._last_whole = whole[-1] if whole else None  # the last pass that takes no bands
        for one in passes.passes:
            getattr(self, f"_{type(one).__name__.lower()}")(one)
        self._write(passes.dtype, passes.scaling, to)

    def run(self, first: int, stop: int) -> None:
        for one in self._rounds:
            plane, room = program.room_for(len(one.slots), self._channels, self._widest)
            scratch = _scratch("run", 2 * self._picture_bytes + room)
            program.run(*one, first, stop, scratch, self._picture_bytes, plane)

    def _add(self, role: int, stages: Array, arguments: Array = _NO_ARGUMENTS) -> None:
        """`arguments` has a record for each sample, or one for all."""
        self._slots.append(
            (role, arguments.ctypes.data, arguments.strides[0] * (len(arguments) > 1))
        )
        self._stages.append(stages)
        self._held.append(arguments)
        if role in (program.REPLACE, program.KEEP):
            pixels = int((self._heights * self._widths)[stages != 0].max())
            size = pixels * self._channels * max(np.dtype(self._field.stored_dtype).itemsize, 4)
            self._picture_bytes = max(self._picture_bytes, (size // LINE + 2) * LINE)

    def _paint(self, paint: Paint) -> None:
        filled, volume = layer_records(paint.layers), self._field.is_volume
        painter: Any = volumes if volume else layers
        painting = np.zeros(len(paint.on), records.Painting.dtype)
        painting["height"], painting["width"] = paint.size.T[-2:]
        if volume:
            painting["depth"], painting["may_view"] = paint.size[:, 0], paint is self._last_whole
        painting["layers"], painting["count"] = (
            addresses_of(filled.records),
            filled.records.shape[1],
        )
        painting["inputs"] = self._inputs.ctypes.data
        for choice in set(paint.dtype[paint.on].tolist()):
            on, dtype = paint.on & (paint.dtype == choice), DTYPES[choice]
            used = painter.choose_painters(filled.records, on, paint.nearest)
            painters = np.array(
                [used >> k & 1 and k and self._painter(k, dtype) for k in range(8)], np.int64
            )
            painting["painters"][on] = painters.ctypes.data
            self._held += [filled, painters]
            if painters[records.FILLED]:
                fill = paint.layers.fill if "float" in dtype else np.rint(paint.layers.fill)
                self._held.append(
                    pixels := fill.astype(dtype, order="C").reshape(-1, self._channels)
                )
                filled.records["fill"][on] = addresses_of(pixels).reshape(len(on), -1)[on]
        self._heights = np.where(paint.on, paint.size[:, :-1].prod(axis=1), self._heights)
        self._widths = np.where(paint.on, painting["width"], self._widths)
        stages = paint.on * stage(painter.paint)
        self._add(program.REPLACE, stages, painting)

    def _painter(self, painter: int, dtype: str) -> int:
        if self._field.is_volume:
            if painter == records.FILLED:
                return stage(volume_painters.fill)
            blends = painter == records.WARPED
            return stage(volume_painters.blend if blends else volume_painters.pick, dtype)
        rgb8 = self._is_rgb8(dtype)
        if painter == records.RESAMPLED:
            return stage(windows.resample_rgb8 if rgb8 else windows.resample, dtype)
        if painter == records.WARPED_WIDE and rgb8 and self._small:
            return stage(warps.warp_rgb8)
        if painter in (records.WARPED, records.WARPED_WIDE):
            return stage(warps.warp, dtype)
        return stage(_PAINTERS[painter])

    @property
    def _small(self) -> bool:
        """Whether 32 bits can address any picture so far."""
        return (
            max(self._picture_bytes, int((self._inputs["height"] * self._inputs["stride"]).max()))
            < 2**32
        )

    def _filter(self, one: Filter) -> None:
        stages = _stages(lambda k: stage(filters.convolve, DTYPES[k]), one.dtype, one.on)
        if one.deep is None:
            self._add(program.REPLACE, stages, self._kernel(one, one.down, one.across))
            return
        for function, down, across in (
            (filters.convolve_slices, one.down, one.across),
            (filters.convolve_depth, one.deep, np.ones((len(one.on), 1))),
        ):
            kernel = self._kernel(one, down, across)
            kernel["stage"] = stages
            self._add(program.REPLACE, one.on * stage(function), kernel)

    def _kernel(self, one: Filter, down: Array, across: Array) -> Array:
        kernel = np.zeros(len(one.on), records.Kernel.dtype)
        for axis, (name, given) in enumerate((("across", across), ("down", down))):
            self._held.append(weights := given.astype(np.float32))
            kernel[name] = addresses_of(weights)
            kernel["radius"][:, axis] = (weights[:, 1:] != 0).sum(1)
        kernel["own"], kernel["keeps_border"] = one.own, one.keeps_border
        kernel["low"], kernel["high"] = one.limits
        return kernel

    def _is_rgb8(self, dtype: str) -> bool:
        return (self._channels, dtype) == (3, "uint8")

    def _loader(self, choice: int) -> int:
        dtype = DTYPES[choice]
        if self._field.is_volume:
            return stage(voxels.load, dtype)
        return stage(bands.load_rgb8) if self._is_rgb8(dtype) else stage(bands.load, dtype)

    def _keeper(self, choice: int) -> int:
        dtype = DTYPES[choice]
        return stage(bands.keep_rgb8) if self._is_rgb8(dtype) else stage(bands.store, dtype)

    def _load(self, on: Array, dtype: Array) -> None:
        if np.count_nonzero(new := on & ~self._loaded):
            self._add(program.LOAD, _stages(self._loader, dtype, new))
            self._loaded = self._loaded | new
            self._widest = max(self._widest, int(self._widths.max()))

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
            change["stage"] = _stages(self._loader, one.dtype[one.partner], one.on)
        own_range = one.limits[1] == np.inf
        change["measures"] = _MEASURED[one.effect] | (own_range and one.effect == Effect.GAMMA)
        stages = _stages(lambda effect: stage(_EFFECTS[effect]), one.effect, one.on)
        if self._field.is_volume and self._channels > 1 and change["measures"].any():
            change["stage"] = stages
            stages = np.where(one.on & change["measures"], stage(voxels.each_channel), stages)
        self._add(program.CHANGE, stages, change)

    def _keep(self, keep: Keep) -> None:
        scaling, channels = np.zeros(len(keep.on), records.Scaling.dtype), self._channels
        scaling["pixel"] = _ITEMSIZES[keep.dtype] * channels
        scaling["constants"] = _stages(
            lambda k: unchanged(DTYPES[k], channels).ctypes.data, keep.dtype, keep.on
        )
        self._add(program.KEEP, _stages(self._keeper, keep.dtype, keep.on), scaling)
        self._loaded = self._loaded & ~keep.on

    def _share(self, share: Share) -> None:
        itemsize = _ITEMSIZES[share.dtype]
        sizes = (share.size.prod(axis=1) * self._channels * itemsize // LINE + 1) * LINE
        room = _scratch(f"share {len(self._rounds)}", int(sizes.sum()))
        self._held.append(room)
        starts = room.ctypes.data + sizes.cumsum() - sizes
        outputs = picture_records(starts, share.size, self._channels, 1)
        outputs["pixel"] *= itemsize
        outputs["stride"] *= itemsize
        self._add(program.WRITE, np.full(len(outputs), stage(writes.copy)))
        self._end_round(outputs)

    def _write(self, held: Array, scaling: Scaling | None, to: Destination) -> None:
        """A picture that needs no arithmetic skips the float32 bands."""
        arguments, channels = to.arguments(self._field, scaling), self._channels
        self._held.append(scaling)
        stages = _stages(
            lambda k: to.direct_stage(DTYPES[k], self._field, scaling), held, ~self._loaded
        )
        self._add(program.WRITE, stages, arguments)
        if np.count_nonzero(rest := stages == 0):
            self._load(rest, held)
            if scaling and scaling.log:
                self._add(program.CHANGE, rest * stage(bands.log1p))
            self._add(program.STORE, rest * to.band_stage(channels), arguments)
        self._end_round(to.records)

    def _end_round(self, outputs: Array) -> None:
        slots = np.array(self._slots, records.Slot.dtype)
        self._rounds.append(_Round(slots, np.array(self._stages, np.int64), self._inputs, outputs))
        self._inputs, self._slots, self._stages = outputs, [], []


def _stages(address: Callable[[int], int], choices: Array, on: Array) -> Array:
    """`address(choice)` where `on`, else 0. Only the stages that are used get compiled."""
    used = set(choices[on].astype(np.uint8).tobytes())
    if len(used) == 1:
        return on * address(used.pop())
    table = [address(choice) if choice in used else 0 for choice in range(max(used, default=0) + 1)]
    return np.array(table).take(choices, mode="clip") * on


def _scratch(name: str, size: int) -> Array:
    """This thread's buffer of that name. It is kept, since fresh pages are slow to get."""
    buffers = vars(_THREAD)
    if name not in buffers or len(buffers[name]) < size:
        buffers[name] = aligned(size + size // 4)
    return buffers[name]
