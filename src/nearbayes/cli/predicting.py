"""The commands that use a model: predict, evaluate and explain."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from nearbayes.cells.spellings import as_written, listed
from nearbayes.cli import explanations, results
from nearbayes.cli.options import refuse_for_tags
from nearbayes.cli.paths import check_outputs, is_tagger, open_model
from nearbayes.cli.terminal import progress, say, say_notes, show_json
from nearbayes.errors import InputError
from nearbayes.io.output import write_header, write_rows
from nearbayes.io.tag_lists import DEFAULT_SEPARATOR, join_tags
from nearbayes.storage.atomic import replacing

if TYPE_CHECKING:
    from nearbayes.auto.results.decisions import Decisions
    from nearbayes.cli.inputs import DataFile
    from nearbayes.cli.paths import Estimator
    from nearbayes.io.table import Table

MAX_SCORES = 2_000_000  # rows times classes in memory at once


def predict(
    path: str,
    data: DataFile | None,
    texts: Sequence[str],
    output: str | None,
    proba: bool,
    keep: Sequence[str],
    min_confidence: float | None,
    reasons: int | None,
    similar: int | None,
    embed: str | None,
) -> None:
    if (data is None) == (not texts):
        raise InputError("Give one of DATA, - for stdin, or --text.")
    if keep and data is None:
        raise InputError("--keep copies a column of DATA. Leave it out with --text.")
    output = None if output == "-" else output
    check_outputs({"predictions": output}, [path, *(data.paths if data else [])])
    model = open_model(path, embed)
    if is_tagger(model):
        refuse_for_tags({"--min-confidence": min_confidence}, path)
    if min_confidence is not None:
        model.set_params(min_confidence=min_confidence)
    batches = (
        _bounded_batches(model, data, keep, similar or 0)
        if data
        else [(_as_rows(model, texts), {})]
    )
    with (
        progress(spinner=output is not None),
        replacing(output) if output else nullcontext(sys.stdout.buffer) as stream,
    ):
        for number, (X, kept) in enumerate(batches):
            decisions, why = (
                model.decide_with_reasons(X, reasons) if reasons else (model.decide(X), None)
            )
            predictions = _written_predictions(model, decisions)
            if why and is_tagger(model):  # a row has several tags, and reasons for only one
                kept = kept | {"reasons_for": list(map(str, why.toward.tolist()))}
            names = _similar_names(model, X, similar) if similar else []
            if not number:  # not before, so that a bad file prints nothing
                classes: Any = model.classes_ if proba else []
                write_header(stream, kept, classes, reasons or 0, len(names))
            scores = list(decisions.probabilities.T) if proba else []
            scores += why.phrases().T.tolist() if why else []
            write_rows(stream, [*kept.values(), predictions, decisions.confidence, *scores, *names])
            stream.flush()
    say_notes(data.notes if data else [])


def _written_predictions(model: Estimator, decisions: Decisions) -> list[str]:
    if is_tagger(model):
        separator = model.file_settings_.get("tags", DEFAULT_SEPARATOR)
        return [join_tags(tags, separator) for tags in decisions.predictions]
    predictions = list(map(str, decisions.predictions.tolist()))
    for row in decisions.withheld.nonzero()[0].tolist():
        predictions[row] = ""
    return predictions


def _similar_names(model: Estimator, X: Any, count: int) -> list[list[str]]:
    """So many columns, of which the last are empty if the model has fewer rows."""
    with warnings.catch_warnings(action="ignore"):  # the prediction has warned of these rows
        columns = [list(map(str, names)) for names in model.similar(X, count).names.T.tolist()]
    return columns + [[""] * len(columns[0])] * (count - len(columns))


def evaluate(
    path: str,
    data: DataFile,
    against: str | None,
    positive: str | None,
    report: str | None,
    as_json: bool,
    embed: str | None,
) -> None:
    check_outputs({"a report": report}, [path, against, *data.paths])
    model, other = open_model(path, embed), None if against is None else open_model(against)
    if is_tagger(model):
        refuse_for_tags({"--against": against, "--positive": positive}, path)
    if other is not None and is_tagger(other):
        refuse_for_tags({"--against": against}, str(against))
    if positive is not None:
        model.set_params(positive=positive)
    with progress():
        evaluation, rows = score(model, data, bool(report), other)
        if report:
            from nearbayes.insight import write_report

            write_report(report, model, test=rows, against=other)
    if as_json:
        show_json(evaluation.to_dict())
    else:
        results.show_evaluation(evaluation, data.name)
        if other is not None:
            results.show_comparison(evaluation.against, str(against))
    say_notes(data.notes, evaluation.notes)
    if report:
        say(f"Wrote {report}.")


def score(
    model: Estimator, data: DataFile, keep: bool, against: Estimator | None = None
) -> tuple[Any, Any]:
    """The model's evaluation, and the pair (X, y) if we `keep` it. Otherwise the file streams."""
    options: dict[str, Any] = {} if against is None else {"against": against}  # a tagger has none
    if not keep:
        return model.evaluate_batches(data.batches(model), **options), None
    ((table, y),) = data.labelled(model, whole=True)
    return model.evaluate(table.features, y, **options), (table.features, y)


def explain(
    path: str,
    data: DataFile | None,
    row: int | None,
    text: str | None,
    top: int,
    neighbours: int,
    as_json: bool,
    embed: str | None,
) -> None:
    if (data is None) != (row is None) or (data is not None and text is not None):
        raise InputError("Give DATA with --row N, or --text, or neither for the whole model.")
    model = open_model(path, embed)
    result: Any
    with progress():
        if data is not None and row is not None:
            (result,) = model.explain(_find_row(model, data, row), neighbours=neighbours)
        elif text is not None:
            (result,) = model.explain(_as_rows(model, [text]), neighbours=neighbours)
        else:
            result = model.overview(top)
    if as_json:
        show_json(result.to_dict())
    elif data is None and text is None:
        explanations.show_overview(result, top, "tag" if is_tagger(model) else "class")
    else:
        explanations.show_explanation(result, top)
    say_notes(data.notes if data else [])


def _as_rows(model: Estimator, texts: Sequence[str]) -> list[dict[str, str]]:
    needed = model.schema_.inputs.required or model.schema_.inputs.used
    if len(needed) > 1 or needed[0].kind not in ("text", "category"):
        raise InputError(
            "--text is for a model of one text column, and this one needs "
            f"{listed(column.name for column in needed)}. Give a file with those columns."
        )
    return [{needed[0].name: text.strip()} for text in texts]


def _bounded_batches(
    model: Estimator, data: DataFile, keep: Sequence[str], n_similar: int
) -> Iterator[tuple[Any, dict[str, list[str]]]]:
    """Each batch as X, with the cells of the columns to keep."""
    step = max(MAX_SCORES // (len(model.classes_) + n_similar), 1)
    for table in data.tables(model):
        for start in range(0, len(table), step):
            rows = table.take(slice(start, start + step))
            yield rows.features, {name: _cells(rows, name) for name in map(rows.column, keep)}


def _cells(table: Table, name: str) -> list[str]:
    return list(map(as_written, table.frame[name].to_list()))


def _find_row(model: Estimator, data: DataFile, row: int) -> Any:
    for table in data.tables(model):
        if row <= table.rows[-1]:
            return table.take(table.rows == row).features
    raise InputError(f"{data.name} has no row {row}. Choose from 1 to {table.rows[-1]}.")
