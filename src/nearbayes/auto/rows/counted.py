"""What a model of counts remembers of its rows: enough to know them when they come again."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.rows.sketch import HashSketch
from nearbayes.storage.stored import Stored, require

NO_IDS = (
    "A Naive Bayes model keeps counts and no rows. It refuses an update with an id that it has "
    "counted, and cannot replace or forget a row."
)


@dataclass(frozen=True, eq=False)
class CountedRows(Stored, tag="counted_rows"):
    sketch: HashSketch  # of the rows' values and labels
    row_weight: float  # how many of the user's ordinary rows the views count as 1
    digests: list[int]  # for the rows of training and of each update; see `digest`
    id_column: str | None = None
    id_hashes: np.ndarray | None = None  # ascending. None if there are no ids, or too many to keep

    def _loaded(self) -> None:
        require(self.row_weight > 0, "the weight of a row")
        require(self.id_hashes is None or self.id_hashes.ndim == 1, "the ids")
