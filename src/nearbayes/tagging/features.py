"""The default model's feature sources, as the sparse matrices that a tagger weighs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.sources.bags import TrainingBag, count_terms
from nearbayes.auto.views.sources.embeddings import embeddings_of
from nearbayes.auto.views.sources.levels import Levels, sample_rows
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.auto.views.sources.text_column import TextColumn, find_top_words
from nearbayes.auto.views.sources.vectors import VectorColumn, VectorSpace
from nearbayes.features.matrices import frequencies, with_values
from nearbayes.features.text import TermMatrix

_SHARES = {"word": 0.65, "bigram": 0.4, "char": 0.65}  # of a text's length of about 1
_MAX_LETTERS, _MAX_LETTERS_BY_TAGS = 10_000_000, 500_000_000  # for letter groups to be counted
_TOP_WORDS = 15  # kept for each tag
_KNOTS = 5, 17  # of the piecewise linear functions of a number's rank


@dataclass(frozen=True, eq=False)
class TrainingFeatures:
    """A source with the features of the training rows."""

    source: FeatureSource
    matrix: Any  # see `feature_matrix`
    # (features, trained features). Weights are learned for `matrix @ basis`, then mapped back.
    basis: Any
    familiarity: np.ndarray  # left out, of the validation rows
    robust: np.ndarray | None = None  # see `TrainingBag`


def feature_matrix(source: FeatureSource, cache: FeatureCache) -> Any:
    """Float32 CSR features: terms bag after bag, an indicator for each level, or vectors."""
    features = cache.get(source.transform)
    if isinstance(features, list):
        return sparse.hstack(features, format="csr")
    if not isinstance(source, Levels):
        return sparse.csr_array(features, dtype=np.float32)
    known = np.ones(features.shape, bool) if cache.unknown is None else ~cache.unknown
    columns = (features + first_levels(source))[known]
    parts = np.ones(len(columns), np.float32), columns, np.append(0, known.sum(axis=1).cumsum())
    return sparse.csr_array(parts, (len(features), source.sizes.sum()))


def first_levels(levels: Levels) -> np.ndarray:
    return levels.sizes.cumsum() - levels.sizes


def column_sizes(source: FeatureSource) -> np.ndarray:
    """How many of a source's features come from each of its columns."""
    return source.sizes if isinstance(source, Levels) else np.array([source.width])


def filled_cells(source: FeatureSource, matrix: Any) -> np.ndarray:
    """A mask of (rows, the source's columns) of the cells that have any feature."""
    if not isinstance(source, Levels):
        return (np.diff(matrix.indptr) > 0)[:, None]
    filled = np.zeros((matrix.shape[0], source.width), bool)
    rows = np.arange(len(filled)).repeat(np.diff(matrix.indptr))
    filled[rows, np.arange(source.width).repeat(source.sizes)[matrix.indices]] = True
    return filled


def familiarity(source: FeatureSource, cache: FeatureCache) -> np.ndarray:
    """As `View.familiarity`. A table's row is fully familiar if half of its cells are known."""
    if isinstance(source, VectorColumn):  # a sparse row may store zeros
        return (abs(cache.get(source.transform)).sum(axis=1) > 0).astype(float)
    if not isinstance(source, Levels):
        return np.asarray(source.familiarity(cache))
    known = cache.get(source.transform) > 0
    share = (known if cache.unknown is None else ~cache.unknown).mean(axis=1)
    return np.minimum(2 * share, 1) * known.any(axis=1)


def fit_features(task: Task, cache: FeatureCache, tags: Any) -> list[TrainingFeatures]:
    """The texts' meanings and terms, the vector columns, and the table. `cache` has the rows."""
    found: list[TrainingFeatures | None] = [
        _of_unit_length(task, cache, s) for s in embeddings_of(task)
    ]
    found += [_texts(task, cache, name, tags) for name in sorted(task.batch.texts)]
    found += [_vectors(task, cache, name) for name in sorted(task.batch.vectors)]
    if task.schema.numbers or task.schema.categories:
        found.append(_table(task, cache))
    return [one for one in found if one is not None and one.matrix.nnz]


def _texts(task: Task, cache: FeatureCache, name: str, tags: Any) -> TrainingFeatures | None:
    column, texts = TextColumn.fit(name, task.batch.texts[name], task.options, punctuation=True)
    words = count_terms("word", texts)
    if not words.matrix.nnz:
        return None
    # A row counts once for each of its tags, and once for a last class that stands for all rows.
    rows, labels = sparse.hstack([tags, np.ones((tags.shape[0], 1))]).nonzero()
    weights = task.weights[rows]
    prior = np.bincount(labels, weights) / weights.sum()
    repeated = TermMatrix(words.matrix[rows], words.vocabulary)
    top_words = find_top_words(texts.stems, repeated, labels.astype(np.int64), weights, prior)
    column = replace(column, top_words=["\n".join(w.split("\n")[:_TOP_WORDS]) for w in top_words])
    affordable = min(_MAX_LETTERS, _MAX_LETTERS_BY_TAGS / tags.shape[1])
    kinds = ["word", "bigram"] + ["char"] * (sum(map(len, task.batch.texts[name])) < affordable)

    def bag(kind: str) -> TrainingBag:
        counts = words if kind == "word" else count_terms(kind, texts)
        return TrainingBag.fit(task, column, kind, counts, "tfidf")

    bags = [one for one in task.map(bag, kinds) if one.matrix.nnz]
    if not bags:
        return None
    source, left_out = TermSource.fit(bags)
    cache.put(source.transform, [one.matrix for one in bags])
    shares = np.array([_SHARES[one.bag.kind] for one in bags])
    scales = (shares / np.linalg.norm(shares)).repeat([len(one.robust) for one in bags])
    robust = np.concatenate([one.robust for one in bags])
    basis = sparse.diags_array(scales)
    return TrainingFeatures(source, feature_matrix(source, cache), basis, left_out, robust)


def _vectors(task: Task, cache: FeatureCache, name: str) -> TrainingFeatures:
    vectors = task.batch.vectors[name]
    source: FeatureSource
    if sparse.issparse(vectors):
        source = VectorColumn.fit(name, vectors, None if (vectors.data % 1).any() else "tfidf")
    else:
        source = VectorSpace.fit(name, vectors[sample_rows(task, vectors.shape[1])])
    return _of_unit_length(task, cache, source)


def _of_unit_length(task: Task, cache: FeatureCache, source: FeatureSource) -> TrainingFeatures:
    """The source's features as they are, but for one factor."""
    matrix = feature_matrix(source, cache)
    used = np.flatnonzero(frequencies(matrix))
    length = np.sqrt(np.square(matrix.data, dtype=float).sum() / matrix.shape[0]) or 1.0
    entries = np.full(len(used), 1 / length), (used, np.arange(len(used)))
    basis = sparse.csr_array(entries, (source.width, len(used)))
    return TrainingFeatures(source, matrix, basis, familiarity(source, cache)[task.validation_rows])


def _table(task: Task, cache: FeatureCache) -> TrainingFeatures:
    levels = Levels.fit(task)
    sizes = levels.sizes.tolist()
    blocks = [_number_basis(ranks[1:n]) for ranks, n in zip(levels.ranks, sizes, strict=False)]
    blocks += [sparse.eye_array(size) for size in sizes[levels.n_numbers :]]
    basis = sparse.block_diag(blocks, format="csr") / np.sqrt(levels.width)
    known = familiarity(levels, cache)[task.validation_rows]
    return TrainingFeatures(levels, feature_matrix(levels, cache), basis, known)


def _number_basis(ranks: np.ndarray) -> Any:
    """An indicator of a missing number; then its rank, and hat functions of the rank."""
    hats = [
        np.maximum(1 - np.abs(ranks[:, None] * (count - 1) - np.arange(count)), 0) / 2
        for count in _KNOTS
    ]
    return sparse.block_diag([[[1.0]], sparse.csr_array(np.column_stack([3 * ranks - 1.5, *hats]))])


def trained_matrix(found: list[TrainingFeatures]) -> Any:
    """All the sources' features, each in its basis."""
    blocks = [
        with_values(
            one.matrix, one.matrix.data * one.basis.diagonal().astype("f4")[one.matrix.indices]
        )
        if one.basis.format == "dia"
        else one.matrix @ one.basis.astype(np.float32)
        for one in found
    ]
    return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
