"""How one column is read."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearbayes.io.spelling import MISSING, as_written, key_of
from nearbayes.storage.stored import Stored, require

KINDS = ("number", "category", "text", "vector", "date", "date-dmy", "date-mdy")
UNUSED = ("ignored", "label")
MISSING_CODE, UNSEEN_CODE = -1, -2
SECONDS_A_DAY = 86_400
REASONS = {
    "unwanted": "not asked for",
    "empty": "empty",
    "constant": "the same in every row",
    "identifier": "an identifier, which says nothing of new rows",
    "row_number": "a row number",
    "timestamp": "a date or time, and new rows will lie beyond it",
}


@dataclass(frozen=True)
class Column(Stored, tag="column"):
    name: str
    kind: str  # one of KINDS or UNUSED
    reason: str = ""  # why the column is ignored: a key of REASONS
    # A category's values in the order of their codes. For numbers, the stray words that stood
    # in the training data and count as missing.
    values: list[str] = field(default_factory=list)
    width: int = 0  # of a vector
    sparse: bool = False

    @property
    def detail(self) -> str:
        """For people: what was found, or why the column is left out."""
        if self.kind == "category":
            return f"{len(self.values):,} values"
        if self.kind == "vector":
            return f"{self.width:,} numbers"
        return "days since 1970" if self.kind.startswith("date") else REASONS.get(self.reason, "")

    @cached_property
    def codes(self) -> dict[str, int]:
        """By key, and by the usual spelling, which spares most cells the work of `key_of`."""
        codes = {key_of(value): code for code, value in enumerate(self.values)}
        return codes | {value: code for code, value in enumerate(self.values)}

    def code(self, cell: object) -> int:
        """MISSING_CODE for a blank cell, and UNSEEN_CODE for a value that training never saw."""
        written = as_written(cell)
        if (code := self.codes.get(written)) is not None:
            return code
        key = key_of(written)
        return self.codes.get(
            key, self.codes.get("", MISSING_CODE) if key in MISSING else UNSEEN_CODE
        )

    def shown(self, number: float) -> float | str | None:
        """A number of this column as people write it: 37, not 37.0, and dates as dates."""
        if math.isnan(number):
            return None
        if self.kind == "number":
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
        return str(np.datetime64(round(number * SECONDS_A_DAY), "s")).removesuffix("T00:00:00")

    def _loaded(self) -> None:
        require(self.kind in KINDS + UNUSED and isinstance(self.name, str), "a column's kind")
        require(set(map(type, self.values)) <= {str}, "a column's values")
