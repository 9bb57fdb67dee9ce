"""The last stage of a picture's way: the one write into the batch."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from reader.augment.passes import limits_of
from reader.format.manifest import Field
from reader.format.normalization import Scaling
from reader.kernels import bands, voxels, writes
from reader.kernels.jit import stage

Array = np.ndarray


class Destination(NamedTuple):
    """Where one field's pictures go."""

    records: Array  # a `Picture` for each
    dtype: str
    planar: bool = False
    streamed: bool = False

    def direct_stage(self, held: str, field: Field, scaling: Scaling | None) -> int:
        """The stage that writes a whole picture of the dtype `held`, or 0 if it needs bands."""
        same_values = scaling is None and (held == self.dtype or "float" not in held + self.dtype)
        if field.is_volume:
            return stage(voxels.cast, held, self.dtype) if same_values else 0
        if same_values and held == self.dtype and not self.planar:
            return stage(writes.copy)
        if same_values:
            return stage(writes.cast, held, self.dtype)
        channels = field.channels
        usual = (held, channels) == ("uint8", 3) and not (scaling and scaling.log)
        return stage(writes.normalize_rgb8) if usual and self._streams_planes(channels) else 0

    def band_stage(self, channels: int) -> int:
        streams = self._streams_planes(channels)
        return stage(bands.stream_planes) if streams else stage(bands.store, self.dtype)

    def _streams_planes(self, channels: int) -> bool:
        return self.dtype == "float32" and self.streamed and (self.planar or channels == 1)

    def arguments(self, field: Field, scaling: Scaling | None) -> Array:
        """`Scaling` records as rows: one for each sample, or one for all. Keep `scaling` alive."""
        limited = "float32" if "float" in self.dtype else field.dtype
        constants = scaling.constants if scaling else unchanged(limited, field.channels)
        start, size = constants.ctypes.data, constants.strides[0]
        return np.array([(start + i * size, 0) for i in range(len(constants))], np.int64)


@lru_cache(None)
def unchanged(dtype: str, channels: int) -> Array:
    """The constants of a normalization that only keeps values within a dtype."""
    low, high = np.array(limits_of(dtype), np.float32)
    high = np.nextafter(high, low) if float(high) > limits_of(dtype)[1] else high
    return np.tile(np.array([0, 1, 0, low, high], np.float32)[:, None], (1, 1, channels))
