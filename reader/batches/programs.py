"""Chooses the compiled stages for one field's passes, and runs them."""

import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from reader.augment.step import limits_of
from reader.batches.memory import aligned
from reader.batches.passes import Folded, Summary
from reader.batches.pictures import Pictures
from reader.batches.plan import address_of
from reader.kernels import (
    bands,
    blocks,
    cubics,
    filters,
    grays,
    layers,
    picks,
    program,
    records,
    samplers,
    stages,
    stored,
    volume_painters,
    volumes,
    voxels,
    warps,
    windows,
    windows_rgb8,
    writes,
)
from reader.kernels.jit import MissingStage, StageTable, stage
from reader.kernels.stages import DTYPES
from reader.kernels.streaming import LINE

Array = np.ndarray
_FOR_ANY_DTYPE: dict[int, Callable[..., None]] = dict(enumerate(stages.EFFECTS)) | {
    stages.FILTER_SLICES: filters.convolve_slices,
    stages.FILTER_DEPTH: filters.convolve_depth,
    stages.COPY: writes.copy,
    stages.CHECK: stored.check,
    stages.EACH_CHANNEL: voxels.each_channel,
    stages.LOG: bands.log1p,
}
_THREAD = threading.local()


class Destination(NamedTuple):
    """Where one field's pictures go."""

    records: Array  # a `Picture` for each
    channels: int
    dtype: str
    planar: bool = False
    streamed: bool = False


class _Form(NamedTuple):
    """All that the choice of a field's stages depends on, but for a picture's present dtype."""

    channels: int
    volume: bool
    small: bool  # 32 bits can address any of its pictures
    scaled: bool
    log: bool
    gray: bool  # only its first channel is stored
    dtype: str  # in the batch
    planar: bool
    streamed: bool

    def stage(self, place: int) -> int:
        number, dtype = place // len(DTYPES), DTYPES[place % len(DTYPES)]
        rgb8 = (self.channels, dtype, self.volume) == (3, "uint8", False)
        match number:
            case stages.PAINT:
                return stage(volumes.paint if self.volume else layers.paint)
            case stages.DECODE:
                return stage(blocks.decode_rgb if self.channels == 3 else blocks.decode_gray)
            case stages.FILTER:
                return stage(filters.convolve, dtype)
            case stages.LOAD if rgb8:
                return stage(bands.load_rgb8)
            case stages.LOAD:
                return stage(voxels.load if self.volume else bands.load, dtype)
            case stages.KEEP:
                return stage(bands.keep_rgb8) if rgb8 else stage(bands.store, dtype)
            case stages.KEPT:
                return _unchanged(dtype, self.channels)[1]
            case stages.STORE if self.gray:
                return stage(grays.store_first, self.dtype)
            case stages.DIRECT if self.gray:
                return stages.NO_STAGE
            case stages.STORE if self._streams_planes:
                return stage(bands.stream_planes)
            case stages.STORE:
                return stage(bands.store, self.dtype)
            case stages.DIRECT:
                return self._direct(dtype, rgb8)
            case _ if number >= stages.PAINTERS:
                return self._painter(number - stages.PAINTERS, dtype, rgb8)
        return stage(_FOR_ANY_DTYPE[number])

    @property
    def _streams_planes(self) -> bool:
        return self.dtype == "float32" and self.streamed and (self.planar or self.channels == 1)

    def _direct(self, dtype: str, rgb8: bool) -> int:
        """A picture that needs no arithmetic skips the float32 bands."""
        if self.scaled or (dtype != self.dtype and "float" in dtype + self.dtype):
            usual = rgb8 and self._streams_planes and not self.log
            return stage(writes.normalize_rgb8) if usual else stages.NO_STAGE
        if self.volume:
            return stage(voxels.cast, dtype, self.dtype)
        if dtype == self.dtype and not self.planar:
            return stage(writes.copy)
        return stage(writes.cast, dtype, self.dtype)

    def _painter(self, painter: int, dtype: str, rgb8: bool) -> int:
        if painter == records.FILLED:
            return stage(volume_painters.fill if self.volume else layers.fill)
        if painter == records.PADDED:
            return stage(samplers.pad)
        if painter == records.SAMPLED_CUBIC and rgb8:
            return stage(samplers.cubic_rgb8)
        if painter == records.SAMPLED_LINEAR and rgb8 and self.small:
            return stage(samplers.linear_rgb8)
        if painter in (records.SAMPLED, records.SAMPLED_LINEAR, records.SAMPLED_CUBIC):
            return stage(samplers.sample, dtype)
        if self.volume:
            blends = painter == records.WARPED
            return stage(volume_painters.blend if blends else volume_painters.pick, dtype)
        if painter == records.RESAMPLED_CUBIC:
            return stage(cubics.resample_rgb8) if rgb8 else stage(cubics.resample, dtype)
        if painter == records.RESAMPLED:
            return stage(windows_rgb8.resample) if rgb8 else stage(windows.resample, dtype)
        if painter == records.WARPED_WIDE and rgb8 and self.small:
            return stage(warps.warp_rgb8)
        if painter in (records.WARPED, records.WARPED_WIDE):
            return stage(warps.warp, dtype)
        return stage(picks.pick_turned if painter == records.PICKED_TURNED else picks.pick)


@cache
def _table(*form: object) -> StageTable:
    size = (stages.PAINTERS + records.PAINTER_COUNT) * len(DTYPES)
    return StageTable(size, _Form(*form).stage)  # type: ignore[arg-type]


@cache
def _unchanged(dtype: str, channels: int) -> tuple[Array, int]:
    """The constants of a normalization that only keeps values within a dtype, and their address."""
    low, high = np.array(limits_of(dtype), np.float32)
    high = np.nextafter(high, low) if float(high) > limits_of(dtype)[1] else high
    constants = np.array([0, 1, 0, low, high], np.float32).repeat(channels)
    return constants, address_of(constants)


class Run:
    """Takes the `Picture` records `inputs` through a field's passes to their destination.

    The part of any one that must be decoded takes at most `decoded_bytes`.
    """

    def __init__(
        self, pictures: Pictures, inputs: Array, decoded_bytes: int, to: Destination
    ) -> None:
        field, passes, scaling = pictures.field, pictures.passes, pictures.passes.scaling
        if isinstance(passes, Folded):
            found, foldings, fills = passes.summary, passes.address, passes.field.fills
        else:
            widest = field.sides[-1] or int(passes.size[:, -1].max())
            found, foldings, fills = Summary(widest=widest), 0, (0, 0)
        channels, volume, log = (
            field.channels,
            passes.size.shape[1] == 3,
            bool(scaling and scaling.log),
        )
        small = max(max(found.largest, found.pixels) * channels, decoded_bytes) < 2**32
        self._table = _table(channels, volume, small, bool(scaling), log, pictures.gray, *to[2:])
        element = DTYPES.index(field.stored_dtype)
        pixel = channels * max(stages.ITEMSIZES[element], 4)
        picture_bytes = (found.pixels * pixel // LINE + 2) * LINE
        plane, room = program.room_for(found.measures, channels, found.widest)
        shared = (2 * picture_bytes + room) // LINE * LINE + LINE
        window = shared + found.shared_bytes
        self._scratch, scratch = _scratch(window + stored.WINDOW_BYTES + decoded_bytes)
        limited = "float32" if "float" in to.dtype else field.dtype
        constants = passes.constants if scaling else (_unchanged(limited, channels)[1], 0)
        self._members = program.Running.layout.pack(
            foldings, found.rounds, element, volume, self._table.address, *fills, *constants, log,
            scratch, picture_bytes, plane, scratch + shared, scratch + window,
        )  # fmt: skip
        self._pictures, self._records = pictures, (inputs, to.records)

    def __call__(self, first: int, stop: int) -> None:
        while True:
            try:
                program.run(self._members, *self._records, first, stop)
                return
            except MissingStage:
                self._table.compile_missing()


def _scratch(size: int) -> tuple[Array, int]:
    """This thread's buffer, and its address. It is kept, since fresh pages are slow to get."""
    if len(vars(_THREAD).get("scratch", ((), 0))[0]) < size:
        buffer = aligned(size + size // 4)
        _THREAD.scratch = buffer, address_of(buffer)
    return _THREAD.scratch
