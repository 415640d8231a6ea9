"""The files that a command is given."""

from __future__ import annotations

import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from nearbayes.cli.options import FileOptions, LabelOptions
from nearbayes.errors import InputError
from nearbayes.io import labels, tables
from nearbayes.io.dialect import Dialect
from nearbayes.io.spelling import find_name
from nearbayes.io.streams import STDIN, display_name, open_bytes
from nearbayes.progress import announce

if TYPE_CHECKING:
    import numpy as np

    from nearbayes.features.columns import Schema
    from nearbayes.io.table import Table


class DataFile:
    """Rows to read with the user's options, and with what a model knows of its columns."""

    def __init__(
        self,
        path: str,
        reading: FileOptions,
        labelling: LabelOptions | None = None,
        lines: bool = False,
    ) -> None:
        self.path, self.name = path, display_name(path)
        self.reading, self.labelling, self.lines = reading, labelling or LabelOptions(), lines
        self.notes: list[str] = []
        if self.labelling.label is not None and self.labelling.labels is not None:
            raise InputError("Give --label or --labels, not both.")
        for given in filter(None, self.paths):
            if given != STDIN and not Path(given).exists():  # say so before any long work
                raise InputError(f"Cannot read {given}: no such file. Check the path.")

    @property
    def paths(self) -> list[str | None]:
        return [self.path, self.labelling.labels]

    def tables(self, schema: Schema | None = None, whole: bool = False) -> Iterator[Table]:
        dialect = self._dialect(schema)
        announce(f"Reading {self.name}")
        read = [tables.read_table(self.path, dialect, self.name)] if whole else None
        for table in read or tables.read_batches(self.path, dialect, self.name):
            self.notes += [note for note in table.notes if note not in self.notes]
            if schema is not None:
                table = replace(table, label=_label_for(schema, table))
            if table.rows[0] > 1:
                announce(f"Reading {self.name} from row {table.rows[0]:,}")
            elif dialect.header is None and not table.named and table.frame.width > 1:
                self.notes.append(
                    f"Read {self.name} by position. If it has a header, add --header."
                )
            yield table

    def labelled(
        self, model: Any = None, whole: bool = False
    ) -> Iterator[tuple[Table, np.ndarray]]:
        """Rows that have a label, and the labels, spelt as the model's classes are."""
        schema = None if model is None else model.schema_
        reader = labels.Labels(() if model is None else model.classes_)
        batches = self.tables(schema, whole)
        if self.labelling.labels is not None:
            batches = labels.with_label_file(batches, self.labelling.labels, self.reading.encoding)
        label, found = None, False
        for table in batches:
            label = label or self._label(table, schema)
            table, y = reader.split(replace(table, label=label))
            if len(table):
                found = True
                yield table, y
        if not found:
            raise InputError(f"{self.name}: no row has a label in {label!r}. Choose with --label.")
        self.notes += reader.notes

    def _label(self, table: Table, schema: Schema | None) -> str:
        if self.labelling.label is not None:
            return table.column(self.labelling.label)
        if table.label is not None:
            return table.label
        if table.matrix() is not None:
            raise InputError(f"{self.name} has no labels. Give a file of them with --labels.")
        if schema is None:
            return labels.find_label(table)
        raise InputError(
            f"{self.name} has no column {schema.label or 'label'!r} with the true labels. "
            "Name theirs with --label."
        )

    def _dialect(self, schema: Schema | None) -> Dialect:
        options = self.reading
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(
            options.separator or "", options.separator
        )
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError("--separator takes one ASCII character, tab or space.")
        header, only_text = options.header, None
        expected: tuple[str, ...]
        expected = labels.LABEL_NAMES if self.labelling.label is None else (self.labelling.label,)
        if schema is not None:
            expected = (*schema.kinds, *([schema.label] if schema.label else expected))
            expected += () if schema.named else ("text", *labels.LABEL_NAMES)
        if schema is not None and len(schema.used) == len(schema.texts) == 1:
            only_text = schema.texts[0].name
        if self.labelling.labels is not None and schema is None:
            expected, only_text = ("text",), "text"
        elif header is None and (schema is None or schema.named):
            header = True
        return Dialect(
            encoding=options.encoding,
            header=header,
            separator=separator,
            decimal=options.decimal,
            sheet=options.sheet,
            lines=self.lines,
            expected=tuple(name for name in expected if not name.isdecimal()),
            only_text=only_text,
            header_confirmed=bool(options.header),
        )

    @contextmanager
    def rereadable(self) -> Iterator[None]:
        """A pipe can be read once only, so its bytes wait in a private folder."""
        path = self.path
        if path != STDIN and not stat.S_ISFIFO(Path(path).stat().st_mode):
            yield
            return
        with TemporaryDirectory(prefix="nearbayes-") as folder:
            self.path = str(Path(folder, "rows"))
            with Path(self.path).open("wb") as copy, ExitStack() as stack:
                pipe = sys.stdin.buffer if path == STDIN else stack.enter_context(open_bytes(path))
                shutil.copyfileobj(pipe, copy)
            try:
                yield
            finally:
                self.path = path


def _label_for(schema: Schema, table: Table) -> str | None:
    names = [name for name in table.frame.columns if find_name(name, list(schema.kinds)) is None]
    if not table.named:
        return schema.label_at(table.frame.columns)
    wanted: tuple[str, ...] = (schema.label,) if schema.label and schema.named else ()
    if not wanted or table.aside:  # the classes of a folder are in "label"
        wanted += labels.LABEL_NAMES
    return next(filter(None, (find_name(name, names) for name in wanted)), None)
