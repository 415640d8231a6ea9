"""The apostrophe that makes a spreadsheet show a formula as text, and that reading removes."""

import polars as pl

from nearbayes.io.output import safe_cell


def guarded(text: str) -> str:
    """As `safe_cell`, but for a file that is read again: control characters stay as they are."""
    is_formula = text and not text[0].isalnum() and text[0] != "'" and safe_cell(text)[0] == "'"
    return f"'{text}" if is_formula else text


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame's cells without those apostrophes."""
    starts = frame.select(pl.selectors.string().str.starts_with("'").any())
    changed = []
    for column in (frame[found.name] for found in starts if found[0]):
        doubtful = column.filter(column.str.starts_with("'")).unique()
        # In '-5', as ARFF tools write it, the apostrophes are a pair of quotes.
        cells = [text for text in doubtful if text[-1] != "'" and guarded(text[1:]) == text]
        changed.append(column.replace(cells, [text[1:] for text in cells]) if cells else column)
    return frame.with_columns(changed) if changed else frame
