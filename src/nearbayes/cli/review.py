"""`diagnose -o`: the user's file again, with suggested labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearbayes.cells.numbers import decimal_mark
from nearbayes.cells.spellings import listed
from nearbayes.cli.inputs import DataFile, is_pipe
from nearbayes.cli.paths import check_outputs
from nearbayes.insight.findings import Diagnosis, counted
from nearbayes.insight.review import check_name, write_review
from nearbayes.io.dialect import Dialect
from nearbayes.io.table import Table


class ReviewedFile(DataFile):
    """A data file that keeps its cells as they were written, to copy them to `output`."""

    _table: Table

    def __init__(self, data: DataFile, output: str) -> None:
        super().__init__(data.path, data.reading, data.labelling)
        check_outputs({"a review": output}, self.paths)
        check_name(output)
        self.output = output

    def labelled(self, *arguments: Any, **options: Any) -> Iterator[tuple[Table, np.ndarray]]:
        for table, y in super().labelled(*arguments, **options):
            self._table = table
            yield table, y

    def _dialect(self, model: Any) -> Dialect:
        return replace(super()._dialect(model), keeps_written=True)

    def write(self, diagnosis: Diagnosis) -> str:
        """Write the review, and return what to tell the user."""
        table, rows = self._table, self._table.written
        assert rows is not None and table.label is not None
        suggested, suspicion = diagnosis.suggested_labels, diagnosis.suspicion
        if table.vectors is not None:  # a matrix does not count the rows that were skipped
            suggested, suspicion = np.full(table.rows[-1], None), np.full(table.rows[-1], np.nan)
            suggested[table.rows - 1] = diagnosis.suggested_labels
            suspicion[table.rows - 1] = diagnosis.suspicion
        write_review(self.output, rows, table.label, suggested, suspicion, self._modified())
        options = [f"--ignore {listed([name])}" for name in table.aside if name != "file"]
        texts = table.frame.select(pl.selectors.string())
        if table.decimal == "," and decimal_mark(texts, ",") != ",":
            options.append("--decimal ,")
        advice = f" To train on it, add {' '.join(options)}." * bool(options)
        suggestions = counted(len(diagnosis.suspect_rows), "suggested label")
        return f"Wrote {self.output}: {counted(rows.frame.height, 'row')}, {suggestions}.{advice}"

    def _modified(self) -> float:
        """When the data last changed. Moving a folder's text changes its class's folder."""
        given = [Path(path) for path in self.paths if path and not is_pipe(path)]
        paths = [path for top in given for path in (top, *top.glob("*/"))]
        return max((path.stat().st_mtime for path in paths), default=0.0)
