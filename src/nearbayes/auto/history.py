"""What a model remembers of its rows only so that it can be updated and can forget."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nearbayes.storage.stored import Stored, require

_MIN_PROBABILITY = 1e-9


@dataclass(frozen=True, eq=False)
class History(Stored, tag="history"):
    id_column: str | None = None
    last_row: int = 0  # the highest row number so far; a forgotten row's is never used again
    # By number column and by word, the numbers of the rows that had that word in place of a number.
    strays: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    # The left-out `outcomes_of` each example, or NaN if it was not scored. A model without rows
    # has a sample of them, and a file of format 1 or 2 has None.
    outcomes: np.ndarray | None = None
    # For each update of picked rows: its first and last row number, its number of rows, and the
    # margin that it hid from the earlier rows' left-out scores, and its variance.
    # See `updating/hidden_gains.py`.
    hidden_gains: list[tuple[int, int, int, float, float]] = field(default_factory=list)
    light_picks: bool = False  # whether picked rows have done harm, and so weigh less
    # The latest rows, while they are too few to tell whether they were picked for being hard:
    # the first one's number, and how many there are with each of the four kinds of outcome.
    undecided_from: int = 0
    undecided: tuple[int, int, int, int] = (0, 0, 0, 0)

    def decided(self) -> Self:
        return replace(self, undecided=(0, 0, 0, 0))

    def _loaded(self) -> None:
        outcomes = self.outcomes
        require(
            outcomes is None or (outcomes.shape[1:], outcomes.dtype) == ((2,), "f4"), "outcomes"
        )
        require(min(self.undecided) >= 0, "the undecided rows")
        require(all(count > 0 for _, _, count, _, _ in self.hidden_gains), "the picked rows")


def outcomes_of(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Two columns: each row's highest probability, and its *margin*, which is the log-odds of its
    label against the likeliest other class. The row is right if its margin is positive."""
    own, others = (np.arange(len(labels)), labels), probabilities.copy()
    others[own] = 0
    right, wrong = (one.clip(_MIN_PROBABILITY) for one in (probabilities[own], others.max(axis=1)))
    return np.column_stack([np.maximum(right, wrong), np.log(right / wrong)]).astype(np.float32)
