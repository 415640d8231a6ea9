"""Every compile option, and the cache of compiled kernels."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from secrets import randbits
from typing import Any

import numpy as np
from numba import config, njit
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from nearbayes.progress import announce
from nearbayes.runtime.forks import at_fork
from nearbayes.runtime.precompile import report_missing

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


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """Kernels compiled ahead, beside a package that has since become read-only."""

    def ensure_cache_path(self) -> None:
        pass

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        locator = cls(function, file)
        return locator if any(Path(locator.get_cache_path()).glob("*.nbi")) else None


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = (
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        _ReadOnlyLocator,
        caching.UserWideCacheLocator,
    )

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """Each of Numba's own functions that a kernel calls names its module, which loading would
        import. Compiled code needs that only if the function holds Python objects."""
        *parts, environments = super().reduce(compiled)
        return *parts, tuple(environment for environment in environments if environment.consts)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Each file ends in a checksum. A damaged file counts as absent, and so is written again."""

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[BytesIO]:
        yield (buffer := BytesIO())
        with super()._open_for_write(path) as file:
            file.write(buffer.getvalue() + hashlib.sha256(buffer.getvalue()).digest())

    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    def _data_name(self, number: int) -> str:
        # Numba counts from 1, so two processes could write different code under one name.
        return super()._data_name(randbits(48))


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content[-32:] == hashlib.sha256(content[:-32]).digest()


class _KernelCache(caching.FunctionCache):
    """Numba's own key misses changes in the other files that a kernel inlines."""

    _impl_class = _Storage

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        sources = _digest(self._py_func.__module__), _digest(__name__)
        return super()._index_key(signature, codegen), sources, config.BOUNDSCHECK

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports all of its compiler. Compiled code needs only this.
        rtsys.initialize(context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, context)
        if compiled is None:
            announce("Compiling for this CPU (first run only)")
            report_missing(self._py_func)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs only the cache
            super().save_overload(signature, compiled)


def _cached(dispatcher: Any) -> Callable[..., Any]:
    if not config.DISABLE_JIT:
        with suppress(RuntimeError):  # no folder can hold a cache
            dispatcher._cache = _KernelCache(dispatcher.py_func)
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
    """A piece of a kernel, which LLVM copies into its callers. Python cannot call it.

    It may not allocate or return arrays. In return it pays for no reference counting.
    """
    return njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def jitable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that stays plain Python, and is also compiled into the kernels that call it."""
    _JITABLE.add(id(function))
    return register_jitable(function)
