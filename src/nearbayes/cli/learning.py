"""The commands that fit a model: train, diagnose and update."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.incremental.counted import refuse_change
from nearbayes.auto.options import Options
from nearbayes.auto.results.result import to_json
from nearbayes.auto.rows.ids import NO_GROUPS
from nearbayes.auto.rows.labels import read_labels
from nearbayes.cells.spellings import as_written, find_name
from nearbayes.cli import explanations, results
from nearbayes.cli.inputs import DataFile, is_pipe, no_labels
from nearbayes.cli.options import ColumnOptions, ModelOptions, flag_of, refuse_for_tags
from nearbayes.cli.paths import check_outputs, open_model
from nearbayes.cli.predicting import score
from nearbayes.cli.terminal import progress, say, say_notes, show_json
from nearbayes.errors import InputError
from nearbayes.io import review_columns
from nearbayes.io.table import Table
from nearbayes.progress import announce
from nearbayes.server.labelling.journal import beside
from nearbayes.storage.atomic import locked

if TYPE_CHECKING:
    from nearbayes.cli.paths import Estimator


def train(
    data: DataFile,
    test: DataFile | None,
    columns: ColumnOptions,
    settings: ModelOptions,
    group: str | None,
    time: str | None,
    picked: bool | None,
    output: str,
    report: str | None,
    as_json: bool,
) -> None:
    check_outputs(
        {"a model": output, "a report": report}, data.paths + (test.paths if test else [])
    )
    # Options are refused here, before a large file is read.
    model = _new_model(settings, data, of_tags=data.labelling.tags is not None)
    data.use = columns.used_names()
    needs_all_rows = group or time or report or picked or _has_journal(data)
    streams = settings.model == "bayes" and not (needs_all_rows or is_pipe(data.labelling.labels))
    with progress():
        with data.rereadable() if streams else nullcontext():
            table, *more = islice(data.tables_with_label(whole=not streams), 2)
            model = _new_model(settings, data, data.has_tags(table))
            if more:
                _fit_stream(model, data, table, columns)
            else:
                picked_rows = _picked_rows(data, table, picked)
                y, groups = _fit(model, data, table, columns, group, time, picked_rows)
        model.file_settings_ = data.settings(table, group)
        evaluation, held_out = (None, None) if test is None else score(model, test, bool(report))
        if report:
            from nearbayes.insight import write_report

            write_report(report, model, table.features, y, test=held_out, groups=groups)
        announce("Saving")
        model.save(output)  # last, so that any fault leaves an existing model as it was
    if as_json:
        extra = {"model": output, "columns": results.columns_as_json(model.schema_)}
        show_json(
            model.summary_.to_dict() | extra | ({"test": to_json(evaluation)} if test else {})
        )
    else:
        results.show_training(model)
        if test is not None and evaluation is not None:
            results.show_evaluation(evaluation, test.name)
    test_notes = test.notes + evaluation.notes if test and evaluation else []
    say_notes(data.notes, model.summary_.notes, test_notes)
    results.say_saved(model, output)
    if report:
        say(f"Wrote {report}.")


def diagnose(
    data: DataFile, columns: ColumnOptions, group: str | None, as_json: bool, output: str | None
) -> None:
    from nearbayes import insight
    from nearbayes.cli import review
    from nearbayes.insight.review import check_name

    if output is not None:
        check_outputs({"a review": output}, data.paths)
        check_name(output)
    model, data.use, data.keeps_written = BaseAutoClassifier(), columns.used_names(), bool(output)
    with progress():
        (table,) = data.tables_with_label(whole=True)
        if data.has_tags(table):
            refuse_for_tags({"`nearbayes diagnose`": True}, data.name)
        y, groups = _fit(model, data, table, columns, group)
        diagnosis = insight.diagnose(table.features, y, groups=groups, model=model)
        wrote = output and review.write(output, data, table, diagnosis)
    if as_json:
        show_json(diagnosis.to_dict())
    else:
        explanations.show_diagnosis(diagnosis)
    say_notes(data.notes, model.schema_.notes, diagnosis.notes)
    if wrote:
        say(wrote)


def update(
    path: str,
    data: DataFile,
    group: str | None,
    id: str | None,
    correct: bool,
    repeat: bool,
    picked: bool | None,
    output: str | None,
    as_json: bool,
    embed: str | None,
) -> None:
    output = output or path
    check_outputs({"a model": output}, data.paths)
    with progress(), locked(output):  # from load to save, or another writer's rows would be lost
        model = open_model(path, embed)
        if correct and not model.holds_rows_:  # before a large file is read
            raise refuse_change("correct")
        table, batches = _new_rows(model, data, group)
        with errors_naming(data), _asking_for_groups(model):
            outcome = model.update_batches(
                batches,
                ids=id and table.column(id),
                correct=correct,
                repeat=repeat,
                picked=_picked_rows(data, table, picked),
            )
        if group and "group" not in model.file_settings_:
            model.file_settings_ = model.file_settings_ | {"group": table.column(group)}
        model.save(output)
    if as_json:
        show_json(to_json(outcome))
    else:
        results.show_update(outcome, model, correct)
    say_notes(data.notes, outcome.notes)
    results.say_saved(model, output)


def _has_journal(data: DataFile) -> bool:
    """Whether `nearbayes label` wrote this file."""
    return Path(data.path).is_file() and beside(Path(data.path), "journal").is_file()


def _picked_rows(data: DataFile, table: Table, declared: bool | None) -> Any:
    """The `picked` of a fit or an update. `declared` is None without --picked or --ordinary."""
    if declared is not None or not _has_journal(data):
        return declared
    from nearbayes.server.labelling.picked import picked_rows

    if (mask := picked_rows(data.path, table)) is not None and mask.any():
        data.notes.append(
            f"`label` picked {mask.sum():,} of these rows for being hard. They train the model, "
            "and the estimate rests on the others."
        )
    return mask


def _new_model(settings: ModelOptions, data: DataFile, of_tags: bool) -> Estimator:
    parameters = settings.parameters()
    if not of_tags:
        classifier = BaseAutoClassifier(**parameters)
        Options.checked(classifier.get_params())
        return classifier
    from nearbayes.tagging.base import BaseAutoTagger

    tagger, defaults = BaseAutoTagger(), BaseAutoClassifier().get_params()
    given = {name: value for name, value in parameters.items() if value != defaults[name]}
    flags = {flag_of(name): given[name] for name in given if name not in tagger.get_params()}
    refuse_for_tags(flags, data.name)
    return tagger.set_params(**given)


def _fit(
    model: Estimator,
    data: DataFile,
    table: Table,
    columns: ColumnOptions,
    group: str | None,
    time: str | None = None,
    picked: Any = None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Fit on a whole file. Returns y and the groups."""
    y, groups = data.labels_of(table), _groups(table, group)
    if all(label is None for label in y):
        raise no_labels(table)
    set_file_parameters(model, table, y, columns, group)
    with errors_naming(data):
        times, ids = (name and table.column(name) for name in (time, columns.id))
        model.fit(table.features, y, groups=groups, times=times, ids=ids, picked=picked)
    return y, groups


def _fit_stream(model: Estimator, data: DataFile, first: Table, columns: ColumnOptions) -> None:
    assert isinstance(model, BaseAutoClassifier)
    set_file_parameters(model, first, data.labels_of(first), columns, None)
    with errors_naming(data):
        model.fit_batches(data.batches, ids=columns.id and first.column(columns.id))


def set_file_parameters(
    model: Estimator,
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
    if isinstance(model, BaseAutoClassifier) and model.positive is not None:
        spelling = find_name(model.positive, read_labels(y).classes.tolist())
        model.set_params(positive=spelling or model.positive)


def _names(table: Table, options: Sequence[str]) -> list[str]:
    """Each option is one column, or several with commas between them."""
    names = []
    for option in options:
        names += [option] if find_name(option, table.frame.columns) else option.split(",")
    return [table.column(name) for name in names]


def _new_rows(model: Estimator, data: DataFile, group: str | None) -> tuple[Table, Iterator[Any]]:
    """The first table of an update, and all its batches as (X, y, groups)."""
    others: Iterator[tuple[Table, np.ndarray | None]]
    if model.holds_rows_ or _has_journal(data):  # both know the rows that have no label too
        (table,) = data.tables_with_label(model, whole=True, unless=model.id_column_)
        y = None if table.label is None else data.labels_of(table, model)
        first, others = (table, y), iter(())
    else:
        others = data.labelled(model)
        table, _ = first = next(others)
    remembered = model.file_settings_.get("group")
    remembered = remembered and find_name(remembered, table.frame.columns)
    column = table.column(group) if group else remembered
    group_columns = [name for name in (column, remembered) if name]
    return table, (
        (_setting_aside(rows, model, group_columns).features, y, _groups(rows, column))
        for rows, y in chain([first], others)
    )


def _setting_aside(table: Table, model: Estimator, group_columns: list[str]) -> Table:
    """An update learns from new columns, so mark those that hold groups or come from a review."""
    frame, features = table.frame, list(model.schema_.inputs.kinds)
    for name in review_columns.COLUMNS:  # a review renames the user's columns of these names
        if name in features and (own := review_columns.KEPT + name) in frame.columns:
            frame = frame.drop(name, strict=False).rename({own: name})
    aside = review_columns.review_columns(
        frame.columns, lambda index: map(as_written, frame.to_series(index).to_list())
    )
    aside = [name for name in aside + group_columns if not find_name(name, features)]
    return replace(table, frame=frame, aside=(*table.aside, *aside))


def _groups(table: Table, column: str | None) -> np.ndarray | None:
    if not column:
        return None
    return np.fromiter(table.frame[table.column(column)].to_list(), object, len(table))


@contextmanager
def _asking_for_groups(model: Estimator) -> Iterator[None]:
    """Only added rows need a group, and only the library knows whether any are added."""
    try:
        yield
    except InputError as error:
        if str(error) != NO_GROUPS:
            raise
        column = repr(name) if (name := model.file_settings_.get("group")) else "of groups"
        raise InputError(
            f"There is no column {column}, which tells the model each row's group. Add it, or name "
            "another with --group."
        ) from error


@contextmanager
def errors_naming(data: DataFile) -> Iterator[None]:
    """Put the file's name before the library's messages, which speak only of rows and labels."""
    try:
        yield
    except InputError as error:
        if data.name in str(error):
            raise
        raise InputError(f"{data.name}: {error}") from error
