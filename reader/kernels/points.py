"""`Point`: three floats that compiled code adds and multiplies like a small array, and affine maps.

Sizes are points too, as width, height and depth. A picture is a volume of depth 1.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from llvmlite import ir
from numba import types
from numba.extending import (
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from reader.kernels.intrinsics import Builder, Context, Signature, Value, Values


class Point:
    """It exists only in compiled code. A number stands for a point with three equal parts."""

    x: float
    y: float
    z: float

    def __init__(self, x: float, y: float, z: float) -> None:
        raise NotImplementedError

    if TYPE_CHECKING:

        def __add__(self, other: "Point | float") -> Self: ...
        def __getitem__(self, axis: int) -> float: ...
        def __abs__(self) -> Self: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__


# An affine map: where the steps along x, y and z go, and then where the origin goes.
Affine = tuple[Point, Point, Point, Point]


def lower(first: Point | float, second: Point | float) -> Point:
    """The lower number along each axis."""
    raise NotImplementedError


def upper(first: Point | float, second: Point | float) -> Point:
    raise NotImplementedError


def rint(point: Point) -> Point:
    raise NotImplementedError


def floor(point: Point) -> Point:
    raise NotImplementedError


def least(point: Point) -> float:
    """The lowest of its three numbers."""
    raise NotImplementedError


def most(point: Point) -> float:
    raise NotImplementedError


def total(point: Point) -> float:
    raise NotImplementedError


class PointType(types.Type):  # type: ignore[misc]
    pass


POINT = PointType("Point")
_DOUBLE = ir.DoubleType()


@register_model(PointType)
class _PointModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: PointType) -> None:
        super().__init__(manager, kind, [(axis, types.float64) for axis in "xyz"])


for _axis in "xyz":
    make_attribute_wrapper(PointType, _axis, _axis)


def _define(function: Any, result: Any, emit: Callable[..., Any], *signatures: Any) -> None:
    """`emit` gets the builder, and three floats for each argument."""

    def typer(*given: Any) -> Any:
        fits = (len(s) == len(given) and all(map(isinstance, given, s)) for s in signatures)
        return result if any(fits) else None

    def generate(context: Context, builder: Builder, sig: Signature, args: Values) -> Value:
        parts = [
            [builder.extract_value(value, n) for n in range(3)]
            if kind == POINT
            else [context.cast(builder, value, kind, types.float64)] * 3
            for value, kind in zip(args, sig.args, strict=True)
        ]
        made = emit(builder, *parts)
        if result != POINT:
            return made
        point = context.get_value_type(POINT)(ir.Undefined)
        for n, part in enumerate(made):
            point = builder.insert_value(point, part, n)
        return point

    # Numba reads the typer's parameters.
    typers = (lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c))
    type_callable(function)(lambda _: typers[len(signatures[0]) - 1])
    for signature in signatures:
        lower_builtin(function, *signature)(generate)


def _each(function: Any, emit: Callable[..., Any], *signatures: Any) -> None:
    def along_axes(builder: Builder, *parts: Value) -> Values:
        return [emit(builder, *numbers) for numbers in zip(*parts, strict=True)]

    _define(function, POINT, along_axes, *signatures)


def _across(function: Any, emit: Callable[..., Any]) -> None:
    _define(function, types.float64, lambda b, p: emit(b, emit(b, *p[:2]), p[2]), (PointType,))


def _choosing(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


def _calling(name: str) -> Callable[..., Any]:
    return lambda builder, a: builder.call(
        builder.module.declare_intrinsic(name, [_DOUBLE], ir.FunctionType(_DOUBLE, [_DOUBLE])), [a]
    )


def _item(builder: Builder, point: Value, axis: Value) -> Value:
    first, second = (builder.fcmp_ordered("==", axis[0], _DOUBLE(n)) for n in range(2))
    return builder.select(first, point[0], builder.select(second, point[1], point[2]))


_NUMBER = types.Number
_PAIRS = (PointType, PointType), (PointType, _NUMBER), (_NUMBER, PointType)
_define(Point, POINT, lambda _, *parts: [part[0] for part in parts], (_NUMBER,) * 3)
_define(operator.getitem, types.float64, _item, (PointType, types.Integer))
_each(operator.add, ir.IRBuilder.fadd, *_PAIRS)
_each(operator.sub, ir.IRBuilder.fsub, *_PAIRS)
_each(operator.mul, ir.IRBuilder.fmul, *_PAIRS)
_each(operator.truediv, ir.IRBuilder.fdiv, *_PAIRS)
_each(lower, _choosing("<"), *_PAIRS)
_each(upper, _choosing(">"), *_PAIRS)
_each(rint, _calling("llvm.rint"), (PointType,))
_each(floor, _calling("llvm.floor"), (PointType,))
_each(abs, _calling("llvm.fabs"), (PointType,))
_across(least, _choosing("<"))
_across(most, _choosing(">"))
_across(total, ir.IRBuilder.fadd)
