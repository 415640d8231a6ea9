"""Cut dated rows into earlier and later ones, and score the later from the earlier."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.pooling.selection import Selection, select_views
from nearbayes.auto.results.forward import Period
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.auto.rows.screening import CellScreen
from nearbayes.auto.rows.units import is_population, made_distinct
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.task import make_task
from nearbayes.auto.validation.weights import POOL_FOLDS
from nearbayes.auto.views.recipes import recipe_for
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.hashing import combined, mix_numbers
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import using_threads

MIN_ROWS = 10  # to train on, and to score
_GROUP_FOLDS = 3
_MIN_THREADED_SIZE = 8000  # numbers and letters
_BLOCK_VALUES = 4_000_000
_TEXT_SETTINGS = ("stop_words", "language")
_VIEW_SETTINGS = "model k votes metric scale variant alpha term_weights recall embed"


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
    n_classes: int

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
        ordinary = self.examples.validation_shares() == 1  # picked rows are never scored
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

    def targets(self, rows: np.ndarray, weights: np.ndarray, log_prior: np.ndarray) -> Targets:
        """Their folds are stretches of time, so that no row is calibrated by those around it."""
        ranks = np.lexsort((self.keys[rows], self.times[rows])).argsort()
        folds = (ranks * POOL_FOLDS // len(rows)).astype(np.uint64)
        units = np.unique(self.units[rows], return_inverse=True)[1]
        return Targets(self.examples.labels[rows], weights, units, folds, log_prior)

    def period(self, split: ForwardSplit, hits: np.ndarray) -> Period:
        """The result of a split, from whether each later row was predicted rightly."""
        assert self.schema.time is not None
        times = self.times[split.later]
        first, last = map(self.schema.time.column.shown, (float(times.min()), float(times.max())))
        accuracy = float(np.average(hits, weights=split.weights))
        return Period(first, last, len(split.earlier), len(hits), accuracy)


def view_options(options: Options) -> Options:
    """The options that shape the views, without those of the decision."""
    names = *_TEXT_SETTINGS, *_VIEW_SETTINGS.split()
    calibration = "temperature" if options.calibrates else "none"
    return Options(calibration=calibration, **{name: getattr(options, name) for name in names})


def probe_options(options: Options) -> Options:
    """The options of a quick fit, which only has to tell two choices apart."""
    settings = {name: getattr(options, name) for name in _TEXT_SETTINGS}
    return Options(model="bayes", calibration="temperature", **settings)


@dataclass(frozen=True, eq=False)
class EarlierFit:
    """A pool that was trained on some of the rows, and so may lack some classes."""

    selection: Selection
    screen: CellScreen | None
    known: np.ndarray  # a mask of the classes that it has

    @classmethod
    def of(cls, options: Options, dated: DatedRows, rows: np.ndarray, size: int = 0) -> Self:
        """Train on these rows, or on a sample of `size` of them."""
        examples = dated.examples.take(rows)
        if 0 < size < len(rows):
            chosen, factors = stratified_sample(dated.keys[rows], examples.labels, size)
            half_life = examples.half_life and examples.half_life * size / len(rows)
            examples = examples.take(chosen)
            examples = replace(examples, weights=examples.weights * factors, half_life=half_life)
        present, labels = np.unique(examples.labels, return_inverse=True)
        recipe, examples = recipe_for(options), replace(examples, labels=labels)
        normalise = recipe.normalises_rows
        task = make_task(options, dated.schema, examples, len(present), normalise=normalise)
        small = examples.batch.size < _MIN_THREADED_SIZE and not options.embed
        with using_threads(1 if small else None):
            candidates = recipe.candidates(task)
            selection = select_views(task, present, candidates, averages=recipe.averages_views)
        return cls(selection, task.screen, np.isin(np.arange(dated.n_classes), present))

    def evidence(self, batch: Batch, pools: list[Pool]) -> np.ndarray:
        """(pools, rows, classes): each pool's weighted evidence, with 0 as a row's highest."""
        parts = np.zeros((len(pools), len(batch), len(self.known)), np.float32)
        size = 1 + int(_BLOCK_VALUES / (batch.row_size + 4 * len(self.known)))
        for rows in (slice(start, start + size) for start in range(0, len(batch), size)):
            block = batch.take(rows)
            cache = FeatureCache(block) if self.screen is None else self.screen.apply(block)
            for part, pool in zip(parts, pools, strict=True):
                if outputs := [one.weight * one.evidence for one in pool.outputs(cache)]:
                    total = np.sum(outputs, axis=0)
                    part[rows, self.known] = total - total.max(axis=1, keepdims=True)
        return parts

    def prior_evidence(self, log_prior: np.ndarray) -> np.ndarray:
        """Its own prior as evidence against that one, so that a prior which lags is seen to."""
        return np.where(self.known, self.log_prior - log_prior, 0).astype(np.float32)

    @property
    def log_prior(self) -> np.ndarray:
        """Over all the classes; minus infinity for those that it lacks."""
        log_prior = np.full(len(self.known), -np.inf)
        log_prior[self.known] = self.selection.pool.log_prior
        return log_prior
