"""The position of each row in two dimensions."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.analysis.plain_features import PlainFeatures, squared_distances
from nearbayes.features.columns import Batch
from nearbayes.insight.report.tsne import tsne
from nearbayes.insight.scored_data import ScoredData

_MAX_ROWS = 1200
_GRID = 240
_MAX_SCORES = 5_000_000


@dataclass(frozen=True)
class Regions:
    extent: tuple[float, float, float, float]  # left, right, bottom, top
    predictions: np.ndarray  # on a square grid, from the bottom left
    confidence: np.ndarray


@dataclass(frozen=True)
class EmbeddingPlot:
    positions: np.ndarray  # (rows, 2)
    labels: np.ndarray
    wrong: np.ndarray
    regions: Regions | None = None  # if the positions are the values of the only two columns


def embed_rows(data: ScoredData) -> EmbeddingPlot | None:
    schema, scores = data.model.schema_, data.scores
    some = np.random.default_rng(0).permutation(len(scores.rows))[:_MAX_ROWS]
    batch, labels = data.batch.take(scores.rows[some]), scores.labels[some]
    probabilities = scores.probabilities[some]
    predictions = data.model._fitted().choose_classes(probabilities)
    wrong = predictions != labels
    if list(schema.kinds.values()) == ["number", "number"]:
        drawable = (np.abs(batch.numbers) < 1e150).all(
            axis=1
        )  # not missing, and small enough to draw
        if drawable.any():
            positions = batch.numbers[drawable]
            return EmbeddingPlot(
                positions, labels[drawable], wrong[drawable], _regions(data, positions)
            )
    if len(labels) < 10:
        return None
    features = PlainFeatures(schema, batch).matrix
    # Values alone give texts no shape, and probabilities alone put two classes on a line.
    parts = (squared_distances(rows, rows) for rows in (features, probabilities**0.5))
    squares = np.add(*(part / (part.mean() or 1) for part in parts))
    return EmbeddingPlot(tsne(squares, min(30, len(labels) / 4)), labels, wrong)


def _regions(data: ScoredData, positions: np.ndarray) -> Regions:
    low, high = positions.min(axis=0), positions.max(axis=0)
    margin = np.where(high > low, high - low, np.maximum(np.abs(low), 1)) / 20
    low, high, model = low - margin, high + margin, data.model
    side = min(_GRID, int((_MAX_SCORES / len(data.classes)) ** 0.5))
    centres = low + np.outer((np.arange(side) + 0.5) / side, high - low)
    grid = np.stack(np.meshgrid(*centres.T), axis=-1).reshape(-1, 2)
    probabilities = model.predict_proba(Batch({}, grid, np.empty((len(grid), 0), np.int32), {}))
    predictions = model._fitted().choose_classes(probabilities)
    confidence = probabilities[np.arange(len(grid)), predictions]
    extent = low[0], high[0], low[1], high[1]
    return Regions(extent, predictions.reshape(side, side), confidence.reshape(side, side))
