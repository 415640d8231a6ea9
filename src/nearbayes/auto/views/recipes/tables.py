"""The tuned views of numbers, categories and vectors. docs/table-views.md describes them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.sampling import MANY_CLASSES
from nearbayes.auto.validation.folds import LARGE
from nearbayes.auto.validation.task import Task
from nearbayes.auto.validation.weights import fit_weights
from nearbayes.auto.views.binned.tuning import binned_candidates, tables_fit
from nearbayes.auto.views.gaussian.tuning import gaussian_candidates
from nearbayes.auto.views.groups.evidence_space import evidence_neighbours
from nearbayes.auto.views.groups.tuning import MAX_CLASSES, MIN_ROWS, GroupTables
from nearbayes.auto.views.likelihood.tuning import (
    LikelihoodSearch,
    column_candidates,
    indicator_candidates,
    vector_candidates,
)
from nearbayes.auto.views.neighbours.metric_learning import (
    identity_metrics,
    is_wide,
    learn_axes,
    learn_column_weights,
)
from nearbayes.auto.views.neighbours.tables import (
    fixed_metric_neighbours,
    learned_metric_neighbours,
)
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.levels import Levels, sample_rows
from nearbayes.auto.views.sources.table_space import TableSpace
from nearbayes.auto.views.sources.vectors import VectorColumn, VectorSpace
from nearbayes.progress import announce

_MAX_DENSE_WIDTH = 512  # a sparse matrix of so few columns gets the dense views too
_MAX_EMBEDDING_WIDTH = 1024  # a wider vector may well be measurements, of which few matter
_COMPETITIVE_RATIO = 1.03  # of a view's log loss to the best, for more of its kind to be tried
_USEFUL_WEIGHT = 0.25
_NEGLIGIBLE_LOSS = 0.01  # leaves little for more views to gain
_SPARSE_SEARCHES = [
    LikelihoodSearch(variant, 0.1, (0.003, 0.01, 0.03, 0.1, 0.3, 1.0))
    for variant in ("multinomial", "complement")
]


def candidates(task: Task) -> Iterator[Candidate]:
    if task.schema.numbers or task.schema.categories:
        yield from _for_columns(task)
    for column in task.schema.vectors:
        yield from _for_vectors(task, column.name)


def _for_columns(task: Task) -> list[Candidate]:
    options, cache, levels = task.options, FeatureCache(task.batch), Levels.fit(task)
    table = cache.get(levels.transform)

    tables = GroupTables(task) if _wants_groups(task) else None

    @lru_cache(1)
    def clipped() -> TableSpace:
        return TableSpace.fit(task, levels, table, "clipped")

    def bayes() -> Iterator[Candidate]:
        announce("Counting the columns")
        if options.variant:
            yield from column_candidates(task, levels, cache)
            return
        grouped = tables and tables.candidate()
        fits = tables_fit(task, levels)
        binned = indicator_candidates(task, cache) if task.n_classes > MANY_CLASSES else []
        binned += binned_candidates(task, levels, table, interacts=grouped is None) if fits else []
        binned += [grouped] if grouped else []
        yield from binned
        few = not binned or len(task.validation_rows) < LARGE
        if few or _loss(task, binned[-1]) >= _NEGLIGIBLE_LOSS:
            space = clipped()
            points_of = space.transform(cache).__getitem__
            yield from gaussian_candidates(task, space, points_of, "Gaussian columns")

    def knn(others: list[Candidate]) -> Iterator[Candidate]:
        announce("Finding the nearest rows")
        if (
            tables
            and not (options.scale or options.metric)
            and (found := evidence_neighbours(task, tables))
        ):
            yield found
            if len(task.validation_rows) >= LARGE and not _adds_to_tables(task, found, others):
                return
        scale = options.scale
        space = (
            TableSpace.fit(task, levels, table, scale)
            if scale
            else replace(clipped(), scale="blend")
        )
        rows = space.transform(cache)
        if options.scale:
            distance = options.metric or "euclidean"
            yield fixed_metric_neighbours(task, space, rows, distance, "columns", VoteSearch())
            return
        points_of, distance = rows.__getitem__, options.metric or "manhattan"
        weights = learn_column_weights(task, points_of)
        first = learned_metric_neighbours(
            task, space, points_of, weights, distance, "weighted columns"
        )
        yield first
        # Weights learned from few rows may be wrong. On a wide table, the Gaussians read all the
        # columns for far less.
        if len(task.labels) < LARGE and not (options.wants("bayes") and is_wide(task, space.width)):
            yield fixed_metric_neighbours(task, space, rows, distance, "columns", VoteSearch())
        if options.metric is None and _is_competitive(task, first, others):
            axes, name = learn_axes(task, points_of, weights), "discriminant axes"
            yield learned_metric_neighbours(task, space, points_of, axes, "euclidean", name)

    if options.model == "auto" and len(task.labels) < LARGE:
        # Neither family fills the threads alone, and on so few rows every KNN view is tried.
        return list(chain(*task.map(list, [bayes(), knn([])])))
    found = list(bayes()) if options.wants("bayes") else []
    return [*found, *knn(found)] if options.wants("knn") else found


def _for_vectors(task: Task, name: str) -> Iterator[Candidate]:
    options, vectors = task.options, task.batch.vectors[name]
    is_sparse = sparse.issparse(vectors)
    are_counts = is_sparse and not (vectors.data % 1).any()
    source = VectorColumn.fit(
        name, vectors, options.term_weights or ("tfidf" if are_counts else None)
    )
    rows = source.transform(FeatureCache(task.batch))
    if options.wants("bayes") and (is_sparse or options.variant):
        announce(f"Counting {name}")
        yield from vector_candidates(task, source, rows, _SPARSE_SEARCHES)
    if options.wants("knn"):
        announce("Finding the nearest rows")
        distance = options.metric or "cosine"
        yield fixed_metric_neighbours(task, source, rows, distance, name, VoteSearch())
    if is_sparse and source.width > _MAX_DENSE_WIDTH:
        return
    sample = sample_rows(task, source.width)
    space = VectorSpace.fit(name, vectors[sample], task.labels[sample])

    def points_of(chosen: np.ndarray) -> np.ndarray:
        return space.points(vectors[chosen])

    if options.wants("bayes") and not options.variant:
        announce(f"Fitting Gaussians to {name}")
        yield from gaussian_candidates(task, space, points_of, f"Gaussian {name}")
    if options.wants("knn") and options.metric is None:
        axes = learn_axes(task, points_of, identity_metrics(task, space.width))
        title = f"discriminant axes of {name}"
        yield learned_metric_neighbours(task, space, points_of, axes, "euclidean", title)
        if space.width > _MAX_EMBEDDING_WIDTH and is_wide(task, space.width):
            weights, title = learn_column_weights(task, points_of), f"weighted items of {name}"
            found = learned_metric_neighbours(task, space, points_of, weights, "manhattan", title)
            yield replace(found, default_weight=0.0)


def _wants_groups(task: Task) -> bool:
    """Their evidence does not add over batches, so a Naive Bayes model has interactions instead."""
    suited = len(task.validation_rows) >= MIN_ROWS and task.n_classes <= MAX_CLASSES
    return task.options.model == "auto" and task.options.alpha is None and suited


def _adds_to_tables(task: Task, knn: Candidate, others: list[Candidate]) -> bool:
    """Whether near rows know something that the tables do not, so that more searches may pay."""
    tables = next(other for other in others if "groups" in other.settings)
    if _loss(task, tables) > min(_loss(task, other) for other in others):
        return True
    some = task.folds.tuning_positions(2 * LARGE)
    targets, evidence = (
        task.targets(task.validation_rows[some]),
        [tables.evidence[some], knn.evidence[some]],
    )
    fit = fit_weights(
        np.array(evidence), targets.labels, targets.weights, targets.log_prior, np.array([1.0, 0])
    )
    return bool(fit.weights[1] > _USEFUL_WEIGHT)


def _is_competitive(task: Task, knn: Candidate, others: list[Candidate]) -> bool:
    """Whether a second KNN view is worth its time, given how the first did."""
    if len(task.validation_rows) < LARGE:
        return True
    best = min((_loss(task, other) for other in others), default=np.inf)
    return _NEGLIGIBLE_LOSS < _loss(task, knn) < _COMPETITIVE_RATIO * best


def _loss(task: Task, candidate: Candidate) -> float:
    some = task.folds.tuning_positions(max(40_000 // max(task.n_classes, 10), 500))
    return task.targets(task.validation_rows[some]).tempered_loss(candidate.evidence[some])
