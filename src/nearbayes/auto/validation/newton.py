"""The log loss of softmax(log prior + bias + weights . evidence), and its quadratic model.

A point is the weights followed by the class biases, if there are any.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_MAX_PIVOTS = 1000
FEW_PARTS = 24  # from more, several are dropped at a time
_MIN_EXPONENT = -30.0  # products of smaller exponentials would be denormal, which is slow


@dataclass(frozen=True)
class Block:
    """Some rows, laid out so that every sum runs along them or through BLAS."""

    margins: np.ndarray  # (parts, classes, rows): each class's evidence minus the true class's
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, evidence: np.ndarray, labels: np.ndarray, weights: np.ndarray, rows: np.ndarray
    ) -> Block:
        margins = np.empty((len(evidence), evidence.shape[2], len(rows)), np.float32)
        labels = labels[rows]
        for margin, part in zip(margins, evidence, strict=True):
            np.subtract(part.take(rows, axis=0).T, part[rows, labels], out=margin)
        return cls(margins, labels, np.maximum(weights[rows], 1e-12).astype(np.float32))

    def quadratic(self, point: np.ndarray, log_prior: np.ndarray) -> Quadratic:
        """The loss of these rows at the point, with its gradient and Hessian."""
        parts, classes, count = self.margins.shape
        has_bias = len(point) > parts
        offset = log_prior + point[parts:] if has_bias else log_prior
        flat = self.margins.reshape(parts, -1)
        odds = np.dot(point[:parts].astype(np.float32), flat).reshape(classes, count)
        odds += offset.astype(np.float32)[:, None]
        best = odds.max(axis=0)
        odds -= best
        np.exp(np.maximum(odds, _MIN_EXPONENT, out=odds), out=odds)
        total = odds.sum(axis=0)
        loss = float((best - offset[self.labels] + np.log(total)) @ self.weights)

        masses = odds * (self.weights / total)
        weighted = self.margins * masses
        slopes = weighted.sum(axis=1)  # (parts, rows)
        gradient, hessian = np.empty(len(point)), np.empty((len(point), len(point)))
        gradient[:parts] = slopes.sum(axis=1)
        means = slopes / self.weights
        hessian[:parts, :parts] = weighted.reshape(parts, -1) @ flat.T - means @ slopes.T
        if has_bias:
            expected = masses.sum(axis=1)
            gradient[parts:] = expected - np.bincount(self.labels, self.weights, classes)
            hessian[:parts, parts:] = weighted.sum(axis=2) - means @ masses.T
            hessian[parts:, :parts] = hessian[:parts, parts:].T
            odds *= np.sqrt(self.weights) / total
            hessian[parts:, parts:] = np.diag(expected) - odds @ odds.T
        return Quadratic(point, parts, loss, gradient, hessian)


@dataclass(frozen=True)
class Quadratic:
    """The second-order expansion of a loss about `point`, which has `parts` weights."""

    point: np.ndarray
    parts: int
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray

    def plus(self, other: Quadratic, sign: float = 1.0) -> Quadratic:
        return Quadratic(
            self.point,
            self.parts,
            self.loss + sign * other.loss,
            self.gradient + sign * other.gradient,
            self.hessian + sign * other.hessian,
        )

    def minimum(self, allowed: np.ndarray) -> tuple[np.ndarray, float]:
        """The best point with non-negative weights, zero where not allowed, and the loss saved."""
        curvature, linear, solved = self._eliminate_biases()
        weights = _non_negative_minimum(curvature, linear, allowed)
        step = weights - self.point[: self.parts]
        shift = -solved[:, -1] - solved[:, :-1] @ step
        step = np.concatenate([step, shift])
        point = np.concatenate([weights, self.point[self.parts :] + shift])
        return point, float(-step @ (self.gradient + self.hessian @ step / 2))

    def parts_to_drop(self, penalties: np.ndarray) -> list[int]:
        """Backward elimination: the parts that save less loss than their penalties, worst first."""
        curvature, linear, _ = self._eliminate_biases()
        allowed, dropped = np.ones(self.parts, bool), []
        while np.count_nonzero(weights := _non_negative_minimum(curvature, linear, allowed)) > 1:
            kept = np.flatnonzero(weights)
            variances = np.linalg.pinv(curvature[kept][:, kept], hermitian=True).diagonal()
            worth = weights[kept] ** 2 / np.maximum(2 * variances * penalties[kept], 1e-300)
            if worth.min() >= 1:
                break
            count = min(max((len(kept) - FEW_PARTS) // 8, 1), np.count_nonzero(worth < 1))
            dropped += kept[worth.argsort(kind="stable")[:count]].tolist()
            allowed[dropped] = False
        return dropped

    def _eliminate_biases(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The biases are unconstrained, so a Schur complement leaves a problem in the weights."""
        parts, hessian = self.parts, self.hessian
        across = hessian[parts:, :parts]
        sides = np.concatenate([across, self.gradient[parts:, None]], axis=1)
        solved = np.linalg.solve(hessian[parts:, parts:], sides) if len(sides) else sides
        curvature = hessian[:parts, :parts] - across.T @ solved[:, :-1]
        linear = curvature @ self.point[:parts] - self.gradient[:parts] + across.T @ solved[:, -1]
        return curvature, linear, solved


def _non_negative_minimum(
    curvature: np.ndarray, linear: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Minimise w . curvature . w / 2 - linear . w over w >= 0, with w = 0 where not allowed.

    This is block principal pivoting: free or fix at zero all the weights that break the optimality
    conditions or, if that stops helping, only the last, which cannot cycle. SciPy's `nnls` takes
    longer to import than a small model takes to train.
    """
    scale = np.abs(curvature.diagonal()) ** -0.5
    if len(linear) == 1:
        return np.maximum(linear * scale**2, 0) * allowed
    # Rounding can leave the Hessian just short of positive definite.
    values, vectors = np.linalg.eigh(curvature * scale * scale[:, None])
    curvature, linear = (vectors * np.maximum(values, 1e-9)) @ vectors.T, linear * scale
    free, fewest, patience = allowed.copy(), len(linear) + 1, 0
    for _ in range(_MAX_PIVOTS):
        weights = np.zeros(len(linear))
        weights[free] = np.linalg.solve(curvature[free][:, free], linear[free])
        slack = np.where(free, weights, curvature @ weights - linear)
        (wrong,) = (slack * allowed < -1e-9).nonzero()
        if not len(wrong):
            break
        fewest, patience = (len(wrong), 3) if len(wrong) < fewest else (fewest, patience - 1)
        free[wrong if patience > 0 else wrong[-1]] ^= True
    return scale * np.maximum(weights, 0)
