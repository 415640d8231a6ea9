"""Choose how far to shrink the covariances of `GaussianBayes`, out of fold."""

from functools import reduce

import numpy as np

from nearbayes.auto.folds import LARGE, Folds
from nearbayes.auto.judging import centred, tempered_loss
from nearbayes.auto.schedule import each
from nearbayes.auto.tables.gaussians import ClassMoments, GaussianBayes, Shrinkage
from nearbayes.auto.tables.spaces import Points, Space, VectorSpace
from nearbayes.auto.view import Candidate, Task
from nearbayes.features.projection import principal_axes

# With nothing to judge by, the first setting of a list is taken.
_SHARED = [(ridge, 0.0) for ridge in (0.4, 0.8, 0.15, 0.03, 0.001)]
_OWN = [(ridge, own) for own in (0.5, 0.9) for ridge in (0.4, 0.1, 0.003)]
_WIDEST = 1024
_MOST_COVARIANCES = 150_000  # classes x width^2
_TUNING_CELLS = 30_000  # rows x classes
_BLOCK = 1 << 21  # values at a time


def gaussian_candidates(
    task: Task, folds: Folds, space: Space, points: Points, name: str
) -> list[Candidate]:
    def axes(most: int) -> np.ndarray | None:
        return principal_axes(points(folds.shuffled[:3000]), most) if space.width > most else None

    shared = axes(_WIDEST // 2) if space.width > _WIDEST else None
    kinds = [(shared, _SHARED, f"{name}, shared axes")]
    width = min(int(np.sqrt(_MOST_COVARIANCES / task.classes)), 128)
    if width >= min(space.width, 16) and len(task.sample) >= 5 * task.classes:
        kinds.append((axes(width), _OWN, f"{name}, class axes"))
    return each(task, lambda kind: _candidate(task, folds, space, points, *kind), kinds)


def _candidate(
    task: Task,
    folds: Folds,
    space: Space,
    points: Points,
    axes: np.ndarray | None,
    grid: list[tuple[float, float]],
    name: str,
) -> Candidate:
    by_class = grid is _OWN
    width = space.width if axes is None else axes.shape[1]
    spherical = axes is not None or isinstance(space, VectorSpace)
    options = [Shrinkage(ridge, own, spherical) for ridge, own in grid]

    def project(rows: np.ndarray) -> np.ndarray:
        return points(rows) if axes is None else points(rows) @ axes

    def count(rows: np.ndarray) -> ClassMoments:
        blocks = np.array_split(rows, len(rows) * space.width // _BLOCK + 1)
        counted = (
            ClassMoments.count(project(b), task.labels[b], task.weights[b], task.classes, by_class)
            for b in blocks
        )
        return reduce(ClassMoments.plus, counted)

    rounds = list(folds.rounds(3 if len(task.labels) >= LARGE else 6))
    in_order = folds.of_row[folds.shuffled]
    held_out = [count(folds.shuffled[turn.held_out[in_order]]) for turn in rounds]
    whole = reduce(ClassMoments.plus, held_out)
    taught = [whole.plus(moments, -1) for moments in held_out]

    def left_out(shrinkage: Shrinkage, places: np.ndarray) -> np.ndarray:
        evidence = np.empty((len(places), task.classes), np.float32)
        rows = task.sample[places]
        for turn, moments in zip(rounds, taught, strict=True):
            judged = turn.held_out[folds.of_row[rows]]
            if judged.any():
                evidence[judged] = shrinkage.densities(moments)(project(rows[judged]))
        return centred(evidence)

    some = folds.some_places(len(task.sample))
    if len(task.labels) >= LARGE:  # one round has judges enough, and solves a third as often
        some = some[rounds[0].held_out[folds.of_row[task.sample[some]]]]
    some = some[: max(_TUNING_CELLS // max(task.classes, 10), 500)]
    best = min(options, key=lambda way: tempered_loss(task, some, left_out(way, some)))
    return Candidate(
        "bayes",
        name,
        {"ridge": best.ridge, "axes": width} | ({"own": best.own} if by_class else {}),
        cost=0.005 * space.width + 1e-4 * task.classes * width * (width if by_class else 1),
        evidence=left_out(best, np.arange(len(task.sample))),
        build=lambda: GaussianBayes(space, axes, whole, best),
        tuned=2,
        trust=0.5,
    )
