"""The vector code that the compiler does not find by itself, as portable LLVM."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from reader.kernels.jit import copy_bytes, inner

LINE = 64  # bytes in a cache line
_INT, _FLOAT, _BYTE = ir.IntType(32), ir.FloatType(), ir.IntType(8)
_AHEAD = 2048  # the processor's own prefetch stops at the end of each 4 kB page


def _prefetch(builder: Any, address: Any) -> None:
    where = builder.inttoptr(address, _BYTE.as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [where.type, _INT, _INT, _INT])
    function = numba.core.cgutils.get_or_insert_function(
        builder.module, signature, "llvm.prefetch.p0"
    )
    builder.call(function, [where, _INT(0), _INT(3), _INT(1)])


@intrinsic
def prefetch(_context: Any, address: Any) -> Any:
    """Start loading a cache line. No address can make this fail."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        _prefetch(builder, arguments[0])

    return types.void(types.int64), generate


def _load(builder: Any, address: Any, kind: Any) -> Any:
    """Load a vector, and ask for the memory that follows."""
    _prefetch(builder, builder.add(address, address.type(_AHEAD)))
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _stream(builder: Any, vector: Any, address: Any) -> None:
    store = builder.store(vector, builder.inttoptr(address, vector.type.as_pointer()), align=LINE)
    store.set_metadata("nontemporal", builder.module.add_metadata([_INT(1)]))


def _spread(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


@intrinsic(prefer_literal=True)
def stream_normalized(_context: Any, out: Any, pixels: Any, channel: Any, constants: Any) -> Any:
    """One channel of sixteen uint8 RGB pixels to an aligned line of float32.

    `channel` is a literal. `constants` is its shift, scale, base, low and high.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        to, source, _, table = arguments
        shift, scale, base, low, high = (
            _spread(builder, builder.extract_value(table, k), 16) for k in range(5)
        )
        loaded = _load(builder, source, ir.VectorType(_BYTE, 48))
        places = ir.VectorType(_INT, 16)([*range(channel.literal_value, 48, 3)])
        value = builder.uitofp(
            builder.shuffle_vector(loaded, loaded, places), ir.VectorType(_FLOAT, 16)
        )
        value = builder.fmul(builder.fsub(value, shift), scale, flags=["contract"])
        value = builder.fadd(value, base, flags=["contract"])
        value = builder.select(builder.fcmp_ordered("<", value, low), low, value)
        _stream(builder, builder.select(builder.fcmp_ordered(">", value, high), high, value), to)

    return types.void(types.int64, types.int64, channel, constants), generate


@intrinsic
def _stream_line(_context: Any, target: Any, source: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        _stream(builder, _load(builder, arguments[1], ir.VectorType(_INT, LINE // 4)), arguments[0])

    return types.void(types.int64, types.int64), generate


@inner
def stream_bytes(target: int, source: int, count: int) -> None:
    """Copy past the caches. An ordinary store first reads the line that it overwrites."""
    head = min(-target % LINE, count)
    tail = head + (count - head) // LINE * LINE
    if head:
        copy_bytes(target, source, head)
    for at in range(head, tail, LINE):
        _stream_line(target + at, source + at)
    if tail < count:
        copy_bytes(target + tail, source + tail, count - tail)


@intrinsic
def fence(_context: Any) -> Any:
    """Makes streamed bytes visible to other cores."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@intrinsic
def blend_four(_context: Any, out: Any, values: Any, weights: Any, count: Any) -> Any:
    """out[0:4] = the sum over k of values[3 * k : 3 * k + 4] * weights[k], all in float32."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        utilities = numba.core.cgutils
        four = ir.VectorType(_FLOAT, 4)
        to, origin, table = (builder.inttoptr(a, _FLOAT.as_pointer()) for a in arguments[:3])
        total = utilities.alloca_once(builder, four)
        builder.store(four([-0.0] * 4), total)
        with utilities.for_range(builder, arguments[3]) as loop:
            at = builder.gep(origin, [builder.mul(loop.index, loop.index.type(3))])
            pixel = builder.load(builder.bitcast(at, four.as_pointer()), align=4)
            weight = builder.load(builder.gep(table, [loop.index]))
            term = builder.fmul(pixel, _spread(builder, weight, 4), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), builder.bitcast(to, four.as_pointer()), align=4)

    return types.void(types.int64, types.int64, types.int64, types.int64), generate
