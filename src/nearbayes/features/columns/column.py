"""How one column is read."""

import math
from dataclasses import dataclass, field

import numpy as np

from nearbayes.cells.dates import SECONDS_A_DAY
from nearbayes.cells.spellings import MISSING, as_written, key_of
from nearbayes.cells.units import CLOCKS, COUNT
from nearbayes.cells.values import KnownValues
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

KINDS = ("number", "category", "text", "vector", "date", "date-dmy", "date-mdy")
UNUSED = ("ignored", "label")
UNVARYING = ("empty", "constant")  # the reasons that other rows can take away
MISSING_CODE, UNSEEN_CODE = -1, -2
REASONS = {
    "unwanted": "not asked for",
    "empty": "empty",
    "constant": "the same in every row",
    "identifier": "an identifier, which says nothing of new rows",
    "row_number": "a row number",
    "timestamp": "a date or time, and new rows will lie beyond it",
    "time": "the time, which puts the rows in order",
    "date": "a date, read as days before the time",
    "review": (
        "in a review, that gives the labels away. To learn from such a column, name its kind "
        "with --kind (kinds=)"
    ),
    "period": "a mark of the period, and new rows will lie in another",
}


@dataclass(frozen=True)
class Column(Stored, tag="column"):
    """All that training decided about one column, so that a cell's value depends on no other cell.

    Attributes
    ----------
    name : str
        The name in the training data.
    kind : str
        "number", "category", "text", "vector", "date", "date-dmy", "date-mdy", or else "ignored"
        or "label".
    reason : str
        Why the column is ignored: "unwanted", "empty", "constant", "identifier", "row_number",
        "timestamp", "review", and in a model with times also "time", "date" or "period".
    values : list of str
        A category's values in the order of their codes. For numbers, the stray words of the
        training data, which count as missing. For a constant column, its value.
    width : int
        A vector's length.
    sparse : bool
        Whether vectors are held as a sparse matrix.
    unit : str
        The unit that numbers are converted to. For dates, "s" if every number counts seconds.
    decimal : str
        The decimal mark of a cell that reads two ways, such as 1,234.
    file_decimal : str
        The mark of the training file as a whole. In a file with another, that one counts instead.
    trimmed : bool
        Whether texts lose the spaces around them, and words such as N/A are read as empty.
    """

    name: str
    kind: str
    reason: str = ""
    values: list[str] = field(default_factory=list)
    width: int = 0
    sparse: bool = False
    unit: str = ""
    decimal: str | None = "."
    file_decimal: str | None = "."
    trimmed: bool = True

    @property
    def read_as(self) -> str:
        """For people: the kind, but "time" or "date" for a column that others are derived from."""
        return self.reason if self.reason in ("time", "date") else self.kind

    @property
    def detail(self) -> str:
        """For people: what was found, or why the column is left out."""
        if self.kind == "category":
            return f"{len(self.values):,} values"
        if self.kind == "vector":
            return f"{self.width:,} numbers"
        if self.kind == "number" and self.unit in CLOCKS:
            return f"seconds ({self.unit})"
        if self.kind == "number":
            return {"": "", COUNT: "", "%": "1% is 0.01"}.get(self.unit, f"in {self.unit}")
        return "days since 1970" if self.kind.startswith("date") else REASONS.get(self.reason, "")

    @property
    def codes(self) -> dict[str, int]:
        """Each value's code."""
        return self._known.exact

    @cached_property
    def _known(self) -> KnownValues:
        return KnownValues(self.values)

    def code(self, cell: object) -> int:
        """The code of a cell: -1 if it is blank, and -2 for a value that training never saw."""
        spelling = as_written(cell)
        if (code := self._known.find(spelling)) is not None:
            return code
        # pandas reads None as missing, so a model that was trained through it saw blanks instead.
        blank = key_of(spelling) in MISSING or spelling == "None"
        return self.codes.get("", MISSING_CODE) if blank else UNSEEN_CODE

    def shown(self, number: float) -> float | str | None:
        """A number of this column as people write it: 37, not 37.0, and dates as dates."""
        if math.isnan(number):
            return None
        if self.kind == "number":
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
        return str(np.datetime64(round(number * SECONDS_A_DAY), "s")).removesuffix("T00:00:00")

    def _loaded(self) -> None:
        require(self.kind in KINDS + UNUSED and isinstance(self.name, str), "a column's kind")
        require(set(map(type, [*self.values, self.unit])) == {str}, "a column's values")
        require({self.decimal, self.file_decimal} <= {".", ",", None}, "a column's decimal mark")
