"""The forward check that a date column gets when no times were given.

A quick fit on a sample looks for a sign that the latest rows score worse than left-out ones. Only
if it finds one is the real model trained on all the earlier rows, to confirm it and measure it.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import with_accuracy_moved
from nearbayes.auto.forward.periods import DatedRows, EarlierFit, ForwardSplit, probe_options
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.estimates import estimate
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.forward import Forward
from nearbayes.auto.results.summary import LeftOut, Summary
from nearbayes.auto.validation.task import validation_size
from nearbayes.calibration.scores import log_softmax
from nearbayes.errors import InputError
from nearbayes.progress import announce

Fit = Callable[..., tuple[Model, LeftOut]]  # `fit_examples`, without forward validation

_EARLIER_SHARE = 0.8
_MIN_SCORED = 30
_MIN_SAMPLE, _MAX_SAMPLE = 1000, 10_000  # between these, a quarter of the rows
_MAX_SAMPLE_SCORED = 4000
_SIGN_Z, _SURE_Z = 1.5, 2.33  # standard errors
_MIN_GAP = 0.02  # in accuracy, or else this share of the errors
_MIN_SHARE_OF_ERRORS = 0.5


def worse_on_later_rows(
    fit: Fit, options: Options, dated: DatedRows, classes: np.ndarray
) -> tuple[Evaluation, Forward] | None:
    """The figures of the latest rows, if they are surely worse than left-out ones."""
    splits = dated.splits((_EARLIER_SHARE,), _MAX_SAMPLE_SCORED)
    if not splits or len(splits[0].later) < _MIN_SCORED:
        return None
    announce("Checking the latest rows")
    try:
        if not _sample_is_worse(options, dated, splits[0]):
            return None
        (split,) = dated.splits((_EARLIER_SHARE,), validation_size(len(classes), options))
        examples = dated.examples.take(split.earlier)
        present, labels = np.unique(examples.labels, return_inverse=True)
        earlier = replace(examples, labels=labels, times=None)
        plain = replace(options, precision=None, max_error=None)  # a threshold could hide the loss
        model, _ = fit(plain, dated.schema, classes[present], earlier, split.earlier)
    except InputError:  # the earlier rows lack a class or the cells that the options need
        return None
    known = np.exp(model.log_probabilities(dated.examples.batch.take(split.later)))
    probabilities = np.zeros((len(known), len(classes)))
    probabilities[:, present], predictions = known, present[model.choose_classes(known)]
    later = _evaluate(options, dated, split, classes, probabilities, predictions)
    if not _is_worse(later, model.summary, _SURE_Z):
        return None
    period = dated.period(split, predictions == dated.examples.labels[split.later])
    class_rows = {score.label: score.rows for score in later.classes}
    return later, Forward(dated.name, False, [period], None, class_rows=class_rows)


def reported(model: Model, later: Evaluation, forward: Forward) -> Model:
    """The model whose summary leads with the figures of the latest rows."""
    summary = model.summary
    if summary.accuracy is None or summary.accuracy <= later.accuracy:
        return model
    note = (
        f"The latest rows by {forward.column!r} score {later.accuracy:.1%} from earlier rows, "
        f"against {summary.accuracy:.1%} when time is ignored, so expect the lower figure. To "
        "train and calibrate for the next period, give --time (times=)."
    )
    model = with_accuracy_moved(model, later.accuracy - summary.accuracy)
    figures = {field.name: getattr(later, field.name) for field in fields(later)}
    figures = {name: figures[name] for name in _estimates() if name in figures}
    summary = replace(
        summary,
        **figures,
        class_recall=[score.recall for score in later.classes],
        forward=replace(forward, left_out_accuracy=summary.accuracy),
        notes=[note, *summary.notes],
    )
    return replace(model, summary=summary)


def forward_figures(summary: Summary) -> dict[str, Any]:
    """The fields of a summary that a forward check has set, if it has."""
    names = () if summary.forward is None else (*_estimates(), "class_recall")
    return {name: getattr(summary, name) for name in names}


def check_stream(options: Options, summary: Summary) -> None:
    """Refuse a guarantee or a threshold if the stream's sample scored worse on its later rows."""
    if summary.forward is None or (options.max_error is None and options.precision is None):
        return
    asked = "--max-error (max_error=)" if options.max_error else "--precision (precision=)"
    raise InputError(
        f"The latest rows by {summary.forward.column!r} score worse than left-out ones, so {asked} "
        "would not hold on new rows, and a stream cannot be trained for the next period. Give "
        "--time (times= of fit), which reads all the rows into memory."
    )


def _estimates() -> list[str]:
    """The figures that a summary and an evaluation both have."""
    shared = {field.name for field in fields(Evaluation)} - {"rows", "classes", "notes"}
    return [field.name for field in fields(Summary) if field.name in shared]


def _sample_is_worse(options: Options, dated: DatedRows, split: ForwardSplit) -> bool:
    size = int(np.clip(len(dated.examples) / 4, _MIN_SAMPLE, _MAX_SAMPLE))
    fit = EarlierFit.of(probe_options(options), dated, split.earlier, size)
    pool, left_out = fit.selection.pool, fit.selection.fit.estimate
    scores = fit.evidence(dated.examples.batch.take(split.later), [pool])[0] + fit.log_prior
    scores[:, fit.known] += pool.bias
    probabilities, classes = np.exp(log_softmax(scores)), np.arange(dated.n_classes)
    later = _evaluate(Options(), dated, split, classes, probabilities, probabilities.argmax(axis=1))
    return left_out is not None and _is_worse(later, left_out, _SIGN_Z)


def _evaluate(
    options: Options,
    dated: DatedRows,
    split: ForwardSplit,
    classes: np.ndarray,
    probabilities: np.ndarray,
    predictions: np.ndarray,
) -> Evaluation:
    totals = np.bincount(dated.examples.labels, dated.examples.weights)
    targets = dated.targets(split.later, split.weights, np.log(totals / totals.sum()))
    rows = targets, classes, probabilities, predictions
    return estimate(*rows, at_chance=False, n_tuned=0, options=options)


def _is_worse(later: Evaluation, left_out: Evaluation | Summary, z: float) -> bool:
    """Whether the accuracy is lower by enough to matter, and by `z` standard errors."""
    if left_out.accuracy is None:
        return False
    margins = later.interval[1] - later.accuracy, left_out.accuracy - left_out.interval[0]
    matters = min(_MIN_GAP, _MIN_SHARE_OF_ERRORS * (1 - left_out.accuracy))
    return bool(left_out.accuracy - later.accuracy > max(z * np.hypot(*margins) / 1.96, matters))
