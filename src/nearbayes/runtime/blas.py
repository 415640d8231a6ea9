"""Keep BLAS off the cores that our own threads need."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any


class _Holders:
    """The limit is the whole process's, so the first to come sets it and the last lifts it."""

    def __init__(self) -> None:
        self.lock, self.count, self.limit = Lock(), 0, ExitStack()


_holders = _Holders()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_holders, "lock", Lock()))


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our products are small, and after each one BLAS's threads would spin for about 0.1 s."""
    with _holders.lock:
        if not _holders.count:
            _holders.limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders.count += 1
    try:
        yield
    finally:
        with _holders.lock:
            _holders.count -= 1
            if not _holders.count:
                _holders.limit.close()
