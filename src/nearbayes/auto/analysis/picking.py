"""Pick the rows whose labels would teach the most.

The picks are greedy k-medoids with weights: each is the row that most lowers

    sum over rows of  weight x squared distance to the nearest labelled or picked row,

where a row's weight grows with the model's uncertainty. So a pick is unsure, typical of many rows,
and unlike the other picks. A class that has no label yet lies far from the labelled rows, and is
found even if the model is wrongly sure of it.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.analysis.plain_features import PlainFeatures
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options, check_count
from nearbayes.auto.rows.hashes import hash_rows, with_labels
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.column import MISSING_CODE
from nearbayes.features.columns.source import as_source
from nearbayes.search import Searcher

_CANDIDATES = 4000  # rows that are compared with one another; the bound keeps the time linear
_PICKS_A_ROUND = 500  # from one set of candidates
_MAX_KNOWN = 20_000  # labelled rows that the candidates are compared with
_NEIGHBOURS = 20  # the rows that a candidate can stand for
_POWER = 2  # a row's weight is (1 - the margin between its two likeliest classes) to this power
_TOP_CLASSES = 5
_PROBABILITY_SCALE = 0.8  # relative to the length of a typical row's features
_MAX_DENSE_CLASSES = 256
_SURE_WEIGHT = 0.05  # of a row that the model is sure of, as a share of the mean weight


def rows_to_label(model: Model | None, options: Options, X: Any, count: int) -> np.ndarray:
    """Positions in X, as `AutoClassifier.to_label` gives them."""
    check_count(count, 0)
    if not (source := as_source(X, model.schema.inputs.kinds if model else ())).rows:
        return np.zeros(0, np.int64)
    if model is None:
        schema = options.infer_schema(source)
        return pick_rows(schema, schema.read(source), np.zeros(source.rows, bool), None, count)
    scored = model.read(source)
    schema, new_codes = model.schema.extended(source)  # so that new categories differ
    batch = schema.read(source) if schema.categories else scored
    known = np.zeros(len(batch), bool)
    if (held := model.examples) is not None:
        # All the training rows are recognised, and a sample of them is compared.
        hashes = hash_rows(model.schema, held.batch)
        known = np.isin(hash_rows(schema, batch), hashes)
        sample = held.batch.take(np.argsort(hashes)[:_MAX_KNOWN])
        known = np.append(known, np.ones(len(sample), bool))
        batch, scored = Batch.join([batch, sample.recoded(new_codes)]), Batch.join([scored, sample])
    else:  # a counts-only model has no rows, but it recognises their hashes
        hashes, first = hash_rows(schema, batch), np.zeros(len(batch), int)
        for label in model.classes[:, None]:
            known |= model.sketch.find(with_labels(hashes, label, first)) >= 0
    return pick_rows(schema, batch, known, top_probabilities(model, scored), count, source.rows)


def top_probabilities(model: Model, batch: Batch) -> sparse.csr_array:
    """The probabilities of each row's few likeliest classes, stored from the likeliest down."""
    count, blocks = min(_TOP_CLASSES, len(model.classes)), []
    for scores in map(model.score_block, model.blocks(batch)):
        top = np.argpartition(-scores, count - 1, axis=1)[:, :count]
        order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable")
        top = np.take_along_axis(top, order, 1)
        blocks.append((np.exp(np.take_along_axis(scores, top, 1)).ravel(), top.ravel()))
    values, classes = map(np.concatenate, zip(*blocks, strict=True))
    starts = count * np.arange(len(batch) + 1)
    return sparse.csr_array((values, classes, starts), (len(batch), len(model.classes)))


def pick_rows(
    schema: Schema,
    batch: Batch,
    known: np.ndarray,
    probabilities: Any,
    count: int,
    n_offered: int | None = None,
) -> np.ndarray:
    """Positions in `batch`, the best first. `known` is a mask of the rows that need no label.

    `probabilities` are from `top_probabilities`, or None without a model. The distinct rows are
    followed by duplicates, then blank rows, then known ones. Rows are compared in the order of
    their hashes, so that the order of the batch does not matter. Known rows after the first
    `n_offered` are only there to be compared with.
    """
    hashes, blank, weights = hash_rows(schema, batch), blank_rows(batch), np.ones(len(batch))
    if probabilities is not None:
        top = probabilities.data.reshape(len(batch), -1)
        weights = (1 - top[:, 0] + top[:, 1]) ** _POWER
    distinct = np.unique(hashes, return_index=True)[1]
    is_known = np.isin(hashes, hashes[known])
    compared = distinct[is_known[distinct]][:_MAX_KNOWN]
    rest, picks = distinct[~(is_known | blank)[distinct]], np.zeros(0, np.int64)
    while len(picks) < count and len(rest):
        candidates = rest[_candidates(weights[rest])]
        rows = np.concatenate([candidates, compared, picks[-_MAX_KNOWN:]])
        matrix = PlainFeatures(schema, batch.take(rows)).matrix
        if probabilities is not None:
            matrix = _with_probabilities(matrix, probabilities[rows])
        wanted = min(count - len(picks), len(candidates), _PICKS_A_ROUND)
        chosen = candidates[_medoids(matrix, weights[candidates], wanted)]
        picks, rest = np.append(picks, chosen), rest[~np.isin(rest, chosen)]
    if len(picks) < count:
        others = np.setdiff1d(np.arange(len(batch))[:n_offered], picks)
        order = np.lexsort((-weights[others], is_known[others], blank[others], known[others]))
        picks = np.append(picks, others[order])
    return picks[:count]


def blank_rows(batch: Batch) -> np.ndarray:
    """A mask of the rows in which every cell is empty."""
    blank = np.isnan(batch.numbers).all(axis=1) & (batch.categories == MISSING_CODE).all(axis=1)
    for texts in batch.texts.values():
        blank &= np.array([not text.strip() for text in texts], bool)
    for matrix in batch.vectors.values():
        blank &= np.ravel((abs(matrix) > 0).sum(axis=1)) == 0
    return blank


def _candidates(weights: np.ndarray) -> np.ndarray:
    """The heaviest rows, and as many of the first others, which are a random sample."""
    chosen = np.zeros(len(weights), bool)
    chosen[np.argsort(-weights, kind="stable")[: _CANDIDATES // 2]] = True
    chosen[np.flatnonzero(~chosen)[: _CANDIDATES // 2]] = True
    return np.flatnonzero(chosen)


def _with_probabilities(matrix: Any, probabilities: Any) -> Any:
    """Add columns that measure the Hellinger distance between the rows' class probabilities.

    Rows that the model confuses in the same way then count as alike, whatever their words.
    """
    length = np.sqrt((matrix * matrix).sum(axis=1).mean())
    roots = (_PROBABILITY_SCALE * length * probabilities.sqrt()).astype(np.float32)
    if sparse.issparse(matrix) or roots.shape[1] > _MAX_DENSE_CLASSES:
        return sparse.hstack([sparse.csr_array(matrix), roots], format="csr").sorted_indices()
    return np.hstack([matrix, roots.toarray()])


def _medoids(matrix: Any, weights: np.ndarray, count: int) -> list[int]:
    """The matrix has the candidates, one for each weight, and then the known rows."""
    size = len(weights)
    rows, known = matrix[:size], matrix[size:]
    weights = weights + _SURE_WEIGHT * weights.mean() + 1e-12
    lengths = (rows * rows).sum(axis=1, dtype=float)
    centre = rows.mean(axis=0, dtype=float)
    # No row counts as farther than two random rows are, or outliers would be picked first.
    gaps = np.full(size, 2 * (lengths.mean() - centre @ centre))
    if known.shape[0]:
        nearest = Searcher(known, "sqeuclidean", k=1).search(rows, 1, ties=False)
        gaps = np.minimum(gaps, nearest.distances)
    k = min(_NEIGHBOURS, size)
    found = Searcher(rows, "sqeuclidean", k=k).search(rows, k, ties=False)
    neighbours, distances = found.rows.reshape(size, k), found.distances.reshape(size, k)
    neighbour_weights = weights[neighbours]
    picks: list[int] = []
    for _ in range(count):
        gains = (neighbour_weights * np.maximum(gaps[neighbours] - distances, 0)).sum(axis=1)
        gains[picks] = -1
        picks.append(pick := int(gains.argmax()))
        row = rows[[pick]].toarray()[0] if sparse.issparse(rows) else rows[pick]
        gaps = np.minimum(gaps, lengths + lengths[pick] - 2 * (rows @ row))
    return picks
