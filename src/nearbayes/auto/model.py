"""Everything that training leaves behind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from nearbayes.auto.decisions import choose
from nearbayes.auto.fingerprints import row_hashes, row_size, total_size
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.results.summary import Summary
from nearbayes.auto.sketch import Sketch, labelled
from nearbayes.auto.task import Examples
from nearbayes.auto.view import Reading
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.files.stored import Stored, require
from nearbayes.simd.blas import one_blas_thread
from nearbayes.simd.threads import map_threads, thread_count

_WORTH_A_SHARE = 15_000  # letters and numbers
_SHARES = 4  # each costs a millisecond or two of Python, which threads cannot share
_VALUES_AT_ONCE = 4_000_000  # letters, numbers and class scores in one block of predictions


@dataclass(frozen=True, eq=False)
class Model(Stored):
    schema: Schema
    classes: np.ndarray
    summary: Summary
    pool: Pool
    leaders: dict[str, Pool]  # the best view of each family, on its own
    memory: Examples | Sketch  # the rows if a KNN view votes with them, or else their hashes
    row_weight: float  # how many of the user's ordinary rows the views count as 1

    def readings(self, batch: Batch) -> Iterator[Reading]:
        """The batch in blocks, so that neither features nor scores grow with it."""
        size = 1
        if len(batch) > 1:
            size += int(_VALUES_AT_ONCE / (row_size(batch) + 4 * len(self.classes)))
        for start in range(0, len(batch), size):
            yield Reading(batch if len(batch) <= size else batch.take(slice(start, start + size)))

    def blocks(self, batch: Batch) -> Iterator[np.ndarray]:
        """The log-probabilities of each of those blocks."""
        for reading in self.readings(batch):
            yield self._scores(reading)

    def _scores(self, reading: Reading) -> np.ndarray:
        """The steps of one view follow one another, so threads share the rows as well."""
        batch = reading.batch
        if len(batch) == 1:
            return self.pool.log_probabilities(reading)
        shares = int(min(total_size(batch) / _WORTH_A_SHARE, _SHARES, thread_count()))
        with one_blas_thread():
            if shares < 2 or any(view.has_own_threads for view in self.pool.views):
                return self.pool.log_probabilities(reading)
            ends = np.linspace(0, len(batch), shares + 1, dtype=int).tolist()
            parts = [
                Reading(batch.take(slice(*rows))) for rows in pairwise(ends) if rows[0] < rows[1]
            ]
            return np.concatenate(map_threads(self.pool.log_probabilities, parts))

    def log_probabilities(self, batch: Batch) -> np.ndarray:
        scores, start = np.empty((len(batch), len(self.classes))), 0
        for block in self.blocks(batch):
            scores[start : start + len(block)] = block
            start += len(block)
        return scores

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        return choose(probabilities, self.classes, self.summary.threshold)

    @cached_property
    def sketch(self) -> Sketch:
        if isinstance(held := self.memory, Sketch):
            return held
        hashes = row_hashes(self.schema, held.batch)[held.places]
        return Sketch.of(labelled(hashes, self.classes, held.labels), size=len(hashes))

    def seen(self, batch: Batch, labels: np.ndarray) -> float:
        """How many of these rows were trained on, unless repeats are to be expected."""
        if self.summary.left_out_by == "row" and self.summary.copies:
            return 0.0
        known = labels >= 0
        hashes = labelled(row_hashes(self.schema, batch)[known], self.classes, labels[known])
        return self.sketch.seen(hashes)

    def alone(self, family: str) -> Model:
        if family not in self.leaders:
            raise InputError(
                f"This model has no {family!r} view, only {' and '.join(self.leaders)}."
            )
        return replace(
            self,
            summary=replace(self.summary, threshold=None),
            pool=self.leaders[family],
            leaders={family: self.leaders[family]},
            memory=self.sketch.plus(np.zeros(0, np.uint64)) if family == "bayes" else self.memory,
        )

    def _loaded(self) -> None:
        pools, held = [self.pool, *self.leaders.values()], self.memory
        require(isinstance(self.schema, Schema) and isinstance(self.summary, Summary), "the model")
        require(all(pool.bias.shape == self.classes.shape for pool in pools), "the classes")
        require(isinstance(held, Examples | Sketch) and self.row_weight > 0, "the training rows")
        rows = 0
        if isinstance(held, Examples):
            self.schema.check(held.batch)
            require(held.labels.max() < len(self.classes), "the stored rows' labels")
            rows = len(held.batch)
        for view in {id(view): view for pool in pools for view in pool.views}.values():
            view.check(self.schema, len(self.classes), rows)
