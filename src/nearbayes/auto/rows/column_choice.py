"""Where a column could be read in two ways, let its left-out scores choose.

Each reading is scored by Naive Bayes on that column alone. The *gain* of a row is the fall in its
log loss against the class prior. The guess stands unless the alternative is clearly better.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearbayes.auto.metrics.significance import is_clear_gain
from nearbayes.auto.options import Options
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.fitting import fit_number
from nearbayes.features.columns.guessing import MANY_VALUES, UNSPACED
from nearbayes.features.columns.inference import Inference
from nearbayes.features.hashing import combined, mix_numbers
from nearbayes.search.duplicates import repeats_are_the_population

_MAX_ROWS = 10_000
_MAX_CLASSES = 10  # the rarer ones are scored as one
_FOLDS = 5
_PRIOR_ROWS = 4.0  # smoothing: each feature starts with this many rows of the class prior
_MIN_GAIN = 0.02  # nats a row
_MAX_NUMBER_COLUMNS = 100  # more are pixels, counts or sensors, and no codes
_MIN_ROWS_A_CODE = 5
_WORD = re.compile(rf"[{UNSPACED}]|[^\W\d_]+")  # no digits, which would only count the rows


def choose_kinds(
    options: Options,
    inference: Inference,
    schema: Schema,
    batch: Batch,
    labels: np.ndarray,
    groups: np.ndarray | None,
) -> bool:
    """Switch each column whose alternative wins, and say whether any did.

    `schema` and `batch` are the guessed reading, and `groups` are hashes.
    """
    numbers = dict(zip((column.name for column in schema.numbers), batch.numbers.T, strict=True))
    wants_numbers = options.variant or options.metric or options.scale or not options.calibrates
    doubtful = {
        name: kind
        for name, kind in inference.alternatives.items()
        if name not in numbers or not (wants_numbers or len(numbers) > _MAX_NUMBER_COLUMNS)
    }
    if not doubtful:
        return False
    hashes = hash_rows(schema, batch)
    sample = _Sample.draw(hashes, labels, groups, len(doubtful))
    winners: list[str] = []
    for name, kind in doubtful.items():
        if kind == "number":
            values = fit_number(name, inference.cells(name), inference.source)[2]
            wins = _is_measurement(values, hashes, labels, groups, len(doubtful))
        elif name in numbers:
            wins = _is_code(numbers[name][sample.rows], sample)
        elif kind == "ignored":  # texts that differ only in a number, so the words have no gain
            wins = len(schema.used) > len(winners) + 1
        else:
            as_text, as_category = _text_gains(inference.cells(name), sample)
            wins = sample.is_clear(
                as_text - as_category if kind == "text" else as_category - as_text
            )
        if wins:
            winners.append(name)
    for name in winners:
        inference.choose(name)
    return bool(winners)


@dataclass(frozen=True)
class _Sample:
    """Rows drawn by hash, in folds that keep a group, or a row and its copies, together."""

    rows: np.ndarray
    labels: np.ndarray
    units: np.ndarray  # numbered from 0
    folds: np.ndarray
    comparisons: int  # the columns in doubt, which share the risk of a wrong choice

    @classmethod
    def draw(
        cls, hashes: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, comparisons: int
    ) -> Self:
        keys = combined(hashes, labels, *([] if groups is None else [groups]))
        if groups is None and repeats_are_the_population(np.unique(hashes, return_counts=True)[1]):
            rows = np.argsort(keys)
            units = combined(keys[rows], np.arange(len(rows)))
            chosen = np.argsort(units)[:_MAX_ROWS]
            rows, units = rows[chosen], units[chosen]
        else:
            rows = np.unique(keys, return_index=True)[1][:_MAX_ROWS]
            units = (hashes if groups is None else groups)[rows]
        ranks = np.argsort(np.argsort(-np.bincount(labels[rows]), kind="stable"))
        units = np.unique(units, return_inverse=True)[1]
        labels = np.minimum(ranks[labels[rows]], _MAX_CLASSES - 1)
        return cls(rows, labels, units, units % _FOLDS, comparisons)

    def gains(self, features: np.ndarray, owners: np.ndarray | None = None) -> np.ndarray:
        """Each row's gain. Row `owners[i]` has `features[i]`; by default each row has one."""
        n_rows, n_classes = len(self.rows), int(self.labels.max()) + 1
        owners = np.arange(n_rows) if owners is None else owners
        priors = self._left_out_counts(np.zeros(n_rows, np.intp), np.arange(n_rows))[:, 0] + 1.0
        priors /= priors.sum(axis=1, keepdims=True)
        counts = self._left_out_counts(features, owners) + _PRIOR_ROWS * priors[:, None]
        ratios = np.log(counts / counts.sum(axis=2, keepdims=True) / priors[:, None])
        terms = ratios[self.folds[owners], features]
        evidence = np.array([np.bincount(owners, terms[:, c], n_rows) for c in range(n_classes)])
        row_priors, truth = priors[self.folds].T, evidence[self.labels, np.arange(n_rows)]
        # Words are not independent, so their summed evidence may need damping.
        by_scale = [
            -np.log((row_priors * np.exp(np.minimum(scale * (evidence - truth), 30))).sum(axis=0))
            for scale in (1.0, 0.5, 0.25)
        ]
        return max(by_scale, key=np.sum)

    def _left_out_counts(self, features: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """By fold, feature and class, the count in all the other folds."""
        shape = _FOLDS, int(features.max(initial=0)) + 1, int(self.labels.max()) + 1
        flat = np.ravel_multi_index((self.folds[owners], features, self.labels[owners]), shape)
        counts = np.bincount(flat, minlength=np.prod(shape)).reshape(shape)
        return counts.sum(axis=0) - counts

    def is_clear(self, gains: np.ndarray) -> bool:
        """Whether the mean gain is both large enough to matter and beyond chance."""
        if gains.mean() <= _MIN_GAIN:
            return False
        return is_clear_gain(gains, units=self.units, comparisons=self.comparisons)


def _binned_gains(ranks: np.ndarray, sample: _Sample) -> np.ndarray:
    """The gains of a number, by the ranks of its distinct values, under the best number of bins."""
    n_values = int(ranks.max()) + 1
    sizes = {min(size, max(n_values // 4, 2)) for size in (4, 16, 64)}
    return max((sample.gains(ranks * size // n_values) for size in sorted(sizes)), key=np.sum)


def _is_code(values: np.ndarray, sample: _Sample) -> bool:
    """Whether each whole number has its own effect, unrelated to that of its neighbours."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if not MANY_VALUES <= len(distinct) <= len(values) / _MIN_ROWS_A_CODE:
        return False
    as_code = sample.gains(ranks)
    if not sample.is_clear(as_code):
        return False
    # A common value, such as 0 or -1 for "never", may stand apart in a quantity too.
    common = np.bincount(ranks)[ranks] > len(ranks) / 5
    as_number = np.where(common, as_code, _binned_gains(ranks, sample))
    return sample.is_clear(as_code - as_number) and as_code.sum() > 2 * as_number.sum()


def _is_measurement(
    values: np.ndarray,
    hashes: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    comparisons: int,
) -> bool:
    """Whether a column that looks like a row number or a timestamp predicts the label honestly.

    In a file that is sorted by label, a row number predicts perfectly: along it, the labels come
    in a few unbroken runs. A gain of that kind is no evidence.
    """
    mix_numbers(values[:, None], hashes := hashes.copy())
    in_order = labels[np.lexsort((hashes, values))]
    if np.count_nonzero(np.diff(in_order)) < 4 * (labels.max() + 1):
        return False
    sample = _Sample.draw(hashes, labels, groups, comparisons)
    ranks = np.unique(values[sample.rows], return_inverse=True)[1]
    return sample.is_clear(_binned_gains(ranks, sample))


def _text_gains(cells: Cells, sample: _Sample) -> tuple[np.ndarray, np.ndarray]:
    """The gains of the cells' words, and those of the whole cells."""
    texts = [text.strip().casefold() for text in cells.take(sample.rows).texts()]
    bags = [sorted(set(_WORD.findall(text[:300]))) for text in texts]
    owners = np.repeat(np.arange(len(bags)), list(map(len, bags)))
    words = Cells([word for bag in bags for word in bag]).distinct()[1]
    return sample.gains(words, owners), sample.gains(Cells(texts).distinct()[1])
