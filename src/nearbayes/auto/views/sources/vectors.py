"""A vector column as features: as it stands, or as standardised directions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.outliers import is_informative
from nearbayes.auto.views.attribution import Attribution, named_by
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.features.columns import Schema
from nearbayes.features.columns.parsing import MIN_EMBEDDING_WIDTH
from nearbayes.features.matrices import frequencies
from nearbayes.features.text.ragged import Ragged
from nearbayes.features.text.term_weights import TermWeights
from nearbayes.storage.stored import require

_MIN_LENGTH_SPREAD = 1e-3  # of the logarithm; less is the rounding of vectors of length 1


@dataclass(frozen=True, eq=False)
class VectorColumn(FeatureSource, tag="vector_column"):
    """The vectors themselves. Sparse counts may get term weights, as words do."""

    name: str
    n_columns: int
    term_weights: TermWeights | None

    @classmethod
    def fit(cls, name: str, vectors: Any, scheme: str | None) -> Self:
        weighs = scheme and sparse.issparse(vectors) and vectors.data.min(initial=0) >= 0
        weights = TermWeights.fit(str(scheme), vectors, frequencies(vectors)) if weighs else None
        return cls(name, vectors.shape[1], weights)

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def columns(self) -> set[str]:
        return {self.name}

    def transform(self, cache: FeatureCache) -> Any:
        vectors = cache.batch.vectors[self.name]
        if self.term_weights is None:
            return vectors
        weighted = sparse.csr_array(vectors, dtype=np.float32, copy=True)
        weighted.eliminate_zeros()
        self.term_weights.apply(weighted)
        return weighted

    def familiarity(self, cache: FeatureCache) -> np.ndarray | None:
        """A vector of zeros stands for a blank cell."""
        vectors = cache.batch.vectors[self.name]
        filled = np.diff(vectors.indptr) > 0 if sparse.issparse(vectors) else vectors.any(axis=1)
        return filled.astype(float)

    def attributions(self, cache: FeatureCache, log_odds: Any) -> list[Attribution]:
        if not sparse.issparse(cache.batch.vectors[self.name]):
            return [Attribution.whole(self.name, f"{self.width} numbers", log_odds)]
        name = named_by(self.name, lambda features: [f"column {at}" for at in features])
        return [
            Attribution(self.name, Ragged(log_odds.indptr, log_odds.indices), log_odds.data, name)
        ]

    def check(self, schema: Schema, n_classes: int) -> None:
        found = [column for column in schema.vectors if column.name == self.name]
        require([column.width for column in found] == [self.width], "the views' columns")
        if self.term_weights is not None:
            require(found[0].sparse and len(self.term_weights.idf) == self.width, "term weights")


@dataclass(frozen=True, eq=False)
class VectorSpace(FeatureSource, tag="vector_space"):
    """The vectors' directions, centred, and scaled to a mean variance of 1 in each dimension.

    Where their lengths matter, the standardised logarithm of the length is one more dimension.
    """

    name: str
    centre: np.ndarray
    factor: float
    radius: float  # the 99.5th percentile of the training points' lengths
    log_length: tuple[float, float] | None = None  # its mean and standard deviation

    @classmethod
    def fit(cls, name: str, vectors: Any, labels: np.ndarray | None = None) -> Self:
        directions, log_lengths = _polar(vectors)
        centre = directions.mean(axis=0, dtype=float).astype(np.float32)
        lengths = np.linalg.norm(directions - centre, axis=1)
        factor = float(np.sqrt(len(centre) / max(np.mean(lengths**2), 1e-10)))
        radius = max(float(np.quantile(lengths, 0.995)) * factor, 1e-3)
        filled = np.isfinite(log_lengths)
        known, known_labels = log_lengths[filled], None if labels is None else labels[filled]
        if not _lengths_matter(known, known_labels, len(centre)):
            return cls(name, centre, factor, radius)
        mean, deviation = float(known.mean()), float(known.std())
        radius = float(np.hypot(radius, np.quantile(np.abs(known - mean), 0.995) / deviation))
        return cls(name, centre, factor, radius, (mean, deviation))

    @property
    def width(self) -> int:
        return len(self.centre) + (self.log_length is not None)

    @property
    def columns(self) -> set[str]:
        return {self.name}

    def transform(self, cache: FeatureCache) -> np.ndarray:
        return self.points(cache.batch.vectors[self.name])

    def points(self, vectors: Any) -> np.ndarray:
        """A zero vector has no direction, and is put at the centre."""
        points, log_lengths = _polar(vectors)
        np.subtract(points, self.centre, out=points, where=points.any(axis=1, keepdims=True))
        points *= self.factor
        if self.log_length is None:
            return points
        mean, deviation = self.log_length
        last = np.nan_to_num((log_lengths - mean) / deviation, neginf=0).clip(-1e6, 1e6)
        return np.column_stack([points, last.astype(np.float32)])

    def familiarity(self, cache: FeatureCache) -> np.ndarray:
        points = cache.get(self.transform)
        squares = np.einsum("ij,ij->i", points, points)
        return (squares > 0) / np.maximum(squares / self.radius**2, 1) ** 2

    def attributions(self, cache: FeatureCache, log_odds: Any) -> list[Attribution]:
        return [Attribution.whole(self.name, f"{len(self.centre)} numbers", log_odds)]

    def check(self, schema: Schema, n_classes: int) -> None:
        found = [column.width for column in schema.vectors if column.name == self.name]
        require(found == [len(self.centre)], "the views' columns")

    def _loaded(self) -> None:
        require(self.centre.ndim == 1 and self.centre.dtype == np.float32, "vector centre")
        require(self.log_length is None or self.log_length[1] > 0, "vector lengths")


def _lengths_matter(log_lengths: np.ndarray, labels: np.ndarray | None, width: int) -> bool:
    """Short vectors are measurements. An embedding's length counts if it goes with the label."""
    if len(log_lengths) < 2 or log_lengths.std() < _MIN_LENGTH_SPREAD:
        return False
    if width < MIN_EMBEDDING_WIDTH:
        return True
    if labels is None:
        return False
    quartiles = np.quantile(log_lengths, [0.25, 0.5, 0.75])
    return any(is_informative(log_lengths > quartile, labels) for quartile in quartiles)


def _polar(vectors: Any) -> tuple[np.ndarray, np.ndarray]:
    """float32 rows of length 1, or 0, and the logarithms of their lengths before.

    Dividing by the largest value first avoids overflow.
    """
    vectors = vectors.toarray() if sparse.issparse(vectors) else vectors
    largest = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    rows = (vectors / np.where(largest > 0, largest, 1)[:, None]).astype(np.float32, copy=False)
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1)
    rows /= lengths[:, None]
    with np.errstate(divide="ignore"):
        return rows, np.log(largest, dtype=float) + np.log(lengths, dtype=float)
