"""The commands that fit a model: train, diagnose and update."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.results.result import to_json
from nearbayes.cli import results
from nearbayes.cli.inputs import DataFile
from nearbayes.cli.options import ColumnOptions, ModelOptions
from nearbayes.cli.paths import check_outputs, open_model
from nearbayes.cli.predicting import score
from nearbayes.cli.terminal import progress, say, say_notes, show_json
from nearbayes.errors import InputError
from nearbayes.io.spelling import find_name, key_of
from nearbayes.io.table import Table
from nearbayes.progress import announce


def train(
    data: DataFile,
    test: DataFile | None,
    columns: ColumnOptions,
    settings: ModelOptions,
    group: str | None,
    output: str,
    report: str | None,
    as_json: bool,
) -> None:
    check_outputs([output, report], data.paths + (test.paths if test else []))
    model = BaseAutoClassifier(**settings.parameters())
    with progress():
        if settings.model == "bayes" and not (group or report):
            _fit_stream(model, data, columns)
        else:
            table, y, groups = _fit(model, data, columns, group)
        evaluation, held_out = (None, None) if test is None else score(model, test, bool(report))
        if report:
            from nearbayes.insight import write_report

            write_report(report, model, table, y, test=held_out, groups=groups)
        announce("Saving")
        model.save(output)  # last, so that any fault leaves an existing model as it was
    if as_json:
        extra = {"model": output, "columns": results.columns_as_json(model.schema_)}
        show_json(
            model.summary_.to_dict() | extra | ({"test": to_json(evaluation)} if test else {})
        )
    else:
        results.show_training(model.schema_, model.summary_)
        if test is not None and evaluation is not None:
            results.show_evaluation(evaluation, test.name)
    test_notes = test.notes + evaluation.notes if test and evaluation else []
    say_notes(data.notes, model.summary_.notes, test_notes)
    _say_saved(model, output)
    if report:
        say(f"Wrote {report}.")


def diagnose(data: DataFile, columns: ColumnOptions, group: str | None, as_json: bool) -> None:
    from nearbayes import insight

    model = BaseAutoClassifier()
    with progress():
        table, y, groups = _fit(model, data, columns, group)
        diagnosis = insight.diagnose(table, y, groups=groups, model=model)
    if as_json:
        show_json(diagnosis.to_dict())
    else:
        results.show_diagnosis(diagnosis)
    say_notes(data.notes, model.schema_.notes, diagnosis.notes)


def update(path: str, data: DataFile, group: str | None, output: str, as_json: bool) -> None:
    check_outputs([output], data.paths)
    model = open_model(path)
    with progress(), _errors_naming(data):
        if group:
            ((table, y),) = data.labelled(model, whole=True)
            outcome = model.update(table, y, groups=_groups(table, group))
        else:
            outcome = model.update_batches(data.labelled(model))
        model.save(output)
    if as_json:
        show_json(to_json(outcome))
    else:
        results.show_update(outcome, model.summary_)
    say_notes(data.notes, outcome.notes)
    _say_saved(model, output)


def _fit(
    model: BaseAutoClassifier, data: DataFile, columns: ColumnOptions, group: str | None
) -> tuple[Table, np.ndarray, np.ndarray | None]:
    ((table, y),) = data.labelled(whole=True)
    _set_file_parameters(model, table, y, columns, group)
    groups = _groups(table, group) if group else None
    with _errors_naming(data):
        model.fit(table, y, groups=groups)
    return table, y, groups


def _fit_stream(model: BaseAutoClassifier, data: DataFile, columns: ColumnOptions) -> None:
    with data.rereadable(), _errors_naming(data):
        start = list(islice(data.labelled(), 2))
        _set_file_parameters(model, *start[0], columns, None)
        if len(start) == 1:
            model.fit(*start[0])
        else:
            model.fit_batches(data.labelled)


def _set_file_parameters(
    model: BaseAutoClassifier,
    table: Table,
    y: np.ndarray,
    columns: ColumnOptions,
    group: str | None,
) -> None:
    """Set the parameters that name columns or a class, as this file spells them."""
    ignore = _names(table, columns.ignore) + ([table.column(group)] if group else [])
    model.set_params(
        kinds=columns.kinds(), use=_names(table, columns.use) or None, ignore=ignore or None
    )
    if model.positive is not None:
        spelling = find_name(model.positive, sorted(set(y.tolist())))
        model.set_params(positive=spelling or model.positive)


def _names(table: Table, options: Sequence[str]) -> list[str]:
    """Each option is one column, or several with commas between them."""
    names = []
    for option in options:
        names += [option] if find_name(option, table.frame.columns) else option.split(",")
    return [table.column(name) for name in names]


def _groups(table: Table, column: str) -> np.ndarray:
    """A row with no group is a group of its own."""
    cells = table.frame[table.column(column)].alias("group").cast(str).fill_null("").to_list()
    keys = {cell: key_of(cell) for cell in set(cells)}
    return np.array([keys[cell] or f" {row}" for row, cell in enumerate(cells)], object)


@contextmanager
def _errors_naming(data: DataFile) -> Iterator[None]:
    """The library speaks of rows and labels; the user must also hear which file."""
    try:
        yield
    except InputError as error:
        if data.name in str(error):
            raise
        raise InputError(f"{data.name}: {error}") from error


def _say_saved(model: Any, path: str) -> None:
    size = Path(path).stat().st_size
    holds = " It holds the training rows, so only you can read it." if model.holds_rows_ else ""
    shown = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
    say(f"Saved {path} ({shown}).{holds}")
