"""Notice a file that is sent again, which an update would otherwise count twice."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.results.update import Update
from nearbayes.errors import InputError

MIN_FILE_ROWS = 20  # fewer rows are too few to be told from a coincidence, and do little harm
_MOST = 0.9  # of a file, or of the model's rows
_RISK = 0.01  # of taking rows that agree by chance for the same rows


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """How the rows of an update compare with those that the model has."""

    rows: int
    model_rows: int
    same_values: int  # of the update's rows, those with the values of one of the model's
    same_labels: int  # and with its label too
    chance: float  # that an unrelated row has the values of one of the model's
    is_earlier_file: bool  # whether they have exactly the values of an earlier set of rows
    is_known: bool  # whether the model surely has every one of them, with its label

    def is_repeat(self) -> bool:
        """Whether the update only repeats earlier rows. If it also changes some, it is refused."""
        is_most = self.same_values >= _MOST * min(self.rows, self.model_rows)
        is_file = self.same_values >= min(MIN_FILE_ROWS, self.model_rows)
        beyond_chance = is_beyond_chance(self.same_values, self.rows, self.chance)
        if not ((self.is_earlier_file and is_file) or (is_most and beyond_chance)):
            return False
        if is_file and not self.is_known:
            raise InputError(
                f"These look like rows that the model already has: {self.same_values:,} of "
                f"{self.rows:,} have the same values. To change their labels, give --correct "
                "(correct=True). To add them all the same, give --repeat (repeat=True)."
            )
        return self.is_known

    def skipped(self) -> Update:
        note = (
            f"The model has already seen these {self.rows:,} rows, and is unchanged. "
            "To count them again, give --repeat (repeat=True)."
        )
        return Update(rows=0, seen=self.rows, new_classes=[], retuned=False, notes=[note])

    def notes(self, *, is_exact: bool = True) -> list[str]:
        notes, about = [], "" if is_exact else "about "
        if self.same_labels:
            notes.append(
                f"Rows that the model has already seen: {about}{self.same_labels:,} of "
                f"{self.rows:,}. They count as copies."
            )
        if conflicts := self.same_values - self.same_labels:
            notes.append(
                f"Rows that have an earlier row's values and another label: {about}{conflicts:,}. "
                "They were added beside it, since only --correct (correct=True) changes a label."
            )
        return notes


def chance_of_match(keys: np.ndarray) -> float:
    """Good and Turing's estimate of the chance that a new row has one of these keys."""
    counts = np.unique(keys, return_counts=True)[1]
    return float(1 - np.count_nonzero(counts == 1) / max(len(keys), 1))


def is_beyond_chance(n_matches: int, n_rows: int, chance: float) -> bool:
    """A one-sided binomial test."""
    from scipy.special import bdtrc

    return n_matches > 0 and bool(bdtrc(n_matches - 1, n_rows, chance) < _RISK)
