"""What the training process sends to the server. Rows are positions in the table."""

from dataclasses import dataclass
from typing import Any

# "classes" has the likeliest ones. "parts" are the reasons for the first of "pair" over the second.
Guess = dict[str, Any]


@dataclass(frozen=True)
class Advice:
    """What one round of training found."""

    rows: list[int]  # to label, the best first
    guesses: dict[int, Guess]
    suspects: dict[int, tuple[str, Guess]]  # each with the label that is in doubt
    estimate: tuple[float, float, float] | None  # the accuracy, and the ends of its interval
    unchecked: str  # why there is no search for suspects, or ""
    problem: str  # why `nearbayes train` would refuse the labels, or ""
