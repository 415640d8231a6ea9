"""The command that serves the labelling page."""

import gc
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.options import Options
from nearbayes.cells.spellings import find_name
from nearbayes.cli.inputs import DataFile
from nearbayes.cli.learning import errors_naming, set_file_parameters
from nearbayes.cli.options import ColumnOptions
from nearbayes.cli.paths import check_outputs
from nearbayes.cli.terminal import progress, say, say_notes
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.labels import LABEL_NAMES, with_label_file
from nearbayes.io.table import Table
from nearbayes.io.tag_lists import ListColumnError
from nearbayes.server.listening import listen, run


class FileToLabel(DataFile):
    """Its label column may be absent, and it may be a plain list of texts."""

    def table(self) -> Table:
        """All the rows, with a label column, which is blank if the file has none."""
        (table,) = self.tables(whole=True)
        if table.vectors is not None or table.matrix() is not None:
            raise InputError(
                f"{self.name} holds vectors, which a person cannot read. Give texts or a table, or "
                "use AutoClassifier.to_label in Python."
            )
        if self.labelling.labels is not None:
            (table,) = with_label_file([table], self.labelling.labels, self.reading.encoding)
        names, wanted = table.frame.columns, self.labelling.label
        if wanted is None:
            found = (find_name(name, names) for name in LABEL_NAMES)
            label = table.label or next(filter(None, found), "label")
        else:
            label = (
                table.column(wanted) if wanted.isdecimal() else find_name(wanted, names) or wanted
            )
        if label not in names:
            table = replace(table, frame=table.frame.with_columns(pl.lit("").alias(label)))
            if wanted is not None:
                self.notes.append(f"{self.name} has no column {label!r}, so it is a new one.")
        table = replace(table, label=label)
        if table.frame[label].dtype.is_nested():
            raise InputError(str(ListColumnError(table)))
        if table.frame.width < 2:
            raise InputError(f"{self.name} has only labels. Give the rows that they are for.")
        return table

    def _dialect(self, model: BaseAutoClassifier | None) -> Dialect:
        expected = "text", self.labelling.label or "label"
        expected_names = tuple(name for name in expected if not name.isdecimal())
        dialect = super()._dialect(model)
        return replace(dialect, expected=expected_names, only_text="text")


def label(
    data: FileToLabel,
    columns: ColumnOptions,
    output: str,
    host: str,
    port: int,
    token_file: str | None,
) -> None:
    _check_output(Path(output), data)
    with listen(host, port, token_file) as listener:
        from nearbayes.server.labelling.routes import labelling_app
        from nearbayes.server.labelling.session import Session
        from nearbayes.server.labelling.store import open_store

        data.use = columns.used_names()
        with progress():
            table = data.table()
        id_column = columns.id and table.column(columns.id)
        if id_column == table.label:
            raise InputError(f"{id_column!r} cannot be both the id and the label.")
        model = BaseAutoClassifier()
        set_file_parameters(model, table, np.zeros(0), columns, id_column)
        with errors_naming(data):  # before a file is made for rows that no model could read
            Options.checked(model.get_params()).infer_schema(table)
        with open_store(table, Path(output), id_column, data.reading.encoding) as store:
            session = Session(store, model.get_params())
            if extra := len(store.rows) - store.n_input:
                data.notes.append(f"{output} keeps {extra:,} row(s) that {data.name} lacks.")
            say_notes(data.notes)
            gc.freeze()  # searching the rows for cycles would hold up a request

            def announce(url: str) -> None:
                counts = f"{store.counts.total():,} of {len(store.rows):,} rows have a label"
                say(f"{counts}. Open {url} to label more, and press Ctrl-C here to stop.")

            with session.training(), suppress(KeyboardInterrupt):
                run(labelling_app(session, listener.token), listener, announce)
    if store.problem:
        raise InputError(f"{store.problem} Then run this command again.")
    command = _train_command(output, table, columns, id_column)
    say(f"Saved {store.counts.total():,} label(s) in {output}. To train on them: {command}")


def _check_output(output: Path, data: DataFile) -> None:
    """An existing file is checked further when it is read, since it may be one to resume."""
    inputs = [Path(path) for path in data.paths if path and path != "-"]
    if not output.is_file() or any(map(output.samefile, inputs)):
        check_outputs({"labels": str(output)}, data.paths)
    if output.suffix.lower() != ".csv" or (output.exists() and not output.is_file()):
        raise InputError(f"The labels are written as CSV. Name a .csv file, not {output}.")


def _train_command(output: str, table: Table, columns: ColumnOptions, id_column: str | None) -> str:
    words = ["nearbayes", "train", output]
    words += [] if table.label == "label" else ["--label", str(table.label)]
    words += ["--id", id_column] if id_column else []
    for name in "use", "ignore", "kind":
        words += [word for value in getattr(columns, name) or () for word in (f"--{name}", value)]
    return shlex.join(words)
