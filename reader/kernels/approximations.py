"""float32 functions as polynomials, to about one part in a million. Loops over them vectorize."""

from typing import Any

import numpy as np

from reader.kernels.jit import helper

F = np.float32
# Giles, "Approximating the erfinv function" (2010): for the centre, and for the tails.
_CENTRE = tuple(map(F, [
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
    -0.00125372503, -0.00417768164, 0.246640727, 1.50140941,
]))  # fmt: skip
_TAILS = tuple(map(F, [
    -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
    -0.0076224613, 0.00943887047, 1.00167406, 2.83297682,
]))  # fmt: skip
_ATANH = tuple(map(F, [0, 0, 0, 0, 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2]))
_EXP = tuple(map(F, [0, 1 / 5040, 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1]))
_LEAST: Any = F(-80)
_LN2 = F(np.log(2))


@helper
def _polynomial(x: float, k: tuple[float, ...]) -> float:
    high = (((k[0] * x + k[1]) * x + k[2]) * x + k[3]) * x + k[4]
    return (((high * x + k[5]) * x + k[6]) * x + k[7]) * x + k[8]


@helper
def log(x: float) -> float:
    """Of a number above 0."""
    bits = F(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # leaves a factor of 0.71 to 1.41
    factor = np.int32(bits - (exponent << 23)).view(F)
    ratio = (factor - F(1)) / (factor + F(1))
    return F(exponent) * _LN2 + ratio * _polynomial(ratio * ratio, _ATANH)


@helper
def exp(x: float) -> float:
    """Of a number up to 0."""
    x = x if x > _LEAST else _LEAST
    exponent = np.rint(x * (F(1) / _LN2))
    scale = np.int32((np.int32(exponent) + 127) << 23).view(F)
    return scale * _polynomial(x - exponent * _LN2, _EXP)


@helper
def normal(key: int, index: int) -> float:
    """A standard normal number for each index under a key."""
    bits = np.uint32(np.uint32(index) * np.uint32(0x9E3779B1) + np.uint32(key))
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(16)) * np.uint32(0x21F0AAAD))
    bits = np.uint32(bits ^ np.uint32(key >> 32))
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(15)) * np.uint32(0x735A2D97))
    bits = np.uint32(bits ^ bits >> np.uint32(15))
    x = (F(np.int32(bits >> np.uint32(9))) + F(0.5)) * F(2.0**-22) - F(1)
    w = -log((F(1) - x) * (F(1) + x))
    centre, tails = _polynomial(w - F(2.5), _CENTRE), _polynomial(np.sqrt(abs(w)) - F(3), _TAILS)
    return (centre if w < F(5) else tails) * x * F(np.sqrt(2))
