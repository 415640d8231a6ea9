"""Keep BLAS off the cores that our own threads need."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock, get_ident
from typing import Any

from nearbayes.runtime.forks import at_fork

# The limit applies to the whole process, so the first thread sets it and the last lifts it.
_lock, _limit = Lock(), ExitStack()
_threads: list[int] = []


def _forget_other_threads() -> None:
    _threads[:] = [thread for thread in _threads if thread == get_ident()]
    _lock.release()
    if not _threads:
        _limit.close()


at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads)


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our products are small, and after each one BLAS's threads would spin for about 0.1 s."""
    libraries = _libraries()
    with _lock:
        if not _threads:
            _limit.enter_context(libraries.limit(limits=1, user_api="blas"))
        _threads.append(get_ident())
    try:
        yield
    finally:
        with _lock:
            _threads.remove(get_ident())
            if not _threads:
                _limit.close()
