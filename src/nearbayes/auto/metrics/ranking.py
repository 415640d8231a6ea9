"""How well each class's probability ranks its own rows above the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nearbayes.auto.results.evaluation import CurvePoint

MAX_EXACT_SCORES = 4_000_000  # rows x classes; more are counted in bins
_MAX_BINS, _MAX_TOTAL_BINS = 65_536, 2_000_000
_LOWEST, _HIGHEST = -7.4, 4.4  # asinh(log-odds) of any float64 strictly between 0 and 1
_BLOCK_SCORES = 1 << 16  # the arrays of a block stay in the cache
_RECALLS = np.linspace(0.02, 1, 50)


@dataclass(frozen=True)
class ClassRanking:
    """The weights of rows at each distinct score of the class's own rows, highest first."""

    own: np.ndarray  # of the class's rows with this score
    tied: np.ndarray  # of other rows with this score
    others: np.ndarray  # of other rows with this score or a higher one
    all_others: float

    @classmethod
    def of(cls, scores: np.ndarray, is_own: np.ndarray, weights: np.ndarray) -> "ClassRanking":
        """Only the class's own rows are sorted, which is little work among many classes."""
        levels, own_levels = np.unique(scores[is_own], return_inverse=True)
        rivals = np.flatnonzero((scores >= levels[0]) & ~is_own)
        below = levels.searchsorted(scores[rivals], "right") - 1
        own, tied, reached = (
            np.bincount(index, weight, len(levels))[::-1]
            for index, weight in (
                (own_levels, weights[is_own]),
                (below, weights[rivals] * (scores[rivals] == levels[below])),
                (below, weights[rivals]),
            )
        )
        return cls(own, tied, reached.cumsum(), float(weights.sum(where=~is_own)))

    @property
    def roc_auc(self) -> float | None:
        """The chance that an own row outscores another row. A tie counts as half."""
        if not self.all_others:
            return None
        ahead = np.average(self.others - self.tied / 2, weights=self.own)
        return float(1 - ahead / self.all_others)

    @property
    def average_precision(self) -> float:
        found = self.own.cumsum()
        return float(np.average(found / (found + self.others), weights=self.own))

    def curve(self) -> np.ndarray:
        """The fields of `CurvePoint` where each of 50 levels of recall is first reached."""
        found = self.own.cumsum()
        own, total = found[-1], found[-1] + self.all_others
        cuts = found.searchsorted(own * (_RECALLS - 1e-9))
        found, flagged = found[cuts], found[cuts] + self.others[cuts]
        return np.c_[found / own, found / flagged, flagged / total, found / flagged * total / own]


def rank_classes(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> Iterator[ClassRanking | None]:
    """Each class against the rest, or None for a class without rows."""
    present = set(np.unique(labels).tolist())
    for index, scores in enumerate(probabilities.T):
        yield ClassRanking.of(scores.copy(), labels == index, weights) if index in present else None


class Ranker:
    """Ranks rows that come in batches: exactly while they are few, and then in bins."""

    def __init__(self, n_classes: int) -> None:
        self._n_classes, self._n_scores = n_classes, 0
        self._batches: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._bins: np.ndarray | None = None  # (classes, other rows or own, bins)

    def add(self, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> None:
        self._batches.append((labels, probabilities, weights))
        self._n_scores += probabilities.size
        while self._n_scores > MAX_EXACT_SCORES and self._batches:
            self._count(*self._batches.pop())

    def rankings(self) -> Iterator[ClassRanking | None]:
        if self._bins is None:
            yield from rank_classes(*map(np.concatenate, zip(*self._batches, strict=True)))
            return
        for others, own in self._bins[..., ::-1]:
            kept = own > 0
            counts = own[kept], others[kept], others.cumsum()[kept], float(others.sum())
            yield ClassRanking(*counts) if kept.any() else None

    def _count(self, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> None:
        count = min(_MAX_BINS, _MAX_TOTAL_BINS // self._n_classes)
        if self._bins is None:
            self._bins = np.zeros((self._n_classes, 2, count))
        # A block has few classes, so that its bins stay in the cache too.
        step = _BLOCK_SCORES // max(len(labels), 1) + 1
        for first in range(0, self._n_classes, step):
            scores = probabilities[:, first : first + step]
            with np.errstate(divide="ignore"):
                scale = np.arcsinh(np.log(scores / (1 - np.minimum(scores, 1))))
            bins = np.clip((scale - _LOWEST) * (count / (_HIGHEST - _LOWEST)), 0, count - 1)
            classes = np.arange(first, first + scores.shape[1])
            cells = bins.astype(np.intp) + 2 * count * classes
            own = np.flatnonzero((labels >= first) & (labels <= classes[-1]))
            cells[own, labels[own] - first] += count
            np.add.at(
                self._bins.reshape(-1),
                cells.ravel(),
                weights.repeat(len(classes)).astype(float, copy=False),
            )


def f1_scores(right: np.ndarray, rows: np.ndarray, predicted: np.ndarray) -> list[float | None]:
    """By class. None for a class that neither occurs nor is predicted."""
    pairs = zip(right.tolist(), (rows + predicted).tolist(), strict=True)
    return [2 * hits / total if total else None for hits, total in pairs]


def overall(by_class: Sequence[float | None], positive: int | None) -> float | None:
    """The positive class's figure, or else the mean over the classes that have one."""
    if positive is not None:
        return by_class[positive]
    known = [figure for figure in by_class if figure is not None]
    return sum(known) / len(known) if known else None


def mean_curve(rankings: Iterable[ClassRanking | None]) -> list[CurvePoint]:
    curves = [ranking.curve() for ranking in rankings if ranking]
    points = np.mean(curves, axis=0).tolist() if curves else []
    return [CurvePoint(*point) for point in dict.fromkeys(map(tuple, points))]
