"""A file's cells as they were written, before any is trimmed, joined or skipped."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from nearbayes.cells.spellings import as_written


class Numeral(str):
    """A JSON number, with the digits that it was written with."""


@dataclass(frozen=True)
class WrittenRows:
    frame: pl.DataFrame  # every row below the header
    is_record: np.ndarray  # False for empty rows, totals and repeats of the header
    header: Sequence[str] | None = None  # if the names as written may repeat or be empty

    @classmethod
    def of(cls, records: pl.DataFrame) -> Self:
        return cls(records, np.ones(records.height, bool))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        frame = pl.concat([part.texts() for part in parts], how="diagonal")
        return cls(frame, np.concatenate([part.is_record for part in parts]), parts[0].header)

    @property
    def names(self) -> list[str]:
        return list(self.header or self.frame.columns)

    def texts(self) -> pl.DataFrame:
        """The cells as text, and null for each empty one."""
        return pl.DataFrame([_texts(column).replace("", None) for column in self.frame])

    def with_column(self, cells: pl.Series) -> Self:
        """Add a column that has a cell for each of the first records."""
        rows = np.flatnonzero(self.is_record)[: len(cells)]
        column = pl.repeat(None, self.frame.height, dtype=pl.String, eager=True)
        column = column.scatter(rows, _texts(cells)).alias(f" {self.frame.width} ")
        return replace(self, frame=self.frame.hstack([column]), header=[*self.names, cells.name])

    def without(self, names: Sequence[str]) -> Self:
        kept = [index for index, name in enumerate(self.names) if name not in names]
        return replace(self, frame=self.frame[:, kept], header=[self.names[at] for at in kept])


def json_text(cell: Any) -> str:
    """A value as JSON. Unlike `json.dumps`, this keeps the digits of a `Numeral`."""
    if isinstance(cell, list):
        return f"[{', '.join(map(json_text, cell))}]"
    if isinstance(cell, dict):
        return f"{{{', '.join(f'{json_text(k)}: {json_text(v)}' for k, v in cell.items())}}}"
    return cell if isinstance(cell, Numeral) else json.dumps(cell, ensure_ascii=False, default=str)


def _texts(cells: pl.Series) -> pl.Series:
    kind = cells.dtype
    if kind.is_float():  # a workbook's whole numbers are floats too
        return cells.cast(pl.String).str.strip_suffix(".0")
    if kind.is_nested() or kind.is_temporal() or kind == pl.Binary:
        write: Any = (
            json_text if kind.is_nested() else as_written if kind == pl.Duration else _plain
        )
        texts = [None if cell is None else write(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells.cast(pl.String)


def _plain(cell: Any) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
