"""Log-likelihoods for blocks of rows, and the step from them to the best class."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline, kernel
from nearbayes.runtime.threads import map_blocks

BLOCK_SCORES = 2**15  # the scores that a thread holds at once, so that they stay in its cache
TIE_TOLERANCE = 1e-13  # relative; scores this close differ only by the order of their sums


class Scorer(ABC):
    """Gives log P(row | class), a block of rows at a time."""

    n_classes: int

    @abstractmethod
    def fill(self, X: Any, start: int, stop: int, out: np.ndarray) -> None:
        """Write the log-likelihoods of X[start:stop] into `out`."""

    @abstractmethod
    def cost(self, X: Any) -> float:
        """Rough nanoseconds per row."""

    def block_rows(self, X: Any) -> int:
        return max(BLOCK_SCORES // self.n_classes, 8)

    def each_block(self, work: Callable[[int, int], None], X: Any) -> None:
        if X.shape[0] == 1:
            work(0, 1)
        else:
            map_blocks(work, X.shape[0], self.cost(X) + self.n_classes, self.block_rows(X))

    def __call__(self, X: Any) -> np.ndarray:
        """(rows, classes): the log-likelihoods, with no prior."""
        out = np.empty((X.shape[0], self.n_classes))
        if len(out):
            self.each_block(lambda start, stop: self.fill(X, start, stop, out[start:stop]), X)
        return out


@inline
def _best_score(scores: np.ndarray, row: int, prior: np.ndarray) -> float:
    best = -np.inf
    for c in range(len(prior)):
        best = max(best, scores[row, c] + prior[c])
    return best


@kernel
def pick_best(scores: np.ndarray, prior: np.ndarray, out: np.ndarray) -> None:
    """Write each row's most probable class into `out`. The first of tied classes wins."""
    n_classes = len(prior)
    for row in range(len(out)):
        best = _best_score(scores, row, prior)
        tied = best - TIE_TOLERANCE * abs(best)
        first = n_classes - 1
        for c in range(n_classes):
            first = min(first, c if scores[row, c] + prior[c] >= tied else n_classes)
        out[row] = first


@kernel
def subtract_best(scores: np.ndarray, prior: np.ndarray) -> None:
    """Add the prior and shift each row so that its best classes are at exactly 0."""
    for row in range(len(scores)):
        best = _best_score(scores, row, prior)
        tied = best - TIE_TOLERANCE * abs(best)
        for c in range(len(prior)):
            score = scores[row, c] + prior[c]
            scores[row, c] = 0.0 if score >= tied else score - best
