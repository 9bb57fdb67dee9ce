"""What the compiled kernels are made of: their decorator, and typed access to raw addresses.

Numba has no 16-bit floats on the CPU, and a kernel reads from many maps in one call. So a kernel
takes plain addresses, plus a `tag`: an empty array whose type says what lies at them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

Array = np.ndarray
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def kernel(*signature: str, nogil: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function: at import if a signature is given, so that forked workers inherit it.

    Only long kernels release the GIL, since taking it back from a busy thread costs up to 5 ms.
    """

    def compile_(function: Callable[..., Any]) -> Any:
        options = _OPTIONS | {"nogil": nogil}
        try:
            return numba.njit(*signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # no folder can be written: compile in each process
            return numba.njit(*signature, **options)(function)

    return compile_


def inner(function: Callable[..., Any]) -> Any:
    """A kernel's helper that allocates nothing. It counts no references, which takes atomics."""
    return numba.njit(_nrt=False, **_OPTIONS)(function)


def either(given: Callable[..., Any], absent: Callable[..., Any]) -> Any:
    """In a kernel: `absent` where the first argument is None, else `given`. Only that compiles."""

    def choose(*arguments: Any) -> Any:
        return absent if isinstance(arguments[0], types.NoneType) else given

    def stub() -> None:
        pass

    overload(stub, jit_options=_OPTIONS | {"_nrt": False}, strict=False)(choose)
    return stub


@cache
def tag(dtype: str) -> np.ndarray:
    return np.empty(0, [(dtype, np.uint16)] if dtype in ("float16", "bfloat16") else dtype)


def bytes_at(address: int, size: int) -> np.ndarray:
    """A read-only view of memory that the caller keeps alive."""
    return np.frombuffer(pa.foreign_buffer(address, size), np.uint8)


def _short_float(tag_type: Any) -> str | None:
    return next(iter(tag_type.dtype.fields)) if isinstance(tag_type.dtype, types.Record) else None


@intrinsic
def pointer(_context: Any, address: Any, kind: Any) -> Any:
    """`address` as an indexable pointer to a NumPy scalar type, or to what a tag stands for."""
    if isinstance(kind, types.NumberClass):
        item = kind.instance_type
    else:
        item = types.uint16 if _short_float(kind) else kind.dtype
    result = types.CPointer(item)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, kind), generate


@intrinsic
def copy_bytes(_context: Any, target: Any, source: Any, count: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        to, origin = (builder.inttoptr(a, ir.IntType(8).as_pointer()) for a in arguments[:2])
        numba.core.cgutils.raw_memcpy(builder, to, origin, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def fill_bytes(_context: Any, target: Any, value: Any, count: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        to = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        numba.core.cgutils.memset(builder, to, arguments[2], arguments[1])

    return types.void(types.int64, types.uint8, types.int64), generate


def number(stored: Any, kind: np.ndarray) -> Any:
    """In a kernel: the value of a stored element, as float32."""


def element(value: Any, kind: np.ndarray) -> Any:
    """In a kernel: the element to store for a float32, rounded to the nearest."""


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
    return _from_half if _short_float(kind) else lambda stored, kind: np.float32(stored)


@overload(element, strict=False)
def _element(value: Any, kind: Any) -> Any:
    if _short_float(kind):
        return _to_half if _short_float(kind) == "float16" else _to_bfloat
    if isinstance(kind.dtype, types.Float):
        return lambda value, kind: value
    if kind.dtype.bitwidth <= 16:
        return lambda value, kind: np.int32(np.floor(value + np.float32(0.5)))
    return lambda value, kind: np.int64(np.rint(value))
