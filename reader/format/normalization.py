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

    def take(self, samples: slice) -> "Scaling":
        return self._replace(constants=self.constants[samples]) if len(self.constants) > 1 else self

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """One (H, W, C) picture, normalized to float32."""
        shift, scale, base, low, high = self.constants[0]
        values = pixels.astype(np.float32)
        values = np.log1p(values) if self.log else values
        result: np.ndarray = np.clip((values - shift) * scale + base, low, high)
        return result

    def undo(self, values: np.ndarray, dtype: str) -> np.ndarray:
        """The inverse of `apply`, rounded to `dtype`. What was clipped stays clipped."""
        shift, scale, base, _, _ = self.constants[0].astype(np.float64)
        pixels = (values - base) / np.where(scale, scale, np.inf) + shift
        pixels = np.expm1(pixels) if self.log else pixels
        if np.dtype(dtype).kind in "iu":
            pixels = np.rint(pixels).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return pixels.astype(dtype)


@lru_cache(64)
def fixed_scaling(field: Field) -> Scaling:
    return scaling_of(field)


def scaling_of(field: Field, low: Any = 0.0, high: Any = 1.0) -> Scaling:
    """The constants of a field. Only `minmax` uses the samples' `low` and `high`."""
    how = field.normalize
    constants = np.empty((np.size(low), 5, field.channels))
    constants[:] = np.array([0, 1, 0, -np.inf, np.inf])[:, None]
    if how and how.method == "standard":
        constants[:, SHIFT] = np.multiply(how.mean, how.divisor)
        constants[:, SCALE] = 1 / np.multiply(how.std, how.divisor)
    elif how and how.method != "log1p":
        ends = how.window if how.method == "window" else (low, high)
        low, high = (np.asarray(end, np.float64).reshape(-1, 1) for end in ends)
        constants[:, SHIFT], constants[:, BASE] = low, how.to[0]
        constants[:, SCALE] = (how.to[1] - how.to[0]) / np.where(high > low, high - low, np.inf)
        if not how.range_from:  # another member's range may be exceeded
            constants[:, LOW], constants[:, HIGH] = sorted(how.to)
    return Scaling(constants.astype(np.float32), bool(how and how.method == "log1p"))


def normalized(values: Any, constants: Any, log: bool) -> Any:
    """Normalize a float (B, C, H, W) tensor in place, by constants on the same device."""
    shift, scale, base, low, high = constants[..., None, None].unbind(-4)
    values = values.log1p_() if log else values
    return values.sub_(shift).mul_(scale).add_(base).clamp_(low, high)


def denormalized(values: Any, constants: Any, log: bool) -> Any:
    """The inverse of `normalized`, as a new tensor. What was clipped stays clipped."""
    shift, scale, base, _, _ = constants[..., None, None].unbind(-4)
    values = (values - base) * scale.reciprocal().nan_to_num(posinf=0, neginf=0) + shift
    return values.expm1() if log else values
