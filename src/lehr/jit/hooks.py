"""Calls from kernels to users' functions, compiled or not, through one kind of pointer.

A kernel that took a function as an argument would be compiled anew for each function in each process. With a hook it is
compiled once and cached, and only a short adapter is compiled around the user's function. Plain Python functions are
called through Python's C interface. Either way an exception passes through the kernel to its caller unchanged.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted

from lehr.jit.decorators import inline

Function = Callable[..., Any]
Adapter = Callable[..., Function]

_KEPT_PER_FUNCTION = 64

# The address of every hook that is written in Python. Its context is then the callable itself.
PYTHON = 0
LINK = np.dtype([("address", np.intp), ("context", np.intp)])


def new_links(*shape: int) -> Any:
    """A table of links that lead nowhere yet, or with no shape a single one."""
    return np.zeros(shape, LINK)[()]


class Hook:
    """A function of a bundle of values and two numbers, for a kernel to `follow` a link to while this object lives.

    Addresses hold in one process only. They stand in the link alone, so that a snapshot's reader can renew them.

    Args:
        adapter: Makes the function from `parts`. It should be plain enough to serve compiled and uncompiled.
        parts: The functions that it calls.
        bundle: Its first argument.
        numbers: `int` or `float`, the type of the other two.
        compiled: Whether to compile it, which needs compiled parts and a bundle that Numba can type.
        link: Its place in a table, if it is to have no link of its own.
    """

    # What is in a slot is no part of a snapshot.
    __slots__ = "__dict__", "_connection"

    def __init__(
        self, adapter: Adapter, parts: tuple[Any, ...], bundle: Any, numbers: type, *, compiled: bool, link: Any = None
    ) -> None:
        self._adapter, self._parts, self._bundle, self._numbers = adapter, parts, bundle, numbers
        self._compiled, self.link = compiled, new_links() if link is None else link
        self.connect()

    @classmethod
    def to(cls, function: Function) -> "Hook":
        """The hook for a Python function of two whole numbers."""
        return cls(_calling, (), function, int, compiled=False)

    def connect(self) -> None:
        if not hasattr(self, "_connection"):
            self._connection: tuple[int, int, object]
            if self._compiled:
                owner = next(filter(_is_transient, self._parts), self._parts[0])
                kinds = numba.typeof(self._bundle), self._numbers
                address, code = _compiler_of(owner)(self._adapter, self._parts, *kinds)
                pinned = _pin(self._bundle)
                self._connection = address, pinned.data, (pinned, self._bundle, code)
            else:
                function = functools.partial(self._adapter(*self._parts), self._bundle)
                self._connection = PYTHON, id(function), function
        self.link["address"], self.link["context"], _ = self._connection

    def __reduce__(self) -> NoReturn:
        raise TypeError("a search in progress holds addresses of functions, so it cannot be pickled or copied")


def _calling() -> Function:
    return operator.call


def maker(make: Callable[..., Function]) -> Callable[..., Function]:
    """For a function that makes functions. Each keeps its recipe, from which a snapshot's reader makes it again."""

    @functools.wraps(make)
    def with_recipe(*arguments: Any) -> Function:
        made: Any = make(*arguments)
        made.lehr_recipe = with_recipe, *arguments
        return made  # type: ignore[no-any-return]

    with_recipe.is_lehr_maker = True  # type: ignore[attr-defined]
    return with_recipe


def _compiler_of(function: Function) -> Any:
    """`_compile` with a cache that a compiled function holds, so that nothing else keeps it and its data alive."""
    return vars(function).setdefault("lehr_hooks", functools.lru_cache(_KEPT_PER_FUNCTION)(_compile))


def _is_transient(function: Function) -> bool:
    """Whether it is a user's function, or one that was made around it."""
    return not str(function.__module__).startswith("lehr.") or "<locals>" in function.__qualname__


def part(function: Function) -> Function:
    """Compile a helper for adapters. Unlike a kernel's, it may handle arrays that the user's functions own."""
    return numba.njit(inline="always")(function)  # type: ignore[no-any-return]


def is_compiled(function: object) -> bool:
    return bool(is_jitted(function) and not function.targetoptions.get("forceobj"))  # type: ignore[attr-defined]


@intrinsic
def call(_: Any, address: Any, pinned: Any, first: Any, second: Any) -> Any:
    """The float that the hook with this address and context returns for two numbers."""
    number = types.float64 if isinstance(first, types.Float) else types.int64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, pinned, *numbers = arguments
        result = cgutils.alloca_once(builder, ir.DoubleType())
        with builder.if_else(cgutils.is_null(builder, address), likely=False) as (interpreted, compiled):
            with interpreted:
                builder.store(_call_python(context, builder, pinned, number, numbers), result)
            with compiled:
                shape = types.float64, (types.intp, number, number)
                function = builder.inttoptr(address, context.call_conv.get_function_type(*shape).as_pointer())
                status, value = context.call_conv.call_function(builder, function, *shape, [pinned, *numbers])
                with cgutils.if_unlikely(builder, status.is_error):
                    context.call_conv.return_status_propagate(builder, status)
                builder.store(value, result)
        return builder.load(result)

    return types.float64(types.intp, types.intp, number, number), generate


@inline
def follow(link: Any, first: Any, second: Any) -> Any:
    return call(link["address"], link["context"], first, second)


def _call_python(context: Any, builder: Any, function: Any, number: Any, numbers: Any) -> Any:
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    box = python.float_from_double if number == types.float64 else python.long_from_longlong
    boxed = [box(value) for value in numbers]
    returned = python.call_function_objargs(builder.inttoptr(function, python.pyobj), boxed)
    for value in boxed:
        python.decref(value)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
        python.gil_release(gil)
        context.call_conv.return_exc(builder)
    result = python.float_as_double(returned)
    python.decref(returned)
    python.gil_release(gil)
    return result


def _compile(adapter: Adapter, parts: tuple[Function, ...], bundle: Any, numbers: type) -> tuple[int, object]:
    """The address of the adapter's machine code, and what keeps it in memory."""
    body = part(adapter(*parts))

    def entry(pinned: int, first: float, second: float) -> Any:
        return body(_unpinned(pinned, bundle), first, second)

    number = types.float64 if numbers is float else types.int64
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    (code,) = numba.njit(types.float64(types.intp, number, number), **options)(entry).overloads.values()
    return code.library.get_pointer_to_function(code.fndesc.llvm_func_name), code


@intrinsic
def _unpinned(_: Any, pinned: Any, like: Any) -> Any:
    bundle = like.instance_type

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = builder.load(builder.inttoptr(arguments[0], context.get_value_type(bundle).as_pointer()))
        value = _uncounted(context, builder, bundle, stored)
        context.nrt.incref(builder, bundle, value)
        return value

    return bundle(pinned, like), generate


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A value whose arrays have no reference counts, which would cost atomic operations on every call."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        return context.make_tuple(builder, kind, [_uncounted(context, builder, *member) for member in members])
    return value


@intrinsic
def _pinned(_: Any, bundle: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        layout = arguments[0].type
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, cgutils.intp_t, cgutils.voidptr_t])
        release = ir.Function(builder.module, shape, builder.module.get_unique_name("release_bundle"))
        release.linkage = "internal"
        releaser = ir.IRBuilder(release.append_basic_block())
        context.nrt.decref(releaser, bundle, releaser.load(releaser.bitcast(release.args[0], layout.as_pointer())))
        releaser.ret_void()

        size = context.get_constant(types.uintp, context.get_abi_sizeof(layout))
        memory = context.nrt.meminfo_alloc_dtor(builder, size, release)
        context.nrt.incref(builder, bundle, arguments[0])
        builder.store(arguments[0], builder.bitcast(context.nrt.meminfo_data(builder, memory), layout.as_pointer()))
        return memory

    return types.MemInfoPointer(types.voidptr)(bundle), generate


@numba.njit(no_cfunc_wrapper=True)
def _pin(bundle: Any) -> Any:
    """Memory that holds a bundle in Numba's own layout, and lets go of it when Python drops the result."""
    return _pinned(bundle)
