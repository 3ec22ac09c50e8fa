"""The one owner of compile options, and what the compile target offers."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numba
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import overload

from fastml._runtime.cache import KernelCache
from fastml._runtime.pipeline import KernelCompiler, PartCompiler

Compiled = Callable[..., Any]
Declared = TypeVar("Declared", bound=type)

# Without Numba's reference counts (`_nrt`), a slice costs no atomic operation that threads would fight over.
# The price is that a kernel cannot allocate: its driver passes scratch space in.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True, "_nrt": False}
_INLINED = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True, "pipeline_class": PartCompiler}

_, CPU_NAME, _features = cpu_target.target_context.codegen().magic_tuple()
CPU_FEATURES = frozenset(feature[1:] for feature in _features.split(",") if feature.startswith("+"))

if hasattr(os, "register_at_fork"):  # a child forked during a compilation would inherit the lock, held for ever
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Compiled, **options: Any) -> Any:
    """Compile a function that Python calls: on first use for each signature, and through the disk cache."""
    options = {**_OPTIONS, "pipeline_class": KernelCompiler, **options}
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = KernelCache(function, options)
    return dispatcher


def _part(function: Compiled, **options: Any) -> Compiled:
    """Numba would compile it again for each constant that is passed; LLVM does that for less."""
    dispatcher = numba.njit(**{**_INLINED, **options})(function)
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, names: template_for(tuple(map(types.unliteral, args)), names)
    return dispatcher


def inlined(function: Compiled) -> Compiled:
    """Compile a function that only kernels call, as part of each."""
    return _part(function)


def outlined(function: Compiled) -> Compiled:
    """Like `inlined`, but left as a call: for rare paths, and for functions with several call sites."""
    return _part(function, forceinline=False)


def callable_too(part: Any) -> Compiled:
    """A kernel with the source of an `inlined` function, for Python to call."""
    return kernel(part.py_func)


def _dispatch_on_class(declaration: Compiled) -> None:
    @wraps(declaration)
    def choose(self: Any, *args: Any) -> Any:
        return getattr(self.instance_class, declaration.__name__, None)

    options: dict[str, Any] = {"jit_options": _INLINED, "strict": False}
    template: Any = make_overload_method_template(
        types.BaseNamedTuple, declaration.__name__, choose, "never", **options
    )

    class Method(template):
        def _resolve(self, kind: Any, name: str) -> Any:
            """`overload_method` would hide the fields of that name in all named tuples, from this import on."""
            return None if name in kind.fields else super()._resolve(kind, name)

    infer_getattr(Method)
    overload(choose, **options)(choose)


def kernel_protocol(protocol: Declared) -> Declared:
    """Let kernels call this protocol's methods on any named tuple whose class defines them.

    The class is part of the argument's type, so one kernel source is compiled for each metric or collector
    with no branch left at run time, and can still be cached.
    """
    for name, declaration in vars(protocol).items():
        if callable(declaration) and not name.startswith("_"):
            _dispatch_on_class(declaration)
    return protocol
