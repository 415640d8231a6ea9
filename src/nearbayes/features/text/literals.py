"""Terms that are numbers or tuples, as a user's analyzer may return.

A vocabulary holds only strings, so such a term is held as a marker followed by its `repr`.
"""

from ast import literal_eval
from numbers import Integral, Real
from typing import Any

from nearbayes.errors import InputError

MARKER = "\ufdd0"  # a noncharacter, which Unicode reserves for a program's internal use


def as_string(term: Any) -> str:
    return term if isinstance(term, str) else MARKER + repr(_plain(term))


def as_term(string: str) -> Any:
    return literal_eval(string[1:]) if string.startswith(MARKER) else string


def _plain(term: Any) -> Any:
    """The term in built-in types, so that equal terms, such as 1 and 1.0, have one `repr`."""
    if isinstance(term, tuple):
        return tuple(map(_plain, term))
    if isinstance(term, str):
        return str(term)
    if isinstance(term, Integral):
        return int(term)
    if isinstance(term, Real) and abs(number := float(term)) < float("inf"):
        return int(number) if number.is_integer() else number
    raise InputError(
        "The terms of a vocabulary, a tokenizer or an analyzer must be strings, finite numbers "
        f"or tuples of these, not {term!r:.40}."
    )
