"""Choose, by forward scores, which columns only mark the period and how fast old rows fade."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.metrics.significance import standard_error
from nearbayes.auto.options import Options
from nearbayes.auto.training.forward import EarlierPool
from nearbayes.auto.validation.splits import DatedRows, ForwardSplit
from nearbayes.auto.validation.weights import fit_weights
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.columns import Batch
from nearbayes.features.columns.column import UNSEEN_CODE

_HALF_LIVES = np.array([1 / 8, 1 / 32])  # as shares of the rows
_MIN_HALF_LIFE = 30  # rows
_MIN_SHARE, _MIN_GAIN = 0.005, 0.0005  # of the log loss, and in nats a row
_MIN_Z, _SURE_Z = 1.0, 2.0  # standard errors
_PROBE_SHARES = (0.7, 0.85, 0.95)  # of the rows that precede each period
_PROBE_ROWS = 6000
_PROBE_SCORED = (100, 2000)  # the least and the most rows of each period
_MAX_PERIOD_ROWS = 18_000  # of all periods, before their first rows are taken
_SAMPLE_ROWS = 2000
_STRETCHES = 20
_MONOTONIC = 0.995  # of the highest rank correlation with time that a column's ties allow
_SEASONAL = 0.8  # of the variance of a column's ranks, explained by the stretch of time
_MAX_TESTED = 20  # columns


def tune_recency(options: Options, dated: DatedRows) -> DatedRows:
    """The rows without the columns that mark the period, and with a half-life if one helps."""
    spared = [options.use] if isinstance(options.use, str) else options.use
    spared = set(() if spared is None else spared)
    monotonic, seasonal = _functions_of_time(dated)
    dated = _without(dated, [name for name in monotonic if name not in spared])
    if not (splits := _probe_splits(dated)):
        return dated
    best = _best_half_life(options.for_probe(), dated, splits)

    schema = dated.schema
    given = {column.name for column in schema.columns}  # not the weekday, which is sure to recur
    tested = [name for name in seasonal if name in given - spared][:_MAX_TESTED]
    useless = [name for name in tested if best.losses_without(name).sum() <= best.losses.sum()]
    table = [column.name for column in schema.numbers + schema.categories]
    if given.isdisjoint(table):  # new texts need bring no time, unless it clearly helps
        useless += [name for name in table if not best.beats(best.losses_without(name), _SURE_Z)]
    return _without(best.dated, useless)


def _probe_splits(dated: DatedRows) -> list[ForwardSplit]:
    """Only the first rows of each period are scored. Later ones differ more from old and recent
    rows alike, which would add noise to a comparison."""
    count, splits = int(np.clip(len(dated.examples) / 20, *_PROBE_SCORED)), []
    for split in dated.splits(_PROBE_SHARES, _MAX_PERIOD_ROWS):
        first = np.lexsort((dated.keys[split.later], dated.times[split.later]))[:count]
        splits.append(ForwardSplit(split.earlier, split.later[first], split.weights[first]))
    return splits


def _best_half_life(options: Options, dated: DatedRows, splits: list[ForwardSplit]) -> "_Probe":
    """Shorten the half-life while the loss falls. The result must clearly beat equal weights."""
    best = equal = _Probe(options, dated, splits)
    for half_life in np.unique(np.maximum(_HALF_LIVES * len(dated.examples), _MIN_HALF_LIFE))[::-1]:
        examples = replace(dated.examples, half_life=float(half_life))
        probe = _Probe(options, replace(dated, examples=examples), splits)
        if probe.losses.sum() >= best.losses.sum():
            break
        best = probe
    return best if best.beats(equal.losses, _MIN_Z) else equal


class _Probe:
    """Naive Bayes on a sample of each split's earlier rows, and its losses on the later ones."""

    def __init__(self, options: Options, dated: DatedRows, splits: list[ForwardSplit]) -> None:
        self.dated, self.splits = dated, splits
        self.fits = [EarlierPool.of(options, dated, dated.earlier(s, _PROBE_ROWS)) for s in splits]
        self.rows = np.concatenate([split.later for split in splits])
        self.weights = np.concatenate([split.weights for split in splits])
        self.losses = self.losses_without(None)

    def losses_without(self, blanked: str | None) -> np.ndarray:
        """Each row's weighted log loss with that column blank, at the best temperature and bias."""
        parts, labels = [], self.dated.examples.labels[self.rows]
        shares = (
            np.bincount(labels, self.weights, len(self.dated.examples.classes))
            + self.weights.mean()
        )
        log_prior = np.log(shares / shares.sum())
        for fit, split in zip(self.fits, self.splits, strict=True):
            batch = self._blank(self.dated.examples.batch.take(split.later), blanked)
            own_prior = np.where(fit.known, fit.log_prior - log_prior, 0).astype(np.float32)
            parts.append(fit.evidence(batch, [fit.selection.pool]) + own_prior)
        evidence = np.concatenate(parts, axis=1)
        best = fit_weights(evidence, labels, self.weights, log_prior)
        scores = log_softmax(log_prior + best.bias + best.weights[0] * evidence[0])
        return -self.weights * scores[np.arange(len(labels)), labels]

    def _blank(self, batch: Batch, name: str | None) -> Batch:
        schema = self.dated.schema
        numbers = np.where([c.name == name for c in schema.numbers], np.nan, batch.numbers)
        is_named = [column.name == name for column in schema.categories]
        categories = np.where(is_named, np.int32(UNSEEN_CODE), batch.categories)
        return replace(batch, numbers=numbers, categories=categories)

    def beats(self, losses: np.ndarray, z: float) -> bool:
        """Whether it beats these losses by `z` standard errors, and enough to matter."""
        gains = losses - self.losses
        units = np.unique(self.dated.units[self.rows], return_inverse=True)[1]
        error = len(gains) * standard_error(gains, np.ones(len(gains)), units)
        least = max(_MIN_SHARE * losses.sum(), _MIN_GAIN * self.weights.sum())
        return bool(gains.sum() > max(z * error, least))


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
