"""Gather what the page shows, and fill in the template."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.explanation import ClassProfile
from nearbayes.auto.results.summary import TuningCurve
from nearbayes.auto.rows.reading import read_labelled
from nearbayes.bayes import Categorical
from nearbayes.bayes.tuning import search_alpha
from nearbayes.cells.spellings import counted
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.features.inputs import require_fitted
from nearbayes.insight.diagnosis import examine
from nearbayes.insight.findings import LEVELS
from nearbayes.insight.notes import warnings_as_notes
from nearbayes.insight.report import charts, filters
from nearbayes.insight.report.comparison import compare
from nearbayes.insight.report.embedding_plot import embed_rows
from nearbayes.insight.report.reasons import reasons_and_drift
from nearbayes.insight.row_ids import ids_by_row, with_ids
from nearbayes.insight.sample import ExperimentSample
from nearbayes.insight.scored_data import ScoredData
from nearbayes.io.table import Table
from nearbayes.progress import announce

_MAX_WRITTEN_CLASSES = 10  # with more, the confusion matrix is a picture
_MAX_LISTED = 300  # classes or columns
_MISTAKES = 10
_WORDS = 8
_ALPHAS = [0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0]


@dataclass(frozen=True)
class EvaluatedRows:
    """The rows whose scores the page shows: the test rows, or else the left-out ones."""

    batch: Batch
    rows: np.ndarray  # indices into `batch`
    evaluation: Evaluation


def render(
    model: BaseAutoClassifier,
    X: Any,
    y: Any,
    test: tuple[Any, Any] | None,
    groups: Any,
    against: BaseAutoClassifier | None = None,
) -> str:
    require_fitted(model, "_model")
    if (X is None) != (y is None) or (X is None and test is None):
        raise InputError("A report needs rows. Give the X and y of the fit, test=(X, y), or both.")
    if against is not None and test is None:
        raise InputError("against needs test=(X, y), the rows to compare the models on.")
    with warnings_as_notes() as notes:
        training = None if X is None else ScoredData.of_training(model, X, y, groups)
        evaluated: EvaluatedRows | None
        if test is not None:
            announce("Scoring the rows for the report")
            read = read_labelled(model.schema_, model.classes_, *test)
            labels = read.classes[read.labels]
            data, evaluation = (
                ScoredData.of_test(model, read),
                model.evaluate(*test, against=against),
            )
            evaluated = EvaluatedRows(read.batch, np.arange(len(labels)), evaluation)
            comparison = compare(model, read.batch, labels, evaluation)
        elif training is not None:
            data, evaluated = training, _left_out(training)
            comparison = compare(model, training.batch, None, None)
    examined, summary = training or data, model.summary_
    test_ids = {} if test is None else ids_by_row(model, test[0], trained_on=False)
    ids = test_ids if X is None else ids_by_row(model, X, trained_on=True)
    diagnosis = examined and with_ids(examine(examined), ids)
    announce("Drawing the report")
    return page_template().render(
        summary=summary,
        schema=model.schema_,
        source=source_name(X),
        test_source=test and source_name(test[0]),
        trained=training is not None,
        tested=test is not None,
        headline=evaluated.evaluation if test and evaluated else summary,
        comparison=comparison,
        titles={line.family: line.title for line in summary.comparison},
        diagnosis=diagnosis,
        ids=ids if test is None else test_ids,  # of the rows that were evaluated
        scores=evaluated and _scores(model, evaluated),
        pictures=_pictures(data) if data and evaluated else None,
        curves=_curves(model, examined),
        profiles=_profiles(model),
        notes=summary.notes + notes,
        **reasons_and_drift(model, evaluated.batch if evaluated else None, test is not None),
    )


def _left_out(training: ScoredData) -> EvaluatedRows | None:
    rows = training.scores.rows
    return EvaluatedRows(training.batch, rows, training.evaluation) if len(rows) else None


def page_template() -> Any:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=filters.printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in (*filters.FILTERS, counted)}
    environment.globals |= {
        "LEVELS": LEVELS,
        "MAX_LISTED": _MAX_LISTED,
        "FAMILY_COLOURS": charts.FAMILY_COLOURS,
        "CLASS_COLOURS": charts.CLASS_COLOURS,
        "class_colour": charts.class_colour,
    }
    return environment.get_template("page.html")


def source_name(X: Any) -> str:
    return PurePath(X.source).name if isinstance(X, Table) else ""


def _scores(model: BaseAutoClassifier, evaluated: EvaluatedRows) -> dict[str, Any]:
    evaluation, counts = evaluated.evaluation, evaluated.evaluation.confusion
    indices = {score.label: index for index, score in enumerate(evaluation.classes)}
    mistakes = [(m, int(evaluated.rows[m.row])) for m in evaluation.mistakes[:_MISTAKES]]
    numbers = evaluated.batch.row_numbers
    recalls = [np.inf if score.recall is None else score.recall for score in evaluation.classes]
    return {
        "evaluation": evaluation,
        "matrix": charts.confusion(counts) if counts.shape[0] > _MAX_WRITTEN_CLASSES else None,
        "pairs": [(indices[pair.label], indices[pair.prediction]) for pair in evaluation.confused],
        "ranking": evaluation.curve
        and (charts.precision_recall(evaluation.curve), charts.lift(evaluation.curve)),
        "weakest": np.argsort(recalls, kind="stable").tolist(),
        "mistakes": [
            (mistake, int(numbers[row]), model.schema_.values(evaluated.batch, row))
            for mistake, row in mistakes
        ],
    }


def _pictures(data: ScoredData) -> dict[str, Any]:
    raw = data.scores.uncalibrated
    lines: dict[str, Evaluation] = {
        family: data.evaluate(raw[family]) for family in ("knn", "bayes") if family in raw
    }
    lines["pool"] = data.evaluation
    rows = embed_rows(data)
    return {
        "lines": lines,
        "reliability": charts.reliability(lines),
        "rows": rows,
        "map": rows and charts.row_map(rows, len(data.classes)),
    }


def _profiles(model: BaseAutoClassifier) -> list[ClassProfile]:
    profiles = []
    for profile in model.overview(_WORDS).classes:
        parts = [part for part in profile.parts if part.log_odds >= 0.05]
        profiles.append(ClassProfile(profile.label, sorted(parts, key=lambda part: -part.log_odds)))
    return [profile for profile in profiles if profile.parts]


def _curves(model: BaseAutoClassifier, data: ScoredData | None) -> list[tuple[TuningCurve, str]]:
    """The first curve of each setting belongs to its family's best view that has one."""
    curves = {curve.setting: curve for curve in model.summary_.curves[::-1] if curve.values}
    if "alpha" not in curves and data and data.large_enough and len(data.sample.features.names):
        curves["alpha"] = _plain_alpha_curve(data.sample)
    return [
        (curves[setting], charts.tuning(curves[setting], charts.FAMILY_COLOURS[family]))
        for setting, family in (("k", "knn"), ("alpha", "bayes"))
        if setting in curves
    ]


def _plain_alpha_curve(sample: ExperimentSample) -> TuningCurve:
    """For tables, whose views are smoothed by other means. It belongs to no view."""
    scores = sample.bayes_scores(Categorical, sample.features.codes(), _ALPHAS)
    labels = sample.labels[sample.queries]
    best, errors, losses = search_alpha(scores, labels, np.ones(len(labels)), _ALPHAS, default=1.0)
    return TuningCurve("", "alpha", _ALPHAS, errors, losses, _ALPHAS[best])
