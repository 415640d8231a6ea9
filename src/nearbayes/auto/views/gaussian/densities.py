"""From the classes' moments to their log-densities, with shrunk covariances."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nearbayes.auto.views.attribution import Contrast
from nearbayes.features.projection import class_sums
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored

_BLOCK_VALUES = 1 << 19


@dataclass(frozen=True, eq=False)
class ClassMoments(Stored, tag="class_moments"):
    """Weighted sums of 1, x and x x'. The last is by class, or one for all classes."""

    counts: np.ndarray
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
    ) -> ClassMoments:
        # A tight class's covariance is a small difference of large sums, and must stay positive.
        points = points.astype(float, copy=False) if by_class else points
        rooted = points * np.sqrt(weights, dtype=points.dtype)[:, None]
        groups = [rooted[labels == label] for label in range(classes)] if by_class else [rooted]
        return cls(
            np.bincount(labels, weights, classes).astype(float),
            class_sums(points, labels, classes, weights).astype(float),
            np.array([group.T @ group for group in groups], float),
        )

    def plus(self, other: ClassMoments, sign: int = 1) -> ClassMoments:
        counts = np.maximum(self.counts + sign * other.counts, 0)
        return ClassMoments(
            counts, self.sums + sign * other.sums, self.products + sign * other.products
        )

    @cached_property
    def means(self) -> np.ndarray:
        """A class with no rows lies at the mean of all rows."""
        overall = self.sums.sum(axis=0) / max(self.counts.sum(), 1e-6)
        counts = self.counts[:, None]
        return np.where(counts > 1e-6, self.sums / np.maximum(counts, 1e-6), overall)

    @cached_property
    def within(self) -> np.ndarray:
        """The covariance about the class means."""
        scatter = self.products.sum(axis=0) - (self.means.T * self.counts) @ self.means
        return scatter / max(self.counts.sum(), 1e-6)


@dataclass(frozen=True)
class Shrinkage(Stored, tag="covariance_shrinkage"):
    """covariance = (1 - ridge) x blend + ridge x target

    The blend has `class_share` of the class's own covariance, and the rest of the shared one. The
    target is the diagonal of the shared covariance or, if `spherical`, its mean.
    """

    ridge: float
    class_share: float = 0.0
    spherical: bool = False
    min_variance: float = 0.05  # added to the target, where features have a variance of about 1
    degrees_of_freedom: float = 10.0  # of Student's t, if each class has its own covariance

    def densities(self, moments: ClassMoments) -> Densities:
        within, means = moments.within, moments.means
        variances = np.maximum(within.diagonal(), 0)
        target = np.full_like(variances, variances.mean()) if self.spherical else variances
        ridge = np.diag(self.ridge * (target + self.min_variance))
        if not self.class_share:
            covariance = (1 - self.ridge) * within + ridge
            return LinearDensities(means, np.linalg.solve(covariance, means.T), covariance)
        counts = moments.counts[:, None, None]
        scatters = moments.products - counts * means[:, :, None] * means[:, None, :]
        covariances = (
            self.class_share * (scatters + within) / (counts + 1) + (1 - self.class_share) * within
        )
        roots = np.linalg.cholesky((1 - self.ridge) * covariances + ridge)
        volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return QuadraticDensities(
            means, np.linalg.inv(roots), volumes - volumes.mean(), self.degrees_of_freedom
        )


@dataclass(frozen=True, eq=False)
class LinearDensities:
    means: np.ndarray
    slopes: np.ndarray  # (width, classes)
    covariance: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.slopes - self._offsets

    def parts(self, points: np.ndarray, axes: np.ndarray | None, contrast: Contrast) -> np.ndarray:
        """Each dimension's share of the log-odds of `points @ axes`."""
        means, slopes = _unprojected(self.means, axes), _unprojected(self.slopes.T, axes)
        return points * contrast.of(slopes) - contrast.of(means * slopes / 2)

    def without(self, unknown: np.ndarray) -> LinearDensities:
        """The marginal densities of the other dimensions, by a Schur complement."""
        precision = self._precision[:, unknown]
        shifts = precision @ np.linalg.solve(precision[unknown], self.slopes[unknown])
        return replace(self, slopes=(self.slopes - shifts) * ~unknown[:, None])

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return (self.means.T * self.slopes).sum(axis=0) / 2


@dataclass(frozen=True, eq=False)
class QuadraticDensities:
    means: np.ndarray
    whiteners: np.ndarray  # (classes, width, width)
    volumes: np.ndarray  # half the log-determinant of each covariance
    degrees_of_freedom: float
    n_unknown: int = 0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        matrix, shift = self._stacked
        squares = np.empty((len(points), len(self.means)))
        step = _BLOCK_VALUES // len(shift) + 1
        for start in range(0, len(points), step):
            white = points[start : start + step] @ matrix
            white -= shift
            white = white.reshape(-1, *self.means.shape)
            squares[start : start + step] = np.einsum("ncw,ncw->nc", white, white)
        return self._log_kernel(squares) - self.volumes

    def parts(self, points: np.ndarray, axes: np.ndarray | None, contrast: Contrast) -> np.ndarray:
        """Each dimension gets its share of the squared distance, and an even share of volume."""
        projected, means = points if axes is None else points @ axes, _unprojected(self.means, axes)
        parts = np.empty(points.shape)
        parts[:] = -contrast.of(self.volumes)[:, None] / points.shape[1]
        for label in np.flatnonzero(np.bincount(np.concatenate(contrast))):
            signs = (contrast.toward == label) * 1.0 - (contrast.against == label)
            rows = slice(None) if signs.all() else np.flatnonzero(signs)
            gaps = projected[rows] - self.means[label]
            gradients = gaps @ (self.whiteners[label].T @ self.whiteners[label])
            squares = np.maximum(np.einsum("nw,nw->n", gaps, gradients), 1e-300)
            gradients *= (signs[rows] * self._log_kernel(squares) / squares)[:, None]
            gaps = gaps if axes is None else points[rows] - means[label]
            parts[rows] += np.multiply(gaps, _unprojected(gradients, axes), out=gaps)
        return parts

    def without(self, unknown: np.ndarray) -> QuadraticDensities:
        """The marginal densities of the other dimensions: project the unknown ones out."""
        bases, triangles = np.linalg.qr(self.whiteners[:, :, unknown])
        whiteners = self.whiteners - bases @ (bases.transpose(0, 2, 1) @ self.whiteners)
        volumes = self.volumes + np.log(np.abs(triangles.diagonal(axis1=1, axis2=2))).sum(axis=1)
        return replace(
            self,
            whiteners=whiteners * ~unknown,
            volumes=volumes - volumes.mean(),
            n_unknown=int(unknown.sum()),
        )

    def _log_kernel(self, squares: np.ndarray) -> np.ndarray:
        freedom = self.degrees_of_freedom
        return -(freedom + self.means.shape[1] - self.n_unknown) / 2 * np.log1p(squares / freedom)

    @cached_property
    def _stacked(self) -> tuple[np.ndarray, np.ndarray]:
        """All classes' whiteners side by side, so that one product applies them all."""
        matrix = self.whiteners.reshape(-1, self.means.shape[1]).T
        shift = np.einsum("cvw,cw->cv", self.whiteners, self.means).ravel()
        return matrix, shift


def _unprojected(rows: np.ndarray, axes: np.ndarray | None) -> np.ndarray:
    return rows if axes is None else rows @ axes.T


Densities = LinearDensities | QuadraticDensities
