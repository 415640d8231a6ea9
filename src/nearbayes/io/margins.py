"""What spreadsheets leave around data: padding, nameless columns, and rows that are no records."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from nearbayes.io.dialect import Dialect
from nearbayes.io.header import Header
from nearbayes.io.records import Records, Rows, SkippedRows
from nearbayes.io.table import Chunk
from nearbayes.io.written import WrittenRows


def stripped(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame without spaces around its texts, and with null for each empty one."""
    text = pl.selectors.string().str.strip_chars()
    return frame.with_columns(pl.when(text != "").then(text))


class Margins:
    """Turns `stripped` frames into chunks without margins, whose columns have names.

    The first frame decides which nameless columns at the end hold data.
    """

    def __init__(
        self,
        header: Header,
        dialect: Dialect,
        first: pl.DataFrame,
        separator: str,
        decimal: str | None,
        skipped: SkippedRows,
    ) -> None:
        self._header, self._separator, self._decimal = header, separator, decimal
        self._skipped, self.notes = skipped, list(header.notes)
        self._blocks: list[Rows] | None = [] if dialect.keeps_written else None
        self._width, min_width = first.width, max(header.last_named, 1)
        max_strays = first.height / 10 if header.named else 0
        while self._width > min_width and first.to_series(self._width - 1).count() <= max_strays:
            self._width -= 1
        last = first.to_series(self._width - 1)
        self._ends_in_prose = last.dtype == pl.String and (
            (last.str.count_matches(" ") >= 3).sum() > len(last) / 2
        )
        self.records = Records(header, dialect, self._without_extra_columns(first), skipped)

    def chunks(self, rows: Rows) -> Iterator[Chunk]:
        """Take a block of rows, and give the records that are ready."""
        if self._blocks is not None:
            self._blocks.append(rows)
        for frame in self.records.add(Rows(self._without_extra_columns(rows.frame), rows.lines)):
            yield self._header.chunk(frame, self._decimal, self.notes)

    def last_chunks(self, name: str) -> Iterator[Chunk]:
        """The remaining records, with the notes on all the rows of `name` that were skipped."""
        for frame in self.records.last():
            notes = [*self.notes, *self._skipped.notes(name)]
            yield replace(self._header.chunk(frame, self._decimal, notes), written=self._written())

    def _written(self) -> WrittenRows | None:
        if not self._blocks:
            return None
        frame = pl.concat(rows.written for rows in self._blocks if rows.written is not None)
        lines = np.concatenate([rows.lines for rows in self._blocks])
        is_record = ~np.isin(lines, np.concatenate([lines[:0], *self._skipped.lines]))
        header = self._header
        return WrittenRows(frame, is_record, header.cells if header.named else header.names)

    def _without_extra_columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = frame.get_columns()
        kept, extra = columns[: self._width], columns[self._width :]
        if any(column.count() for column in extra):
            last = self._header.names[self._width - 1]
            if self._ends_in_prose:
                glue = f"{self._separator} ".lstrip() or " "  # the cells have lost their spaces
                joined = pl.concat_str(pl.all(), separator=glue, ignore_nulls=True)
                kept[-1] = pl.DataFrame([kept[-1], *extra]).select(joined.replace("", None))[:, 0]
                note = f"Some texts of {last!r} spill into nameless columns; joined them."
            else:
                note = f"Left out stray cells in the nameless columns after {last!r}."
            self.notes += [note] * (note not in self.notes)
        return pl.DataFrame(kept)
