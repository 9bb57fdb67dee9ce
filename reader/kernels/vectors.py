"""Short vectors as values, for the loops that the compiler does not vectorize well by itself.

They are LLVM's own vectors, so they compile on any processor. `+`, `-`, `*`, `&`, `|`, `^`, `<<`
and `>>` work between two of one type, or with a number on the right.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from reader.kernels.intrinsics import Builder, Context, Intrinsic, Signature, Type, Value, Values

_INT = ir.IntType(32)
_QUARTER = ir.VectorType(ir.IntType(8), 16)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        super().__init__(f"Vector_{dtype}_{count}")
        self.dtype, self.count = dtype, count
        self.floats = isinstance(dtype, types.Float)


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.count))


def _spread(context: Context, builder: Builder, value: Value, kind: Type, vector: Vector) -> Value:
    """A number in every lane. A vector stays as it is."""
    if isinstance(kind, Vector):
        return value
    item = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(None), item, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))


def _define(symbol: Any, on_integers: str, on_floats: str = "") -> None:
    @type_callable(symbol)
    def result_type(_context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            fits = left == right or isinstance(right, types.Number)
            return left if isinstance(left, Vector) and fits else None

        return typer

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    def generate(context: Context, builder: Builder, sig: Signature, args: Values) -> Value:
        vector, other = sig.args
        right = _spread(context, builder, args[1], other, vector)
        if vector.floats:
            return getattr(builder, on_floats)(args[0], right, flags=["contract"])
        return getattr(builder, on_integers)(args[0], right)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")


@intrinsic(prefer_literal=True)
def load(_context: Context, address: Type, dtype: Type, count: Type) -> Intrinsic:
    """`count` values of a NumPy scalar type from any address. `count` is a constant."""
    vector = Vector(dtype.dtype, count.literal_value)

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        at = builder.inttoptr(args[0], context.get_value_type(vector).as_pointer())
        return builder.load(at, align=1)

    return vector(types.int64, dtype, count), generate


@intrinsic
def store(_context: Context, address: Type, vector: Type) -> Intrinsic:
    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> None:
        at, value = args
        builder.store(value, builder.inttoptr(at, value.type.as_pointer()), align=1)

    return types.void(types.int64, vector), generate


@intrinsic
def stream(_context: Context, address: Type, vector: Type) -> Intrinsic:
    """Store one whole, aligned cache line without reading it first."""

    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> None:
        at, value = args
        stored = builder.store(value, builder.inttoptr(at, value.type.as_pointer()), align=64)
        stored.set_metadata("nontemporal", builder.module.add_metadata([_INT(1)]))

    return types.void(types.int64, vector), generate


@intrinsic
def fence(_context: Context) -> Intrinsic:
    """Makes streamed bytes visible to other cores."""

    def generate(_context: Context, builder: Builder, _sig: Signature, _args: Values) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@intrinsic
def prefetch(_context: Context, address: Type) -> Intrinsic:
    """Start loading a cache line. No address can make this fail."""

    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> None:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        where = builder.inttoptr(args[0], cgutils.voidptr_t)
        builder.call(function, [where, _INT(0), _INT(3), _INT(1)])

    return types.void(types.int64), generate


@intrinsic
def convert(_context: Context, vector: Type, dtype: Type) -> Intrinsic:
    """Each value in another type, which must hold it. Floats are narrowed, or cut to integers."""
    result = Vector(dtype.dtype, vector.count)
    if vector.floats:
        how = "fptrunc" if result.floats else "fptosi"
    elif result.floats:
        how = "sitofp" if vector.dtype.signed else "uitofp"
    else:
        how = "zext" if result.dtype.bitwidth > vector.dtype.bitwidth else "trunc"

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        return getattr(builder, how)(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def view(_context: Context, vector: Type, dtype: Type) -> Intrinsic:
    """The same bits as values of another type."""
    result = Vector(dtype.dtype, vector.count * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def clip(_context: Context, vector: Type, low: Type, high: Type) -> Intrinsic:
    """Of floats. NaN stays NaN."""

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        value = args[0]
        for beyond, limit, kind in zip("<>", args[1:], (low, high), strict=True):
            limit = _spread(context, builder, limit, kind, vector)
            value = builder.select(builder.fcmp_ordered(beyond, value, limit), limit, value)
        return value

    return vector(vector, low, high), generate


@intrinsic
def fused(_context: Context, first: Type, second: Type, addend: Type) -> Intrinsic:
    """`first * second + addend`, of float32. Unlike `+`, it says which product is not rounded."""

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        args = [args[0], _spread(context, builder, args[1], second, first), args[2]]
        kind, name = args[0].type, f"llvm.fmuladd.v{first.count}f32"
        signature = ir.FunctionType(kind, [kind] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

    return first(first, second, addend), generate


@intrinsic
def high_product(_context: Context, first: Type, second: Type) -> Intrinsic:
    """`first * second >> 16`, of uint16."""

    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        wide = ir.VectorType(_INT, first.count)
        product = builder.mul(*(builder.zext(argument, wide) for argument in args))
        return builder.trunc(builder.lshr(product, wide([16] * first.count)), args[0].type)

    return first(first, second), generate


def _lanes(builder: Builder, places: Sequence[int], first: Value, second: Value) -> Value:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(places))(list(places)))


def _shuffled(vector: Vector, places: list[int]) -> Any:
    """Places count on from the first vector into the second, which is zeros if there is none."""

    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        first, second = (*args, args[0].type(None))[:2]
        return _lanes(builder, places, first, second)

    return Vector(vector.dtype, len(places)), generate


@intrinsic
def join(_context: Context, first: Type, second: Type) -> Intrinsic:
    """Two vectors of one type, end to end."""
    result, generate = _shuffled(first, list(range(2 * first.count)))
    return result(first, second), generate


@intrinsic
def load_quarters(_context: Context, a: Type, b: Type, c: Type, d: Type) -> Intrinsic:
    """16 bytes from each of four addresses. Shuffles are fastest within such quarters."""

    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> Value:
        parts = [builder.load(builder.inttoptr(at, _QUARTER.as_pointer()), align=1) for at in args]
        low, high = (_lanes(builder, range(32), *parts[n : n + 2]) for n in (0, 2))
        return _lanes(builder, range(64), low, high)

    return Vector(types.uint8, 64)(*[types.int64] * 4), generate


@intrinsic
def store_quarters(_context: Context, address: Type, step: Type, vector: Type) -> Intrinsic:
    """Of 64 bytes: each 16 go `step` bytes after those before, which they may partly overwrite."""

    def generate(_context: Context, builder: Builder, _sig: Signature, args: Values) -> None:
        at, apart, value = args
        for start in range(0, 64, 16):
            part = _lanes(builder, range(start, start + 16), value, value)
            builder.store(part, builder.inttoptr(at, _QUARTER.as_pointer()), align=1)
            at = builder.add(at, apart)

    return types.void(types.int64, types.int64, vector), generate


def quarter_picker(places: Iterable[int | None]) -> Any:
    """As `picker`, with the same 16 places in each quarter of 64 bytes."""
    listed = list(places)
    return picker(None if p is None else start + p for start in range(0, 64, 16) for p in listed)


def picker(places: Iterable[int | None]) -> Any:
    """Makes a function that takes these lanes of a vector, in this order. None gives 0."""
    listed = list(places)

    @intrinsic
    def pick(_context: Context, vector: Type) -> Intrinsic:
        result, generate = _shuffled(vector, [vector.count if p is None else p for p in listed])
        return result(vector), generate

    return pick
