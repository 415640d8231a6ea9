"""What an update did."""

from dataclasses import dataclass
from typing import Any

from nearbayes.auto.results.result import Result, Section


@dataclass(frozen=True)
class Update(Result):
    """The result of `AutoClassifier.update`.

    Attributes
    ----------
    rows : int
        How many rows were added. It is 0 if the update only repeated earlier rows.
    seen : int
        How many of the given rows the model had already seen with the same label.
    new_classes : list
        The labels that the model did not know before.
    retuned : bool
        Whether the model was tuned again on all its rows, rather than only counting the new ones.
    notes : list of str
        What the user should know.
    """

    rows: int
    seen: int
    new_classes: list[Any]
    retuned: bool
    notes: list[str]

    def _sections(self) -> list[Section]:
        return [(f"Added {self.rows:,} rows", ("Notes",), [(note,) for note in self.notes])]
