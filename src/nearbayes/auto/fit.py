"""The steps of one fit, for a classifier and for a tagger. An update is another such fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from nearbayes.auto.forward.validation import ScorePeriod, validate_forward
from nearbayes.auto.options import Options
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.examples import TrainingSet
from nearbayes.auto.rows.held import Dataset
from nearbayes.auto.rows.labels import ClassLabels, Labels
from nearbayes.auto.rows.reading import read_training
from nearbayes.auto.training import draft, forward
from nearbayes.auto.validation.splits import DatedRows
from nearbayes.auto.views.sources.embeddings import remembering_vectors
from nearbayes.features.columns import Schema
from nearbayes.progress import announce
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.precompile import precompiling
from nearbayes.search.choice import FEW_ROWS

Fitted = tuple[Any, LeftOut | None]  # a model, and its rows' scores if it is a classifier


@dataclass(frozen=True)
class Target:
    """What is predicted, and the steps of a fit that depend on that."""

    noun: str
    labels: type[Labels]
    draft: Callable[[Options, TrainingSet], Any]  # tunes the views, and scores rows left out
    score_period: ScorePeriod
    with_forward_scores: Callable[..., Any]  # of a draft, and the fields of `ForwardValidation`
    finish: Callable[[Options, Any], Fitted]


CLASSES = Target(
    noun="Classes",
    labels=ClassLabels,
    draft=draft.draft_classifier,
    score_period=forward.score_period,
    with_forward_scores=forward.with_forward_scores,
    finish=draft.finish_classifier,
)


def fit(target: Target, options: Options, data: Dataset) -> Fitted:
    announce("Reading the columns")
    rows = read_training(options, data)
    workloads = _workloads(rows.schema, len(rows.examples)) if target is CLASSES else []
    reads_twice = rows.examples.times is not None or rows.unlabelled is not None
    with precompiling(workloads), remembering_vectors(reads_twice):
        return fit_rows(target, options, rows)


@one_blas_thread()
def fit_rows(target: Target, options: Options, rows: TrainingSet) -> Fitted:
    """Tune the views, score rows that they have not seen, and finish the model from the scores."""
    validation = None
    if rows.examples.times is not None and len(rows.examples.classes) > 1:
        dated = DatedRows(rows.schema, rows.examples)
        validation = validate_forward(target.score_period, options, dated)
    if validation is None:
        if rows.examples.times is not None:  # of a date column that was only found
            rows = replace(rows, schema=replace(rows.schema, time=None))
        drafted = target.draft(options, rows)
    else:
        dated = validation.dated
        drafted = target.draft(options, rows.narrowed(dated.schema, dated.examples))
        drafted = target.with_forward_scores(drafted, dated, validation.splits, validation.periods)
    return target.finish(options, drafted)


def _workloads(schema: Schema, n_rows: int) -> list[str]:
    """The lists of kernels that a classifier's fit is likely to need."""
    workloads = ["texts"] if schema.texts else []
    if len(schema.kinds) > len(schema.texts):
        workloads.append("large table" if n_rows >= FEW_ROWS else "table")
    return workloads
