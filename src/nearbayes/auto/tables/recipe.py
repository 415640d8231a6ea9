"""Which views are offered for a table, for embeddings and for a sparse matrix."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from nearbayes.auto.folds import LARGE, Folds
from nearbayes.auto.judging import tempered_loss
from nearbayes.auto.schedule import side_by_side
from nearbayes.auto.tables import stretches
from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.tables.matrices import Matrix, matrix_candidates
from nearbayes.auto.tables.nearest import plain_candidate, stretched_candidate
from nearbayes.auto.tables.plain import plain_candidates
from nearbayes.auto.tables.shrinking import gaussian_candidates
from nearbayes.auto.tables.spaces import TableSpace, VectorSpace
from nearbayes.auto.tables.weighing import binned_candidates
from nearbayes.auto.view import Candidate, Reading, Task
from nearbayes.progress import announce

_SURVEYED_CELLS = 2_000_000  # enough to place bins and centres
_NARROW = 512  # a sparse matrix of so few columns gets the dense views too
_CLOSE = 1.05  # a view with this ratio to the least log loss is still in the race
_SOLVED = 0.01  # a log loss that leaves little for more views to gain


def candidates(task: Task) -> Iterator[Candidate]:
    folds = Folds.deal(task)
    if task.schema.numbers or task.schema.categories:
        yield from _of_table(task, folds)
    for column in task.schema.vectors:
        yield from _of_vectors(task, folds, column.name)


def _of_table(task: Task, folds: Folds) -> list[Candidate]:
    settings, reading = task.settings, Reading(task.batch)
    surveyed = _surveyed(folds, len(task.schema.numbers) + len(task.schema.categories))
    levels = Levels.fit(task, surveyed)
    table = reading.shared(levels.read)

    def bayes() -> Iterator[Candidate]:
        announce("Counting the columns")
        if settings.textbook or settings.variant:
            yield from plain_candidates(task, levels, reading)
            return
        binned = binned_candidates(task, folds, levels, table)
        yield from binned
        if len(task.sample) >= LARGE and _loss(task, folds, binned[-1]) < _SOLVED:
            return
        space = TableSpace.fit(task, levels, table, surveyed, "clipped")
        points = space.points(reading).__getitem__
        yield from gaussian_candidates(task, folds, space, points, "Gaussian columns")

    def knn(rivals: list[Candidate]) -> Iterator[Candidate]:
        announce("Finding the nearest rows")
        scale = settings.scale or ("standard" if settings.textbook else "blend")
        space = TableSpace.fit(task, levels, table, surveyed, scale)
        rows = space.points(reading)
        if scale != "blend":
            yield plain_candidate(task, space, rows, settings.metric or "euclidean", "columns")
            return
        points, metric = rows.__getitem__, settings.metric or "manhattan"
        weighted = stretches.weighted(task, folds, points)
        first = stretched_candidate(task, space, points, weighted, metric, "weighted columns")
        yield first
        if len(task.labels) < LARGE:  # few rows may teach the wrong weights
            yield plain_candidate(task, space, rows, metric, "columns")
        if settings.metric is None and _promising(task, folds, first, rivals):
            axes = stretches.projected(task, folds, points, weighted)
            yield stretched_candidate(task, space, points, axes, "euclidean", "discriminant axes")

    if settings.model == "auto" and len(task.labels) < LARGE:
        # Neither family fills the threads alone, and with so few rows KNN needs no rivals.
        return side_by_side(task, bayes(), knn([]))
    found = list(bayes()) if settings.wants("bayes") else []
    return [*found, *knn(found)] if settings.wants("knn") else found


def _of_vectors(task: Task, folds: Folds, name: str) -> Iterator[Candidate]:
    settings, vectors = task.settings, task.batch.vectors[name]
    is_sparse = sparse.issparse(vectors)
    matrix = Matrix.fit(task, name)
    rows = matrix.points(Reading(task.batch))
    if settings.wants("bayes") and (is_sparse or settings.textbook or settings.variant):
        announce(f"Counting {name}")
        yield from matrix_candidates(task, folds, matrix, rows)
    if settings.wants("knn"):
        announce("Finding the nearest rows")
        yield plain_candidate(task, matrix, rows, settings.metric or "cosine", name)
    if settings.textbook or (is_sparse and vectors.shape[1] > _NARROW):
        return

    space = VectorSpace.fit(name, vectors[_surveyed(folds, vectors.shape[1])])

    def points(chosen: np.ndarray) -> np.ndarray:
        return space.place(vectors[chosen])

    if settings.wants("bayes") and not settings.variant:
        announce(f"Fitting Gaussians to {name}")
        yield from gaussian_candidates(task, folds, space, points, f"Gaussian {name}")
    if settings.wants("knn") and settings.metric is None:
        axes = stretches.projected(task, folds, points, stretches.unstretched(folds, space.width))
        title = f"discriminant axes of {name}"
        yield stretched_candidate(task, space, points, axes, "euclidean", title)


def _promising(task: Task, folds: Folds, knn: Candidate, rivals: list[Candidate]) -> bool:
    """Whether a second search is worth its time, given how the first did."""
    if len(task.sample) < LARGE:
        return True
    least = min((_loss(task, folds, rival) for rival in rivals), default=np.inf)
    return _SOLVED < _loss(task, folds, knn) < _CLOSE * least


def _loss(task: Task, folds: Folds, candidate: Candidate) -> float:
    some = folds.some_places(max(40_000 // max(task.classes, 10), 500))
    return tempered_loss(task, some, candidate.evidence[some])


def _surveyed(folds: Folds, width: int) -> np.ndarray:
    return folds.shuffled[: int(np.clip(_SURVEYED_CELLS // width, 2000, 50_000))]
