"""CSV that is safe to open in a spreadsheet or to print to a terminal."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np

from nearbayes.cells.spellings import visible

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"\s*[+-]((\d[\d.,]*|\.\d+)([eE][+-]?\d+)?%?)?\s*")
_NO_CURRENCY = str.maketrans("", "", "$€£¥\xa0\u202f")  # nor the spaces between thousands
_FEW_ROWS = 100  # for so few, importing Polars would take longer than writing them


def safe_cell(text: str) -> str:
    """A leading apostrophe makes a spreadsheet show a formula as text. Numbers stay numbers."""
    if text[:1].isalnum() and text.isprintable():
        return text
    is_formula = _FORMULA.match(text) and not _HARMLESS.fullmatch(text.translate(_NO_CURRENCY))
    guard = "'" if is_formula else ""
    return guard + visible(text, keep="\t\r\n")


def write_rows(stream: BinaryIO, columns: Sequence[Sequence[str] | np.ndarray]) -> None:
    """Append UTF-8 rows. Each column is a list of strings or an array of probabilities."""
    cells = [_prepared(column) for column in columns]
    if len(cells[0]) <= _FEW_ROWS:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(zip(*cells, strict=True))
        stream.write(text.getvalue().encode(errors="replace"))
        return
    import polars as pl

    content = io.BytesIO()  # Polars would turn a closed pipe into an error of its own
    frame = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
    frame.write_csv(content, include_header=False)
    stream.write(content.getbuffer())


def _prepared(column: Sequence[str] | np.ndarray) -> list[str | None] | np.ndarray:
    if isinstance(column, np.ndarray):
        return column.astype(np.float32)  # seven digits, however small the value
    safe = {text: safe_cell(text) or None for text in set(column)}
    return list(map(safe.__getitem__, column))


def write_header(
    stream: BinaryIO,
    kept: Iterable[str],
    classes: Iterable[object],
    n_reasons: int = 0,
    n_similar: int = 0,
) -> None:
    """Name the kept columns, the prediction, these classes' scores, reasons and similar rows."""
    names = ["prediction", "confidence", *(f"p_{label}" for label in classes)]
    names += [f"reason_{number + 1}" for number in range(n_reasons)]
    names += [f"similar_{number + 1}" for number in range(n_similar)]
    header = [f"input_{name}" if name in names else name for name in kept] + names
    write_rows(stream, [[name] for name in header])
