"""Choose the smoothing, columns, interactions and weights of `BinnedView`, out of fold."""

from dataclasses import dataclass, field

import numpy as np

from nearbayes.auto.rows.sampling import MANY_CLASSES
from nearbayes.auto.validation.folds import N_FOLDS, Split
from nearbayes.auto.validation.many_classes import map_by_classes
from nearbayes.auto.validation.task import Task
from nearbayes.auto.validation.weights import fit_weights
from nearbayes.auto.views.binned.interactions import find_interactions
from nearbayes.auto.views.binned.view import (
    BinnedView,
    CountTable,
    Feature,
    Smoothing,
    cells_of,
    level_quantiles,
)
from nearbayes.auto.views.feature_selection import telling_columns
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.runtime.threads import map_threads

# Pairs of prior rows and bandwidth.
_FOR_NUMBERS = [(6.0, 0.1), (6.0, 0.2), (6.0, 0.04), (6.0, 0.015), (1.0, 0.0)]
_FOR_CATEGORIES = [(6.0, 0.0), (1.0, 0.0), (36.0, 0.0)]
_MAX_COLUMNS, _TRIED_COLUMNS = 64, 128
_MAX_SCORES = 40_000  # rows x classes to fit the weights on
_SHRINKAGE = 2.0
_MAX_COUNTS = 1 << 23  # classes x cells, where the classes are many
_MIN_ROWS, _MAX_EVIDENCE = 200, 1 << 25  # to fit the weights on; columns x rows x classes
_MAX_KEPT_COUNTS = 1 << 18  # of one feature; more take longer to smooth than to count again

Component = tuple[Feature, Smoothing]


@dataclass(frozen=True, eq=False)
class _FoldCounts:
    """Counts by fold, so that any set of folds can be left out by subtraction."""

    task: Task
    levels: Levels
    table: np.ndarray
    known: dict[Feature, np.ndarray] = field(default_factory=dict)

    def counts(self, feature: Feature) -> np.ndarray:
        """(folds, classes, cells)"""
        if feature in self.known:
            return self.known[feature]
        task, (cells, size) = self.task, cells_of(self.levels, feature, self.table)
        indices = (task.folds.of_row * task.n_classes + task.labels) * size + cells
        counts = np.bincount(indices, task.weights, N_FOLDS * task.n_classes * size)
        by_fold = counts.astype(np.float32).reshape(N_FOLDS, -1, size)
        if counts.size <= max(_MAX_KEPT_COUNTS, len(cells)):
            self.known[feature] = by_fold
        return by_fold

    def evidence(
        self, component: Component, rows: np.ndarray, table: np.ndarray, hidden: np.ndarray
    ) -> np.ndarray:
        """Of `rows`, whose levels are `table`: each without its own fold and the `hidden` ones."""
        feature, smoothing = component
        counts = self.counts(feature) * ~hidden[:, None, None]
        tables = smoothing.evidence(_other_folds(counts), level_quantiles(self.levels, feature))
        cells, size = cells_of(self.levels, feature, table)
        by_cell = tables.transpose(0, 2, 1).reshape(N_FOLDS * size, -1)
        return by_cell.take(self.task.folds.of_row[rows] * size + cells, axis=0)

    def best_smoothing(self, column: int, hidden: np.ndarray) -> tuple[float, Component]:
        """The log-likelihood that the column gains on its own, and the smoothing that gains it."""
        counts = self.counts(column)[~hidden]
        counts = counts[::2] + counts[1::2]  # fewer folds choose as well, in half the time
        others, quantiles = _other_folds(counts), level_quantiles(self.levels, column)
        options = _smoothings(self.task, quantiles is not None)
        gains = [float(np.vdot(counts, option.evidence(others, quantiles))) for option in options]
        best = int(np.argmax(np.round(gains, 2)))
        return gains[best], (column, options[best])

    def accuracy(self, column: int) -> float:
        counts = self.counts(column)
        others = _other_folds(counts)
        guesses = (others + others.sum(axis=2, keepdims=True) * 1e-9).argmax(axis=1)
        return float(np.take_along_axis(counts, guesses[:, None], axis=1).sum() / counts.sum())


def _smoothings(task: Task, ordered: bool) -> list[Smoothing]:
    """Those worth trying, the default first. A user's alpha is added to each class."""
    options = _FOR_NUMBERS if ordered else _FOR_CATEGORIES
    if (alpha := task.options.alpha) is not None:
        options = [(max(alpha * task.n_classes, 1e-9), width) for _, width in options]
    return [Smoothing(*option) for option in dict.fromkeys(options)]


@dataclass(frozen=True)
class _ComponentWeights:
    """The positive weights of a split's components, and its class biases."""

    weights: dict[Component, float]
    bias: np.ndarray

    @classmethod
    def of(
        cls, components: list[Component], weights: np.ndarray, bias: np.ndarray
    ) -> "_ComponentWeights":
        kept = {
            component: float(w) for component, w in zip(components, weights, strict=True) if w > 0
        }
        return cls(kept or {components[0]: 0.0}, bias)


def tables_fit(task: Task, levels: Levels) -> bool:
    """Whether the classes are few enough for dense tables of counts, and for fitting weights."""
    sizes, n_classes = np.sort(levels.sizes)[-_MAX_COLUMNS:], task.n_classes
    return n_classes <= MANY_CLASSES or bool(
        sizes.sum() * n_classes <= _MAX_COUNTS
        and len(sizes) * _MIN_ROWS * n_classes <= _MAX_EVIDENCE
    )


def binned_candidates(
    task: Task, levels: Levels, table: np.ndarray, interacts: bool
) -> list[Candidate]:
    """Single columns, and the same with interactions, which on few rows may be fitted to noise."""
    counter, splits = _FoldCounts(task, levels, table), task.folds.splits()
    tried = map_threads(
        lambda split: telling_columns(task, levels, table, split.training_rows, _TRIED_COLUMNS),
        splits,
    )
    accuracy = {levels.names[at]: counter.accuracy(at) for at in np.unique(tried).tolist()}
    fits = map_by_classes(
        task, lambda at: _fit_split(counter, splits[at], tried[at], interacts), range(len(splits))
    )
    single, interacting = zip(*fits, strict=True)
    offers = {"weighted columns": single}
    if any(ours is not theirs for ours, theirs in zip(single, interacting, strict=True)):
        offers["weighted columns and interactions"] = interacting
    return [
        _candidate(
            counter,
            list(zip(splits, fits, strict=True)),
            name,
            accuracy if len(task.validation_rows) else {},
        )
        for name, fits in offers.items()
    ]


def _candidate(
    counter: _FoldCounts,
    fits: list[tuple[Split, _ComponentWeights]],
    name: str,
    accuracy: dict[str, float],
) -> Candidate:
    task = counter.task
    evidence = np.empty((len(task.validation_rows), task.n_classes), np.float32)

    def score_split(split: Split, fit: _ComponentWeights) -> None:
        rows = task.validation_rows[split.positions]
        table, nothing = counter.table[rows], np.zeros(N_FOLDS, bool)
        scores = np.tile(fit.bias.astype(np.float32), (len(rows), 1))
        for component, weight in fit.weights.items():
            scores += np.float32(weight) * counter.evidence(component, rows, table, nothing)
        evidence[split.positions] = scores

    map_by_classes(task, lambda pair: score_split(*pair), fits)
    # The final model is the mean of the splits' models, on the counts of all the rows.
    counted: dict[Feature, CountTable] = {}
    for _, fit in fits:
        for (feature, smoothing), weight in fit.weights.items():
            counts = counter.counts(feature).sum(axis=0, dtype=float)
            counted.setdefault(feature, CountTable(feature, counts, []))
            counted[feature].smoothings.append((weight / len(fits), smoothing))
    bias = np.mean([fit.bias for _, fit in fits], axis=0)
    interactions = sum(not isinstance(feature, int) for feature in counted)
    return Candidate(
        "bayes",
        name,
        {"columns": len(counted) - interactions}
        | ({"interactions": interactions} if interactions else {}),
        cost=0.01 * len(counted) * (2 + task.n_classes / 4),
        evidence=evidence,
        build=lambda: BinnedView(counter.levels, list(counted.values()), bias),
        n_tuned=0,
        lists_top_features=True,
        default_weight=0.0 if interactions else 1.0,
        column_accuracy=accuracy,
    )


def _fit_split(
    counter: _FoldCounts, split: Split, tried: np.ndarray, interacts: bool
) -> tuple[_ComponentWeights, _ComponentWeights]:
    """Without interactions and with them, from the split's training rows alone."""
    task = counter.task
    ranked = {column: counter.best_smoothing(column, split.held_out) for column in tried.tolist()}
    columns = sorted(ranked, key=lambda column: -ranked[column][0])[:_MAX_COLUMNS]
    components = [ranked[column][1] for column in columns]
    default = np.full(len(components), min(1.0, 1.5 / np.sqrt(counter.levels.width)))
    affordable = _MAX_EVIDENCE // (len(columns) * task.n_classes)
    size = max(_MAX_SCORES // max(task.n_classes, 4), min(affordable, 500))
    rows, weights = task.subsample(split.training_rows, size)
    if len(task.validation_rows) < N_FOLDS or not len(rows):
        defaults = _ComponentWeights.of(components, default, np.zeros(task.n_classes))
        return defaults, defaults

    table, log_prior = counter.table[rows], np.log(task.prior)
    known = task.labels[rows], weights
    parts = np.array(
        [counter.evidence(component, rows, table, split.held_out) for component in components]
    )
    fit = fit_weights(parts, *known, log_prior, default, shrinkage=_SHRINKAGE)
    single = _ComponentWeights.of(components, fit.weights, fit.bias)
    if not interacts:
        return single, single
    scores = np.tensordot(fit.weights.astype(np.float32), parts, 1) + fit.bias + log_prior
    interactions = find_interactions(counter.levels, table, columns, *known, scores)
    if not interactions:
        return single, single
    added: list[Component] = [
        (interacting, _smoothings(task, ordered=False)[0]) for interacting in interactions
    ]
    more = [counter.evidence(component, rows, table, split.held_out) for component in added]
    parts, default = np.vstack([parts, more]), np.append(default, np.zeros(len(added)))
    fit = fit_weights(parts, *known, log_prior, default, shrinkage=_SHRINKAGE)
    return single, _ComponentWeights.of(components + added, fit.weights, fit.bias)


def _other_folds(counts: np.ndarray) -> np.ndarray:
    """For each fold, the counts of all the other folds."""
    return np.maximum(counts.sum(axis=0) - counts, 0)
