"""Choose, by forward scores, which columns only mark the period and how fast old rows fade."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.forward.periods import DatedRows, EarlierFit, ForwardSplit, probe_options
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.weights import fit_weights
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.columns import Batch
from nearbayes.features.columns.column import UNSEEN_CODE

_HALF_LIVES = (1 / 8, 1 / 32)  # as shares of the rows
_MIN_HALF_LIFE = 30  # rows
_MIN_GAIN = 0.005  # as a share of the log loss
_MIN_Z = 1.5  # standard errors
_PROBE_ROWS = 6000
_MIN_PROBE_SCORED, _MAX_PROBE_SCORED = 100, 2000  # of each period
_SAMPLE_ROWS = 2000
_STRETCHES = 20
_MONOTONIC = 0.995  # of the highest rank correlation with time that a column's ties allow
_SEASONAL = 0.8  # of the variance of a column's ranks, explained by the stretch of time
_MAX_TESTED = 20  # columns


def tune(options: Options, dated: DatedRows, splits: list[ForwardSplit]) -> DatedRows:
    """The rows without the columns that mark the period, and with a half-life if one helps."""
    spared = [options.use] if isinstance(options.use, str) else options.use
    spared = set(() if spared is None else spared)
    monotonic, seasonal = _functions_of_time(dated)
    dated = _without(dated, [name for name in monotonic if name not in spared])
    options, splits = probe_options(options), [_start_of(dated, split) for split in splits]
    best = _Probe(options, dated, splits)
    for half_life in (share * len(dated.examples) for share in _HALF_LIVES):
        if half_life < _MIN_HALF_LIFE:
            break
        faded = replace(dated, examples=replace(dated.examples, half_life=half_life))
        probe = _Probe(options, faded, splits)
        if not probe.is_clearly_better_than(best):
            break
        best = probe
    tested = [name for name in seasonal if name not in spared][:_MAX_TESTED]
    return _without(best.dated, [name for name in tested if not best.gains_from(name)])


def _start_of(dated: DatedRows, split: ForwardSplit) -> ForwardSplit:
    """Only the first rows of the period. Later ones differ more from old and recent rows alike,
    which would add noise to the comparison."""
    count = int(np.clip(len(split.later) / 3, _MIN_PROBE_SCORED, _MAX_PROBE_SCORED))
    first = np.lexsort((dated.keys[split.later], dated.times[split.later]))[:count]
    return ForwardSplit(split.earlier, split.later[first], split.weights[first])


class _Probe:
    """Naive Bayes on a sample of each split's earlier rows, and its losses on the later ones."""

    def __init__(self, options: Options, dated: DatedRows, splits: list[ForwardSplit]) -> None:
        self.dated, self.splits = dated, splits
        self.fits = [EarlierFit.of(options, dated, split.earlier, _PROBE_ROWS) for split in splits]
        self.rows = np.concatenate([split.later for split in splits])
        self.weights = np.concatenate([split.weights for split in splits])
        self.losses = self._losses()

    def _losses(self, blanked: str = "") -> np.ndarray:
        """Each row's weighted log loss at the best temperature and bias, as the pool has them."""
        parts, labels = [], self.dated.examples.labels[self.rows]
        shares = np.bincount(labels, self.weights, self.dated.n_classes) + self.weights.mean()
        log_prior = np.log(shares / shares.sum())
        for fit, split in zip(self.fits, self.splits, strict=True):
            batch = self._blank(self.dated.examples.batch.take(split.later), blanked)
            parts.append(fit.evidence(batch, [fit.selection.pool]) + fit.prior_evidence(log_prior))
        evidence = np.concatenate(parts, axis=1)
        best = fit_weights(evidence, labels, self.weights, log_prior)
        scores = log_softmax(log_prior + best.bias + best.weights[0] * evidence[0])
        return -self.weights * scores[np.arange(len(labels)), labels]

    def _blank(self, batch: Batch, name: str) -> Batch:
        schema = self.dated.schema
        numbers = np.where([c.name == name for c in schema.numbers], np.nan, batch.numbers)
        is_named = [column.name == name for column in schema.categories]
        categories = np.where(is_named, np.int32(UNSEEN_CODE), batch.categories)
        return replace(batch, numbers=numbers, categories=categories)

    def is_clearly_better_than(self, other: "_Probe") -> bool:
        gains = other.losses - self.losses
        units = np.unique(self.dated.units[self.rows], return_inverse=True)[1]
        error = np.linalg.norm(np.bincount(units, gains - gains.mean()))
        return bool(gains.sum() > max(_MIN_Z * error, _MIN_GAIN * other.losses.sum()))

    def gains_from(self, name: str) -> bool:
        """Whether the later rows score better with this column than with blanks in it."""
        return bool(self._losses(blanked=name).sum() > self.losses.sum())


def _functions_of_time(dated: DatedRows) -> tuple[list[str], list[str]]:
    """The columns that only rise or fall with time, and the others that time nearly decides."""
    rows = dated.sample(np.flatnonzero(~np.isnan(dated.times)), _SAMPLE_ROWS)
    batch, schema, when = dated.examples.batch, dated.schema, _ranks(dated.times[rows])
    columns = dict(zip((c.name for c in schema.numbers), batch.numbers[rows].T, strict=True))
    for column, codes in zip(schema.categories, batch.categories[rows].T, strict=True):
        # A category's values are put in order by their mean time.
        sizes = np.bincount(codes + 1)
        means = np.bincount(codes + 1, when) / np.maximum(sizes, 1)
        means[0] = means[sizes < 3] = np.nan  # blanks, and values too rare to have a period
        columns[column.name] = means[codes + 1]
    monotonic, seasonal = [], []
    for name, values in sorted(columns.items()):
        known = ~np.isnan(values)
        if known.sum() < max(len(rows) / 2, 2 * _STRETCHES):
            continue
        ranks, times = _ranks(values[known]), _ranks(when[known])
        ranks = ranks if ranks @ times > 0 else -ranks
        if not (highest := np.sort(ranks) @ np.sort(times)) > 0:
            continue
        stretches = ((times + 0.5) * _STRETCHES).astype(int)
        explained = np.bincount(stretches, ranks) ** 2 / np.maximum(np.bincount(stretches), 1)
        if ranks @ times >= _MONOTONIC * highest:
            monotonic.append(name)
        elif explained.sum() >= _SEASONAL * (ranks @ ranks):
            seasonal.append(name)
    return monotonic, seasonal


def _ranks(values: np.ndarray) -> np.ndarray:
    """Mid-ranks, from -0.5 to 0.5."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[inverse] / len(values) - 0.5


def _without(dated: DatedRows, names: list[str]) -> DatedRows:
    """A poor column beats none, so the last ones stay."""
    if not 0 < len(names) < len(dated.schema.used):
        return dated
    schema, batch = dated.schema.without(names, "period", dated.examples.batch)
    return replace(dated, schema=schema, examples=replace(dated.examples, batch=batch))
