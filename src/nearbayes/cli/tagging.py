"""A tagger's commands. Each takes the parsed options, and what `tag_routing` has already read."""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from nearbayes.auto.results.result import to_json
from nearbayes.cli import predicting, results, tag_results
from nearbayes.cli.options import ColumnOptions, FileOptions, LabelOptions, ModelOptions
from nearbayes.cli.paths import check_outputs
from nearbayes.cli.tag_routing import Substitutes
from nearbayes.cli.terminal import progress, say, say_notes, show_json
from nearbayes.errors import InputError
from nearbayes.io.output import write_header, write_rows
from nearbayes.io.tag_lists import DEFAULT_SEPARATOR, TagLists
from nearbayes.storage.atomic import locked, replacing
from nearbayes.storage.loading import load_with
from nearbayes.tagging.base import BaseAutoTagger

if TYPE_CHECKING:
    from nearbayes.cli.inputs import DataFile
    from nearbayes.io.table import Table

Values = dict[str, Any]


def train(values: Values, table: Table | None) -> None:
    """`table` has the whole file, if it was read before its labels turned out to be lists."""
    from nearbayes.cli import learning

    data, output, report, group = _data(values), values["output"], values["report"], values["group"]
    held_out = {"data": values["test"], "label": None, "labels": values["test_labels"]}
    test = _data(values | held_out) if values["test"] else None
    check_outputs(
        {"a model": output, "a report": report}, data.paths + (test.paths if test else [])
    )
    columns, settings = _group(ColumnOptions, values), _group(ModelOptions, values).parameters()
    tagger: Any = BaseAutoTagger(stop_words=settings["stop_words"], language=settings["language"])
    with progress():
        data.use = columns.used_names()
        ((table, y),) = [data.tag_reader.split(table)] if table else data.labelled(whole=True)
        _set_columns(tagger, table, columns, group)
        with learning.errors_naming(data):
            tagger.fit(
                table.features, y, groups=learning.groups_of(table, group) if group else None
            )
        tagger.file_settings_ = data.settings(table, group) | {"tags": data.tag_reader.separator}
        evaluation, rows = predicting.score(tagger, test, bool(report)) if test else (None, None)
        if report:
            from nearbayes.insight import write_report

            write_report(report, tagger, table.features, y, test=rows)
        tagger.save(output)  # last, so that any fault leaves an existing model as it was
    if values["as_json"]:
        extra = {"model": output, "columns": results.columns_as_json(tagger.schema_)}
        show_json(
            tagger.summary_.to_dict() | extra | ({"test": to_json(evaluation)} if test else {})
        )
    else:
        tag_results.show_training(tagger.schema_, tagger.summary_)
        if test and evaluation:
            tag_results.show_evaluation(evaluation, test.name)  # type: ignore[arg-type]
    test_notes = test.notes + evaluation.notes if test and evaluation else []
    say_notes(data.notes, table.notes, tagger.summary_.notes, test_notes)
    learning.say_saved(tagger, output)
    if report:
        say(f"Wrote {report}.")


def predict(values: Values, tagger: Any) -> None:
    data = _data(values, tagger) if values["data"] else None
    output, proba = None if values["output"] == "-" else values["output"], values["proba"]
    tags = np.array(list(map(str, tagger.classes_.tolist())), object)
    separator = tagger.file_settings_.get("tags", DEFAULT_SEPARATOR)
    batches: Any = (
        predicting.bounded_batches(tagger, data, values["keep"])
        if data
        else [(predicting.as_rows(tagger, values["texts"]), {})]
    )
    with (
        progress(spinner=output is not None),
        replacing(output) if output else nullcontext(sys.stdout.buffer) as stream,
    ):
        for number, (X, kept) in enumerate(batches):
            chosen, confidence, probabilities, _ = vars(tagger.decide(X)).values()
            predictions = [_joined(list(map(str, row)), separator) for row in chosen]
            if not number:  # not before, so that a bad file prints nothing
                write_header(stream, kept, tags if proba else [])
            scores = list(probabilities.T) if proba else []
            write_rows(stream, [*kept.values(), predictions, confidence, *scores])
            stream.flush()
    say_notes(data.notes if data else [])


def evaluate(values: Values, tagger: Any) -> None:
    data, report = _data(values, tagger), values["report"]
    check_outputs({"a report": report}, [values["model"], *data.paths])
    tagger = tagger or _open(values["model"])
    data.tag_reader = _reader(values, tagger)
    with progress():
        evaluation, rows = predicting.score(tagger, data, bool(report))
        if report:
            from nearbayes.insight import write_report

            write_report(report, tagger, test=rows)
    if values["as_json"]:
        show_json(evaluation.to_dict())
    else:
        tag_results.show_evaluation(evaluation, data.name)  # type: ignore[arg-type]
    say_notes(data.notes, evaluation.notes)
    if report:
        say(f"Wrote {report}.")


def explain(values: Values, tagger: Any) -> None:
    data, X = _data(values, tagger) if values["data"] else None, None
    with progress():
        if data:
            X = predicting.find_row(tagger, data, values["row"])
        elif values["text"] is not None:
            X = predicting.as_rows(tagger, [values["text"]])
        top = values["top"]
        result = tagger.overview(top) if X is None else tagger.explain(X, values["neighbours"])[0]
    if values["as_json"]:
        show_json(result.to_dict())
    elif X is None:
        tag_results.show_overview(result)
    else:
        tag_results.show_explanation(result, top)
    say_notes(data.notes if data else [])


def update(values: Values, _: Any) -> None:
    """The model is opened again, since it may have changed while it was not locked."""
    from nearbayes.cli import learning

    data, output = _data(values), values["output"] or values["model"]
    check_outputs({"a model": output}, data.paths)
    with progress(), locked(output):
        tagger = _open(values["model"])
        remembered, data.tag_reader = tagger.file_settings_, _reader(values, tagger)
        group, groups = values["group"] or remembered.get("group"), None
        ((table, y),) = data.labelled(tagger, whole=True)
        with learning.errors_naming(data):
            if group:
                groups = learning.groups_of(table, group, tagger.summary_.rows)
            outcome = tagger.update(table.features, y, groups=groups, repeat=values["repeat"])
        if group and not group.isdecimal():  # a position holds for one file only
            tagger.file_settings_ = {"group": group} | remembered
        tagger.save(output)
    if values["as_json"]:
        show_json(to_json(outcome))
    else:
        tag_results.show_update(outcome, tagger.summary_)
    say_notes(data.notes, outcome.notes)
    learning.say_saved(tagger, output)


def _group(options: type, values: Values) -> Any:
    return options(**{field.name: values.get(field.name) for field in fields(options)})


def _reader(values: Values, tagger: Any) -> TagLists:
    remembered = tagger.file_settings_.get("tags") if tagger else None
    return TagLists(remembered if values.get("tags") is None else values["tags"])


def _data(values: Values, tagger: Any = None) -> DataFile:
    from nearbayes.cli.inputs import DataFile  # imports Polars, which --text does without

    reading, labelling = _group(FileOptions, values), _group(LabelOptions, values)
    data = DataFile(values["data"], reading, labelling, bool(values.get("lines")))
    data.tag_reader = _reader(values, tagger)
    return data


def _open(path: str) -> Any:
    from nearbayes.auto.base import BaseAutoClassifier

    tagger = load_with(path, Substitutes(auto_classifier=BaseAutoClassifier))
    if not isinstance(tagger, BaseAutoTagger):
        raise InputError(f"--tags does not go with {path}, which gives each row one class.")
    return tagger


def _set_columns(tagger: Any, table: Table, columns: ColumnOptions, group: str | None) -> None:
    from nearbayes.auto.base import BaseAutoClassifier
    from nearbayes.cli.learning import set_file_parameters

    set_file_parameters(model := BaseAutoClassifier(), table, np.zeros(0), columns, group)
    tagger.kinds, tagger.use, tagger.ignore = model.kinds, model.use, model.ignore


def _joined(tags: list[str], separator: str) -> str:
    """A JSON list if a tag holds the separator, so that the cell reads back as the same tags."""
    return (
        json.dumps(tags, ensure_ascii=False)
        if any(separator in t for t in tags)
        else separator.join(tags)
    )
