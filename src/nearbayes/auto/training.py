"""Gather the candidate views, pool them, and keep those that pay their way."""

from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from nearbayes.auto.pooling.curves import fit_curve
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.pooling.twins import Twins
from nearbayes.auto.pooling.weights import FOLDS, as_counts, fit_weights
from nearbayes.auto.task import Setup
from nearbayes.auto.view import Candidate, Task, View
from nearbayes.calibration.scores import log_softmax
from nearbayes.errors import InputError
from nearbayes.progress import announce

# A view of average cost must save this share of the log loss. On most data that is worth less
# than a twentieth of a point of accuracy.
_TOLL = 0.003
_LUCKY_GAIN = 6.0  # in total log loss
_FEWEST_TO_JUDGE = 30
_SOLO_CELLS = 50_000  # plenty to fit one temperature


@dataclass(frozen=True, eq=False)
class Solo:
    """A candidate on its own, at its best temperature."""

    candidate: Candidate
    weight: float
    accuracy: float
    log_loss: float


@dataclass(frozen=True)
class Outcome:
    pool: Pool
    probabilities: np.ndarray  # left out, on the sample
    at_chance: bool
    calibration: str
    solos: list[Solo]
    weights: np.ndarray  # of the solos, in the pool
    best: dict[str, Solo]  # by family
    alone: dict[str, Pool]


def gather(task: Task) -> list[list[Candidate]]:
    """The candidates for the texts, and those for the other columns."""
    sources, schema = [], task.schema
    if schema.texts:
        from nearbayes.auto import texts

        sources.append(list(texts.candidates(task)))
    elif task.settings.embed:
        raise InputError("embed needs a text column, and there is none. Drop the option.")
    if schema.numbers or schema.categories or schema.vectors:
        from nearbayes.auto import tables

        sources.append(list(tables.candidates(task)))
    if not any(sources):
        raise InputError(
            "The columns are empty, or no view of them suits these settings. "
            "Check the data and the columns' kinds, or fix fewer settings."
        )
    return sources


def train(setup: Setup, calibration: str, balanced: bool) -> Outcome:
    task = setup.task
    sources = gather(task)
    candidates = list(chain(*sources))
    announce("Pooling the views")
    wary = calibration != "none"
    evidence = np.empty((len(candidates), len(task.sample), task.classes), np.float32)
    for slot, candidate in zip(evidence, candidates, strict=True):
        known = candidate.familiarity if wary else None
        np.multiply(candidate.evidence, 1 if known is None else known[:, None], out=slot)
    solos = [_solo(task, *pair, calibrated=wary) for pair in zip(candidates, evidence, strict=True)]
    best: dict[str, Solo] = {}
    for solo in sorted(solos, key=lambda solo: (solo.log_loss, -solo.candidate.trust)):
        best.setdefault(solo.candidate.family, solo)

    weights, bias, scores = _fit_pool(task, candidates, evidence, calibrated=wary)
    del evidence
    leaders = [solos.index(solo) for solo in best.values()]
    kept = sorted({*np.flatnonzero(weights).tolist(), *leaders}, key=lambda i: (-weights[i], i))
    views = {place: candidates[place].build() for place in kept}
    views |= _tellers(sources, views)
    class_weights = np.bincount(task.labels, task.weights, task.classes)
    pool = Pool(list(views.values()), weights[list(views)], bias, class_weights, wary, balanced)
    alone = {
        family: replace(pool, views=[views[place]], weights=np.array([solo.weight]), bias=0 * bias)
        for (family, solo), place in zip(best.items(), leaders, strict=True)
    }
    rows = task.labels[task.sample], task.weights[task.sample], task.keys[task.sample]
    calibration, curve, scores = fit_curve(calibration, scores, *rows)
    pool = replace(pool, calibration=curve)
    scores = log_softmax(scores)
    probabilities, at_chance = np.exp(scores), wary and _at_chance(task, scores)
    if wary and setup.left_out_by == "copies" and task.settings.wants("knn"):
        pool = replace(pool, twins=Twins.fit(setup, probabilities))
    if balanced:
        probabilities = np.exp(log_softmax(scores - pool.log_prior))
    return Outcome(pool, probabilities, at_chance, calibration, solos, weights, best, alone)


def _tellers(sources: list[list[Candidate]], kept: dict[int, View]) -> dict[int, View]:
    """More views, so that one of each source can list the classes' telling words or values."""
    tellers: dict[int, View] = {}
    start = 0
    for source in sources:
        places = [start + at for at, one in enumerate(source) if one.family == "bayes"]
        if not any(place in kept and kept[place].tells for place in places):
            built = ((place, source[place - start].build()) for place in places)
            tellers.update(islice(((place, view) for place, view in built if view.tells), 1))
        start += len(source)
    return tellers


def _at_chance(task: Task, log_probabilities: np.ndarray) -> bool:
    """Whether the gain over the prior is both small and no more than the best of many views
    shows on shuffled labels."""
    labels = task.labels[task.sample]
    if len(labels) < _FEWEST_TO_JUDGE:
        return False
    weights, log_prior = as_counts(task.weights[task.sample]), np.log(task.prior)[labels]
    gain = weights @ (log_probabilities[np.arange(len(labels)), labels] - log_prior)
    return bool(gain < min(_LUCKY_GAIN, -0.2 * weights @ log_prior))


def _solo(task: Task, candidate: Candidate, evidence: np.ndarray, calibrated: bool) -> Solo:
    labels, weights = task.labels[task.sample], task.weights[task.sample]
    log_prior, weight = np.log(task.prior), 1.0
    if not len(labels):
        return Solo(candidate, weight, 0.0, 0.0)
    if calibrated:
        size = min(max(_SOLO_CELLS // task.classes, 500), 5000, len(labels))
        few = np.argpartition(task.keys[task.sample], size - 1)[:size]
        some = evidence[None, few], labels[few], weights[few], log_prior
        weight = float(fit_weights(*some, bias=False).weights[0])
    scores = log_softmax(weight * evidence + log_prior.astype(np.float32))
    accuracy = np.average(scores.argmax(axis=1) == labels, weights=weights)
    loss = -np.average(scores[np.arange(len(labels)), labels], weights=weights)
    return Solo(candidate, weight, float(accuracy), float(loss))


def _fit_pool(
    task: Task, candidates: list[Candidate], evidence: np.ndarray, calibrated: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, the bias, and the left-out log-scores of the sample."""
    trust = np.array([candidate.trust for candidate in candidates], float)
    default = trust / trust.sum() if trust.any() else np.full(len(trust), 1 / len(trust))
    log_prior = np.log(task.prior)
    if not calibrated or not len(task.sample):
        weights = np.ones(len(trust)) if task.settings.textbook else default
        return weights, np.zeros(task.classes), log_prior + np.tensordot(weights, evidence, 1)
    costs = np.array([candidate.cost for candidate in candidates]) + 1e-3
    fit = fit_weights(
        evidence,
        task.labels[task.sample],
        task.weights[task.sample],
        log_prior,
        default,
        folds=task.keys[task.sample] % np.uint64(FOLDS),
        tolls=_TOLL * (1 + costs / costs.mean()) / 2,
    )
    return fit.weights, fit.bias, fit.left_out
