"""What a model remembers of its training rows, to compare new rows with. It holds only shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from nearbayes.auto.drift import measures
from nearbayes.auto.drift.measures import N_CUTS, Occurrences
from nearbayes.auto.rows.examples import Examples
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.column import UNSEEN_CODE
from nearbayes.storage.stored import Stored, require

if TYPE_CHECKING:
    from nearbayes.auto.model import Model
    from nearbayes.auto.pooling.selection import Selection
    from nearbayes.auto.validation.scoring import Targets
    from nearbayes.auto.validation.task import Task

_MIN_ROWS, _MAX_ROWS, _MAX_VALUES = 500, 4000, 400_000  # of the sample; values count letters too
_MIN_UNITS, _MAX_NAMES = 5, 300  # a word or value in fewer units is not named
_ACCURACY_BINS, _MIN_BIN_ROWS = 10, 30
_FAMILIAR = 0.999


@dataclass(frozen=True, eq=False)
class ColumnShares(Stored, tag="column_shares"):
    """The lists have an item for each category column, and then for each text column."""

    cuts: np.ndarray  # (measures, N_CUTS)
    shares: np.ndarray  # of the rows, as `count_above` gives them
    names: list[list[str]]  # the common values or words
    name_shares: list[np.ndarray]  # of the rows that have each, and last the most for any other
    size: float  # how many independent rows would give shares as precise
    cluster_size: float  # the rows of a group, which new rows are taken to have too; else 1

    @classmethod
    def fit(cls, schema: Schema, examples: Examples, hashes: np.ndarray, population: bool) -> Self:
        """`hashes` are the examples'. With `population`, equal rows are independent ones."""
        rows = _sample(examples.batch, hashes)
        batch, grouped = examples.batch.take(examples.batch_rows[rows]), examples.groups is not None
        keys = rows if population else hashes[rows]
        keys = keys if examples.groups is None else examples.groups[rows]
        _, units, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        members = sparse.csr_array((np.ones(len(rows)), (units, np.arange(len(rows)))))
        found, names, common = measures.find_occurrences(schema, batch), [], []
        categories = batch.categories.copy()
        for at, one in enumerate(found):
            in_units = Occurrences(one.names, members @ one.matrix).counts()
            cutoff = max(_MIN_UNITS, np.sort(in_units)[:-_MAX_NAMES].max(initial=0) + 1)
            names.append([one.names[index] for index in np.flatnonzero(in_units >= cutoff)])
            # Left out, a value that no other unit has is unseen, and a word at the cutoff is rare.
            if at < len(schema.categories):
                categories[np.append(in_units == 1, (False, False))[categories[:, at]], at] = (
                    UNSEEN_CODE
                )
            else:
                common.append(in_units > cutoff)
        words = found[len(schema.categories) :]
        values = measures.measure(replace(batch, categories=categories), words, common)
        cuts = measures.place_cuts(values)
        cuts[[aspect == "unseen" for _, aspect in measures.aspects(schema)]] = 0
        shares = (measures.count_above(values, cuts) / len(rows)).astype(np.float32)
        size = len(rows) / (sizes @ sizes / len(rows) if grouped else np.median(sizes))
        whole = (
            np.unique(examples.groups, return_counts=True)[1]
            if examples.groups is not None
            else np.ones(1)
        )
        cluster_size = whole @ whole / whole.sum()
        return cls(
            cuts, shares, names, _name_shares(found, names), float(size), float(cluster_size)
        )

    def count(self, schema: Schema, batch: Batch) -> tuple[np.ndarray, list[Occurrences]]:
        """For new rows: the counts that `shares` are of, and their words and values."""
        found, first = measures.find_occurrences(schema, batch), len(schema.categories)
        common = list(map(Occurrences.among, found[first:], self.names[first:]))
        return measures.count_above(
            measures.measure(batch, found[first:], common), self.cuts
        ), found

    def seen_share(self, schema: Schema) -> float:
        """Roughly, the share of new rows like these that have no unseen value that matters."""
        used = [
            a == "unseen" and c.name not in schema.optional for c, a in measures.aspects(schema)
        ]
        return float(np.prod(1 - self.shares[used, 0]))

    def plus(self, schema: Schema, batch: Batch, hashes: np.ndarray, weight: float) -> Self:
        """The shares once these rows make up `weight` of all. The cuts and the names stay."""
        rows = _sample(batch, hashes)
        counts, found = self.count(schema, batch.take(rows))
        added = [counts / len(rows), *_name_shares(found, self.names)]
        pairs = zip([self.shares, *self.name_shares], added, strict=True)
        shares, *name_shares = (
            ((1 - weight) * a + weight * b).astype(np.float32) for a, b in pairs
        )
        size = 1 / ((1 - weight) ** 2 / self.size + weight**2 * self.cluster_size / len(rows))
        return replace(self, shares=shares, name_shares=name_shares, size=size)


@dataclass(frozen=True, eq=False)
class ScoreShares(Stored, tag="score_shares"):
    """Means over rows that were scored as if unseen."""

    classes: np.ndarray  # of the probabilities
    confidence: float
    unfamiliar: float
    accuracy: np.ndarray  # (2, bins): ascending confidence, and the accuracy that it stands for
    size: float

    @classmethod
    def fit(
        cls,
        model: Model,
        probabilities: np.ndarray,
        labels: np.ndarray,
        unfamiliar: np.ndarray,
        weights: np.ndarray,
    ) -> Self | None:
        if len(labels) < _MIN_BIN_ROWS or model.summary.accuracy is None or model.reference is None:
            return None
        chosen, confidence = confidence_of(model, probabilities)
        shares, count = weights / weights.sum(), min(len(labels) // _MIN_BIN_ROWS, _ACCURACY_BINS)
        bounds = np.quantile(confidence, np.arange(1, count) / count)
        bins = np.unique(bounds.searchsorted(confidence), return_inverse=True)[1]
        sums = [np.bincount(bins, shares * one) for one in (confidence, chosen == labels)]
        curve = np.column_stack([(0, 0), sums / np.bincount(bins, shares)])
        # Rows like these should be promised the summary's accuracy, which has its corrections.
        curve[1, 1:] += model.summary.accuracy - shares @ np.interp(confidence, *curve)
        size = min(1 / (shares @ shares), model.summary.rows / model.reference.columns.cluster_size)
        means = shares @ probabilities, float(shares @ confidence), float(shares @ unfamiliar)
        return cls(*means, curve, float(size))


@dataclass(frozen=True, eq=False)
class DriftReference(Stored, tag="drift_reference"):
    columns: ColumnShares
    scores: ScoreShares | None = None  # None once they are another model's

    def check(self, schema: Schema, n_classes: int) -> None:
        columns, scores, count = self.columns, self.scores, len(measures.aspects(schema))
        shapes = columns.cuts.shape, columns.shares.shape, len(columns.names)
        named = len(schema.categories + schema.texts)
        require(shapes == ((count, N_CUTS), (count, N_CUTS + 1), named), "the drift reference")
        lengths = [(len(names) + 1,) for names in columns.names]
        require([one.shape for one in columns.name_shares] == lengths, "the drift reference")
        require(columns.size > 0 < columns.cluster_size, "the drift reference")
        require(scores is None or scores.classes.shape == (n_classes,), "the drift reference")


def with_reference(model: Model, task: Task, selection: Selection) -> Model:
    """A model that has just been fitted, with the figures of its left-out rows."""
    population = task.left_out_by == "row"
    examples, hashes = task.examples, task.example_hashes
    if examples.picked is not None:  # new rows will not be like those that were picked
        ordinary = examples.validation_shares() == 1
        examples, hashes = examples.take(np.flatnonzero(ordinary)), hashes[ordinary]
    columns = ColumnShares.fit(task.schema, examples, hashes, population)
    model, rows = replace(model, reference=DriftReference(columns)), task.validation_rows
    used = zip(selection.scored, selection.fit.weights, strict=True)
    unfamiliar = _any_below(
        [one.candidate.familiarity for one, weight in used if weight], len(rows)
    )
    weights = np.bincount(task.examples.batch_rows)[rows] * task.sampling_factors[rows]
    known = selection.fit.probabilities, task.labels[rows], unfamiliar, weights
    return _with_scores(model, ScoreShares.fit(model, *known))


def rescored(model: Model, batch: Batch, labels: np.ndarray) -> Model:
    """The model with its scores on these rows, which it has not seen, as its reference."""
    rows = np.unique(np.linspace(0, len(batch) - 1, _MAX_ROWS, dtype=int))
    blocks = [score_rows(model, block)[:2] for block in model.blocks(batch.take(rows))]
    probabilities, unfamiliar = map(np.concatenate, zip(*blocks, strict=True))
    known = probabilities, labels[rows], unfamiliar, np.ones(len(rows))
    return _with_scores(model, ScoreShares.fit(model, *known))


def with_forward_scores(model: Model, probabilities: np.ndarray, targets: Targets) -> Model:
    """The model with its forward scores as its reference. The unfamiliar share stays."""
    if model.reference is None or (left_out := model.reference.scores) is None:
        return model
    unfamiliar = np.full(len(targets), left_out.unfamiliar)
    known = probabilities, targets.labels, unfamiliar, targets.weights
    return _with_scores(model, ScoreShares.fit(model, *known))


def with_accuracy_moved(model: Model, change: float) -> Model:
    """The model that expects so much more accuracy at every confidence."""
    if model.reference is None or (scores := model.reference.scores) is None:
        return model
    curve = scores.accuracy.copy()
    curve[1, 1:] += change
    return _with_scores(model, replace(scores, accuracy=curve))


def without_scores(model: Model) -> Model:
    return _with_scores(model, None)


def with_added_rows(model: Model, batch: Batch, hashes: np.ndarray) -> Model:
    """After these rows were counted. The scores were the old model's, so they are dropped."""
    if model.reference is None or not len(batch):
        return model
    columns = model.reference.columns.plus(
        model.schema, batch, hashes, len(batch) / model.summary.rows
    )
    return replace(model, reference=DriftReference(columns))


def score_rows(model: Model, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Probabilities, the rows that a view finds unfamiliar, and those with wild or unseen cells."""
    cache, schema = model.features(batch), model.schema
    pool = model.pool_for(cache)
    familiarity = [output.view.familiarity(cache) for output in pool.outputs(cache)]
    wild = np.isnan(cache.batch.numbers) & ~np.isnan(batch.numbers)
    needed = [column.name not in schema.optional for column in schema.numbers + schema.categories]
    strange: Any = np.hstack([wild, batch.categories == UNSEEN_CODE])[:, needed].any(axis=1)
    return np.exp(pool.log_probabilities(cache)), _any_below(familiarity, len(batch)), strange


def confidence_of(model: Model, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class, and the chance that it is right, which balancing must not distort."""
    chosen = model.choose_classes(probabilities)
    chances = probabilities * model.pool.class_weights if model.pool.balanced else probabilities
    return chosen, chances[np.arange(len(chosen)), chosen] / chances.sum(axis=1)


def _with_scores(model: Model, scores: ScoreShares | None) -> Model:
    return replace(model, reference=model.reference and replace(model.reference, scores=scores))


def _any_below(familiarities: Sequence[np.ndarray | None], count: int) -> np.ndarray:
    known = [one for one in familiarities if one is not None]
    return np.min([np.ones(count), *known], axis=0) < _FAMILIAR


def _sample(batch: Batch, hashes: np.ndarray) -> np.ndarray:
    """Evenly spaced rows in the order of their hashes, so a much-repeated row keeps its share."""
    size = min(int(np.clip(_MAX_VALUES / batch.row_size, _MIN_ROWS, _MAX_ROWS)), len(hashes))
    return hashes.argsort()[np.arange(size) * len(hashes) // size]


def _name_shares(found: list[Occurrences], names: list[list[str]]) -> list[np.ndarray]:
    shares = []
    for one, listed in zip(found, names, strict=True):
        counts = one.counts()
        by_name, most = (
            dict(zip(one.names, counts.tolist(), strict=True)),
            counts[~one.among(listed)].max(initial=0),
        )
        shares.append(
            np.array([*(by_name.get(name, 0) for name in listed), most], np.float32)
            / one.matrix.shape[0]
        )
    return shares
