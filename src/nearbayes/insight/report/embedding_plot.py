"""Where each row lies on a flat map."""

from dataclasses import dataclass

import numpy as np
from sklearn.manifold import TSNE

from nearbayes.auto.decisions import choose_classes
from nearbayes.features.columns import Batch
from nearbayes.insight.points import Points, distances
from nearbayes.insight.study import Study

_MOST_ROWS = 1200
_GRID = 240
_MOST_SCORES = 5_000_000


@dataclass(frozen=True)
class Regions:
    extent: tuple[float, float, float, float]  # left, right, bottom, top
    predictions: np.ndarray  # on a square grid, from the bottom left
    confidence: np.ndarray


@dataclass(frozen=True)
class Map:
    places: np.ndarray  # (rows, 2)
    labels: np.ndarray
    wrong: np.ndarray
    regions: Regions | None = None  # if the places are the values of the only two columns


def map_rows(study: Study) -> Map | None:
    schema, scores = study.model.schema_, study.scores
    some = np.random.default_rng(0).permutation(len(scores.rows))[:_MOST_ROWS]
    batch, labels = study.batch.take(scores.rows[some]), scores.labels[some]
    probabilities = scores.probabilities[some]
    wrong = (
        choose_classes(probabilities, study.model.classes_, study.model.summary_.threshold)
        != labels
    )
    if list(schema.kinds.values()) == ["number", "number"]:
        whole = (np.abs(batch.numbers) < 1e150).all(axis=1)  # not missing, and small enough to draw
        if whole.any():
            places = batch.numbers[whole]
            return Map(places, labels[whole], wrong[whole], _regions(study, places))
    if len(labels) < 10:
        return None
    # Values alone give texts no shape, and probabilities alone put two classes on a line.
    parts = (
        distances(rows, rows) ** 2 for rows in (Points(schema, batch).rows, probabilities**0.5)
    )
    squares = sum(part / (part.mean() or 1) for part in parts)
    layout = TSNE(
        perplexity=min(30, len(labels) / 4),
        max_iter=500,
        metric="precomputed",
        init="random",
        angle=0.7,
        random_state=0,
    )
    return Map(layout.fit_transform(np.sqrt(squares)), labels, wrong)


def _regions(study: Study, places: np.ndarray) -> Regions:
    low, high = places.min(axis=0), places.max(axis=0)
    margin = np.where(high > low, high - low, np.maximum(np.abs(low), 1)) / 20
    low, high, model = low - margin, high + margin, study.model
    side = min(_GRID, int((_MOST_SCORES / len(study.classes)) ** 0.5))
    centres = low + np.outer((np.arange(side) + 0.5) / side, high - low)
    grid = np.stack(np.meshgrid(*centres.T), axis=-1).reshape(-1, 2)
    probabilities = model.predict_proba(Batch({}, grid, np.empty((len(grid), 0), np.int32), {}))
    predictions = choose_classes(probabilities, model.classes_, model.summary_.threshold)
    confidence = probabilities[np.arange(len(grid)), predictions]
    extent = low[0], high[0], low[1], high[1]
    return Regions(extent, predictions.reshape(side, side), confidence.reshape(side, side))
