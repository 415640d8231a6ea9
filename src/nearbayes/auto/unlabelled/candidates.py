"""Self-trained views. Each is trained anew in every split, so its left-out evidence is honest.

Pseudo-labels live only in these views' weights and moments. No row of the task has one.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.examples import UnlabelledRows
from nearbayes.auto.rows.screening import screened
from nearbayes.auto.unlabelled.self_training import SelfTraining
from nearbayes.auto.validation.folds import Split
from nearbayes.auto.validation.scoring import centred
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.gaussian.densities import ClassMoments, Shrinkage
from nearbayes.auto.views.gaussian.tuning import min_variance, quadratic_width
from nearbayes.auto.views.gaussian.view import GaussianView
from nearbayes.auto.views.margin.solver import fit_margins
from nearbayes.auto.views.margin.tuning import MAX_CLASSES, margin_candidate
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.recipes.texts import text_bags
from nearbayes.auto.views.sources.embeddings import embeddings_of
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.auto.views.sources.table_space import TableSpace
from nearbayes.auto.views.sources.vectors import VectorSpace
from nearbayes.features.columns import Batch
from nearbayes.features.projection import principal_axes
from nearbayes.runtime.threads import map_threads

_MAX_AXES = 512  # also the width of the widest sparse matrix that is made dense
_LINEAR, _QUADRATIC = (0.6, 0.0), (0.1, 0.7)  # ridge and class share


def self_trained_candidates(task: Task, unlabelled: UnlabelledRows) -> Iterator[Candidate]:
    """One for the texts' terms, and one for each dense representation."""
    if task.schema.texts and task.n_classes <= MAX_CLASSES:
        yield from _for_terms(task, unlabelled)
    batch = unlabelled.batch
    cache = screened(task.screen, batch)
    for name, source, metric in _dense_sources(task, batch):
        points = np.vstack([task.features.get(source.transform), source.transform(cache)])
        yield _gaussian(task, unlabelled, source, points, metric, f"self-trained on {name}")


def _for_terms(task: Task, unlabelled: UnlabelledRows) -> Iterator[Candidate]:
    """The vocabulary and the idf come from all rows. Those of weight 0 choose no top words."""
    count, units = len(unlabelled.batch), task.units
    everything = replace(
        task,
        batch=Batch.join([task.batch, unlabelled.batch]),
        labels=np.pad(task.labels, (0, count)),
        weights=np.pad(task.weights, (0, count)),
        units=None if units is None else np.append(units, len(units) + np.arange(count)),
    )
    separate, joined = text_bags(everything)
    if not (bags := joined or separate):
        return
    training = SelfTraining.of(task, unlabelled, bags[0].matrix, "cosine")

    def train(matrix: Any, split: Split | None) -> np.ndarray:
        def fit(labels: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return fit_margins(matrix, labels, task.n_classes, weights, rows)

        return training.run(split, fit, matrix.__matmul__)

    yield margin_candidate(task, bags, "self-trained on all terms", train)


def _dense_sources(task: Task, batch: Batch) -> Iterator[tuple[str, FeatureSource, str]]:
    """The name, the source and the metric of each."""
    if task.schema.numbers or task.schema.categories:
        levels = Levels.fit(task)
        space = TableSpace.fit(task, levels, task.features.get(levels.transform), "clipped")
        if space.width:
            yield "columns", space, "euclidean"
    for name, vectors in batch.vectors.items():
        if not sparse.issparse(vectors) or vectors.shape[1] <= _MAX_AXES:
            yield name, VectorSpace.fit(name, vectors), "cosine"
    for source in embeddings_of(task):
        yield f"meaning of {source.column}", source, "cosine"


def _gaussian(
    task: Task,
    unlabelled: UnlabelledRows,
    source: FeatureSource,
    points: np.ndarray,
    metric: str,
    name: str,
) -> Candidate:
    """Each class has its own covariance, if that is affordable."""
    # A vector of zeros stands for a blank cell.
    filled = np.ones(len(points)) * (source.reads_table or points.any(axis=1))
    training = SelfTraining.of(task, unlabelled, points, metric)
    axes = principal_axes(points[training.order], _MAX_AXES) if source.width > _MAX_AXES else None
    points = points if axes is None else points @ axes
    by_class = source.width <= quadratic_width(task.n_classes)
    shrinkage = Shrinkage(*(_QUADRATIC if by_class else _LINEAR), True, min_variance(source))

    def fit(labels: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> ClassMoments:
        labelled = labels[rows], (weights * filled)[rows], task.n_classes
        return ClassMoments.count(points[rows], *labelled, by_class)

    def score(moments: ClassMoments, rows: Any = slice(None)) -> np.ndarray:
        return shrinkage.densities(moments)(points[rows])

    splits, rows = task.folds.refit_splits(), task.validation_rows
    whole, *by_split = map_threads(partial(training.run, fit=fit, score=score), [None, *splits])
    evidence = np.empty((len(rows), task.n_classes), np.float32)
    for split, moments in zip(splits, by_split, strict=True):
        evidence[split.positions] = centred(score(moments, rows[split.positions]))
    return Candidate(
        "bayes",
        name,
        {"ridge": shrinkage.ridge, "axes": points.shape[1]},
        cost=0.005 * source.width,
        evidence=evidence,
        build=lambda: GaussianView(source, axes, whole, shrinkage),
        familiarity=filled[rows],
        n_tuned=0,
    )
