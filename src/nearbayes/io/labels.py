"""The label column: which it is, and one spelling for each class."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearbayes.cells.spellings import as_written, find_name, key_of, listed
from nearbayes.cells.values import ClassMatcher, label_notes, value_key
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.limits import MAX_CLASSES
from nearbayes.io.streams import open_bytes
from nearbayes.io.table import Table
from nearbayes.io.tables import read_table
from nearbayes.io.tag_lists import ListColumnError

# The first name that a file has wins: beside a label, a category is a feature.
LABEL_NAMES = ("label", "labels", "target", "class", "outcome", "intent", "sentiment", "category")


def find_label(table: Table) -> str:
    names = table.frame.columns
    for wanted in LABEL_NAMES:
        if name := find_name(wanted, names):
            return name
    if (name := find_name("tags", names)) and table.frame[name].dtype.is_nested():
        return name
    head = table.frame.head(5000)
    ends = list(dict.fromkeys(names[:50] + names[-50:]))
    distinct = {name: head[name].alias("cell").n_unique() for name in ends}
    likely = [name for name in ends if 2 <= distinct[name] <= max(head.height // 5, 2)]
    if not table.named and len(likely) == 1:
        return likely[0]
    if table.has_header and any(
        (head[name].alias("cell") == name).any() for name in likely if head[name].dtype == pl.String
    ):
        raise InputError(
            f"{table.source} starts with data, not with column names. Add --no-header, or name "
            "the column to predict with --label."
        )
    likely.sort(key=lambda name: (name not in (names[0], names[-1]), distinct[name]))
    raise InputError(
        f"{table.source} has no column named label, class or target. Say which to predict with "
        f"--label; the likely columns are {listed(likely or names, 5)}."
    )


def _read_label_file(path: str, encoding: str | None) -> pl.Series:
    """A 1-D .npy, or one label on each line, or a table with a label column."""
    with open_bytes(path) as stream:
        if path != "-" and stream.peek(6).startswith(b"\x93NUMPY"):
            try:
                return pl.Series(list(map(as_written, np.load(stream).ravel().tolist())))
            except ValueError as error:
                raise InputError(
                    f"{path} holds Python objects. Save strings or numbers."
                ) from error
    table = read_table(path, Dialect(encoding, None, expected=LABEL_NAMES, only_text="label"))
    if table.frame.width > 1:
        return table.frame[find_label(table)]
    return table.frame.to_series()


def with_label_file(tables: Iterable[Table], path: str, encoding: str | None) -> Iterator[Table]:
    """The tables, each with its share of the file's labels as its label column."""
    labels = _read_label_file(path, encoding)
    rows, source = 0, ""
    for table in tables:
        rows, source = rows + len(table), table.source
        if rows <= len(labels):
            name = "label" if "label" not in table.frame.columns else "label from file"
            column = labels[rows - len(table) : rows].alias(name)
            written = table.written and table.written.with_column(column)
            yield replace(table, frame=table.frame.hstack([column]), label=name, written=written)
    if rows != len(labels):
        raise InputError(
            f"{path} has {len(labels):,} labels, but {source} has {rows:,} rows. Give one for "
            "each row, with no header or the header 'label'."
        )


def written_labels(table: Table) -> np.ndarray:
    """Each row's label as it is spelt, or None. A fit on all the rows merges the spellings."""
    cells = _label_texts(table)
    spellings = cells.unique().to_list()
    if len(spellings) > MAX_CLASSES:
        _check_class_count(table, len(set(map(value_key, spellings)) - {""}))
    return _looked_up(cells, {one: one.strip() if key_of(one) else None for one in spellings})


class Labels:
    """Reads a file's labels batch by batch, as the given classes where they match."""

    def __init__(self, classes: Iterable[Any] = ()) -> None:
        self._matcher = ClassMatcher(classes)
        self._seen: set[Any] = set()
        self.skipped = 0

    def split(self, table: Table) -> tuple[Table, np.ndarray]:
        """The rows that have a label, and their labels."""
        cells = _label_texts(table)
        counts = dict(cells.value_counts().iter_rows())
        classes = self._matcher.match(counts)
        self._seen.update(classes.values())
        _check_class_count(table, len(self._seen))
        if len(classes) < len(counts):
            labelled = cells.is_in(list(classes))
            self.skipped += int((~labelled).sum())
            table, cells = table.take(labelled.to_numpy()), cells.filter(labelled)
        return table, _looked_up(cells, classes)

    @property
    def notes(self) -> list[str]:
        return label_notes(self.skipped, self._matcher.merged)


def _label_texts(table: Table) -> pl.Series:
    assert table.label is not None
    cells = table.frame[table.label].alias("label")
    if cells.dtype.is_nested():
        raise ListColumnError(table)
    if cells.dtype.is_float() or cells.dtype.is_temporal() or cells.dtype == pl.Binary:
        cells = pl.Series("label", map(as_written, cells.to_list()), pl.String)
    return cells.cast(pl.String).fill_null("")


def _looked_up(cells: pl.Series, labels: dict[str, Any]) -> np.ndarray:
    codes = cells.cast(pl.Enum(list(labels))).to_physical().to_numpy()
    # Fixed-width strings are quick to sort, but every row pays for the longest.
    short = all(len(str(label)) <= 16 for label in labels.values())
    return np.array(list(labels.values()), None if short else object)[codes]


def _check_class_count(table: Table, count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{table.source}: {table.label!r} has over {MAX_CLASSES:,} different values, the "
            "limit for classes. Is it a quantity, or the wrong column? Choose with --label."
        )
