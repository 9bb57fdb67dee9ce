"""The dtypes of pixels, inside compiled code.

Numba has no 16-bit floats on the CPU, and a stage gets plain addresses. So a stage takes an
`Element` too: an argument with no value, whose type says what lies at those addresses.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from reader.kernels.intrinsics import Builder, Context, Intrinsic, Signature, Type, Value, Values

Element = Any


class ElementType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: str) -> None:
        super().__init__(f"Element_{dtype}")
        self.short_float = dtype if dtype in ("float16", "bfloat16") else None
        self.dtype = types.uint16 if self.short_float else numba.from_dtype(np.dtype(dtype))


@register_model(ElementType)
class _NoValue(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: ElementType) -> None:
        super().__init__(manager, kind, [])


@intrinsic
def size_of(_context: Context, kind: Type) -> Intrinsic:
    """The bytes of one element."""

    def generate(context: Context, _builder: Builder, _sig: Signature, _args: Values) -> Value:
        return context.get_constant(types.int64, kind.dtype.bitwidth // 8)

    return types.int64(kind), generate


def number(stored: Any, kind: Element) -> Any:
    """In a kernel: the value of a stored element, as float32."""


def element(value: Any, kind: Element) -> Any:
    """In a kernel: the element to store for a float32, rounded to the nearest."""


def _converts_halves() -> bool:
    """Whether the processor does. Without that, LLVM would call a library that is not there."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+f16c" in features or triple.startswith(("aarch64", "arm64"))


@intrinsic
def _widened(_context: Context, bits: Type) -> Intrinsic:
    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), generate


@intrinsic
def _narrowed(_context: Context, value: Type) -> Intrinsic:
    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        return builder.bitcast(builder.fptrunc(args[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), generate


def _from_half(stored: Any, kind: Any) -> Any:
    bits = np.uint32((stored & 0x7FFF) << 13)
    magnitude = bits.view(np.float32) * np.float32(2.0**112)
    special = np.uint32(bits | 0x7F800000).view(np.float32)
    magnitude = special if bits >= 0x0F800000 else magnitude
    return -magnitude if stored & 0x8000 else magnitude


def _to_half(value: Any, kind: Any) -> Any:
    bits = np.float32(value).view(np.uint32)
    size = np.uint32(bits & 0x7FFFFFFF)
    normal = np.uint32(size - 0x38000000 + 0xFFF + ((size >> 13) & 1)) >> 13
    # Adding 0.5 lets the processor's own rounding line up the bits of a subnormal.
    tiny = np.uint32(np.float32(size.view(np.float32) + np.float32(0.5)).view(np.uint32) & 0x7FF)
    half = np.uint16(tiny if size < 0x38800000 else normal)
    half = np.uint16(0x7C00) if size >= 0x47800000 else half
    half = np.uint16(0x7E00) if size > 0x7F800000 else half
    return np.uint16(half | np.uint16((bits >> 16) & 0x8000))


def _to_bfloat(value: Any, kind: Any) -> Any:
    bits = np.float32(value).view(np.uint32)
    rounded = np.uint16(np.uint32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
    return rounded if value == value else np.uint16(0x7FC0)


@overload(number, strict=False)
def _number(stored: Any, kind: Any) -> Any:
    if kind.short_float and _converts_halves():
        return lambda stored, kind: _widened(stored)
    return _from_half if kind.short_float else lambda stored, kind: np.float32(stored)


@overload(element, strict=False)
def _element(value: Any, kind: Any) -> Any:
    if kind.short_float == "float16" and _converts_halves():
        return lambda value, kind: _narrowed(value)
    if kind.short_float:
        return _to_half if kind.short_float == "float16" else _to_bfloat
    if isinstance(kind.dtype, types.Float):
        return lambda value, kind: value
    if kind.dtype.bitwidth <= 16:
        return lambda value, kind: np.int32(np.floor(value + np.float32(0.5)))
    return lambda value, kind: np.int64(np.rint(value))
