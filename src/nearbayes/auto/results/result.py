"""Results turn into JSON, and show themselves in a notebook."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from typing import Any

import numpy as np

Section = tuple[str, Sequence[str], Iterable[Sequence[Any]]]  # caption, headings, rows


def to_json(value: Any) -> Any:
    """The same value in JSON's types. What JSON cannot write becomes None or a string."""
    if is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        return to_json(value.tolist())
    if hasattr(value, "tocoo"):  # a sparse matrix
        cells = value.tocoo()
        return to_json({"shape": cells.shape, "cells": np.c_[cells.row, cells.col, cells.data]})
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_text(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else str(value)


def _cell(tag: str, value: Any) -> str:
    text = "".join(c if c.isprintable() or c > "\x9f" else repr(c)[1:-1] for c in _text(value))
    # MathJax reads dollars after entities are decoded, so each needs an element of its own.
    text = escape(text).replace("$", "<span>$</span>")
    side = "right" if isinstance(value, int | float) else "start"
    return f'<{tag} dir="auto" style="text-align:{side}">{text}</{tag}>'


class Result:
    """A dataclass that converts to JSON, and shows itself as tables in a notebook."""

    def to_dict(self) -> dict[str, Any]:
        """Convert the result for JSON.

        Returns
        -------
        dict
            The result's attributes, as dicts, lists, strings, numbers and None.
        """
        return to_json(self)

    def _sections(self) -> Iterable[Section]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        tables = []
        for caption, headings, rows in self._sections():
            body = "".join(f"<tr>{''.join(_cell('td', v) for v in row)}</tr>" for row in rows)
            head = "".join(_cell("th", heading) for heading in headings)
            if body:
                tables.append(
                    f"<table>{_cell('caption', caption)}"
                    f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
                )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables)}</div>'
