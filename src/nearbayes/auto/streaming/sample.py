"""A bounded, uniform sample of rows that come in parts.

Each row has a random key that depends only on its index, and the sample is the rows with the
lowest keys. So it is the same however the rows are cut into parts, and parts' samples merge.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearbayes.auto.streaming.parts import PartRows, Parts, take_rows
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.hashing import combined
from nearbayes.features.labels import encode_labels
from nearbayes.io.limits import MAX_CLASSES

MAX_ROWS = 100_000
_MAX_VALUES = 10_000_000  # tuning takes some tens of bytes for each
_ROWS_OF_EACH_CLASS = 3  # always sampled, so that every class is there to be tuned
_MEASURED_ROWS = 200
_SMALL_PART = 10_000  # rows, which are not worth measuring on their own
_SPARE = 1.3  # the rows' size is only known at the end, so the parts keep more than seem to fit


@dataclass(frozen=True)
class Limit:
    """How large a sample may be."""

    rows: int
    values: float = np.inf  # letters and numbers

    @classmethod
    def for_tuning(cls) -> Self:
        return cls(MAX_ROWS, _MAX_VALUES)

    def count(self, rows: PartRows) -> int:
        """How many rows like these are allowed."""
        some, size = np.sort(_lowest(_keys(rows), _MEASURED_ROWS)), 1.0
        with suppress(InputError):  # so few rows may have no usable column
            size = Schema.infer(X := take_rows(rows.X, some)).read(X).row_size
        return int(min(max(self.values / size, 2), self.rows))


@dataclass(frozen=True)
class Sample:
    rows: PartRows
    population: int  # the rows that it was drawn from
    capacity: int = 0  # how many rows like its own are allowed, if that has been measured

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def is_complete(self) -> bool:
        return self.size == self.population

    def within(self, limit: Limit, spare: float = 1.0) -> Self:
        count = replace(limit, values=spare * limit.values).count(self.rows)
        if self.size <= count:
            return replace(self, capacity=count)
        ranks = _ranks_in_class(self.rows.y)
        first = ranks < _ROWS_OF_EACH_CLASS
        # Any more classes than are allowed will be refused, so they need no room.
        count = max(count, min(int(first.sum()), _ROWS_OF_EACH_CLASS * MAX_CLASSES))
        keys = np.where(first, ranks - _ROWS_OF_EACH_CLASS, _keys(self.rows))
        return replace(self, rows=self.rows.take(np.sort(_lowest(keys, count))), capacity=count)


def draw_sample(parts: Parts, limit: Limit) -> Sample:
    return parts.reduce(_sample_part, _merge_samples, limit).within(limit)


def _sample_part(limit: Limit, rows: PartRows, min_population: int) -> Sample:
    # That fewer than `limit.rows` keys lie below this is eight standard deviations from the mean.
    max_key = (limit.rows + 8 * limit.rows**0.5 + 64) / min_population
    chosen = (_keys(rows) < max_key) | (_ranks_in_class(rows.y) < _ROWS_OF_EACH_CLASS)
    sample = Sample(rows.take(np.flatnonzero(chosen)), len(rows))
    return sample if sample.size < _SMALL_PART else sample.within(limit, _SPARE)


def _merge_samples(limit: Limit, samples: list[Sample]) -> Sample:
    rows = PartRows.join([sample.rows for sample in samples])
    capacity = min((sample.capacity for sample in samples if sample.capacity), default=0)
    merged = Sample(rows, sum(sample.population for sample in samples), capacity)
    return merged if merged.size <= capacity else merged.within(limit, _SPARE)


def _keys(rows: PartRows) -> np.ndarray:
    """Uniform from 0 to 1."""
    return combined(np.zeros(len(rows), np.uint64), rows.indices) / 2.0**64


def _lowest(keys: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(keys, min(count, len(keys)) - 1)[:count]


def _ranks_in_class(y: np.ndarray) -> np.ndarray:
    """For each row, how many earlier ones have its label."""
    classes, codes = encode_labels(y, warn=False, whole=False)
    order = codes.astype(np.min_scalar_type(len(classes))).argsort(kind="stable")  # a radix sort
    counts, ranks = np.bincount(codes), np.empty(len(y), np.int64)
    ranks[order] = np.arange(len(y)) - np.repeat(counts.cumsum() - counts, counts)
    return ranks
