"""Keep working after `os.fork`, which copies every lock but only the calling thread."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

Result = TypeVar("Result")


def at_fork(**hooks: Callable[[], Any]) -> None:
    """`os.register_at_fork`, on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def call_openmp(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call code that starts OpenMP threads, from a thread that ends with the call.

    GNU OpenMP keeps a team of workers for each calling thread. A thread that had a team before a
    fork waits in the child for workers that no longer exist. A new thread gets a new team.
    """
    with ThreadPoolExecutor(1, "nearbayes-openmp") as thread:
        return thread.submit(copy_context().run, function, *arguments).result()


class cached_property(functools.cached_property[Result]):
    """Without the lock that Python 3.11 shares among all instances, and a fork may leave held."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))
