"""Every normalization as the same five constants per sample and channel."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from reader.format.manifest import Field

SHIFT, SCALE, BASE, LOW, HIGH = range(5)


class Scaling(NamedTuple):
    """y = clip((x - shift) * scale + base, low, high), with x = log1p(x) first if `log`."""

    constants: np.ndarray  # float32 (samples or 1, 5, channels)
    log: bool
    sides: int = 2  # 3 for a volume

    def take(self, samples: Any) -> "Scaling":
        return self._replace(constants=self.constants[samples]) if len(self.constants) > 1 else self

    def apply(self, values: Any, library: Any = np) -> Any:
        """Normalize floats: NumPy's as (..., C), or with `library=torch` as returned."""
        shift, scale, base, low, high = self._beside(values, library)
        values = (library.log1p(values) if self.log else values) - shift
        values *= scale
        values += base
        return values.clip(low, high)

    def undo(self, values: Any, library: Any = np) -> Any:
        """The inverse of `apply`. What was clipped stays clipped."""
        shift, scale, base, _, _ = self._beside(values, library)
        values = (values - base) / library.where(scale != 0, scale, np.inf) + shift
        return library.expm1(values) if self.log else values

    def _beside(self, values: Any, library: Any) -> Any:
        """The five constants, shaped for `values` and on their device."""
        constants = self.constants[0] if len(self.constants) == 1 else self.constants.swapaxes(0, 1)
        if library is np:
            return constants
        samples = values.shape[: -1 - self.sides]
        if constants.ndim == 3 and len(samples) > 1:  # clips
            constants = constants.reshape(5, *samples, -1)
        return library.tensor(constants[(..., *[None] * self.sides)], device=values.device)


def log_floor(field: Field) -> float | None:
    """Under `log1p`, the least value that a filter or a step may leave. -1 has no logarithm."""
    if not field.normalize or field.normalize.method != "log1p":
        return None
    lowest = field.statistics.min if field.statistics else 0.0
    return lowest if -1 < lowest < 0 else 0.0


@lru_cache(64)
def fixed_scaling(field: Field) -> Scaling:
    return scaling_of(field)


def scaling_of(field: Field, *per_sample: Any) -> Scaling:
    """The constants of a field. `own` are the samples' values of the fields in `scaled_by`."""
    how, count = field.normalize, 1
    if how and per_sample:
        count = np.size(per_sample[0]) // (4 * field.channels if how.method == "zscore" else 1)
    constants = np.empty((count, 5, field.channels))
    constants[:] = np.array([0, 1, 0, -np.inf, np.inf])[:, None]
    if how and how.method == "standard":
        constants[:, SHIFT] = np.multiply(how.mean, how.divisor)
        constants[:, SCALE] = 1 / np.multiply(how.std, how.divisor)
    elif how and how.method == "zscore":
        mean, std, low, high = how.mean, how.std, *np.transpose(how.clip or [(-np.inf, np.inf)])
        if per_sample:
            mean, std, low, high = np.reshape(per_sample[0], (count, -1, 4)).transpose(2, 0, 1)
        constants[:, SHIFT], constants[:, SCALE] = mean, np.divide(1, std)
        constants[:, LOW], constants[:, HIGH] = (low - mean) / std, (high - mean) / std
    elif how and how.method != "log1p":
        ends = how.window if how.method == "window" else per_sample or (0, 1)
        low, high = (np.asarray(end, np.float64).reshape(-1, 1) for end in ends)
        constants[:, SHIFT], constants[:, BASE] = low, how.to[0]
        constants[:, SCALE] = (how.to[1] - how.to[0]) / np.where(high > low, high - low, np.inf)
        if not how.range_from:  # another member's range may be exceeded
            constants[:, LOW], constants[:, HIGH] = sorted(how.to)
    log = bool(how and how.method == "log1p")
    return Scaling(constants.astype(np.float32), log, len(field.sides))
