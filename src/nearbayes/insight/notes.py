"""Keep Python's warnings out of the terminal while a diagnosis or a report is made."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def warnings_as_notes() -> Iterator[list[str]]:
    """Yield a list that on exit holds each distinct `UserWarning`. Other warnings are dropped."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("always", UserWarning)
        yield notes
    notes += dict.fromkeys(str(warning.message) for warning in caught)
