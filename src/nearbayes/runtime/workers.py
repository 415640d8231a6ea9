"""A fixed number of threads, shared by one map and all the maps inside it."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from threading import Lock

from nearbayes.runtime.forks import at_fork


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4 * (os.cpu_count() or 1), "nearbayes")  # some only wait for others


at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


class WorkerBudget:
    """At most `size` threads work at a time, including the one that made the budget."""

    def __init__(self, size: int) -> None:
        self.size, self._idle, self._lock = size, size - 1, Lock()
        # The pool gets no job to hold, or the job's arrays would outlive the map.
        self._jobs: dict[Future, Callable[[], None]] = {}
        self._waiting: list[Future] = []
        self._awaited: set[Future] = set()
        self.closed = False

    def close(self) -> None:
        self.closed = True

    def submit(self, job: Callable[[], None]) -> Future:
        """Run the job when a thread is idle, unless `cancel_or_wait` cancels it first."""
        future: Future = Future()
        with self._lock:
            self._jobs[future] = partial(copy_context().run, job)
            self._waiting.append(future)
            self._start(freed=0)
        return future

    def cancel_or_wait(self, future: Future) -> None:
        """Cancel the job if it has not started, or else wait for it.

        A blocked caller releases its worker slot, and takes over the job's slot when the job ends.
        It must never queue for a slot, since it may hold a lock that the other threads need.
        """
        with self._lock:
            if future.cancel():
                del self._jobs[future]
                if future in self._waiting:
                    self._waiting.remove(future)
                return
            if not future.done():
                self._awaited.add(future)
                self._start(freed=1)
        if (failure := future.result()) is not None:
            raise failure

    def _start(self, freed: int) -> None:
        self._idle += freed
        while self._idle and self._waiting:
            _pool().submit(self._run, self._waiting.pop(0))  # the outermost, so the largest
            self._idle -= 1

    def _run(self, future: Future) -> None:
        wanted, failure = future.set_running_or_notify_cancel(), None
        try:
            if wanted:
                self._jobs.pop(future)()
        except BaseException as error:
            failure = error
        with self._lock:
            if wanted:
                future.set_result(failure)
            self._start(freed=future not in self._awaited)
            self._awaited.discard(future)
