"""Columns from cells that each have a type of their own, as in workbooks and JSON."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

from nearbayes.cells.spellings import as_written

_TIMES = {date, datetime, time, timedelta}
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def typed_column(name: str, cells: Sequence[Any], decimal: str | None) -> pl.Series:
    """A column of the cells' common type, or else of text in which numbers keep every digit.

    Such numbers are written with the `decimal` mark, as the column's own texts should be.
    """
    types = set(map(type, cells)) - {type(None)}
    if str in types and types & _TIMES:  # a dash among times stands for no value
        cells = [None if type(c) is str and not re.search(r"\w", c) else c for c in cells]
        types = set(map(type, cells)) - {type(None)}
    if types == {int, float}:
        return pl.Series(name, cells, pl.Float64)
    if types == {date, datetime}:
        return pl.Series(name, cells, strict=False)
    if len(types) == 1:
        with suppress(OverflowError, TypeError, UnicodeError, pl.exceptions.PolarsError):
            return pl.Series(name, cells, strict=list not in types)
    return pl.Series(name, [_as_text(cell, decimal) for cell in cells], pl.String)


def _as_text(cell: Any, decimal: str | None) -> str | None:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        text += "0" * bool(_THREE_DECIMALS.fullmatch(text))  # 1.101 could be read as 1101
        return text.replace(".", decimal or ".")
    if isinstance(cell, timedelta):
        return as_written(cell)
    return None if cell is None else str(cell)
