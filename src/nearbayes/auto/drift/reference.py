"""What a model remembers of its training rows, to compare new rows with. It holds only shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearbayes.auto.drift import measures
from nearbayes.auto.drift.measures import N_CUTS, Occurrences
from nearbayes.auto.rows.examples import UnlabelledRows
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.validation.task import Task
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.column import UNSEEN_CODE
from nearbayes.storage.stored import Stored, require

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
    def fit(
        cls,
        schema: Schema,
        batch: Batch,
        hashes: np.ndarray,
        groups: np.ndarray | None,
        expects_repeats: bool,
    ) -> Self:
        """Where repeats are expected, equal rows are independent ones."""
        rows = _sample(batch, hashes)
        batch, grouped = batch.take(rows), groups is not None
        keys = rows if expects_repeats else hashes[rows]
        keys = keys if groups is None else groups[rows]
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
        whole = np.ones(1) if groups is None else np.unique(groups, return_counts=True)[1]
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
class Assessment:
    """What a model makes of some rows."""

    probabilities: np.ndarray
    confidence: np.ndarray  # the chance that the prediction is right
    unfamiliar: np.ndarray  # a mask of the rows that a view finds unfamiliar

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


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
        scored: Assessment,
        hits: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray,
        accuracy: float,
        all_rows: Assessment | None = None,
    ) -> Self | None:
        """`accuracy` is the model's estimate. `all_rows` include those that have no label."""
        if len(hits) < _MIN_BIN_ROWS:
            return None
        confidence, shares = scored.confidence, weights / weights.sum()
        count = min(len(hits) // _MIN_BIN_ROWS, _ACCURACY_BINS)
        bounds = np.quantile(confidence, np.arange(1, count) / count)
        bins = np.unique(bounds.searchsorted(confidence), return_inverse=True)[1]
        sums = [np.bincount(bins, shares * one) for one in (confidence, hits)]
        curve = np.column_stack([(0, 0), sums / np.bincount(bins, shares)])
        # Rows like these should be promised the estimate, which counts unknown classes as errors.
        curve[1, 1:] += accuracy - shares @ np.interp(confidence, *curve)
        classes, sure = shares @ scored.probabilities, shares @ confidence
        unfamiliar = shares @ scored.unfamiliar
        if all_rows is not None:
            # The labelled rows need not be a fair sample, and the model is too sure of all the rows
            # that it has seen. So new rows are held to the milder of the two figures.
            classes = all_rows.probabilities.mean(axis=0)
            sure = min(sure, all_rows.confidence.mean())
            unfamiliar = max(unfamiliar, all_rows.unfamiliar.mean())
        size = 1 / np.sum(np.bincount(units, shares) ** 2)
        return cls(classes, float(sure), float(unfamiliar), curve, float(size))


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


def reference_rows(
    task: Task, unlabelled: UnlabelledRows | None
) -> tuple[ColumnShares, Batch | None]:
    """The shares of the rows that new ones should be like, and a sample if some have no label.

    Those are all the rows if some have no label, since the others may have been picked from among
    them. Otherwise they are the rows that were not picked.
    """
    schema, examples, hashes = task.schema, task.examples, task.example_hashes
    batch, groups, sample = examples.batch, examples.groups, None
    if unlabelled is not None:
        batch = Batch.join([batch, unlabelled.batch])
        hashes = np.append(hashes, hash_rows(schema, unlabelled.batch))
        sample = batch.take(_sample(batch, hashes))
        if groups is not None and unlabelled.groups is not None:
            groups = np.append(groups, unlabelled.groups)
            groups = np.where(groups == 0, hashes, groups)
    elif not (ordinary := examples.ordinary).all():
        batch, hashes = batch.take(ordinary), hashes[ordinary]
        groups = None if groups is None else groups[ordinary]
    return ColumnShares.fit(schema, batch, hashes, groups, task.expects_repeats), sample


def is_unfamiliar(familiarities: Sequence[np.ndarray | None], count: int) -> np.ndarray:
    """A mask of the rows that any of some views does not fully know."""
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
