"""The data files that a command is given."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from nearbayes.cells.spellings import find_name
from nearbayes.cli.apostrophes import own_apostrophes
from nearbayes.cli.options import FileOptions, LabelOptions
from nearbayes.cli.paths import is_tagger
from nearbayes.errors import InputError
from nearbayes.io import labels, tables, tag_lists
from nearbayes.io.dialect import Dialect, TrainingFile
from nearbayes.io.streams import STDIN, Origin, display_name, open_bytes
from nearbayes.progress import announce

if TYPE_CHECKING:
    import numpy as np

    from nearbayes.cli.paths import Estimator
    from nearbayes.features.columns import Schema
    from nearbayes.io.table import Table

# The options that a model remembers, beside its group column and a LIBSVM file's first index.
_REMEMBERED = ("encoding", "separator", "decimal", "sheet")


class DataFile:
    """A file of rows, read with the user's options and with what a model knows of its columns."""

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
        self.use: Sequence[str] = ()  # columns to learn from, even if the file sets them aside
        self.keeps_written = False  # whether tables have their cells as written, for a review
        self._origin: Origin = path
        for given in filter(None, self.paths):
            if given != STDIN and not Path(given).exists():  # say so before any long work
                raise InputError(f"Cannot read {given}: no such file. Check the path.")

    @property
    def paths(self) -> list[str | None]:
        return [self.path, self.labelling.labels]

    def settings(self, table: Table, group: str | None) -> dict[str, Any]:
        """What a model that was trained on this file remembers of it."""
        settings = {name: getattr(self._dialect(None), name) for name in _REMEMBERED}
        settings |= {"first_index": table.first_index, "group": group and table.column(group)}
        if self.has_tags(table):
            settings["tags"] = self._separator(None)
        return {name: value for name, value in settings.items() if value is not None}

    def tables(self, model: Estimator | None = None, whole: bool = False) -> Iterator[Table]:
        """The rows in batches, or else as one table."""
        if self.labelling.tags is not None and model is not None and not is_tagger(model):
            raise InputError("--tags does not go with this model, which gives each row one class.")
        dialect = self._dialect(model)
        announce(f"Reading {self.name}")
        read = [tables.read_table(self._origin, dialect, self.name)] if whole else None
        for table in read or tables.read_batches(self._origin, dialect, self.name):
            self.notes += [note for note in table.notes if note not in self.notes]
            if table.rows[0] > 1:
                announce(f"Reading {self.name} from row {table.rows[0]:,}")
            elif dialect.header is None and not table.named and table.frame.width > 1:
                self.notes.append(
                    f"Read {self.name} by position. If it has a header, add --header."
                )
            aside = tuple(name for name in table.aside if not find_name(name, self.use))
            label = table.label if model is None else _label_for(model.schema_, table)
            yield replace(table, aside=aside, label=label)

    def tables_with_label(
        self, model: Estimator | None = None, whole: bool = False, unless: str | None = None
    ) -> Iterator[Table]:
        """As `tables`, but each must have a label column, `unless` it has this column of ids."""
        batches = self.tables(model, whole)
        if self.labelling.labels is not None:
            batches = labels.with_label_file(
                map(_without_own_label, batches), self.labelling.labels, self.reading.encoding
            )
        label = None
        for table in batches:
            label = label or self._label(table, model, unless)
            yield replace(table, label=label)

    def has_tags(self, table: Table, model: Estimator | None = None) -> bool:
        """Whether the labels are tags. A model decides that, and otherwise --tags or lists do."""
        if model is not None:
            return is_tagger(model)
        return self.labelling.tags is not None or table.frame[str(table.label)].dtype.is_nested()

    def labels_of(self, table: Table, model: Estimator | None = None) -> np.ndarray:
        """Every row's tags, or else its label as it is written, which is None for a blank."""
        if self.has_tags(table, model):
            return tag_lists.read_tag_lists(table, self._separator(model))
        return labels.written_labels(table)

    def labelled(
        self, model: Estimator | None = None, whole: bool = False
    ) -> Iterator[tuple[Table, np.ndarray]]:
        """Only the rows that have a label, with each class spelt in one way in all the batches."""
        batches = self.tables_with_label(model, whole)
        if model is not None and is_tagger(model):
            yield from ((table, self.labels_of(table, model)) for table in batches)
            return
        classes, found = labels.Labels(() if model is None else model.classes_), False
        for table, y in map(classes.split, batches):
            if len(table):
                found = True
                yield table, y
        if not found:
            raise no_labels(table)
        self.notes += classes.notes

    def batches(self, model: Estimator | None = None) -> Iterator[tuple[Any, np.ndarray]]:
        """The labelled rows as pairs (X, y)."""
        return ((table.features, y) for table, y in self.labelled(model))

    @contextmanager
    def rereadable(self) -> Iterator[None]:
        """A pipe can be read only once, so copy it. The copy has no name, and ends with us."""
        if not is_pipe(self.path):
            yield
            return
        with TemporaryFile() as copy:
            with open_bytes(self.path) as pipe:
                shutil.copyfileobj(pipe, copy)
            self._origin = copy
            try:
                yield
            finally:
                self._origin = self.path

    def _separator(self, model: Estimator | None) -> str:
        remembered = None if model is None else model.file_settings_.get("tags")
        return self.labelling.tags or remembered or tag_lists.DEFAULT_SEPARATOR

    def _label(self, table: Table, model: Estimator | None, unless: str | None) -> str | None:
        if self.labelling.label is not None:
            return table.column(self.labelling.label)
        if table.label is not None:
            return table.label
        wants_tags = self.labelling.tags is not None if model is None else is_tagger(model)
        if wants_tags and (name := tag_lists.find_tag_column(table)):
            return name
        if table.matrix() is not None:
            raise InputError(f"{self.name} has no labels. Give a file of them with --labels.")
        if model is None:
            return labels.find_label(table)
        if unless and find_name(unless, names := table.frame.columns):
            known = list({unless, *(column.name for column in model.schema_.columns)})
            if all(find_name(name, known) for name in names):  # another might hold the labels
                return None
        raise InputError(
            f"{self.name} has no column {model.schema_.label or 'label'!r} with the true labels. "
            "Name theirs with --label."
        )

    def _dialect(self, model: Any) -> Dialect:
        options, label = self.reading, self.labelling.label
        header, only_text, training = options.header, None, TrainingFile()
        expected: tuple[str, ...] = labels.LABEL_NAMES if label is None else (label,)
        if model is not None:
            schema, training = model.schema_.inputs, _training_file(model)
            expected = (*schema.kinds, *([schema.label] if schema.label else expected))
            expected += tuple(filter(None, [model.id_column_]))
            expected += () if schema.named else ("text", *labels.LABEL_NAMES)
            needed = schema.required or schema.used
            only_text = needed[0].name if [c.kind for c in needed] == ["text"] else None
        if self.labelling.labels is not None and model is None:
            expected, only_text = ("text",), "text"
        elif header is None and (model is None or model.schema_.named):
            header = True
        return Dialect(
            encoding=options.encoding,
            header=header,
            separator=options.separator_character(),
            decimal=options.decimal,
            sheet=options.sheet,
            lines=self.lines,
            expected=tuple(name for name in expected if not name.isdecimal()),
            only_text=only_text,
            header_confirmed=bool(options.header),
            training=training,
            keeps_written=self.keeps_written,
        )


def no_labels(table: Table) -> InputError:
    return InputError(
        f"{table.source}: no row has a label in {table.label!r}. Choose a column with --label, or "
        "give a file of labels with --labels."
    )


def is_pipe(path: str | None) -> bool:
    return path is not None and (path == STDIN or Path(path).is_fifo())


def _training_file(model: Estimator) -> TrainingFile:
    schema, settings = model.schema_, model.file_settings_
    return TrainingFile(
        columns=tuple(column.name for column in schema.columns if column.name != schema.label),
        categories={c.name: c.values for c in schema.columns if c.kind == "category"},
        vector_width=schema.vectors[0].width if schema.used == schema.vectors[:1] else 0,
        own_apostrophes=partial(own_apostrophes, model),
        **{name: settings.get(name) for name in (*_REMEMBERED, "first_index")},
    )


def _label_for(schema: Schema, table: Table) -> str | None:
    """The column of new rows that holds their labels, if they have any."""
    if not table.named:
        return schema.label_at(table.frame.columns)
    names = [name for name in table.frame.columns if find_name(name, list(schema.kinds)) is None]
    wanted: tuple[str, ...] = (
        (schema.label,) if schema.label and schema.named else labels.LABEL_NAMES
    )
    if table.label and find_name(table.label, [column.name for column in schema.columns]) is None:
        wanted += (table.label,)
    return next(filter(None, (find_name(name, names) for name in wanted)), None)


def _without_own_label(table: Table) -> Table:
    """With --labels, a label that the file's format declares must not become a feature."""
    declared = table.label == "label" or table.label in table.categories
    return replace(table, aside=(*table.aside, str(table.label))) if declared else table
