"""Gather what the page shows, and fill in the template."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.evaluator import Evaluator
from nearbayes.auto.results.explanation import ClassProfile
from nearbayes.auto.results.summary import TuningCurve
from nearbayes.bayes import Categorical
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.features.inputs import require_fitted
from nearbayes.insight.diagnosis import examine
from nearbayes.insight.findings import LEVELS, counted
from nearbayes.insight.report import charts, wording
from nearbayes.insight.report.comparison import contest
from nearbayes.insight.report.embedding_plot import map_rows
from nearbayes.insight.study import Sample, Study
from nearbayes.io.table import Table
from nearbayes.progress import announce

_MOST_WRITTEN_CLASSES = 10  # with more, the confusion matrix is a picture
_MOST_LISTED = 300  # classes or columns
_PAIRS = 10
_MISTAKES = 10
_WORDS = 8
_ALPHAS = [0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0]


@dataclass(frozen=True)
class Scored:
    """The rows whose scores the page shows: the test rows, or else the left-out ones."""

    batch: Batch
    places: np.ndarray  # of the evaluated rows in `batch`
    evaluation: Evaluation


def render(
    model: BaseAutoClassifier, X: Any, y: Any, test: tuple[Any, Any] | None, groups: Any
) -> str:
    require_fitted(model, "_model")
    if (X is None) != (y is None) or (X is None and test is None):
        raise InputError("A report needs rows. Give the X and y of the fit, test=(X, y), or both.")
    training = None if X is None else Study.of_training(model, X, y, groups)
    scored: Scored | None
    if test is not None:
        study, scored = _tested(model, *test)
        entries = contest(model, scored.batch, test[1], scored.evaluation)
    elif training is not None:
        study, scored = training, _left_out(training)
        entries = contest(model, training.batch, y, None)
    examined, summary = training or study, model.summary_
    diagnosis = examined and examine(examined)
    announce("Drawing the report")
    return _template().render(
        summary=summary,
        schema=model.schema_,
        source=_source(X),
        test_source=test and _source(test[0]),
        trained=training is not None,
        tested=test is not None,
        headline=scored.evaluation if test and scored else summary,
        entries=entries,
        diagnosis=diagnosis,
        scores=scored and _scores(model, scored),
        pictures=_pictures(study) if study and scored else None,
        curves=_curves(model, examined),
        profiles=_profiles(model),
        notes=summary.notes,
    )


def _left_out(training: Study) -> Scored | None:
    rows = training.scores.rows
    return Scored(training.batch, rows, training.evaluation) if len(rows) else None


def _tested(model: BaseAutoClassifier, X: Any, y: Any) -> tuple[Study | None, Scored]:
    """Rows whose label the model does not know are scored, but not studied."""
    announce("Scoring the rows for the report")
    batch = model.schema_.read(X)
    scored = Scored(batch, np.arange(len(batch)), model.evaluate(batch, y))
    labels = Evaluator(model.classes_).encode(y, len(batch))
    known = labels >= 0
    return Study.of_test(model, batch.take(known), labels[known]) if known.any() else None, scored


def _template() -> Any:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=wording.printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in (*wording.FILTERS, counted)}
    environment.globals |= {
        "LEVELS": LEVELS,
        "MOST_LISTED": _MOST_LISTED,
        "FAMILY_COLOURS": charts.FAMILY_COLOURS,
        "CLASS_COLOURS": charts.CLASS_COLOURS,
        "class_colour": charts.class_colour,
    }
    return environment.get_template("page.html")


def _source(X: Any) -> str:
    return PurePath(X.source).name if isinstance(X, Table) else ""


def _scores(model: BaseAutoClassifier, scored: Scored) -> dict[str, Any]:
    evaluation, counts = scored.evaluation, scored.evaluation.confusion
    true, predicted = counts.nonzero()
    order = np.argsort(-counts[true, predicted], kind="stable")
    pairs = order[(true != predicted)[order]][:_PAIRS]
    mistakes = [(m, int(scored.places[m.row])) for m in evaluation.mistakes[:_MISTAKES]]
    numbers = scored.batch.row_numbers
    recalls = [np.inf if score.recall is None else score.recall for score in evaluation.classes]
    return {
        "evaluation": evaluation,
        "matrix": charts.confusion(counts) if len(counts) > _MOST_WRITTEN_CLASSES else None,
        "pairs": list(zip(true[pairs].tolist(), predicted[pairs].tolist(), strict=True)),
        "weakest": np.argsort(recalls, kind="stable").tolist(),
        "mistakes": [
            (mistake, int(numbers[place]), model.schema_.values(scored.batch, place))
            for mistake, place in mistakes
        ],
    }


def _pictures(study: Study) -> dict[str, Any]:
    raw = study.scores.uncalibrated
    lines: dict[str, Evaluation] = {
        family: study.judged(raw[family]) for family in ("knn", "bayes") if family in raw
    }
    lines["pool"] = study.evaluation
    rows = map_rows(study)
    return {
        "lines": lines,
        "reliability": charts.reliability(lines),
        "rows": rows,
        "map": rows and charts.row_map(rows, len(study.classes)),
    }


def _profiles(model: BaseAutoClassifier) -> list[ClassProfile]:
    profiles = []
    for profile in model.overview(_WORDS).classes:
        parts = [part for part in profile.parts if part.log_odds >= 0.05]
        profiles.append(ClassProfile(profile.label, sorted(parts, key=lambda part: -part.log_odds)))
    return [profile for profile in profiles if profile.parts]


def _curves(model: BaseAutoClassifier, study: Study | None) -> list[tuple[TuningCurve, str]]:
    """The first curve of each setting belongs to its family's best view that has one."""
    curves = {curve.setting: curve for curve in model.summary_.curves[::-1] if curve.values}
    if "alpha" not in curves and study and study.large_enough and len(study.sample.points.names):
        curves["alpha"] = _plain_alpha_curve(study.sample)
    return [
        (curves[setting], charts.tuning(curves[setting], charts.FAMILY_COLOURS[family]))
        for setting, family in (("k", "knn"), ("alpha", "bayes"))
        if setting in curves
    ]


def _plain_alpha_curve(sample: Sample) -> TuningCurve:
    """For tables, whose views are smoothed by other means. It belongs to no view."""
    scores = sample.bayes_scores(Categorical, sample.points.codes(), _ALPHAS)
    labels = sample.labels[sample.queries]
    errors = (scores.argmax(axis=2) != labels).mean(axis=1)
    losses = -scores[:, sample.queries, labels].mean(axis=1)
    return TuningCurve(
        "", "alpha", _ALPHAS, errors.tolist(), losses.tolist(), _ALPHAS[losses.argmin()]
    )
