"""Some columns of a table, in the form that one Naive Bayes variant reads."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.cache import FeatureCache, UpdateBatch
from nearbayes.auto.views.attribution import Attribution
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.storage.stored import require


@dataclass(frozen=True, eq=False)
class TableColumns(FeatureSource, tag="table_columns"):
    """Levels for the categorical variant, numbers for the Gaussian, and otherwise sparse counts.

    "indicators" are categories as sparse terms: level x len(indices) + the column's position. A
    term thus keeps its index when the columns get new levels.
    """

    reads_table = True

    levels: Levels
    indices: np.ndarray  # all the number columns, unless the variant is categorical or indicators
    variant: str

    @property
    def width(self) -> int:
        if self.variant == "indicators":
            return len(self.indices) * int(self.levels.sizes[self.indices].max())
        return len(self.indices)

    @property
    def feature_columns(self) -> np.ndarray:
        """The table's column that each feature comes from."""
        return np.tile(self.indices, self.width // len(self.indices))

    @property
    def columns(self) -> set[str]:
        return {self.levels.names[index] for index in self.indices}

    @property
    def n_categories(self) -> np.ndarray:
        return self.levels.sizes[self.indices] - 1

    def transform(self, cache: FeatureCache) -> Any:
        if self.variant == "categorical":
            return cache.get(self.levels.transform)[:, self.indices] - 1
        if self.variant == "indicators":
            return self._indicators(cache)
        numbers = cache.batch.numbers
        if self.variant == "gaussian":
            return numbers
        if self.variant != "bernoulli" and (numbers < 0).any():
            name = self.levels.names[np.argwhere(numbers < 0)[0, 1]]
            raise InputError(
                f"The {self.variant} variant needs counts, but column {name!r} has a negative "
                "number. Use the gaussian variant, or name none."
            )
        return sparse.csr_array(
            np.maximum(numbers, 0) if self.variant == "bernoulli" else np.fmax(numbers, 0)
        )

    def attributions(self, cache: FeatureCache, log_odds: Any) -> list[Attribution]:
        by_column = np.zeros((len(cache.batch), self.levels.width))
        if self.variant == "indicators":
            log_odds = (
                log_odds
                @ sparse.eye_array(len(self.indices), format="csr")[
                    np.arange(self.width) % len(self.indices)
                ]
            )
        by_column[:, self.indices] = log_odds.toarray() if sparse.issparse(log_odds) else log_odds
        return self.levels.attributions(cache, by_column)

    def extended(self, update: UpdateBatch) -> Self:
        return replace(self, levels=update.get(self.levels.extended))

    def check(self, schema: Schema, n_classes: int) -> None:
        self.levels.check(schema, n_classes)
        require(np.isin(self.indices, range(self.levels.width)).all(), "the views' columns")
        of_levels = self.variant in ("categorical", "indicators")
        require(of_levels or self.width == self.levels.n_numbers, "columns")

    def _indicators(self, cache: FeatureCache) -> Any:
        table = cache.get(self.levels.transform)[:, self.indices]
        known = (
            table > 0 if cache.unknown is None else (table > 0) & ~cache.unknown[:, self.indices]
        )
        rows, positions = known.nonzero()
        entries = rows, table[known] * len(self.indices) + positions
        return sparse.csr_array((np.ones(len(rows)), entries), (len(table), self.width))
