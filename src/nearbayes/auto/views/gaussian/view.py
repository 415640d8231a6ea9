"""The fitted view: Gaussian Naive Bayes along axes on which the features are uncorrelated.

With one set of axes for all classes this is linear discriminant analysis. With a set for each
class it is quadratic, and has the heavy tails of Student's t, so that outliers cost little.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.auto.views.gaussian.densities import ClassMoments, Densities, Shrinkage
from nearbayes.auto.views.sources.protocol import FeatureView
from nearbayes.auto.views.sources.table_space import TableSpace
from nearbayes.features.columns import Schema
from nearbayes.features.hashing import combined
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require

_BLOCK_VALUES = 1 << 14  # the arrays of a block stay in the cache


@dataclass(frozen=True, eq=False)
class GaussianView(FeatureView, tag="gaussian_view"):
    family = "bayes"

    axes: np.ndarray | None  # principal axes, where the source is too wide to use whole
    moments: ClassMoments
    shrinkage: Shrinkage

    def score(self, features: Any) -> np.ndarray:
        return self._densities(self._projected(features))

    def evidence(self, cache: FeatureCache) -> np.ndarray:
        points = self._projected(self.features(cache))
        evidence = self._densities(points)
        for rows, densities in self._marginal_densities(cache):
            evidence[rows] = densities(points[rows])
        return evidence

    def attributions(self, cache: FeatureCache, contrast: Contrast) -> list[Attribution]:
        points = self.features(cache)
        parts = np.empty(points.shape)
        step = _BLOCK_VALUES // points.shape[1] + 256
        blocks = ((slice(at, at + step), self._densities) for at in range(0, len(points), step))
        for rows, densities in chain(blocks, self._marginal_densities(cache)):
            parts[rows] = densities.parts(
                points[rows].astype(float), self._axes, contrast.take(rows)
            )
        return self.source.attributions(cache, parts)

    def with_classes(self, update: UpdateBatch) -> Self:
        old, grown = self.moments, update.by_new_class
        products = grown(old.products) if self.shrinkage.class_share else old.products
        return replace(self, moments=ClassMoments(grown(old.counts), grown(old.sums), products))

    def count(self, update: UpdateBatch) -> ClassMoments:
        source = update.get(self.source.extended)
        rows = self._projected(update.get(source.transform)), update.labels, update.weights
        return ClassMoments.count(*rows, update.n_classes, self.shrinkage.class_share > 0)

    def merge_counts(self, parts: list[Any], numbering: dict[Any, Any]) -> ClassMoments:
        return reduce(ClassMoments.plus, parts)

    def with_counts(self, counts: ClassMoments, source: Any) -> Self:
        return replace(self, source=source, moments=self.moments.plus(counts))

    @cached_property
    def importance(self) -> np.ndarray | None:
        if not isinstance(self.source, TableSpace):
            return None
        return self.source.by_column(self.feature_importance)

    @property
    def feature_importance(self) -> np.ndarray:
        """The variance between the classes' means."""
        means, counts = self.moments.means, self.moments.counts
        gaps = means - np.average(means, 0, counts)
        if self._axes is None:
            return counts @ gaps**2
        # The triangle has the same products of columns, in no more rows than there are axes.
        triangle = np.linalg.qr(gaps * np.sqrt(counts)[:, None], "r")
        return np.square(triangle @ self._axes.T).sum(axis=0)

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        require(len(self.moments.counts) == n_classes, "the classes of a view")

    def _marginal_densities(self, cache: FeatureCache) -> Iterator[tuple[Any, Densities]]:
        """The rows of each pattern of unknown features, with the densities of the other features.

        Principal axes mix the features, so there unknown ones keep their neutral values.
        """
        unknown = self.source.unknown_features(cache) if self.axes is None else None
        if unknown is not None and len(rows := np.flatnonzero(unknown.any(axis=1))):
            patterns = combined(
                np.zeros(len(rows), np.uint64), *np.packbits(unknown[rows], axis=1).T
            )
            order = patterns.argsort()
            for alike in np.split(rows[order], np.flatnonzero(np.diff(patterns[order])) + 1):
                yield alike, self._densities.without(unknown[alike[0]])

    def _projected(self, features: np.ndarray) -> np.ndarray:
        # In float32, BLAS would round a row differently in each size of batch.
        points = features.astype(float)
        return points if self.axes is None else points @ self._axes

    @cached_property
    def _axes(self) -> np.ndarray | None:
        return None if self.axes is None else self.axes.astype(float, copy=False)

    @cached_property
    def _densities(self) -> Densities:
        with one_blas_thread():  # or the rounding would depend on who asks first
            return self.shrinkage.densities(self.moments)

    def _loaded(self) -> None:
        n_classes, width = self.moments.sums.shape
        axes = (width, width) if self.axes is None else self.axes.shape
        require(axes == (self.source.width, width), "axes")
        shape = (n_classes if self.shrinkage.class_share else 1, width, width)
        require(self.moments.products.shape == shape, "covariances")
        require(self.moments.counts.shape == (n_classes,) and self.shrinkage.ridge > 0, "totals")
        require(isinstance(self._densities, Densities), "covariances")  # they must be definite
