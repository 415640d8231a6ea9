"""The cache of compiled kernels.

It extends private classes of Numba, which any release may change. So every failure here, even that
of the import, counts as an empty cache.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from secrets import randbits
from typing import Any

from numba import config
from numba.core import caching
from numba.core.runtime import rtsys

from nearbayes.progress import announce
from nearbayes.runtime.precompile import report_missing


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


class KernelCache(caching.FunctionCache):
    """`sources` gives a hash of the files that a kernel inlines, which Numba's own key misses."""

    _impl_class = _Storage

    def __init__(self, function: Any, sources: Callable[[], Hashable]) -> None:
        super().__init__(function)
        self._sources = sources
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), self._sources(), config.BOUNDSCHECK

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = None
        with suppress(Exception):
            # Numba's own method first imports all of its compiler. Compiled code needs only this.
            rtsys.initialize(context)
            compiled = self._load_overload(signature, context)
        if compiled is None:
            announce("Compiling for this CPU (first run only)")
            report_missing(self._py_func)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a read-only or full disk, too, costs only the cache
            super().save_overload(signature, compiled)
