"""The three kinds of compiled function: kernels, their helpers, and stages.

Python calls a kernel. A stage is one step of a picture's way to the batch: it is compiled and
cached on its own, and the kernel in `program.py` calls it by its address. So a new stage or dtype
adds one small compilation, and multiplies nothing.
"""

import inspect
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from reader.kernels.cache import KernelCache
from reader.kernels.elements import ElementType
from reader.kernels.intrinsics import Builder, Context, Intrinsic, Signature, Type, Values
from reader.kernels.pointers import pointer

Array = np.ndarray
Function = Callable[..., Any]
_ALIKE_EVERYWHERE = ".planner.", ".block_encoder"  # these round alike on all processors
if hasattr(os, "register_at_fork"):  # a child would inherit the lock, but not the thread with it
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _options(function: Function) -> dict[str, Any]:
    fused = not any(name in function.__module__ for name in _ALIKE_EVERYWHERE)
    return {"error_model": "numpy", "fastmath": fused and {"contract"}, "no_cfunc_wrapper": True}


def _cached(function: Function, **options: Any) -> Any:
    dispatcher = numba.njit(**_options(function), **options)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def kernel(signature: str = "", nogil: bool = False) -> Callable[[Function], Any]:
    """Compile a function: at import if a signature is given, so that forked workers inherit it.

    Only long kernels release the GIL, since taking it back from a busy thread costs up to 5 ms.
    """

    def compiled(function: Function) -> Any:
        dispatcher = _cached(function, nogil=nogil)
        if signature:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return compiled


def helper(function: Function) -> Any:
    """For kernels and stages to call. It cannot allocate, and so counts no references."""
    return _helper(function, _nrt=False, forceinline=".planner." not in function.__module__)


def routine(function: Function) -> Any:
    """A helper that is too long to be copied into each of its callers."""
    return _helper(function, _nrt=False)


def allocating_helper(function: Function) -> Any:
    return _helper(function)


def _helper(function: Function, **options: Any) -> Any:
    """Numba would compile it once more for each constant that it is called with."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **_options(function), **options)(function)
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: template_for(
        tuple(map(types.unliteral, given)), named
    )
    return dispatcher


@cache
def stage(function: Function, *dtypes: str) -> int:
    """The address of a stage's code.

    Its parameters are three records, annotated with their classes from `records.py`, and then an
    `Element` for each of `dtypes`.
    """
    parameters = list(inspect.signature(function).parameters.values())[:3]
    records = [parameter.annotation.type for parameter in parameters]
    signature = (*records, *map(ElementType, dtypes))
    with global_compiler_lock:
        dispatcher = _stage_dispatcher(function)
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@cache
def _stage_dispatcher(function: Function) -> Any:
    return _cached(function, no_cpython_wrapper=True)


class MissingStage(Exception):
    """A kernel wants a stage that is not compiled yet. The caller sees to that, and tries again."""


class StageTable:
    """Stages by number, for `look_up`. `make` gives the address of one that is wanted."""

    def __init__(self, size: int, make: Callable[[int], int]) -> None:
        self._addresses, self._make = np.zeros(size, np.int64), make
        self.address = self._addresses.ctypes.data

    def compile_missing(self) -> None:
        for number in np.flatnonzero(self._addresses < 0).tolist():
            self._addresses[number] = self._make(number)


@helper
def look_up(table: int, number: int) -> int:
    address = pointer(table, np.int64)[number]
    if address <= 0:
        pointer(table, np.int64)[number] = -1
        raise MissingStage
    return address


@intrinsic
def call(_context: Context, address: Type, first: Type, second: Type, third: Type) -> Intrinsic:
    """Run a stage on three records, or their addresses. Its exceptions pass on."""

    def generate(context: Context, builder: Builder, _sig: Signature, args: Values) -> None:
        kinds, convention = [types.voidptr] * 3, context.call_conv
        function_type = convention.get_function_type(types.none, kinds)
        function = builder.inttoptr(args[0], function_type.as_pointer())
        function.args = [ir.Argument(builder.function, kind) for kind in function_type.args]
        records = [
            (builder.inttoptr if isinstance(value.type, ir.IntType) else builder.bitcast)(
                value, cgutils.voidptr_t
            )
            for value in args[1:]
        ]
        status, _ = convention.call_function(builder, function, types.none, kinds, records)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, first, second, third), generate
