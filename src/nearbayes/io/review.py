"""The review: a user's rows as CSV, with a suggested label and a suspicion for each."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import polars as pl

from nearbayes.io.dialect import OwnApostrophes
from nearbayes.io.guards import guarded, unguarded
from nearbayes.io.review_columns import COLUMNS, KEPT, SUGGESTED, SUSPICION, is_review
from nearbayes.io.written import WrittenRows

_BLOCK_ROWS = 100_000


def reviewed(
    rows: WrittenRows, suggested: Sequence[str | None], suspicion: np.ndarray, label: str | None
) -> WrittenRows:
    """The rows with the two columns, in place of an earlier review's unless one is the label."""
    if is_review(rows.names) and label not in COLUMNS:
        rows = rows.without(COLUMNS)
    names = rows.names
    for index, name in enumerate(names):
        if name in COLUMNS:
            while name in names:
                name = KEPT + name
            names[index] = name
    rows = replace(rows, header=names).with_column(pl.Series(SUGGESTED, suggested, pl.String))
    return rows.with_column(pl.Series(SUSPICION, suspicion.round(6), nan_to_null=True))


def write_csv(stream: BinaryIO, rows: WrittenRows) -> None:
    """UTF-8 with commas. An apostrophe before a formula is the only change to a cell."""
    cells = rows.texts()
    header = pl.DataFrame([[name or None for name in rows.names]], cells.schema, orient="row")
    for block in header, *cells.iter_slices(_BLOCK_ROWS):
        content = io.BytesIO()  # Polars would turn a full disk into an error of its own
        pl.DataFrame(list(map(_guarded, block))).write_csv(content, include_header=False)
        stream.write(content.getbuffer())


def restored(frame: pl.DataFrame, own: OwnApostrophes | None) -> pl.DataFrame:
    """The cells and names without the apostrophes that nearbayes writes before formulas."""
    names = unguarded(pl.Series(frame.columns).to_frame()).to_series()
    distinct = names.to_list() if names.is_unique().all() else None
    return pl.DataFrame(unguarded(frame, own).get_columns(), distinct)


def _guarded(cells: pl.Series) -> pl.Series:
    numeric = cells.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    doubtful = cells.filter(cells.str.contains(r"^\W") & ~numeric).unique()
    return cells.replace(doubtful, list(map(guarded, doubtful))) if len(doubtful) else cells
