"""Typed access to raw addresses. Nothing is checked: the caller keeps the memory alive."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reader.kernels.intrinsics import Builder, Context, Intrinsic, Signature, Type, Value, Values


@intrinsic
def pointer(_context: Context, address: Type, kind: Type) -> Intrinsic:
    """`address` as an indexable pointer to a NumPy scalar type, or to an `Element`."""
    result = types.CPointer(kind.dtype)

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, kind), generate


@intrinsic
def record(_context: Context, address: Type, index: Type, dtype: Type) -> Intrinsic:
    """Item `index` of the records of a class in `records.py` that start at `address`."""

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        offset = builder.mul(args[1], args[1].type(dtype.dtype.size))
        at = builder.add(args[0], offset)
        return builder.inttoptr(at, context.get_value_type(dtype.dtype))

    return dtype.dtype(types.int64, types.int64, dtype), generate


@intrinsic
def bytes_of(_context: Context, kind: Type) -> Intrinsic:
    """The size of a kind of record."""
    return types.int64(kind), lambda *_: ir.IntType(64)(kind.dtype.size)


@intrinsic
def address_of(_context: Context, value: Type) -> Intrinsic:
    """Where a record or a buffer starts. An array may be freed after its last use: see `hold`."""

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        (start,) = args
        if isinstance(value, types.Buffer):
            start = context.make_array(value)(context, builder, start).data
        return builder.ptrtoint(start, ir.IntType(64))

    return types.int64(value), generate


@intrinsic
def hold(_context: Context, value: Type) -> Intrinsic:
    """Keeps an array alive up to here, while it is used through its address."""
    return types.void(value), lambda *_: None


@intrinsic
def copy_bytes(_context: Context, target: Type, source: Type, count: Type) -> Intrinsic:
    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> None:
        to, origin = (builder.inttoptr(a, cgutils.voidptr_t) for a in args[:2])
        cgutils.raw_memcpy(builder, to, origin, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def fill_bytes(_context: Context, target: Type, value: Type, count: Type) -> Intrinsic:
    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> None:
        to = builder.inttoptr(args[0], cgutils.voidptr_t)
        cgutils.memset(builder, to, args[2], args[1])

    return types.void(types.int64, types.uint8, types.int64), generate
