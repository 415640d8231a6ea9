"""From whatever holds the texts to a list of strings."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from nearbayes.cells.spellings import is_missing
from nearbayes.errors import InputError


def as_texts(documents: Any, decode: Callable[[Any], str] | None = None) -> list[str]:
    """A list, array, series, one-column frame or iterator as strings. A missing text is empty.

    Bytes are given to `decode`, and refused without it.
    """
    items = as_items(documents)
    if set(map(type, items)) <= {str}:
        return items
    return [_as_text(item, index, decode) for index, item in enumerate(items)]


def as_items(documents: Any) -> list[Any]:
    if type(documents) is list:
        return documents
    if isinstance(documents, str | bytes):
        raise InputError("Expected a list of texts, but got one string. Put it in a list: [text].")
    if not isinstance(documents, Iterable) or isinstance(documents, Mapping):
        raise InputError(f"Expected a list of texts, but got {type(documents).__name__}.")
    shape = getattr(documents, "shape", ())
    if len(shape) > 1:  # iterating over a frame would give its column names
        if shape[1:] != (1,) or hasattr(documents, "nnz"):
            raise InputError(f"Expected one column of texts, but got shape {shape}. Select one.")
        return np.asarray(documents)[:, 0].tolist()
    for method in ("to_list", "tolist", "to_pylist"):
        if hasattr(documents, method):
            return getattr(documents, method)()
    return list(documents)


def _as_text(item: Any, index: int, decode: Callable[[Any], str] | None) -> str:
    if isinstance(item, str):
        return item
    if is_missing(item):
        return ""
    if decode and isinstance(item, bytes):
        try:
            return decode(item)
        except UnicodeDecodeError as error:
            raise InputError(
                f"The text at index {index} is not {error.encoding}: {error.reason} at byte "
                f"{error.start}. Set encoding, or decode_error='replace'."
            ) from error
    raise InputError(f"The item at index {index} is not a text but {item!r:.40}. Pass strings.")
