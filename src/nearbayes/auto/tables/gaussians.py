"""Gaussian Naive Bayes along axes on which the columns are uncorrelated.

With one set of axes for all classes this is linear discriminant analysis. With a set for each
class it is quadratic, and has the heavy tails of Student's t, so that outliers cost little.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from nearbayes.auto.tables.spaces import Space
from nearbayes.auto.view import Clue, Family, Lesson, Reading, View
from nearbayes.bayes.likelihood import spread
from nearbayes.features.columns import Schema
from nearbayes.features.projection import class_sums
from nearbayes.files.stored import Stored, require

_TAILS = 10.0  # degrees of freedom
_LEAST_VARIANCE = 0.05  # in a space whose columns have a variance of about 1
_BLOCK = 1 << 19  # values at a time


@dataclass(frozen=True, eq=False)
class ClassMoments(Stored):
    """Weighted sums of 1, x and x x'. The last is by class, or one for all classes."""

    mass: np.ndarray
    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def count(
        cls,
        points: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        classes: int,
        by_class: bool,
    ) -> "ClassMoments":
        # A tight class's covariance is a small difference of large sums, and must stay positive.
        points = points.astype(float, copy=False) if by_class else points
        rooted = points * np.sqrt(weights, dtype=points.dtype)[:, None]
        groups = [rooted[labels == label] for label in range(classes)] if by_class else [rooted]
        return cls(
            np.bincount(labels, weights, classes).astype(float),
            class_sums(points, labels, classes, weights).astype(float),
            np.array([group.T @ group for group in groups], float),
        )

    def plus(self, other: "ClassMoments", sign: int = 1) -> "ClassMoments":
        mass = np.maximum(self.mass + sign * other.mass, 0)
        return ClassMoments(
            mass, self.sums + sign * other.sums, self.products + sign * other.products
        )

    def placed(self, places: np.ndarray, classes: int) -> "ClassMoments":
        """The same sums, with each class at its new place among more classes."""
        moved = partial(spread, places=places, size=classes)
        products = moved(self.products) if len(self.products) > 1 else self.products
        return ClassMoments(moved(self.mass), moved(self.sums), products)

    @cached_property
    def means(self) -> np.ndarray:
        """A class with no rows lies at the mean of all rows."""
        overall = self.sums.sum(axis=0) / max(self.mass.sum(), 1e-6)
        mass = self.mass[:, None]
        return np.where(mass > 1e-6, self.sums / np.maximum(mass, 1e-6), overall)

    @cached_property
    def within(self) -> np.ndarray:
        """The covariance about the class means."""
        scatter = self.products.sum(axis=0) - (self.means.T * self.mass) @ self.means
        return scatter / max(self.mass.sum(), 1e-6)


@dataclass(frozen=True)
class Shrinkage(Stored):
    """covariance = (1 - ridge) (own x the class's + (1 - own) x the shared) + ridge x target

    The target is the diagonal of the shared covariance or, if `round`, a sphere.
    """

    ridge: float
    own: float = 0.0
    round: bool = False

    def densities(self, moments: ClassMoments) -> "_Linear | _Quadratic":
        within, means = moments.within, moments.means
        variances = np.maximum(within.diagonal(), 0)
        target = np.full_like(variances, variances.mean()) if self.round else variances
        ridge = np.diag(self.ridge * (target + _LEAST_VARIANCE))
        if not self.own:
            slopes = np.linalg.solve((1 - self.ridge) * within + ridge, means.T)
            return _Linear(means, slopes)
        mass = moments.mass[:, None, None]
        scatters = moments.products - mass * means[:, :, None] * means[:, None, :]
        covariances = self.own * (scatters + within) / (mass + 1) + (1 - self.own) * within
        roots = np.linalg.cholesky((1 - self.ridge) * covariances + ridge)
        volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return _Quadratic(means, np.linalg.inv(roots), volumes - volumes.mean())


@dataclass(frozen=True, eq=False)
class _Linear:
    means: np.ndarray
    slopes: np.ndarray  # (width, classes)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.slopes - self._offsets

    def parts(self, point: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Each dimension's share of the scores of `point @ axes`."""
        return (point[:, None] - axes @ self.means.T / 2) * (axes @ self.slopes)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return (self.means.T * self.slopes).sum(axis=0) / 2


@dataclass(frozen=True, eq=False)
class _Quadratic:
    means: np.ndarray
    whiteners: np.ndarray  # (classes, width, width)
    volumes: np.ndarray  # log

    def __call__(self, points: np.ndarray) -> np.ndarray:
        matrix, shift = self._stacked
        squares = np.empty((len(points), len(self.means)))
        step = _BLOCK // len(shift) + 1
        for start in range(0, len(points), step):
            white = points[start : start + step] @ matrix
            white -= shift
            white = white.reshape(-1, *self.means.shape)
            squares[start : start + step] = np.einsum("ncw,ncw->nc", white, white)
        return self._fall(squares) - self.volumes

    def parts(self, point: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """The fall is shared as the squared distance is; the volume is shared evenly."""
        white = np.einsum("cvw,cw->cv", self.whiteners, point @ axes - self.means)
        pulls = axes @ np.einsum("cvw,cv->wc", self.whiteners, white)
        squares = np.maximum((white**2).sum(axis=1), 1e-300)
        shares = (point[:, None] - axes @ self.means.T) * pulls / squares
        return shares * self._fall(squares) - self.volumes / len(point)

    def _fall(self, squares: np.ndarray) -> np.ndarray:
        return -(_TAILS + self.means.shape[1]) / 2 * np.log1p(squares / _TAILS)

    @cached_property
    def _stacked(self) -> tuple[np.ndarray, np.ndarray]:
        """All classes' whiteners side by side, so that one product applies them all."""
        matrix = self.whiteners.reshape(-1, self.means.shape[1]).T
        shift = np.einsum("cvw,cw->cv", self.whiteners, self.means).ravel()
        return matrix, shift


@dataclass(eq=False)
class GaussianBayes(View):
    family: ClassVar[Family] = "bayes"

    space: Space
    axes: np.ndarray | None  # principal axes, where the space is too wide to use whole
    moments: ClassMoments
    shrinkage: Shrinkage

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        return self._densities(self._points(reading)), self.space.familiarity(reading)

    def clues(self, reading: Reading) -> list[Clue]:
        point = reading.shared(self.space.points)[0].astype(float)
        parts = self._densities.parts(point, np.eye(len(point)) if self.axes is None else self.axes)
        return self.space.clues(reading.batch, parts)

    def add(self, lesson: Lesson) -> None:
        self.space.grow(lesson)
        rows = self._points(lesson), lesson.labels, lesson.weights
        more = ClassMoments.count(*rows, lesson.classes, self.shrinkage.own > 0)
        self.moments = self.moments.placed(lesson.class_places, lesson.classes).plus(more)
        vars(self).pop("_densities", None)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        self.space.check(schema)
        require(len(self.moments.mass) == classes, "the classes of a view")

    def _points(self, reading: Reading) -> np.ndarray:
        # In float32, BLAS would round a row differently in each size of batch.
        points = reading.shared(self.space.points).astype(float)
        return points if self.axes is None else points @ self.axes

    @cached_property
    def _densities(self) -> _Linear | _Quadratic:
        return self.shrinkage.densities(self.moments)

    def _loaded(self) -> None:
        classes, width = self.moments.sums.shape
        axes = (width, width) if self.axes is None else self.axes.shape
        require(axes == (self.space.width, width), "axes")
        shape = (classes if self.shrinkage.own else 1, width, width)
        require(self.moments.products.shape == shape, "covariances")
        require(self.moments.mass.shape == (classes,) and self.shrinkage.ridge > 0, "class totals")
