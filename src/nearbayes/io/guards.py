"""The apostrophe that makes a spreadsheet show a formula as text, and that reading removes."""

import polars as pl

from nearbayes.io.dialect import OwnApostrophes
from nearbayes.io.output import safe_cell


def guarded(text: str) -> str:
    """As `safe_cell`, but for a file that is read again: control characters stay as they are."""
    is_formula = text and not text[0].isalnum() and text[0] != "'" and safe_cell(text)[0] == "'"
    return f"'{text}" if is_formula else text


def unguarded(frame: pl.DataFrame, own: OwnApostrophes | None = None) -> pl.DataFrame:
    """The frame's cells without those apostrophes, except the ones that are a value's `own`."""
    starts = frame.select(pl.selectors.string().str.starts_with("'").any())
    changed = []
    for column in (frame[found.name] for found in starts if found[0]):
        doubtful = column.filter(column.str.starts_with("'")).unique()
        cells = list(filter(_is_guarded, doubtful))
        if cells and own:
            cells = [text for text, stays in zip(cells, own(cells), strict=True) if not stays]
        changed.append(column.replace(cells, [text[1:] for text in cells]) if cells else column)
    return frame.with_columns(changed) if changed else frame


def _is_guarded(text: str) -> bool:
    is_quoted = text[-1] == "'" and text.count("'") == 2  # '-5', as ARFF tools write it
    return not is_quoted and guarded(text[1:]) == text
