"""Score each candidate view alone, pool them all, and build the views that are worth keeping."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nearbayes.auto.pooling.duplicate_votes import DuplicateVotes
from nearbayes.auto.pooling.estimates import as_line
from nearbayes.auto.pooling.final_step import PoolFit, fit_pool
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.results.summary import ModelScore
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.protocol import Candidate

# A view of average cost must save this share of the log loss. On most data that is worth less
# than a twentieth of a point of accuracy.
_COST_PENALTY = 0.003
_TEMPERATURE_SCORES = 50_000  # rows x classes, enough to fit one temperature


@dataclass(frozen=True, eq=False)
class ScoredCandidate:
    """A candidate on its own, at its best weight."""

    candidate: Candidate
    weight: float
    score: ModelScore


@dataclass(frozen=True, eq=False)
class Selection:
    pool: Pool
    fit: PoolFit
    scored: list[ScoredCandidate]
    best: dict[str, ScoredCandidate]  # by family
    best_pools: dict[str, Pool]  # each of those as a pool of one view
    lines: dict[str, ModelScore]  # and as a line of the head-to-head table


def select_views(
    task: Task, classes: np.ndarray, by_input: list[list[Candidate]], *, averages: bool
) -> Selection:
    """`by_input` has the candidates for the texts, and those for the other columns.

    Where weights cannot be fitted, the views' evidence is averaged, or else added.
    """
    options, candidates = task.options, list(chain(*by_input))
    evidence = np.empty((len(candidates), len(task.validation_rows), task.n_classes), np.float32)
    for out, candidate in zip(evidence, candidates, strict=True):
        familiarity = candidate.familiarity if options.calibrates else None
        np.multiply(candidate.evidence, 1 if familiarity is None else familiarity[:, None], out=out)
    scored = [_score_alone(task, *pair) for pair in zip(candidates, evidence, strict=True)]
    best: dict[str, ScoredCandidate] = {}
    for one in sorted(scored, key=lambda s: (s.score.log_loss or 0, -s.candidate.default_weight)):
        best.setdefault(one.candidate.family, one)

    default = np.array([candidate.default_weight for candidate in candidates], float)
    default = default if averages and default.any() else np.ones(len(default))
    costs = np.array([candidate.cost for candidate in candidates]) + 1e-3
    targets = task.targets(task.validation_rows)
    fit = fit_pool(
        options,
        classes,
        targets,
        evidence,
        default / default.sum() if averages else default,
        _COST_PENALTY * (1 + costs / costs.mean()) / 2,
        np.array([candidate.n_tuned for candidate in candidates]),
    )
    lines = {
        family: as_line(
            one.score, one.weight * evidence[scored.index(one)], options, classes, targets
        )
        for family, one in best.items()
    }
    del evidence

    weights = dict(zip(candidates, fit.weights, strict=True))
    leaders = [one.candidate for one in best.values()]
    kept = sorted((c for c in candidates if weights[c] or c in leaders), key=lambda c: -weights[c])
    views = {candidate: candidate.build() for candidate in kept + _for_overview(by_input, kept)}
    pool = Pool(
        list(views.values()),
        np.array([weights[candidate] for candidate in views]),
        fit.bias,
        np.bincount(task.labels, task.weights, task.n_classes),
        options.calibrates,
        balanced=False,  # the decision rule does that, and the probabilities stay calibrated
        uniform_share=fit.uniform_share,
    )
    best_pools = {
        family: replace(
            pool, views=[views[one.candidate]], weights=np.array([one.weight]), bias=0 * fit.bias
        )
        for family, one in best.items()
    }
    pool = replace(pool, calibration=fit.curve)
    if options.calibrates and task.left_out_by == "copies" and options.wants("knn"):
        votes = DuplicateVotes.fit(task, pool.narrowed(task.schema), fit.posterior)
        pool = replace(pool, duplicate_votes=votes)
    return Selection(pool, fit, scored, best, best_pools, lines)


def _score_alone(task: Task, candidate: Candidate, evidence: np.ndarray) -> ScoredCandidate:
    rows, weight, accuracy, loss = task.validation_rows, 1.0, None, None
    if len(rows):
        if task.options.calibrates:
            some = task.random_positions(min(max(_TEMPERATURE_SCORES // task.n_classes, 500), 5000))
            weight = task.targets(rows[some]).best_weight(evidence[some])
        accuracy, loss = task.targets(rows).accuracy_and_loss(weight * evidence)
    names = candidate.family, candidate.name
    score = ModelScore(*names, accuracy, loss, candidate.settings, cost=float(candidate.cost))
    return ScoredCandidate(candidate, weight, score)


def _for_overview(by_input: list[list[Candidate]], kept: list[Candidate]) -> list[Candidate]:
    """More candidates, so that each group has a view that lists the classes' top features."""
    listing = [[one for one in some if one.lists_top_features] for some in by_input]
    return [group[0] for group in listing if group and not any(one in kept for one in group)]
