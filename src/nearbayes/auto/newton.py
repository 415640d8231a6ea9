"""The log loss of softmax(log prior + bias + weights . evidence), and its quadratic model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nearbayes.simd.compile import summing_kernel

# A class this far below the best has a probability under 1e-7 and is skipped, which spares most
# of the exponentials. The Hessian only steers, so it skips more.
_NEGLIGIBLE = -16.0
_TOO_SMALL_TO_STEER = 1e-3


@summing_kernel
def accumulate(
    evidence: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    scratch: np.ndarray,
    live: np.ndarray,
) -> float:
    """Return the loss of `rows`; add to its gradient and to the lower half of its Hessian.

    The weights come first, then the biases if `gradient` has room for them.
    """
    parts, _, classes = evidence.shape
    biased = len(gradient) > parts
    scores, shares, mean, gap = scratch[0], scratch[1], scratch[2], scratch[3]
    loss = 0.0
    for row in rows:
        label, weight = labels[row], row_weights[row]
        for c in range(classes):
            scores[c] = offset[c]
        for v in range(parts):
            factor = weights[v]
            if factor != 0:
                for c in range(classes):
                    scores[c] += factor * evidence[v, row, c]
        best = scores[0]
        for c in range(classes):
            best = max(best, scores[c])
        count, total = 0, 0.0
        for c in range(classes):
            live[count] = c
            count += scores[c] - best > _NEGLIGIBLE
        for i in range(count):
            shares[i] = np.exp(scores[live[i]] - best)
            total += shares[i]
        loss += weight * (np.log(total) + best - scores[label])
        for i in range(count):
            shares[i] /= total
        for v in range(parts):
            expected = 0.0
            for i in range(count):
                expected += shares[i] * evidence[v, row, live[i]]
            mean[v] = expected
            gradient[v] += weight * (expected - evidence[v, row, label])
        if biased:
            gradient[parts + label] -= weight
            for i in range(count):
                gradient[parts + live[i]] += weight * shares[i]
        # The runner-up of a confident row is small, but it is all of that row's curvature.
        least = _TOO_SMALL_TO_STEER * (1 - 1 / total)
        steering = 0
        for i in range(count):
            live[steering], shares[steering] = live[i], shares[i]
            steering += shares[i] > least
        for i in range(steering):
            c, mass = live[i], weight * shares[i]
            for v in range(parts):
                gap[v] = evidence[v, row, c] - mean[v]
            for v in range(parts):
                factor = mass * gap[v]
                for u in range(v + 1):
                    hessian[v, u] += factor * gap[u]
            if biased:
                for v in range(parts):
                    hessian[parts + c, v] += mass * gap[v]
                hessian[parts + c, parts + c] += mass * (1 - shares[i])
                for j in range(i):
                    hessian[parts + c, parts + live[j]] -= mass * shares[j]
    return loss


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

    def lowest(self, tolls: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """The minimum over non-negative weights, and how far below `loss` it lies.

        With `tolls`, each weight that saves less loss than its toll is set to zero.
        """
        parts, hessian = self.parts, self.hessian
        # The biases are free, so solve them away and leave a small problem in the weights.
        across = hessian[parts:, :parts]
        solved = np.linalg.solve(hessian[parts:, parts:], np.c_[across, self.gradient[parts:]])
        curvature = hessian[:parts, :parts] - across.T @ solved[:, :-1]
        pull = curvature @ self.point[:parts] - self.gradient[:parts] + across.T @ solved[:, -1]
        allowed = np.ones(parts, bool) if tolls is None else np.isfinite(tolls)
        weights = _non_negative(curvature, pull, allowed)
        while tolls is not None and len(kept := np.flatnonzero(weights)) > 1:
            saved = weights[kept] ** 2 / (2 * np.linalg.inv(curvature[kept][:, kept]).diagonal())
            worth = saved / np.maximum(tolls[kept], 1e-300)
            if worth.min() >= 1:
                break
            allowed[kept[worth.argmin()]] = False
            weights = _non_negative(curvature, pull, allowed)
        step = weights - self.point[:parts]
        step = np.r_[step, -solved[:, -1] - solved[:, :-1] @ step]
        point = np.r_[weights, self.point[parts:] + step[parts:]]
        return point, float(-step @ (self.gradient + hessian @ step / 2))


def _non_negative(curvature: np.ndarray, pull: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Minimise w . curvature . w / 2 - pull . w over w >= 0, with w = 0 where not allowed."""
    from scipy.optimize import nnls

    weights = np.zeros(len(pull))
    if allowed.any():
        curvature, pull = curvature[allowed][:, allowed], pull[allowed]
        scale = np.abs(curvature.diagonal()) ** -0.5
        # Skipped classes and rounding can leave the Hessian just short of positive definite.
        values, vectors = np.linalg.eigh(curvature * scale * scale[:, None])
        roots = np.sqrt(np.maximum(values, 1e-9))
        target = (pull * scale) @ vectors / roots
        weights[allowed] = scale * nnls(roots[:, None] * vectors.T, target, maxiter=10**5)[0]
    return weights
