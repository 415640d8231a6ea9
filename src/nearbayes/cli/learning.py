"""The commands that fit a model: train, diagnose and update."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.options import Options
from nearbayes.auto.results.result import to_json
from nearbayes.cells.spellings import find_name, key_of
from nearbayes.cli import results
from nearbayes.cli.inputs import DataFile, is_pipe
from nearbayes.cli.options import ColumnOptions, ModelOptions
from nearbayes.cli.paths import check_outputs, open_model
from nearbayes.cli.predicting import score
from nearbayes.cli.terminal import progress, say, say_notes, show_json
from nearbayes.errors import InputError
from nearbayes.io.table import Table
from nearbayes.progress import announce
from nearbayes.storage.atomic import locked

_ALL_ROWS = 2**62


def train(
    data: DataFile,
    test: DataFile | None,
    columns: ColumnOptions,
    settings: ModelOptions,
    group: str | None,
    time: str | None,
    output: str,
    report: str | None,
    as_json: bool,
) -> None:
    check_outputs(
        {"a model": output, "a report": report}, data.paths + (test.paths if test else [])
    )
    model = BaseAutoClassifier(**settings.parameters())
    Options.checked(model.get_params())  # before a large file is read
    with progress():
        if settings.model == "bayes" and not (
            group or time or report or is_pipe(data.labelling.labels)
        ):
            _fit_stream(model, data, columns)
        else:
            X, y, groups = _fit(model, data, columns, group, time)
        evaluation, held_out = (None, None) if test is None else score(model, test, bool(report))
        if report:
            from nearbayes.insight import write_report

            write_report(report, model, X, y, test=held_out, groups=groups)
        announce("Saving")
        model.save(output)  # last, so that any fault leaves an existing model as it was
    if as_json:
        extra = {"model": output, "columns": results.columns_as_json(model.schema_)}
        show_json(
            model.summary_.to_dict() | extra | ({"test": to_json(evaluation)} if test else {})
        )
    else:
        results.show_training(model.schema_, model.summary_)
        results.show_withholding(model.summary_, model.min_confidence)
        if test is not None and evaluation is not None:
            results.show_evaluation(evaluation, test.name)
    test_notes = test.notes + evaluation.notes if test and evaluation else []
    say_notes(data.notes, model.summary_.notes, test_notes)
    say_saved(model, output)
    if report:
        say(f"Wrote {report}.")


def diagnose(
    data: DataFile, columns: ColumnOptions, group: str | None, as_json: bool, output: str | None
) -> None:
    from nearbayes import insight
    from nearbayes.cli.review import ReviewedFile

    data = data if output is None else ReviewedFile(data, output)
    model = BaseAutoClassifier()
    with progress():
        X, y, groups = _fit(model, data, columns, group)
        diagnosis = insight.diagnose(X, y, groups=groups, model=model)
        wrote = data.write(diagnosis) if isinstance(data, ReviewedFile) else ""
    if as_json:
        show_json(diagnosis.to_dict())
    else:
        results.show_diagnosis(diagnosis)
    say_notes(data.notes, model.schema_.notes, diagnosis.notes)
    if wrote:
        say(wrote)


def update(
    path: str,
    data: DataFile,
    group: str | None,
    id: str | None,
    repeat: bool,
    picked: bool | None,
    output: str,
    as_json: bool,
    embed: str | None,
) -> None:
    check_outputs({"a model": output}, data.paths)
    with progress(), locked(output):  # from load to save, or another writer's rows would be lost
        model = open_model(path, embed)
        remembered = model.file_settings_
        group = group or remembered.get("group")
        ids = int(id) - 1 if id and id.isdecimal() else id
        with errors_naming(data):
            batches: Any = _with_groups(model, data, group) if group else data.batches(model)
            outcome = model.update_batches(batches, ids=ids, repeat=repeat, picked=picked)
        if group and not group.isdecimal():  # a position holds for one file only
            model.file_settings_ = {"group": group} | remembered
        model.save(output)
    if as_json:
        show_json(to_json(outcome))
    else:
        results.show_update(outcome, model.summary_)
    say_notes(data.notes, outcome.notes)
    say_saved(model, output)


def _fit(
    model: BaseAutoClassifier,
    data: DataFile,
    columns: ColumnOptions,
    group: str | None,
    time: str | None = None,
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """Fit on the whole file. Returns X, y and the groups."""
    data.use = columns.used_names()
    ((table, y),) = data.labelled(whole=True, few=_ALL_ROWS)
    set_file_parameters(model, table, y, columns, group)
    groups = groups_of(table, group) if group else None
    with errors_naming(data):
        times, ids = (name and table.column(name) for name in (time, columns.id))
        model.fit(table.features, y, groups=groups, times=times, ids=ids)
    model.file_settings_ = data.settings(table, group)
    return table.features, y, groups


def _fit_stream(model: BaseAutoClassifier, data: DataFile, columns: ColumnOptions) -> None:
    data.use = columns.used_names()
    with data.rereadable(), errors_naming(data):
        (table, y), *more = islice(data.labelled(few=_ALL_ROWS), 2)
        set_file_parameters(model, table, y, columns, None)
        ids = columns.id and table.column(columns.id)
        if more:
            model.fit_batches(data.batches, ids=ids)
        else:
            model.fit(table.features, y, ids=ids)
    model.file_settings_ = data.settings(table, None)


def set_file_parameters(
    model: BaseAutoClassifier,
    table: Table,
    y: np.ndarray,
    columns: ColumnOptions,
    group: str | None,
) -> None:
    """Set the parameters that name columns or a class, as this file spells them."""
    ignore = _names(table, columns.ignore) + [table.column(n) for n in (group, columns.id) if n]
    kinds = columns.kinds()
    if declared := [name for name in table.categories if name != table.label]:
        categories = dict.fromkeys(declared, "category")
        kinds = kinds if isinstance(kinds, str) else categories | (kinds or {})
    model.set_params(kinds=kinds, use=_names(table, columns.use) or None, ignore=ignore or None)
    if model.positive is not None:
        spelling = find_name(model.positive, sorted(set(y.tolist()) - {None}))
        model.set_params(positive=spelling or model.positive)


def _names(table: Table, options: Sequence[str]) -> list[str]:
    """Each option is one column, or several with commas between them."""
    names = []
    for option in options:
        names += [option] if find_name(option, table.frame.columns) else option.split(",")
    return [table.column(name) for name in names]


def _with_groups(
    model: BaseAutoClassifier, data: DataFile, column: str
) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    rows_before = model.summary_.rows
    for table, y in data.labelled(model):
        if not (column.isdecimal() or find_name(column, table.frame.columns)):
            raise InputError(
                f"{data.name} has no column {column!r}, which tells the model each row's group. "
                "Add it, or name another with --group."
            )
        yield table.features, y, groups_of(table, column, rows_before)


def groups_of(table: Table, column: str, rows_before: int = 0) -> np.ndarray:
    """Each row's group. A row with none is a group of its own, named as no cell can be."""
    cells = table.frame[table.column(column)].alias("group").cast(str).fill_null("").to_list()
    keys = {cell: key_of(cell) for cell in set(cells)}
    numbered = zip(cells, table.rows.tolist(), strict=True)
    return np.array([keys[cell] or f" {rows_before} {row}" for cell, row in numbered], object)


@contextmanager
def errors_naming(data: DataFile) -> Iterator[None]:
    """Put the file's name before the library's messages, which speak only of rows and labels."""
    try:
        yield
    except InputError as error:
        if data.name in str(error):
            raise
        raise InputError(f"{data.name}: {error}") from error


def say_saved(model: BaseAutoClassifier, path: str) -> None:
    status = Path(path).stat()
    size, readers = status.st_size, "others can" if status.st_mode & 0o044 else "only you can"
    holds = f" It holds the training rows, and {readers} read it." if model.holds_rows_ else ""
    shown = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
    say(f"Saved {path} ({shown}).{holds}")
