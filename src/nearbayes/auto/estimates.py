"""What the left-out scores say about new rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.decisions import choose
from nearbayes.auto.notes import training_notes
from nearbayes.auto.pooling.weights import as_counts
from nearbayes.auto.results.evaluation import Evaluation, Tally, wilson_interval
from nearbayes.auto.results.summary import Contender, LeftOut, Summary, Threshold
from nearbayes.auto.task import Setup
from nearbayes.auto.training import Outcome, Solo
from nearbayes.auto.view import Task
from nearbayes.calibration.scores import log_softmax

_FAMILIES = {"knn": "KNN", "bayes": "Bayes"}


def summarise(
    setup: Setup, outcome: Outcome, classes: np.ndarray, threshold: Threshold | None
) -> Summary:
    task = setup.task
    scored = _estimate(setup, outcome, classes, threshold) if len(task.sample) else None
    accuracy, log_loss = (scored.accuracy, scored.log_loss) if scored else (None, None)
    views = {
        id(solo): _contender(solo, weight, scored is not None)
        for solo, weight in zip(outcome.solos, outcome.weights.tolist(), strict=True)
    }
    best = [outcome.best[family] for family in _FAMILIES if family in outcome.best]
    pool = pool_line(list(views.values()), accuracy, log_loss)
    others = [solo for solo in outcome.solos if solo not in best]
    summary = Summary(
        rows=len(setup.examples.labels),
        accuracy=accuracy,
        interval=scored.interval if scored else (0.0, 1.0),
        log_loss=log_loss,
        calibration_error=scored.calibration_error if scored else None,
        balanced_accuracy=scored.balanced_accuracy if scored else None,
        scored_rows=int(np.bincount(setup.examples.places)[task.sample].sum()),
        classes=classes.tolist(),
        class_rows=np.bincount(setup.examples.labels).tolist(),
        class_recall=[c.recall for c in scored.classes] if scored else [None] * len(classes),
        left_out_by=setup.left_out_by,
        copies=setup.copies,
        near_copies=float(max(solo.candidate.near_copies for solo in outcome.solos)),
        give_aways=_give_aways(task, outcome),
        calibration=outcome.calibration,
        threshold=threshold,
        head_to_head=[_majority(task, classes), *(views[id(solo)] for solo in best), pool],
        views=list(views.values()),
        curves=[curve for solo in best + others for curve in solo.candidate.curves],
        notes=[],
    )
    return replace(summary, notes=training_notes(setup, summary, outcome.at_chance))


def pool_line(views: list[Contender], accuracy: Any, log_loss: Any) -> Contender:
    kept = sorted((view for view in views if view.weight), key=lambda view: -view.weight)
    shares = {f"{_FAMILIES[view.family]}, {view.name}": round(view.weight, 3) for view in kept}
    return Contender("pool", "pool", accuracy, log_loss, shares, 1.0, sum(v.cost for v in kept))


def _estimate(
    setup: Setup, outcome: Outcome, classes: np.ndarray, threshold: Threshold | None
) -> Evaluation:
    task = setup.task
    labels, weights = task.labels[task.sample], as_counts(task.weights[task.sample])
    predictions = choose(outcome.probabilities, classes, threshold)
    scored = Tally(classes).add(labels, outcome.probabilities, predictions, weights).evaluation()
    units = task.sample if task.units is None else task.units[task.sample]
    count = _independent_rows(predictions == labels, weights, units)
    # Few rows also teach and tune for one another, so their mistakes come together.
    count /= 1 + 0.7 / (1 + count / 500)
    # A row whose class vanishes with it stands for the new rows of classes not yet seen.
    accuracy = scored.accuracy * (1 - float(task.prior[setup.unscorable].sum()))
    interval = wilson_interval(accuracy, count)
    if outcome.at_chance:
        # Rows score one another, so with no signal left-out accuracy strays far to either side.
        accuracy = float(np.average(task.prior[predictions], weights=weights))
        ends = *interval, *wilson_interval(accuracy, count)
        interval = min(ends), max(ends)
    # Akaike's correction for the settings that the views tuned on these same rows.
    tuned = np.array([solo.candidate.tuned for solo in outcome.solos]) @ outcome.weights
    optimism = min(tuned / max(outcome.weights.sum(), 1e-9) / len(labels), 0.2)
    return replace(
        scored,
        accuracy=accuracy,
        interval=interval,
        log_loss=scored.log_loss + float(optimism) * min(scored.log_loss, 1.0),
    )


def _independent_rows(hits: np.ndarray, weights: np.ndarray, units: np.ndarray) -> float:
    """How many independent rows would pin the accuracy down as well as these units do."""
    total, accuracy = weights.sum(), np.average(hits, weights=weights)
    sizes = np.bincount(units, weights)
    count = np.count_nonzero(sizes)
    variance = np.sum(np.bincount(units, weights * (hits - accuracy)) ** 2) / total**2
    if count < 2 or variance < 1e-18:
        return total**2 / (sizes @ sizes)
    # The variance of few units is itself unsure; this widens the interval about as Student's t.
    variance *= (count + 1.5) / (count - 1)
    return min(accuracy * (1 - accuracy) / variance, total**2 / (weights @ weights))


def _contender(solo: Solo, weight: float, scored: bool) -> Contender:
    view = solo.candidate
    accuracy, loss = (solo.accuracy, solo.log_loss) if scored else (None, None)
    return Contender(
        view.family, view.name, accuracy, loss, view.settings, weight, float(view.cost)
    )


def _majority(task: Task, classes: np.ndarray) -> Contender:
    prior = task.prior
    settings = {"class": classes.tolist()[prior.argmax()]}
    entropy = float(-prior @ np.log(prior))
    return Contender("majority", "majority class", float(prior.max()), entropy, settings)


def _give_aways(task: Task, outcome: Outcome) -> dict[str, float]:
    """Columns that alone mend all but a fiftieth of the majority class's mistakes."""
    if len(task.sample) < 30 or len(task.schema.used) < 2:
        return {}
    enough = 1 - 0.02 * (1 - task.prior.max())
    scores = (item for solo in outcome.solos for item in solo.candidate.column_accuracy.items())
    return {column: float(accuracy) for column, accuracy in sorted(scores) if accuracy >= enough}


def left_out(setup: Setup, outcome: Outcome, places: np.ndarray) -> LeftOut:
    """`places` are those of the examples in the user's X."""
    task, sample = setup.task, setup.task.sample
    log_prior = np.log(task.prior).astype(np.float32)
    uncalibrated, calibrated = {}, {}
    for family, solo in outcome.best.items():
        evidence, known = solo.candidate.evidence, solo.candidate.familiarity
        weight = solo.weight * (1 if known is None or not outcome.pool.wary else known[:, None])
        uncalibrated[family] = np.exp(log_softmax(evidence + log_prior))
        calibrated[family] = np.exp(log_softmax(np.float32(weight) * evidence + log_prior))
    nearest = outcome.best["knn"].candidate.nearest if "knn" in outcome.best else None
    return LeftOut(
        places[setup.rows[sample]],
        task.labels[sample],
        task.weights[sample],
        outcome.probabilities,
        uncalibrated,
        calibrated,
        None if nearest is None else np.append(task.labels, -1)[nearest[0]],
    )
