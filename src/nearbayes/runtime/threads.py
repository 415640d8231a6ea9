"""Work shared among threads. Kernels release the GIL, so plain threads are enough."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from nearbayes.runtime.workers import WorkerBudget

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is counted in rough nanoseconds on one core.
WORTH_A_THREAD = 150_000  # waking a thread costs about a third of this
MIN_STEALABLE_BLOCK = 2_000_000  # worth splitting off in case another thread becomes idle
MAX_BLOCK_TIME = 200_000_000  # Ctrl-C takes effect between blocks

_UNCHANGED = nullcontext()
_setting: ContextVar[tuple[int | None, WorkerBudget | None]] = ContextVar(
    "jobs", default=(None, None)
)


@cache
def _cores() -> int:
    """The cores that this process may use. joblib sets the variable in its worker processes."""
    import joblib

    limit = os.environ.get("NUMBA_NUM_THREADS", "")
    cores = joblib.cpu_count()
    return min(cores, max(int(limit), 1)) if limit.isdigit() else cores


def thread_count() -> int:
    jobs, _ = _setting.get()
    if jobs is None:
        return _cores()
    return jobs if jobs > 0 else max(_cores() + 1 + jobs, 1)


def using_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Apply an estimator's `n_jobs` to the work inside. None keeps the caller's setting."""
    return _UNCHANGED if n_jobs is None else _with_jobs(n_jobs)


@contextmanager
def _with_jobs(n_jobs: int, budget: WorkerBudget | None = None) -> Iterator[None]:
    token = _setting.set((n_jobs, budget))
    try:
        yield
    finally:
        _setting.reset(token)


def map_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[work(item) for item in items]`, shared between the caller and the pool.

    A thread that runs out of items helps with the maps inside the items that are still running.
    """
    allowed, budget = thread_count(), _setting.get()[1]
    if len(items) <= 1 or (budget is None and allowed == 1):
        return [work(item) for item in items]
    if budget is not None:
        return _map_within(budget, work, items)
    with closing(WorkerBudget(allowed)) as budget:
        return _map_within(budget, work, items)


def _map_within(
    budget: WorkerBudget, work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            for index in waiting:
                if budget.closed:  # the outermost map has ended in an error or Ctrl-C
                    raise CancelledError
                results[index] = work(items[index])
        finally:
            for _ in waiting:  # after an error, leave nothing for the others
                pass

    with _with_jobs(max(thread_count() // len(items), 1), budget):
        futures = [budget.submit(drain) for _ in range(min(budget.size, len(items)) - 1)]
        drain()
    for future in reversed(futures):  # the last are the least likely to have begun
        budget.cancel_or_wait(future)
    return [results[index] for index in range(len(items))]


def map_blocks(
    work: Callable[[int, int], Result], count: int, cost: float, max_size: int | None = None
) -> list[Result]:
    """Call `work(start, stop)` on blocks that cover `range(count)`; results come in order.

    `cost` is the rough time of one item in nanoseconds, and `max_size` limits a block's length.
    Small jobs run as one block on the calling thread.
    """
    total = count * cost
    if total < WORTH_A_THREAD and (max_size is None or count <= max_size):
        return [work(0, count)]
    threads, budget = thread_count(), _setting.get()[1]
    if budget is not None:  # the split ignores idleness, so that sums always round alike
        threads = max(threads, min(budget.size, int(total / MIN_STEALABLE_BLOCK)))
    blocks = max(total / MAX_BLOCK_TIME, count / max_size if max_size else 1, 1)
    size = max(-(-count // (threads * -int(-blocks // threads))), 1)
    return map_threads(lambda start: work(start, min(start + size, count)), range(0, count, size))
