"""The log loss of softmax(log prior + bias + weights . evidence), and its quadratic model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_MOST_PIVOTS = 1000
_NEGLIGIBLE = -30.0  # products of smaller exponentials would be denormal, which is slow


@dataclass(frozen=True)
class Block:
    """Some rows, laid out so that every sum runs along them or through BLAS."""

    rows: np.ndarray
    rivals: np.ndarray  # (parts, classes, rows): each class's evidence less the true class's
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, evidence: np.ndarray, labels: np.ndarray, weights: np.ndarray, rows: np.ndarray
    ) -> Block:
        rivals = np.empty((len(evidence), evidence.shape[2], len(rows)), np.float32)
        labels = labels[rows]
        for slot, part in zip(rivals, evidence, strict=True):
            np.subtract(part.take(rows, axis=0).T, part[rows, labels], out=slot)
        return cls(rows, rivals, labels, np.maximum(weights[rows], 1e-12).astype(np.float32))

    def model(self, point: np.ndarray, log_prior: np.ndarray) -> Quadratic:
        parts, classes, count = self.rivals.shape
        biased = len(point) > parts
        offset = log_prior + point[parts:] if biased else log_prior
        flat = self.rivals.reshape(parts, -1)
        shares = np.dot(point[:parts].astype(np.float32), flat).reshape(classes, count)
        shares += offset.astype(np.float32)[:, None]
        best = shares.max(axis=0)
        shares -= best
        np.exp(np.maximum(shares, _NEGLIGIBLE, out=shares), out=shares)
        total = shares.sum(axis=0)
        loss = float((best - offset[self.labels] + np.log(total)) @ self.weights)
        masses = shares * (self.weights / total)
        weighted = self.rivals * masses
        slopes = weighted.sum(axis=1)  # (parts, rows)
        gradient, hessian = np.empty(len(point)), np.empty((len(point), len(point)))
        gradient[:parts] = slopes.sum(axis=1)
        means = slopes / self.weights
        hessian[:parts, :parts] = weighted.reshape(parts, -1) @ flat.T - means @ slopes.T
        if biased:
            expected = masses.sum(axis=1)
            gradient[parts:] = expected - np.bincount(self.labels, self.weights, classes)
            hessian[:parts, parts:] = weighted.sum(axis=2) - means @ masses.T
            hessian[parts:, :parts] = hessian[:parts, parts:].T
            shares *= np.sqrt(self.weights) / total
            hessian[parts:, parts:] = np.diag(expected) - shares @ shares.T
        return Quadratic(point, parts, loss, gradient, hessian)


@dataclass(frozen=True)
class Quadratic:
    """A loss near `point`. The first `parts` coordinates are weights, the rest are biases."""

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

    def lowest(self, allowed: np.ndarray) -> tuple[np.ndarray, float]:
        """The minimum over non-negative weights, and how far below `loss` it lies."""
        curvature, pull, solved = self._without_biases()
        weights = _non_negative(curvature, pull, allowed)
        step = weights - self.point[: self.parts]
        shift = -solved[:, -1] - solved[:, :-1] @ step
        step = np.concatenate([step, shift])
        point = np.concatenate([weights, self.point[self.parts :] + shift])
        return point, float(-step @ (self.gradient + self.hessian @ step / 2))

    def spare(self, tolls: np.ndarray) -> list[int]:
        """The parts that save less loss than their tolls, in the order to drop them."""
        curvature, pull, _ = self._without_biases()
        allowed, spare = np.ones(self.parts, bool), []
        while len(kept := np.flatnonzero(weights := _non_negative(curvature, pull, allowed))) > 1:
            variances = np.linalg.pinv(curvature[kept][:, kept], hermitian=True).diagonal()
            worth = weights[kept] ** 2 / np.maximum(2 * variances * tolls[kept], 1e-300)
            if worth.min() >= 1:
                break
            spare.append(int(kept[worth.argmin()]))
            allowed[spare] = False
        return spare

    def _without_biases(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The biases are free, so solve them away and leave a small problem in the weights."""
        parts, hessian = self.parts, self.hessian
        across = hessian[parts:, :parts]
        sides = np.concatenate([across, self.gradient[parts:, None]], axis=1)
        solved = np.linalg.solve(hessian[parts:, parts:], sides) if len(sides) else sides
        curvature = hessian[:parts, :parts] - across.T @ solved[:, :-1]
        pull = curvature @ self.point[:parts] - self.gradient[:parts] + across.T @ solved[:, -1]
        return curvature, pull, solved


def _non_negative(curvature: np.ndarray, pull: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Minimise w . curvature . w / 2 - pull . w over w >= 0, with w = 0 where not allowed.

    This is block pivoting: free or fix at zero all the weights that are on the wrong side, or, if
    that stops helping, only the last, which cannot cycle. SciPy's `nnls` takes longer to import
    than a small model takes to train.
    """
    scale = np.abs(curvature.diagonal()) ** -0.5
    if len(pull) == 1:
        return np.maximum(pull * scale**2, 0) * allowed
    # Rounding can leave the Hessian just short of positive definite.
    values, vectors = np.linalg.eigh(curvature * scale * scale[:, None])
    curvature, pull = (vectors * np.maximum(values, 1e-9)) @ vectors.T, pull * scale
    free, fewest, patience = allowed.copy(), len(pull) + 1, 0
    for _ in range(_MOST_PIVOTS):
        weights = np.zeros(len(pull))
        weights[free] = np.linalg.solve(curvature[free][:, free], pull[free])
        (wrong,) = (np.where(free, weights, curvature @ weights - pull) * allowed < -1e-9).nonzero()
        if not len(wrong):
            break
        fewest, patience = (len(wrong), 3) if len(wrong) < fewest else (fewest, patience - 1)
        free[wrong if patience > 0 else wrong[-1]] ^= True
    return scale * np.maximum(weights, 0)
