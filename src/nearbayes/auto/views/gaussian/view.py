"""The fitted view: Gaussian Naive Bayes along axes on which the features are uncorrelated.

With one set of axes for all classes this is linear discriminant analysis. With a set for each
class it is quadratic, and has the heavy tails of Student's t, so that outliers cost little.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearbayes.auto.views.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.gaussian.densities import ClassMoments, Densities, Shrinkage
from nearbayes.auto.views.protocol import Contribution
from nearbayes.auto.views.sources.protocol import FeatureView
from nearbayes.features.columns import Schema
from nearbayes.storage.stored import require


@dataclass(frozen=True, eq=False)
class GaussianView(FeatureView, tag="gaussian_view"):
    family = "bayes"

    axes: np.ndarray | None  # principal axes, where the source is too wide to use whole
    moments: ClassMoments
    shrinkage: Shrinkage

    def score(self, features: Any) -> np.ndarray:
        return self._densities(self._projected(features))

    def contributions(self, cache: FeatureCache) -> list[Contribution]:
        point = self.features(cache)[0].astype(float)
        parts = self._densities.parts(point, np.eye(len(point)) if self.axes is None else self.axes)
        return self.source.contributions(cache, np.arange(len(point)), parts)

    def updated(self, update: UpdateBatch) -> Self:
        source, old = update.get(self.source.extended), self.moments
        rows = self._projected(update.get(source.transform)), update.labels, update.weights
        by_class = self.shrinkage.class_share > 0
        products = update.by_new_class(old.products) if by_class else old.products
        known = ClassMoments(
            update.by_new_class(old.counts), update.by_new_class(old.sums), products
        )
        more = ClassMoments.count(*rows, update.n_classes, by_class)
        return replace(self, source=source, moments=known.plus(more))

    def check(self, schema: Schema, n_classes: int, n_rows: int) -> None:
        super().check(schema, n_classes, n_rows)
        require(len(self.moments.counts) == n_classes, "the classes of a view")

    def _projected(self, features: np.ndarray) -> np.ndarray:
        # In float32, BLAS would round a row differently in each size of batch.
        points = features.astype(float)
        return points if self.axes is None else points @ self.axes

    @cached_property
    def _densities(self) -> Densities:
        return self.shrinkage.densities(self.moments)

    def _loaded(self) -> None:
        n_classes, width = self.moments.sums.shape
        axes = (width, width) if self.axes is None else self.axes.shape
        require(axes == (self.source.width, width), "axes")
        shape = (n_classes if self.shrinkage.class_share else 1, width, width)
        require(self.moments.products.shape == shape, "covariances")
        require(self.moments.counts.shape == (n_classes,) and self.shrinkage.ridge > 0, "totals")
