"""Cut dated rows into earlier and later ones: the one rolling-origin splitter."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from nearbayes.auto.results.forward import Forward, Period
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.auto.rows.units import is_population, made_distinct
from nearbayes.auto.validation.periods import ScoredPeriods
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.weights import POOL_FOLDS
from nearbayes.features.columns import Schema
from nearbayes.features.hashing import combined, mix_numbers
from nearbayes.runtime.forks import cached_property

MIN_ROWS = 10  # to train on, and to score
_GROUP_FOLDS = 3


@dataclass(frozen=True, eq=False)
class ForwardSplit:
    """Train on `earlier`, then score `later`. Both are indices of examples."""

    earlier: np.ndarray
    later: np.ndarray
    weights: np.ndarray  # of the later rows, which may be a sample


@dataclass(frozen=True, eq=False)
class DatedRows:
    """Training examples that have times. Samples of them ignore the order of the rows."""

    schema: Schema
    examples: Examples
    for_promise: bool = False  # whether times that were only found are used as if asked for

    @property
    def times(self) -> np.ndarray:
        assert self.examples.times is not None
        return self.examples.times

    @property
    def name(self) -> str | None:
        """That of the time column, if there is one."""
        time = self.schema.time
        return time.column.name if time and time.in_rows else None

    @cached_property
    def _hashes(self) -> tuple[np.ndarray, bool]:
        """Of each row's values, time and label; and whether repeats are the population."""
        hashes = hash_rows(self.schema, self.examples.batch)
        repeats = np.unique(hashes, return_counts=True)[1]
        mix_numbers(self.times[:, None], hashes)
        return combined(hashes, self.examples.labels), is_population(repeats)

    @cached_property
    def keys(self) -> np.ndarray:
        """A distinct, uniform hash for each row, to draw samples by."""
        groups = () if self.examples.groups is None else (self.examples.groups,)
        return made_distinct(combined(self._hashes[0], *groups))

    @property
    def units(self) -> np.ndarray:
        """Hashes that are equal within a group, or else for copies that have one time."""
        if self.examples.groups is not None:
            return self.examples.groups
        hashes, repeats_are_expected = self._hashes
        return self.keys if repeats_are_expected else hashes

    def splits(self, shares: tuple[float, ...], max_scored: int) -> list[ForwardSplit]:
        """A split for each period, which starts after about that share of the dated rows.

        Rows of one time stay together, and a row with no time is on neither side.
        """
        times, labels = self.times, self.examples.labels
        ordinary = self.examples.ordinary  # picked rows are never scored
        values, counts = np.unique(times[ordinary & ~np.isnan(times)], return_counts=True)
        if len(values) < 2:
            return []
        before = counts.cumsum()[:-1] / counts.sum()
        starts = values[1:][np.unique([np.abs(before - share).argmin() for share in shares])]
        splits = []
        for index, (start, end) in enumerate(pairwise([*starts, np.inf])):
            masks = self._apart(times < start, ordinary & (start <= times) & (times < end), index)
            earlier, later = map(np.flatnonzero, masks)
            if len(earlier) >= MIN_ROWS and len(later) and np.ptp(labels[earlier]):
                size = max_scored // len(starts)
                chosen, factors = stratified_sample(self.keys[later], labels[later], size)
                weights = self.examples.weights[later[chosen]] * factors
                splits.append(ForwardSplit(earlier, later[chosen], weights))
        return splits

    def _apart(self, earlier: np.ndarray, later: np.ndarray, index: int) -> tuple[np.ndarray, ...]:
        """No group is on both sides. Of those that would be, a third are scored."""
        if (groups := self.examples.groups) is None:
            return earlier, later
        shared = np.intersect1d(groups[earlier], groups[later])
        earlier = earlier & ~np.isin(groups, shared[index % _GROUP_FOLDS :: _GROUP_FOLDS])
        return earlier, later & ~np.isin(groups, groups[earlier])

    def sample(self, rows: np.ndarray, size: int) -> np.ndarray:
        """Up to `size` of these rows, drawn uniformly."""
        if len(rows) <= size:
            return rows
        return np.sort(rows[np.argpartition(self.keys[rows], size)[:size]])

    def earlier(self, split: ForwardSplit, size: int | None = None) -> Examples:
        """The rows to train on, or a sample of `size` of them."""
        rows, examples = split.earlier, self.examples
        if size is None or len(rows) <= size:
            return examples.take(rows)
        chosen, factors = stratified_sample(self.keys[rows], examples.labels[rows], size)
        sample = examples.take(rows[chosen])
        half_life = examples.half_life and examples.half_life * size / len(rows)
        return replace(sample, weights=sample.weights * factors, half_life=half_life)

    def scored_rows(self, splits: list[ForwardSplit]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The later rows of all the splits, their weights, and the split that each is in."""
        weights = np.concatenate([split.weights for split in splits])
        of_row = np.arange(len(splits)).repeat([len(split.later) for split in splits])
        return np.concatenate([s.later for s in splits]), weights / np.median(weights), of_row

    def targets(self, rows: np.ndarray, weights: np.ndarray, log_prior: np.ndarray) -> Targets:
        """Their folds are stretches of time, so that no row is calibrated by those around it."""
        ranks = np.lexsort((self.keys[rows], self.times[rows])).argsort()
        folds = (ranks * POOL_FOLDS // len(rows)).astype(np.uint64)
        units = np.unique(self.units[rows], return_inverse=True)[1]
        return Targets(self.examples.labels[rows], weights, units, folds, log_prior)

    def periods(
        self,
        splits: list[ForwardSplit],
        left_out_accuracy: float,
        class_rows: dict[Any, int],
        notes: list[str],
    ) -> ScoredPeriods:
        assert self.schema.time is not None
        time, half_life, periods = self.schema.time, self.examples.half_life, []
        for split in splits:
            times = self.times[split.later]
            first, last = (time.column.shown(float(end)) for end in (times.min(), times.max()))
            periods.append(Period(first, last, len(split.earlier), len(times), accuracy=np.nan))
        forward = Forward(
            column=self.name,
            asked=time.asked or self.for_promise,
            periods=periods,
            left_out_accuracy=None if half_life else left_out_accuracy,
            half_life=None if half_life is None else round(half_life),
            class_rows=class_rows,
        )
        if undated := np.count_nonzero(np.isnan(self.times)):
            note = (
                f"Rows with no time were trained on, but took no part in the estimate: {undated:,}."
            )
            notes = [note, *notes]
        if self.for_promise:
            note = (
                f"The latest rows by {self.name!r} score worse than left-out ones, so the model "
                "was trained for the next period, as with --time (times=)."
            )
            notes = [note, *notes]
        _, weights, of_row = self.scored_rows(splits)
        return ScoredPeriods(forward, of_row, np.bincount(of_row, weights), notes)
