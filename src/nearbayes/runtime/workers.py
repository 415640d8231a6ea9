"""A fixed number of threads, shared by one map and all the maps inside it."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from threading import Lock


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4 * (os.cpu_count() or 1), "nearbayes")  # some only wait for others


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


class WorkerBudget:
    """At most `size` threads work at a time, the one that made the crew among them."""

    def __init__(self, size: int) -> None:
        self.size, self._idle, self._lock = size, size - 1, Lock()
        # The pool gets no job to hold, or the job's arrays would outlive the map.
        self._jobs: dict[Future, Callable[[], None]] = {}
        self._waiting: list[Future] = []
        self._awaited: set[Future] = set()
        self.closed = False

    def close(self) -> None:
        self.closed = True

    def offer(self, job: Callable[[], None]) -> Future:
        """Run the job when a thread is idle, unless it is settled before."""
        offer: Future = Future()
        with self._lock:
            self._jobs[offer] = partial(copy_context().run, job)
            self._waiting.append(offer)
            self._start(freed=0)
        return offer

    def settle(self, offer: Future) -> None:
        """Withdraw the job or wait for it. A caller that waits lends out its place, and then gets
        the job's. It must never queue for one: it may hold a lock that the others need."""
        with self._lock:
            if offer.cancel():
                del self._jobs[offer]
                if offer in self._waiting:
                    self._waiting.remove(offer)
                return
            if not offer.done():
                self._awaited.add(offer)
                self._start(freed=1)
        if (failure := offer.result()) is not None:
            raise failure

    def _start(self, freed: int) -> None:
        self._idle += freed
        while self._idle and self._waiting:
            _pool().submit(self._run, self._waiting.pop(0))  # the outermost, so the largest
            self._idle -= 1

    def _run(self, offer: Future) -> None:
        wanted, failure = offer.set_running_or_notify_cancel(), None
        try:
            if wanted:
                self._jobs.pop(offer)()
        except BaseException as error:
            failure = error
        with self._lock:
            if wanted:
                offer.set_result(failure)
            self._start(freed=offer not in self._awaited)
            self._awaited.discard(offer)
