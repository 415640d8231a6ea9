"""Choose how far to shrink the covariances, out of fold."""

from dataclasses import replace
from functools import reduce

import numpy as np

from nearbayes.auto.validation.folds import LARGE
from nearbayes.auto.validation.scoring import centred
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.gaussian.densities import ClassMoments, Shrinkage
from nearbayes.auto.views.gaussian.equal_lengths import EqualLengths
from nearbayes.auto.views.gaussian.view import GaussianView
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.embeddings import Embeddings
from nearbayes.auto.views.sources.protocol import FeatureSource, PointsOf
from nearbayes.auto.views.sources.vectors import VectorSpace
from nearbayes.features.projection import principal_axes

# Pairs of ridge and class share. With too few rows to compare them, the first is taken.
_LINEAR = [(ridge, 0.0) for ridge in (0.4, 0.8, 0.15, 0.03, 0.001)]
_QUADRATIC = [(ridge, share) for share in (0.5, 0.9) for ridge in (0.4, 0.1, 0.003)]
_FEW_ROWS = [(ridge, 0.0) for ridge in (0.85, 0.6)]
_FEW_ROWS_WEIGHT, _FEW_ROWS_SCALE = 20.0, 0.06
_MAX_WIDTH = 1024
_MAX_MEANS = 1 << 23  # classes x width, which each split holds
_MAX_PROJECTED = 1 << 24  # rows x axes that are kept, so that each row is projected only once
_MAX_COVARIANCES = 150_000  # classes x width^2
_TUNING_SCORES = 30_000  # rows x classes
_BLOCK_VALUES = 1 << 21


def gaussian_candidates(
    task: Task, source: FeatureSource, points_of: PointsOf, name: str
) -> list[Candidate]:
    def axes(count: int) -> np.ndarray:
        return principal_axes(points_of(task.folds.shuffled[:3000]), count)

    shared, affordable = None, _MAX_MEANS // task.n_classes
    if source.width > min(_MAX_WIDTH, affordable):
        # In float64, the axes of a wide table could be as large as its rows.
        shared = axes(min(_MAX_WIDTH // 2, affordable)).astype(np.float32)
    kinds = [(shared, _FEW_ROWS if has_few_rows(task, source) else _LINEAR, f"{name}, shared axes")]
    width = quadratic_width(task.n_classes)
    # Principal axes of few rows fit those rows far better than new ones, which flatters the view.
    enough_rows = max(5 * task.n_classes, 4 * width * (source.width > width))
    if width >= min(source.width, 16) and len(task.validation_rows) >= enough_rows:
        own = None
        if source.width > width:
            own = axes(width) if shared is None else shared[:, :width].copy()
        kinds.append((own, _QUADRATIC, f"{name}, class axes"))
    return task.map(lambda kind: _candidate(task, source, points_of, *kind), kinds)


def quadratic_width(n_classes: int) -> int:
    """The most dimensions in which each class can afford a covariance of its own."""
    return min(int(np.sqrt(_MAX_COVARIANCES / n_classes)), 128)


def min_variance(source: FeatureSource) -> float:
    """An encoder's vectors have length 1, where other sources have variance 1 in each feature."""
    return Shrinkage.min_variance / (source.width if isinstance(source, Embeddings) else 1)


def has_few_rows(task: Task, source: FeatureSource) -> bool:
    """Whether these are vectors with far more dimensions than a class has rows."""
    return _holds_vectors(source) and len(task.labels) / task.n_classes < source.width / 8


def _holds_vectors(source: FeatureSource) -> bool:
    return isinstance(source, VectorSpace | Embeddings)


def _candidate(
    task: Task,
    source: FeatureSource,
    points_of: PointsOf,
    axes: np.ndarray | None,
    grid: list[tuple[float, float]],
    name: str,
) -> Candidate:
    by_class, folds, n_classes = grid is _QUADRATIC, task.folds, task.n_classes
    width = source.width if axes is None else axes.shape[1]
    spherical = axes is not None or _holds_vectors(source)
    kind = EqualLengths if grid is _FEW_ROWS else Shrinkage
    # A vector of zeros stands for a blank cell, and says nothing of where its class lies.
    filled = np.ones(len(task.labels))

    def blocks(rows: np.ndarray) -> list[np.ndarray]:
        return np.array_split(rows, len(rows) * source.width // _BLOCK_VALUES + 1)

    def project(rows: np.ndarray) -> np.ndarray:
        if projected is not None:
            return projected[rows]
        if axes is None:
            return points_of(rows)
        return np.vstack([points_of(block) @ axes for block in blocks(rows)], dtype=float)

    projected = None
    if axes is not None and len(task.labels) * width <= _MAX_PROJECTED:
        projected = project(folds.shuffled)[folds.shuffled.argsort()]

    def count_block(rows: np.ndarray) -> ClassMoments:
        points = project(rows)
        if _holds_vectors(source):
            filled[rows] = points.any(axis=1)
        weights = task.weights[rows] * filled[rows]
        return ClassMoments.count(points, task.labels[rows], weights, n_classes, by_class)

    def count(rows: np.ndarray) -> ClassMoments:
        return reduce(ClassMoments.plus, map(count_block, blocks(rows)))

    splits, in_order = (
        folds.splits(3 if len(task.labels) >= LARGE else 6),
        folds.of_row[folds.shuffled],
    )
    held_out = [count(folds.shuffled[split.held_out[in_order]]) for split in splits]
    whole = reduce(ClassMoments.plus, held_out)
    training = [whole.plus(held_out.pop(0), -1) for _ in splits]

    def left_out(shrinkage: Shrinkage, rows: np.ndarray) -> np.ndarray:
        evidence = np.empty((len(rows), n_classes), np.float32)
        for split, moments in zip(splits, training, strict=True):
            if (scored := split.held_out[folds.of_row[rows]]).any():
                evidence[scored] = shrinkage.densities(moments)(project(rows[scored]))
        return centred(evidence)

    rows = task.validation_rows[folds.tuning_positions(len(task.validation_rows))]
    if len(task.labels) >= LARGE:  # one split has enough rows, and needs a third of the solving
        rows = rows[splits[0].held_out[folds.of_row[rows]]]
    rows = rows[: max(_TUNING_SCORES // max(n_classes, 10), 500)]
    options = [kind(*pair, spherical, min_variance(source)) for pair in grid]
    targets = task.targets(rows)
    best = min(options, key=lambda option: targets.tempered_loss(left_out(option, rows)))
    if isinstance(best, EqualLengths):
        best = replace(best, scale=targets.best_scale(left_out(best, rows), _FEW_ROWS_SCALE))
    return Candidate(
        "bayes",
        name,
        {"ridge": best.ridge, "axes": width} | ({"own": best.class_share} if by_class else {}),
        cost=0.005 * source.width + 1e-4 * n_classes * width * (width if by_class else 1),
        evidence=left_out(best, task.validation_rows),
        build=lambda: GaussianView(source, axes, whole, best),
        n_tuned=2,
        familiarity=None if filled.all() else filled[task.validation_rows],
        default_weight=_FEW_ROWS_WEIGHT if grid is _FEW_ROWS else 0.5,
    )
