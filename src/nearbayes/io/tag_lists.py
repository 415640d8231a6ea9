"""A label column that holds several tags a row."""

import ast
import json
from contextlib import suppress
from typing import Any

import numpy as np

from nearbayes.cells.spellings import as_written, find_name
from nearbayes.cells.values import NO_TAGS
from nearbayes.errors import InputError
from nearbayes.io.table import Table

DEFAULT_SEPARATOR = ";"
_BOOLEANS = "false", "true", "False", "True"


class ListColumnError(InputError):
    """The labels of `table` are lists, where one class a row was expected."""

    def __init__(self, table: Table) -> None:
        super().__init__(f"{table.source}: {table.label!r} holds lists. {NO_TAGS}")


def find_tag_column(table: Table) -> str | None:
    """The column whose name says that it holds the tags."""
    found = (find_name(name, table.frame.columns) for name in ("label", "labels", "tags"))
    return next(filter(None, found), None)


def read_tag_lists(table: Table, separator: str) -> np.ndarray:
    """An array with a list of tags for each row. An empty cell is a row that has none."""
    assert table.label is not None
    rows = [_tags(cell, separator) for cell in table.frame[table.label].to_list()]
    if are_indicators(rows, ("0", "1", *_BOOLEANS)):
        rows = [
            [str(at) for at, cell in enumerate(row) if cell.lower() in ("1", "true")]
            for row in rows
        ]
    return np.fromiter(rows, object, len(rows))


def join_tags(tags: list[Any], separator: str) -> str:
    """A JSON list if a tag holds the separator, so that the cell reads back as the same tags."""
    names = list(map(str, tags))
    if any(separator in name for name in names):
        return json.dumps(names, ensure_ascii=False)
    return separator.join(names)


def _tags(cell: Any, separator: str) -> list[str]:
    if isinstance(cell, str):
        cell = _written_list(cell.strip()) or cell.split(separator)
    items = cell if isinstance(cell, list | tuple | set) else [cell]
    if any(isinstance(item, list | dict) for item in items):
        raise InputError(f"The tags {cell!r:.60} are nested. Give one flat list for each row.")
    return [tag for item in items if (tag := as_written(item).strip())]


def are_indicators(rows: list[list[Any]], marks: tuple[Any, ...] = (0, 1)) -> bool:
    """Whether these are equally long lists of several zeros and ones, and so name no tags."""
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    return all(np.isscalar(cell) and cell in marks for row in rows for cell in row)


def _written_list(text: str) -> Any:
    """The list in a text such as "['a', 'b']", as JSON and pandas write them; or else None."""
    if text[:1] + text[-1:] in ("[]", "()", "{}"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(found := parse(text), list | tuple | set):
                    return found or [""]
    return None
