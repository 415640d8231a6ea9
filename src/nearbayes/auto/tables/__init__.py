"""The default model's views of numbers, categories and vectors. See docs/table-views.md."""

from collections.abc import Iterator

import numpy as np

from nearbayes.auto.folds import Folds
from nearbayes.auto.tables import nearest, stretches
from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.tables.plain import plain_candidates
from nearbayes.auto.tables.shrinking import gaussian_candidates
from nearbayes.auto.tables.spaces import TableSpace, VectorSpace
from nearbayes.auto.tables.weighing import binned_candidate
from nearbayes.auto.view import Candidate, Reading, Task
from nearbayes.progress import announce

_SURVEYED_CELLS = 2_000_000  # enough to place bins and centres


def candidates(task: Task) -> Iterator[Candidate]:
    folds = Folds.deal(task)
    if task.schema.numbers or task.schema.categories:
        yield from _of_table(task, folds)
    for column in task.schema.vectors:
        yield from _of_vectors(task, folds, column.name)


def _of_table(task: Task, folds: Folds) -> Iterator[Candidate]:
    settings, reading = task.settings, Reading(task.batch)
    surveyed = _surveyed(folds, len(task.schema.numbers) + len(task.schema.categories))
    levels = Levels.fit(task, surveyed)
    table = reading.shared(levels.read)

    if settings.wants("bayes"):
        announce("Counting the columns")
        if settings.textbook or settings.variant:
            yield from plain_candidates(task, levels, reading)
        else:
            yield binned_candidate(task, folds, levels, table)
            space = TableSpace.fit(task, levels, table, surveyed, "clipped")
            if space.width:
                yield from gaussian_candidates(
                    task, folds, space, space.points(reading).__getitem__, "Gaussian columns"
                )

    if settings.wants("knn"):
        announce("Finding the nearest rows")
        scale = settings.scale or ("standard" if settings.textbook else "blend")
        space = TableSpace.fit(task, levels, table, surveyed, scale)
        points = space.points(reading)
        if scale != "blend":
            yield nearest.plain_candidate(
                task, space, points, settings.metric or "euclidean", "columns"
            )
            return
        weighted = stretches.weighted(task, folds, points.__getitem__)
        yield nearest.stretched_candidate(
            task,
            space,
            points.__getitem__,
            weighted,
            settings.metric or "manhattan",
            "weighted columns",
        )
        if settings.metric in (None, "euclidean"):
            projected = stretches.projected(task, folds, points.__getitem__, weighted)
            yield nearest.stretched_candidate(
                task,
                space,
                points.__getitem__,
                projected,
                settings.metric or "euclidean",
                "discriminant axes",
            )


def _of_vectors(task: Task, folds: Folds, name: str) -> Iterator[Candidate]:
    settings, vectors = task.settings, task.batch.vectors[name]
    space = VectorSpace.fit(name, vectors[_surveyed(folds, vectors.shape[1])])

    def points(rows: np.ndarray) -> np.ndarray:
        return space.place(vectors[rows])

    if settings.wants("bayes"):
        yield from gaussian_candidates(task, folds, space, points, f"Gaussian {name}")
    if settings.wants("knn"):
        yield nearest.plain_candidate(task, space, vectors, settings.metric or "cosine", name)
        projected = stretches.projected(
            task, folds, points, stretches.unstretched(folds, space.width)
        )
        yield nearest.stretched_candidate(
            task, space, points, projected, "euclidean", "discriminant axes"
        )


def _surveyed(folds: Folds, width: int) -> np.ndarray:
    return folds.shuffled[: int(np.clip(_SURVEYED_CELLS // width, 2000, 50_000))]
