"""Report what training found."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.metrics.ranking import f1_scores, overall
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.decisions import class_costs, given_costs, ranked_class
from nearbayes.auto.pooling.notes import training_notes
from nearbayes.auto.pooling.selection import Selection
from nearbayes.auto.results.summary import LeftOut, ModelScore, Summary
from nearbayes.auto.rows.examples import MIN_ORDINARY_ROWS, Examples
from nearbayes.auto.rows.ids import id_notes
from nearbayes.auto.validation.task import Task
from nearbayes.calibration.scores import log_softmax

NO_IDS = (
    "A Naive Bayes model keeps counts, and neither rows nor ids. It knows a row by its values, so "
    "an update can correct a label but cannot replace the values, and forgetting needs the rows."
)


def summarise(
    task: Task, classes: np.ndarray, selection: Selection, textbook: list[ModelScore]
) -> Summary:
    scored, weights = selection.scored, selection.fit.weights.tolist()
    best = [selection.best[family] for family in ("knn", "bayes") if family in selection.best]
    lines = [
        replace(selection.lines[one.candidate.family], weight=weights[scored.index(one)])
        for one in best
    ]
    best_first = best + [one for one in scored if one not in best]
    majority = majority_class(task.options, classes, task.prior, task.prior)
    counted = None if task.examples.probed is None else ~task.examples.probed
    summary = Summary(
        rows=len(task.examples),
        scored_rows=int(np.bincount(task.examples.batch_rows, counted)[task.validation_rows].sum()),
        classes=classes.tolist(),
        class_rows=np.bincount(task.examples.labels).tolist(),
        left_out_by=task.left_out_by,
        copies=task.n_duplicates,
        near_copies=task.near_duplicates,
        give_aways=_leaking_columns(task, selection),
        textbook=textbook,
        curves=[curve for one in best_first for curve in one.candidate.curves],
        notes=[],
        **selection.fit.summary_fields([one.score for one in scored], [majority, *lines]),
    )
    return replace(summary, notes=training_notes(task, summary, selection.fit.at_chance))


def row_notes(examples: Examples, holds_rows: bool) -> list[str]:
    """On the rows' ids, and on those that were picked for being hard."""
    notes = []
    if examples.ids is not None:
        notes += id_notes(examples.ids) if holds_rows else [NO_IDS]
    if examples.picked is not None and (count := np.count_nonzero(examples.picked)):
        effect = "take no part in the estimate"
        if examples.validation_shares().all() and len(examples) - count < MIN_ORDINARY_ROWS:
            effect = "too few others are left, so the estimate is for hard rows and will be low"
        notes.append(f"Rows that were picked for being hard: {count:,}. They train, but {effect}.")
    return notes


def left_out_scores(task: Task, selection: Selection, rows: np.ndarray) -> LeftOut:
    """`rows` are the examples' indices in the user's data."""
    validating, log_prior = task.validation_rows, np.log(task.prior).astype(np.float32)
    uncalibrated, calibrated = {}, {}
    for family, best in selection.best.items():
        evidence, familiarity = best.candidate.evidence, best.candidate.familiarity
        uncalibrated[family] = np.exp(log_softmax(evidence + log_prior))
        if familiarity is not None and selection.pool.uses_familiarity:
            evidence = evidence * familiarity[:, None].astype(np.float32)
        calibrated[family] = np.exp(log_softmax(best.weight * evidence + log_prior))
    nearest = selection.best["knn"].candidate.nearest_rows if "knn" in selection.best else None
    return LeftOut(
        rows[task.first_examples[validating]],
        task.labels[validating],
        task.targets(validating).weights,
        selection.fit.probabilities,
        uncalibrated,
        calibrated,
        None if nearest is None else np.append(task.labels, -1)[nearest],
    )


def majority_class(
    options: Options, classes: np.ndarray, prior: np.ndarray, shares: np.ndarray
) -> ModelScore:
    """The best single answer under the decision rule, scored on rows with these class shares."""
    positive = ranked_class(options, classes, np.log(prior))
    costs = class_costs(classes, given_costs(options, classes), options.balanced, np.log(prior))
    ranks = prior * (1.0 if costs is None else costs) * (1 + 1e-9 * prior)  # ties go to the largest
    if options.precision is not None:
        ranks[positive] = np.inf if prior[positive] >= options.precision else -1.0
    chosen, only = np.arange(len(prior)) == ranks.argmax(), positive if len(prior) == 2 else None
    return ModelScore(
        "majority",
        "majority class",
        float(shares @ chosen),
        float(-shares @ np.log(prior)),
        {"class": classes.tolist()[chosen.argmax()]},
        roc_auc=0.5,
        average_precision=overall([share or None for share in shares.tolist()], only),
        f1=overall(f1_scores(shares * chosen, shares, chosen), only),
    )


def _leaking_columns(task: Task, selection: Selection) -> dict[str, float]:
    """Columns that alone remove 98% of the majority class's errors, with their accuracy."""
    if len(task.validation_rows) < 30 or len(task.schema.used) < 2:
        return {}
    enough = 1 - 0.02 * (1 - task.prior.max())
    scores = (item for one in selection.scored for item in one.candidate.column_accuracy.items())
    return {column: float(accuracy) for column, accuracy in sorted(scores) if accuracy >= enough}
