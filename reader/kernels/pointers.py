"""Typed access to raw addresses. Nothing is checked: the caller keeps the memory alive."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def pointer(_context: Any, address: Any, kind: Any) -> Any:
    """`address` as an indexable pointer to a NumPy scalar type, or to an `Element`."""
    result = types.CPointer(kind.dtype)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, kind), generate


@intrinsic
def record(_context: Any, address: Any, index: Any, dtype: Any) -> Any:
    """Item `index` of the records of a class in `records.py` that start at `address`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        offset = builder.mul(arguments[1], arguments[1].type(dtype.dtype.size))
        at = builder.add(arguments[0], offset)
        return builder.inttoptr(at, context.get_value_type(dtype.dtype))

    return dtype.dtype(types.int64, types.int64, dtype), generate


@intrinsic
def bytes_of(_context: Any, kind: Any) -> Any:
    """The size of a kind of record."""
    return types.int64(kind), lambda *_: ir.IntType(64)(kind.dtype.size)


@intrinsic
def address_of(_context: Any, value: Any) -> Any:
    """Where a record or a buffer starts. An array may be freed after its last use: see `hold`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (start,) = arguments
        if isinstance(value, types.Buffer):
            start = context.make_array(value)(context, builder, start).data
        return builder.ptrtoint(start, ir.IntType(64))

    return types.int64(value), generate


@intrinsic
def hold(_context: Any, value: Any) -> Any:
    """Keeps an array alive up to here, while it is used through its address."""
    return types.void(value), lambda *_: None


@intrinsic
def copy_bytes(_context: Any, target: Any, source: Any, count: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        to, origin = (builder.inttoptr(a, cgutils.voidptr_t) for a in arguments[:2])
        cgutils.raw_memcpy(builder, to, origin, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def fill_bytes(_context: Any, target: Any, value: Any, count: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        to = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        cgutils.memset(builder, to, arguments[2], arguments[1])

    return types.void(types.int64, types.uint8, types.int64), generate
