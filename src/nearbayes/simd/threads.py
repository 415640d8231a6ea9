"""One thread pool for every kernel. Kernels release the GIL, so plain threads are enough."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is counted in rough nanoseconds on one core.
WORTH_A_THREAD = 150_000  # waking a thread costs about a third of this
LONGEST_BLOCK = 200_000_000  # Ctrl-C is heard between blocks

_UNCHANGED = nullcontext()
_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)


@cache
def _cores() -> int:
    """The cores that this process may use. joblib sets the variable in its worker processes."""
    import joblib

    limit = os.environ.get("NUMBA_NUM_THREADS", "")
    cores = joblib.cpu_count()
    return min(cores, max(int(limit), 1)) if limit.isdigit() else cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 4), "nearbayes")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def thread_count() -> int:
    jobs = _jobs.get()
    if jobs is None:
        return _cores()
    return jobs if jobs > 0 else max(_cores() + 1 + jobs, 1)


def using_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Apply an estimator's `n_jobs` to the work inside. None keeps the caller's setting."""
    return _UNCHANGED if n_jobs is None else _with_jobs(n_jobs)


@contextmanager
def _with_jobs(n_jobs: int) -> Iterator[None]:
    token = _jobs.set(n_jobs)
    try:
        yield
    finally:
        _jobs.reset(token)


def map_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[work(item) for item in items]`, shared between the caller and the pool.

    Threads that so few items leave idle are divided among them.
    """
    allowed = thread_count()
    threads = min(allowed, len(items))
    if threads <= 1:
        return [work(item) for item in items]
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            with using_threads(allowed // threads):
                for place in waiting:
                    results[place] = work(items[place])
        finally:
            for _ in waiting:  # after an error or Ctrl-C, leave nothing for the others
                pass

    others = [_pool().submit(copy_context().run, drain) for _ in range(threads - 1)]
    drain()
    for other in others:
        if not other.cancel():
            other.result()
    return [results[place] for place in range(len(items))]


def map_blocks(
    work: Callable[[int, int], Result], count: int, cost: float, most: int | None = None
) -> list[Result]:
    """Call `work(start, stop)` on blocks that cover `range(count)`; results come in order.

    `cost` is the rough time of one item in nanoseconds, and `most` limits a block's length.
    Small jobs run as one block on the calling thread.
    """
    total = count * cost
    if total < WORTH_A_THREAD and (most is None or count <= most):
        return [work(0, count)]
    threads = thread_count()
    blocks = max(total / LONGEST_BLOCK, count / most if most else 1, 1)
    size = max(-(-count // (threads * -int(-blocks // threads))), 1)
    return map_threads(lambda start: work(start, min(start + size, count)), range(0, count, size))
