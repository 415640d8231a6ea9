"""Choose the smoothing, columns, joints and weights of `BinnedBayes`, out of fold."""

from dataclasses import dataclass, field

import numpy as np

from nearbayes.auto.folds import FOLDS, Folds, Round
from nearbayes.auto.pooling.weights import fit_weights
from nearbayes.auto.tables.binned import (
    BinnedBayes,
    LevelCounts,
    Smoothing,
    Source,
    cells_of,
    positions_of,
)
from nearbayes.auto.tables.joints import find_joints
from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.view import Candidate, Task
from nearbayes.simd.threads import map_threads

_FOR_NUMBERS = [(6.0, 0.1), (6.0, 0.2), (6.0, 0.04), (6.0, 0.015), (1.0, 0.0)]
_FOR_CATEGORIES = [(6.0, 0.0), (1.0, 0.0), (36.0, 0.0)]
_MOST_COLUMNS = 64
_MOST_CELLS = 40_000  # rows x classes to fit the weights on
_SHRINKAGE = 2.0

Term = tuple[Source, Smoothing]


@dataclass(frozen=True, eq=False)
class _Counter:
    """Counts by fold, so that any set of folds can be left out by subtraction."""

    task: Task
    folds: Folds
    levels: Levels
    table: np.ndarray
    known: dict[Source, np.ndarray] = field(default_factory=dict)

    def counts(self, source: Source) -> np.ndarray:
        """(folds, classes, cells)"""
        if source not in self.known:
            cells, size = cells_of(self.levels, source, self.table)
            places = (self.folds.of_row * self.task.classes + self.task.labels) * size + cells
            counts = np.bincount(places, self.task.weights, FOLDS * self.task.classes * size)
            self.known[source] = counts.astype(np.float32).reshape(FOLDS, -1, size)
        return self.known[source]

    def evidence(
        self, term: Term, rows: np.ndarray, table: np.ndarray, hidden: np.ndarray
    ) -> np.ndarray:
        """Of `rows`, whose levels are `table`: each without its own fold and the `hidden` ones."""
        source, smoothing = term
        counts = self.counts(source) * ~hidden[:, None, None]
        tables = smoothing.evidence(_others(counts), positions_of(self.levels, source))
        cells, size = cells_of(self.levels, source, table)
        by_cell = tables.transpose(0, 2, 1).reshape(FOLDS * size, -1)
        return by_cell.take(self.folds.of_row[rows] * size + cells, axis=0)

    def best_smoothing(self, column: int, hidden: np.ndarray) -> tuple[float, Term]:
        """The log-likelihood that the column gains on its own, and the smoothing that gains it."""
        counts = self.counts(column)[~hidden]
        counts = counts[::2] + counts[1::2]  # fewer folds choose as well, in half the time
        others, positions = _others(counts), positions_of(self.levels, column)
        ways = _smoothings(self.task, positions is not None)
        gains = [float(np.vdot(counts, way.evidence(others, positions))) for way in ways]
        best = int(np.argmax(np.round(gains, 2)))
        return gains[best], (column, ways[best])

    def accuracy(self, column: int) -> float:
        counts = self.counts(column)
        others = _others(counts)
        guesses = (others + others.sum(axis=2, keepdims=True) * 1e-9).argmax(axis=1)
        return float(np.take_along_axis(counts, guesses[:, None], axis=1).sum() / counts.sum())


def _smoothings(task: Task, ordered: bool) -> list[Smoothing]:
    """Those worth trying, the usual one first. A user's alpha is added to each class."""
    ways = _FOR_NUMBERS if ordered else _FOR_CATEGORIES
    if (alpha := task.settings.alpha) is not None:
        ways = [(max(alpha * task.classes, 1e-9), width) for _, width in ways]
    return [Smoothing(*way) for way in dict.fromkeys(ways)]


@dataclass(frozen=True)
class _Weighing:
    """The positive weights of a round's terms, and its class biases."""

    weights: dict[Term, float]
    bias: np.ndarray

    @classmethod
    def of(cls, terms: list[Term], weights: np.ndarray, bias: np.ndarray) -> "_Weighing":
        kept = {term: float(w) for term, w in zip(terms, weights, strict=True) if w > 0}
        return cls(kept or {terms[0]: 0.0}, bias)


def binned_candidates(
    task: Task, folds: Folds, levels: Levels, table: np.ndarray
) -> list[Candidate]:
    """Single columns, and the same with joints. On few rows joints may be fitted to noise."""
    counter, rounds = _Counter(task, folds, levels, table), list(folds.rounds())
    accuracy = dict(zip(levels.names, map(counter.accuracy, range(table.shape[1])), strict=True))
    single, joint = zip(*map_threads(lambda turn: _learn(counter, turn), rounds), strict=True)
    offers = {"weighted columns": single}
    if any(ours is not theirs for ours, theirs in zip(single, joint, strict=True)):
        offers["weighted columns and joints"] = joint
    return [
        _candidate(
            counter,
            list(zip(rounds, fits, strict=True)),
            name,
            accuracy if len(task.sample) else {},
        )
        for name, fits in offers.items()
    ]


def _candidate(
    counter: _Counter, fits: list[tuple[Round, _Weighing]], name: str, accuracy: dict[str, float]
) -> Candidate:
    task = counter.task
    evidence = np.empty((len(task.sample), task.classes), np.float32)

    def judge(turn: Round, fit: _Weighing) -> None:
        rows = task.sample[turn.places]
        table, nothing = counter.table[rows], np.zeros(FOLDS, bool)
        scores = np.tile(fit.bias.astype(np.float32), (len(rows), 1))
        for term, weight in fit.weights.items():
            scores += np.float32(weight) * counter.evidence(term, rows, table, nothing)
        evidence[turn.places] = scores

    map_threads(lambda pair: judge(*pair), fits)
    # The final model is the mean of the rounds' models, on the counts of all the rows.
    counted: dict[Source, LevelCounts] = {}
    for _, fit in fits:
        for (source, smoothing), weight in fit.weights.items():
            counts = counter.counts(source).sum(axis=0, dtype=float)
            counted.setdefault(source, LevelCounts(source, counts, []))
            counted[source].smoothings.append((weight / len(fits), smoothing))
    bias = np.mean([fit.bias for _, fit in fits], axis=0)
    joints = sum(not isinstance(source, int) for source in counted)
    return Candidate(
        "bayes",
        name,
        {"columns": len(counted) - joints} | ({"joints": joints} if joints else {}),
        cost=0.01 * len(counted) * (2 + task.classes / 4),
        evidence=evidence,
        build=lambda: BinnedBayes(counter.levels, list(counted.values()), bias),
        tuned=0,
        trust=0.0 if joints else 1.0,
        column_accuracy=accuracy,
    )


def _learn(counter: _Counter, turn: Round) -> tuple[_Weighing, _Weighing]:
    """Without joints and with them, from the round's teachers alone."""
    task = counter.task
    ranked = [counter.best_smoothing(c, turn.held_out) for c in range(counter.table.shape[1])]
    columns = sorted(range(len(ranked)), key=lambda column: -ranked[column][0])[:_MOST_COLUMNS]
    terms = [ranked[column][1] for column in columns]
    default = np.full(len(terms), min(1.0, 1.5 / np.sqrt(len(ranked))))
    rows = turn.teachers[: max(_MOST_CELLS // max(task.classes, 4), 500)]
    if len(task.sample) < FOLDS or not len(rows):
        usual = _Weighing.of(terms, default, np.zeros(task.classes))
        return usual, usual

    table, log_prior = counter.table[rows], np.log(task.prior)
    known = task.labels[rows], task.weights[rows]
    parts = np.array([counter.evidence(term, rows, table, turn.held_out) for term in terms])
    fit = fit_weights(parts, *known, log_prior, default, shrinkage=_SHRINKAGE)
    single = _Weighing.of(terms, fit.weights, fit.bias)
    scores = np.tensordot(fit.weights.astype(np.float32), parts, 1) + fit.bias + log_prior
    joints = find_joints(counter.levels, table, columns, *known, scores)
    if not joints:
        return single, single
    added: list[Term] = [(joint, _smoothings(task, ordered=False)[0]) for joint in joints]
    more = [counter.evidence(term, rows, table, turn.held_out) for term in added]
    parts, default = np.vstack([parts, more]), np.append(default, np.zeros(len(added)))
    fit = fit_weights(parts, *known, log_prior, default, shrinkage=_SHRINKAGE)
    return single, _Weighing.of(terms + added, fit.weights, fit.bias)


def _others(counts: np.ndarray) -> np.ndarray:
    """For each fold, the counts of all the other folds."""
    return np.maximum(counts.sum(axis=0) - counts, 0)
