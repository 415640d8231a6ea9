"""Every compile option, and the sources that a compiled kernel depends on."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from nearbayes.runtime.forks import at_fork

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

_JITABLE: set[int] = set()

# A fork waits for any thread that is compiling. Otherwise the child could never take this lock.
at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


@cache
def _digest(module: str) -> str:
    """A hash of a module's source and constants, and of each module whose compiled code it uses."""
    members = vars(sys.modules[module])
    used = {
        value.__module__
        for value in members.values()
        if type(value).__module__.startswith("numba.") or id(value) in _JITABLE
        if value.__module__.startswith("nearbayes.")
    }
    digest = hashlib.sha256(Path(members["__file__"]).read_bytes())
    numbers = {k: v for k, v in members.items() if isinstance(v, int | float | np.generic)}
    digest.update(repr(numbers).encode())  # imported ones too are frozen into the code
    for other in sorted(used - {module}):
        digest.update(_digest(other).encode())
    return digest.hexdigest()


def _cached(dispatcher: Any) -> Callable[..., Any]:
    if not config.DISABLE_JIT:
        with suppress(Exception):  # no folder can hold a cache, or Numba's classes have changed
            from nearbayes.runtime.cache import KernelCache

            function = dispatcher.py_func
            modules = function.__module__, __name__, KernelCache.__module__
            dispatcher._cache = KernelCache(function, lambda: tuple(map(_digest, modules)))
    return dispatcher


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of arrays and numbers, with IEEE arithmetic in the order written."""
    return _cached(njit(**_OPTIONS)(function))


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered to fill vector registers. NaN checks still work."""
    return _cached(njit(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def vector_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A summing kernel that allocates nothing, and so pays for no reference counting."""
    return _cached(njit(fastmath={"reassoc", "contract"}, _nrt=False, **_OPTIONS)(function))


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, which LLVM copies into its callers. A call from Python crashes.

    It may not allocate or return arrays. In return it pays for no reference counting.
    """
    return njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def jitable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that stays plain Python, and is also compiled into the kernels that call it."""
    _JITABLE.add(id(function))
    return register_jitable(function)
