"""Tune the views, score each alone, pool them all, and build those that are worth keeping."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from nearbayes.auto.drift.reference import is_unfamiliar
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.duplicate_votes import DuplicateVotes
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.pooling.pool_fit import WeightPrior
from nearbayes.auto.pooling.scores import PickedScores, Scores
from nearbayes.auto.results.summary import ModelScore
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.validation.task import Task, make_task
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.recipes import recipe_for
from nearbayes.features.columns import Schema
from nearbayes.progress import announce
from nearbayes.runtime.threads import using_threads

# A view of average cost must save this share of the log loss. On most data that is worth less
# than a twentieth of a point of accuracy.
_COST_PENALTY = 0.003
_TEMPERATURE_SCORES = 50_000  # rows x classes, enough to fit one temperature
_MIN_THREADED_SIZE = 8000  # numbers and letters; with fewer, nearly all the time is Python's


@dataclass(frozen=True, eq=False)
class ScoredCandidate:
    """A candidate on its own, at its best weight."""

    candidate: Candidate
    weight: float
    score: ModelScore


@dataclass(frozen=True, eq=False)
class Selection:
    task: Task
    by_input: list[list[Candidate]]  # the candidates for the texts, and those for other columns
    scored: list[ScoredCandidate]
    best: dict[str, ScoredCandidate]  # by family
    scores: Scores  # left out, with a part for each candidate
    pool: Pool  # of the views that those scores give weight
    best_pools: dict[str, Pool]  # each family's best as a pool of one view


def tune_views(
    options: Options,
    schema: Schema,
    examples: Examples,
    beside: Callable[[Task], Any] = lambda task: None,
) -> tuple[Selection, Any]:
    """Pooling leaves a thread idle, so `beside` runs then. Its result comes second."""
    recipe = recipe_for(options)
    task = make_task(options, schema, examples, normalise=recipe.normalises_rows)
    small = examples.batch.size < _MIN_THREADED_SIZE and not options.embed
    with using_threads(1 if small else None):
        candidates = recipe.candidates(task)
        announce("Pooling the views")
        select = partial(select_views, task, candidates, averages=recipe.averages_views)
        steps: list[Any] = [select, partial(beside, task)]
        selection, result = task.map(operator.call, steps)
    return selection, result


def select_views(task: Task, by_input: list[list[Candidate]], *, averages: bool) -> Selection:
    """Where weights cannot be fitted, the views' evidence is averaged, or else added."""
    options, candidates = task.options, list(chain(*by_input))
    evidence = np.empty((len(candidates), len(task.validation_rows), task.n_classes), np.float32)
    for out, candidate in zip(evidence, candidates, strict=True):
        familiarity = candidate.familiarity if options.calibrates else None
        np.multiply(candidate.evidence, 1 if familiarity is None else familiarity[:, None], out=out)
    scored = [_score_alone(task, *pair) for pair in zip(candidates, evidence, strict=True)]
    best: dict[str, ScoredCandidate] = {}
    for one in sorted(scored, key=lambda s: (s.score.log_loss or 0, -s.candidate.default_weight)):
        best.setdefault(one.candidate.family, one)
    scores = _left_out_scores(task, scored, best, evidence, averages)

    fit = scores.pool_fit
    weights = dict(zip(candidates, fit.weights, strict=True))
    leaders = [one.candidate for one in best.values()]
    kept = sorted((c for c in candidates if weights[c] or c in leaders), key=lambda c: -weights[c])
    views = {candidate: candidate.build() for candidate in kept + _for_overview(by_input, kept)}
    pool = Pool(
        views=list(views.values()),
        weights=np.array([weights[candidate] for candidate in views]),
        bias=fit.bias,
        class_weights=np.bincount(task.labels, task.weights, task.n_classes),
        uses_familiarity=options.calibrates,
    )
    best_pools = {
        family: replace(
            pool, views=[views[one.candidate]], weights=np.array([one.weight]), bias=0 * fit.bias
        )
        for family, one in best.items()
    }
    if options.calibrates and task.left_out_by == "copies" and options.wants("knn"):
        rows = task.validation_rows[task.is_ordinary]
        votes = DuplicateVotes.fit(task, pool.narrowed(task.schema), rows, fit.posterior)
        pool = replace(pool, duplicate_votes=votes)
    return Selection(task, by_input, scored, best, scores, pool, best_pools)


def _left_out_scores(
    task: Task,
    scored: list[ScoredCandidate],
    best: dict[str, ScoredCandidate],
    evidence: np.ndarray,
    averages: bool,
) -> Scores:
    candidates, ordinary = [one.candidate for one in scored], task.is_ordinary
    default = np.array([candidate.default_weight for candidate in candidates], float)
    default = default if averages and default.any() else np.ones(len(default))
    costs = np.array([candidate.cost for candidate in candidates]) + 1e-3
    unfamiliar = [is_unfamiliar([one.familiarity], len(ordinary)) for one in candidates]
    picked = None
    if not ordinary.all():
        rows = task.validation_rows[~ordinary]
        hard, positions = task.targets(rows), task.examples.positions[task.first_examples[rows]]
        picked = PickedScores(evidence[:, ~ordinary], positions, hard.labels, hard.weights)
        evidence = evidence[:, ordinary]
    rows = task.validation_rows[ordinary]
    return Scores(
        targets=task.targets(rows),
        evidence=evidence,
        shares=np.eye(len(candidates)),
        prior=WeightPrior(
            default=default / default.sum() if averages else default,
            penalties=_COST_PENALTY * (1 + costs / costs.mean()) / 2,
            n_tuned=np.array([candidate.n_tuned for candidate in candidates]),
        ),
        calibration=task.options.calibration,
        n_rows=int(np.bincount(task.batch_rows)[rows].sum()),
        unfamiliar=np.array(unfamiliar)[:, ordinary],
        by_family={f: one.weight * evidence[scored.index(one)] for f, one in best.items()},
        picked=picked,
    )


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
