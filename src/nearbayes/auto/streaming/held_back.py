"""Held-back scores: those that a model of counts gives rows before it has counted them."""

import numpy as np

from nearbayes.auto.drift.reference import is_unfamiliar
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.estimates import accuracy_of
from nearbayes.auto.pooling.pool_fit import WeightPrior
from nearbayes.auto.pooling.scores import KeptScores, Scores
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.task import validation_size
from nearbayes.features.columns import Batch
from nearbayes.features.hashing import combined

_MANY = 0.1  # of a model's rows; fewer barely change what it says of the others
_SURE_Z = 3.1  # a risk of 0.1%, since every update is another chance of a false alarm


def held_back_scores(
    model: Model,
    options: Options,
    batch: Batch,
    labels: np.ndarray,
    weights: np.ndarray,
    hashes: np.ndarray,
) -> Scores:
    """With a part for each view in use. `hashes` are those of the rows' units."""
    used, (evidence, unfamiliar) = model.summary.views_in_use, _evidence(model, batch)
    return Scores(
        targets=_targets(model, labels, weights, hashes),
        evidence=evidence,
        shares=np.eye(len(model.summary.views))[used],
        prior=WeightPrior(model.pool.weights[: len(used)]),
        calibration=options.calibration,
        n_rows=len(labels),
        unfamiliar=unfamiliar,
    )


def keep_scores(
    model: Model, batch: Batch, labels: np.ndarray, weights: np.ndarray, hashes: np.ndarray
) -> KeptScores:
    evidence, unfamiliar = _evidence(model, batch)
    pooled = np.tensordot(model.pool.weights[: len(evidence)].astype(np.float32), evidence, 1)
    return KeptScores(pooled, labels, weights, hashes, unfamiliar.sum(axis=0) > 0)


def rescore(model: Model, options: Options, new: list[KeptScores]) -> Scores:
    """The new scores and those that the model has kept, with the whole pool as one part.

    They check the model's promise, and leave its probabilities alone. The kept ones are from before
    the new rows were counted. If those are many and score clearly worse, they have changed the
    model too much for the kept ones to say anything of it.
    """
    kept = KeptScores.join(new)
    if (old := model.kept_scores) is not None:
        are_many = kept.weights.sum() >= _MANY * model.summary.rows
        if not (are_many and _is_worse(model, kept, old)):
            kept = KeptScores.join([old, kept])
    keys = combined(kept.unit_hashes, np.full(len(kept.labels), model.summary.rows))
    rows, factors = stratified_sample(
        keys, kept.labels, validation_size(len(model.classes), options)
    )
    kept = kept.take(rows, factors * len(keys) / max(len(rows), 1))
    return Scores(
        targets=_targets(model, kept.labels, kept.weights, kept.unit_hashes),
        evidence=kept.evidence[None],
        shares=np.array([[view.weight for view in model.summary.views]]),
        prior=WeightPrior(np.ones(1)),
        calibration=model.summary.calibration,
        n_rows=len(kept.labels),
        unfamiliar=kept.unfamiliar[None],
        fixed_pool=model.pool,
    )


def _is_worse(model: Model, new: KeptScores, old: KeptScores) -> bool:
    """A two-sample test of the accuracies, by their Wilson intervals."""
    offset = model.pool.log_prior + model.pool.bias
    found, promised = (
        accuracy_of(
            _targets(model, s.labels, s.weights, s.unit_hashes), (s.evidence + offset).argmax(1)
        )
        for s in (new, old)
    )
    return found.is_below(promised, _SURE_Z)


def _targets(model: Model, labels: np.ndarray, weights: np.ndarray, hashes: np.ndarray) -> Targets:
    units = np.unique(hashes, return_inverse=True)[1]
    return Targets(labels, weights, units, hashes, model.pool.log_prior)


def _evidence(model: Model, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """For each view in use: its evidence at weight 1, and the rows that it finds unfamiliar."""
    count, start = np.count_nonzero(model.pool.weights), 0
    evidence = np.zeros((count, len(batch), len(model.classes)), np.float32)
    unfamiliar = np.zeros((count, len(batch)), bool)
    for block in model.blocks(batch):
        cache, rows = model.features(block), slice(start, start + len(block))
        for at, output in enumerate(model.pool.outputs(cache)):
            evidence[at, rows] = output.weight / output.base_weight * output.evidence
            unfamiliar[at, rows] = is_unfamiliar([output.view.familiarity(cache)], len(block))
        start = rows.stop
    return evidence, unfamiliar
