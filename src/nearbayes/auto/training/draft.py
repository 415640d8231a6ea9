"""A classifier as tuning leaves it: with its views and the facts of its rows, unfinished."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import DriftReference, reference_rows
from nearbayes.auto.finish import finish
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.decisions import find_class
from nearbayes.auto.pooling.fading import fit_fading
from nearbayes.auto.pooling.scores import Scores
from nearbayes.auto.results.summary import LeftOut, ModelScore, Summary
from nearbayes.auto.rows.counted import CountedRows
from nearbayes.auto.rows.examples import TrainingSet
from nearbayes.auto.rows.hashes import digest, with_labels
from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.auto.training.baselines import baselines
from nearbayes.auto.training.notes import training_notes
from nearbayes.auto.training.selection import Selection, tune_views
from nearbayes.auto.training.unlabelled import select_with_unlabelled
from nearbayes.auto.validation.task import Task
from nearbayes.calibration.scores import log_softmax
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.features.hashing import hash_names


@dataclass(frozen=True, eq=False)
class Draft:
    model: Model  # only `finish` may use it
    scores: Scores
    left_out: LeftOut  # the same scores, as the user gets them
    all_rows: Batch | None  # as `finish` takes them


def draft_classifier(options: Options, rows: TrainingSet) -> Draft:
    """Tune the views, and score each row with the others."""
    examples = rows.examples
    options, absent = _for_classes(options, examples.classes)
    selection, textbook = tune_views(options, rows.schema, examples, baselines)
    selection, notes = select_with_unlabelled(selection, rows.unlabelled)
    task, pool = selection.task, selection.pool
    if not options.wants("knn") and task.screen is not None:  # no rows will be left to do it with
        curves = fit_fading(pool, examples, task.batch_rows, task.example_hashes, task.screen.apply)
        pool = replace(pool, fading=curves)
    columns, all_rows = reference_rows(task, rows.unlabelled)
    summary = _summary(selection, textbook)
    model = Model(
        schema=rows.schema,
        screen=task.screen,
        training=rows.held or _counted(task, rows),
        expects_repeats=task.expects_repeats,
        reference=DriftReference(columns),
        classes=examples.classes,
        summary=replace(summary, notes=training_notes(task, rows, summary) + notes),
        pool=pool,
        best_by_family=selection.best_pools,
        indexed_rows=task.batch_rows if rows.held else None,
        absent_classes=absent,
    )
    return Draft(model, selection.scores, _left_out(selection), all_rows)


def finish_classifier(options: Options, draft: Draft) -> tuple[Model, LeftOut]:
    options = _for_classes(options, draft.model.classes)[0]
    return finish(options, draft.model, draft.scores, draft.all_rows), draft.left_out


def _for_classes(options: Options, classes: np.ndarray) -> tuple[Options, list[Any]]:
    """The options without the classes that have no rows, and those classes.

    In a first fit, such a class is a misspelling, and fails before the work.
    """
    if len(classes) < 2:
        only = classes.tolist()[0]
        raise InputError(f"There is only one class, {only!r}. Give rows of at least two.")
    named = [("costs", label) for label in options.costs or ()]
    if options.positive is not None:
        named.append(("positive", options.positive))
    absent = []
    for option, label in named:
        try:
            find_class(classes, label, option)
        except InputError:
            if options.strict:
                raise
            absent.append(label)
    costs = {label: cost for label, cost in (options.costs or {}).items() if label not in absent}
    if options.positive in absent:
        options = replace(options, positive=None, precision=None)
    return replace(options, costs=costs or None), list(dict.fromkeys(absent))


def _counted(task: Task, rows: TrainingSet) -> CountedRows:
    examples, metadata = task.examples, rows.metadata
    hashes = with_labels(task.example_hashes, examples.classes, examples.labels)
    digests = [digest(hashes), digest(task.example_hashes)]
    counted = CountedRows(HashSketch.of(hashes), task.row_weight, digests)
    if metadata is None or metadata.ids is None:
        return counted
    ids = metadata.ids[examples.positions]
    id_hashes = np.unique(hash_names(ids[ids != ""].tolist()))
    return replace(counted, id_column=metadata.id_column, id_hashes=id_hashes)


def _summary(selection: Selection, textbook: list[ModelScore]) -> Summary:
    task, scored, weights = selection.task, selection.scored, selection.scores.pool_fit.weights
    best = [selection.best[family] for family in ("knn", "bayes") if family in selection.best]
    best_first = best + [one for one in scored if one not in best]
    return Summary(
        rows=len(task.examples),
        classes=task.examples.classes.tolist(),
        class_rows=np.bincount(task.examples.labels).tolist(),
        left_out_by=task.left_out_by,
        copies=task.n_duplicates,
        near_copies=task.near_duplicates,
        give_aways=_leaking_columns(selection),
        head_to_head=[one.score for one in best],
        textbook=textbook,
        views=[
            replace(one.score, weight=w) for one, w in zip(scored, weights.tolist(), strict=True)
        ],
        curves=[curve for one in best_first for curve in one.candidate.curves],
    )


def _leaking_columns(selection: Selection) -> dict[str, float]:
    """Columns that alone remove 98% of the majority class's errors, with their accuracy."""
    task = selection.task
    if len(task.validation_rows) < 30 or len(task.schema.used) < 2:
        return {}
    enough = 1 - 0.02 * (1 - task.prior.max())
    scores = (item for one in selection.scored for item in one.candidate.column_accuracy.items())
    return {column: float(accuracy) for column, accuracy in sorted(scores) if accuracy >= enough}


def _left_out(selection: Selection) -> LeftOut:
    task, scores, ordinary = selection.task, selection.scores, selection.task.is_ordinary
    log_prior = np.log(task.prior).astype(np.float32)

    def probabilities(evidence: np.ndarray) -> np.ndarray:
        return np.exp(log_softmax(evidence + log_prior))

    best = {family: one.candidate for family, one in selection.best.items()}
    nearest = best["knn"].nearest_rows if "knn" in best else None
    return LeftOut(
        rows=task.examples.positions[task.first_examples[task.validation_rows[ordinary]]],
        labels=scores.targets.labels,
        weights=scores.targets.weights,
        probabilities=scores.pool_fit.probabilities,
        uncalibrated={f: probabilities(one.evidence[ordinary]) for f, one in best.items()},
        calibrated={f: probabilities(evidence) for f, evidence in scores.by_family.items()},
        nearest_labels=None if nearest is None else np.append(task.labels, -1)[nearest[ordinary]],
    )
