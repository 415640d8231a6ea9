"""Write a diagnosis beside its rows, as a file in which to mend the labels."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearbayes.cells.spellings import as_written
from nearbayes.errors import InputError
from nearbayes.features.columns.cells import as_cells
from nearbayes.features.columns.source import as_source
from nearbayes.io import review
from nearbayes.io.written import WrittenRows
from nearbayes.storage.atomic import FilePath, check_replaceable, replacing

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".tsv", ".gz", ".nbm")


def check_name(path: FilePath) -> None:
    if Path(path).suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"A review is a CSV file, which {path} would hide. End its name in .csv.")


def rows_of(X: Any, y: Any, n_rows: int) -> tuple[WrittenRows, str]:
    """The cells of X and y, and the name of the labels' column."""
    source, labels = as_source(X).flattened(), as_cells(np.asarray(y, object).ravel()).texts()
    if not source.rows == len(labels) == n_rows:
        raise InputError(
            f"The diagnosis is of {n_rows:,} rows, but there are {source.rows:,} rows and "
            f"{len(labels):,} labels. Give the X and y that were diagnosed."
        )
    names = ["row"] if hasattr(X, "tocsr") else list(source.names)
    columns: Any = [map(str, range(1, n_rows + 1))]
    if not hasattr(X, "tocsr"):
        columns = [source.cells(index).texts() for index in range(len(names))]
    columns, label = list(map(list, columns)), str(getattr(y, "name", None) or "label")
    if label not in names or columns[names.index(label)] != list(labels):
        label += " from y" * (label in names)
        names, columns = [*names, label], [*columns, labels]
    frame = pl.DataFrame({str(at): pl.Series(c, dtype=pl.String) for at, c in enumerate(columns)})
    return WrittenRows(frame, np.ones(n_rows, bool), names), label


def write_review(
    path: FilePath,
    rows: WrittenRows,
    label: str,
    suggested: np.ndarray,
    suspicion: np.ndarray,
    modified: float = 0.0,
) -> None:
    """`modified` is when the rows last changed, if they come from a file."""
    check_name(path)
    check_replaceable(path, "a review")
    spellings = [None if one is None else as_written(one) for one in suggested]
    rows = review.reviewed(rows, spellings, suspicion, label)
    if Path(path).is_file() and Path(path).stat().st_mtime > modified:
        _check_unedited(path, rows, label)
    with replacing(path, private=True) as stream:
        review.write_csv(stream, rows)


def _check_unedited(path: FilePath, rows: WrittenRows, label: str) -> None:
    """A review that is newer than its data, and has other labels, holds someone's corrections."""
    if label not in rows.names:
        return
    labels = rows.frame[:, rows.names.index(label)]
    new = WrittenRows.of(labels.to_frame()).texts().to_series().fill_null("")
    csv.field_size_limit(max(csv.field_size_limit(), Path(path).stat().st_size))
    with Path(path).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        old = [row.get(label) or "" for row in csv.DictReader(file)]
    if old and [cell.lstrip("'") for cell in old] != new.str.strip_chars_start("'").to_list():
        raise InputError(
            f"{path} is a review with other labels than these rows have, which may be your "
            "corrections. Choose another name, or delete it first."
        )
