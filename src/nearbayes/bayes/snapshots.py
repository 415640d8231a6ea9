"""Let threads share an estimator while it learns.

Learning never changes an estimator's `__dict__`. It fills a new one and swaps that in, so the
classes, the counts and the column names change as one value.
"""

from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, TypeVar, cast

Estimator = TypeVar("Estimator")
Method = TypeVar("Method", bound=Callable[..., Any])

_SWAP = Lock()


def snapshot(estimator: Estimator) -> Estimator:
    """The estimator as it is now, for reading only. Later learning does not affect it."""
    frozen = object.__new__(type(estimator))
    frozen.__dict__ = estimator.__dict__
    return frozen


def atomic(learn: Method) -> Method:
    """Run a method on a copy of the estimator, and adopt that copy's state if it succeeds.

    If another thread has learnt in the meantime, the method runs again, so no rows are lost.
    """

    @wraps(learn)
    def swap_in(self: Any, *arguments: Any, **named: Any) -> Any:
        while True:
            draft = snapshot(self)
            before, draft.__dict__ = draft.__dict__, draft.__dict__.copy()
            learn(draft, *arguments, **named)
            with _SWAP:
                if self.__dict__ is before:
                    self.__dict__ = draft.__dict__
                    return self

    return cast(Method, swap_in)
