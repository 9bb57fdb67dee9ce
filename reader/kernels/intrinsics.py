"""The types in an intrinsic, which is a function that writes its own LLVM instructions.

Numba calls one with the types of its arguments. It returns its signature, and a function that Numba
then calls with a builder of instructions and the arguments' values.
"""

from collections.abc import Callable
from typing import TypeAlias

from llvmlite import ir
from numba.core import base, types, typing

Context: TypeAlias = base.BaseContext | typing.BaseContext
Type: TypeAlias = types.Type
Signature: TypeAlias = typing.Signature
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Values: TypeAlias = list[Value]
Intrinsic: TypeAlias = tuple[Signature, Callable[[Context, Builder, Signature, Values], Value]]
