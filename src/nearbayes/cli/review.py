"""`diagnose -o`: the user's file again, with suggested labels."""

import shlex
from pathlib import Path

import polars as pl

from nearbayes.cells.numbers import decimal_mark
from nearbayes.cells.spellings import counted, listed
from nearbayes.cli.inputs import DataFile, is_pipe
from nearbayes.insight.findings import Diagnosis
from nearbayes.insight.review import write_review
from nearbayes.io.table import Table


def write(output: str, data: DataFile, table: Table, diagnosis: Diagnosis) -> str:
    """Write the review, and return what to tell the user."""
    rows, suggested = table.written, diagnosis.suggested_labels
    assert rows is not None and table.label is not None
    write_review(output, rows, table.label, suggested, diagnosis.suspicion, _modified(data))

    ignored = [f"--ignore {listed([name])}" for name in table.aside if name != "file"]
    texts = table.frame.select(pl.selectors.string())
    decimal = ["--decimal ,"] if table.decimal == "," and decimal_mark(texts, ",") != "," else []
    update = " ".join(["nearbayes update MODEL", shlex.quote(output), "--correct", *decimal])
    options = f" (add {' '.join(ignored + decimal)})" if ignored or decimal else ""
    advice = f"Mend its column {table.label!r}. Then train on it{options}, or run: {update}"
    if table.vectors is not None:  # the review of a wide matrix lacks its values
        advice = f"Mend the labels in {data.name}."
    suggestions = counted(len(diagnosis.suspect_rows), "suggested label")
    return f"Wrote {output}: {counted(rows.frame.height, 'row')}, {suggestions}. {advice}"


def _modified(data: DataFile) -> float:
    """When the data last changed. Moving a folder's text changes its class's folder."""
    given = [Path(path) for path in data.paths if path and not is_pipe(path)]
    paths = [path for top in given for path in (top, *top.glob("*/"))]
    return max((path.stat().st_mtime for path in paths), default=0.0)
