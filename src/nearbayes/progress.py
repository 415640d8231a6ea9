"""Progress messages from long work. Nothing is shown unless a listener is set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def announce(step: str) -> None:
    """Tell the listener, if there is one, which step is starting."""
    if listener := _listener.get():
        listener(step)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Call `listener` with each step that is announced inside the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
