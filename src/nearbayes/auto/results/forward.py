"""What scoring rows from earlier rows found."""

from dataclasses import dataclass, field
from typing import Any

from nearbayes.auto.results.result import Section
from nearbayes.storage.stored import Stored


@dataclass(frozen=True)
class Period(Stored, tag="period"):
    """A stretch of time whose rows were scored by a model of the rows before it.

    Attributes
    ----------
    first, last : str or number
        The earliest and the latest time of the scored rows. Dates are ISO strings, in UTC.
    earlier_rows, rows : int
        How many rows that model was trained on, and how many it scored.
    accuracy : float
        The share of them that it got right. For a tagger, the micro F1.
    """

    first: str | float | None
    last: str | float | None
    earlier_rows: int
    rows: int
    accuracy: float


@dataclass(frozen=True)
class Forward(Stored, tag="forward"):
    """The forward validation that a summary's estimates come from; `Summary.forward`.

    Attributes
    ----------
    column : str or None
        The time column, or None if the times were given apart from the rows.
    asked : bool
        Whether the model was trained for the next period. If not, a date column was checked and
        its later rows scored worse. The estimates and the calibration are then forward ones, but
        all rows weigh the same.
    periods : list of Period
        The scored periods, the earliest first.
    left_out_accuracy : float or None
        The accuracy when each row is scored from all the others, earlier or later. None with a
        half-life, which would weigh that figure toward the latest rows.
    half_life : int or None
        A row's weight halves with every so many later rows. None if all rows weigh the same.
    class_rows : dict
        By label, the number of scored rows that the class's recall rests on.
    """

    column: str | None
    asked: bool
    periods: list[Period]
    left_out_accuracy: float | None
    half_life: int | None = None
    class_rows: dict[Any, int] = field(default_factory=dict)

    def section(self) -> Section:
        """The periods as a table for a notebook."""
        return (
            "Each period, scored from earlier rows only",
            ("From", "To", "Earlier rows", "Rows", "Accuracy"),
            [(p.first, p.last, p.earlier_rows, p.rows, p.accuracy) for p in self.periods],
        )
