"""What an update did, and what was forgotten."""

from dataclasses import dataclass
from typing import Any

from nearbayes.auto.results.result import Result, Section


@dataclass(frozen=True)
class Update(Result):
    """The result of `AutoClassifier.update`.

    Attributes
    ----------
    rows : int
        How many rows were added. It is 0 if the update only repeated or corrected earlier rows.
    seen : int
        How many of the given rows the model had already seen with the same label.
    new_classes : list
        The labels that the model did not know before.
    retuned : bool
        Whether the model was tuned again on all its rows, rather than only counting the new ones.
    notes : list of str
        What the user should know.
    corrected : int
        How many of the given rows took the place of an earlier one, or changed its label.
    picked : int
        How many of the added rows were taken to be picked for being hard.
    """

    rows: int
    seen: int
    new_classes: list[Any]
    retuned: bool
    notes: list[str]
    corrected: int = 0
    picked: int = 0

    def _sections(self) -> list[Section]:
        counts = [(self.rows, self.corrected, self.seen)]
        return [
            ("Rows", ("Added", "Corrected", "Seen before"), counts),
            ("", ("Notes",), [(note,) for note in self.notes]),
        ]


@dataclass(frozen=True)
class Forgotten(Result):
    """The result of `AutoClassifier.forget`.

    Attributes
    ----------
    rows : int
        How many rows were removed from the model.
    unknown_ids, unknown_groups : list of str
        The given ids and groups that no row of the model has.
    unknown_rows : int
        How many of the given rows the model does not have.
    lost_classes : list
        The classes that have no row left, and are gone.
    retuned : bool
        Whether the model was tuned again on its other rows, rather than only subtracting counts.
    notes : list of str
        What the user should know.
    """

    rows: int
    unknown_ids: list[str]
    unknown_groups: list[str]
    unknown_rows: int
    lost_classes: list[Any]
    retuned: bool
    notes: list[str]

    def _sections(self) -> list[Section]:
        unknown = len(self.unknown_ids) + len(self.unknown_groups) + self.unknown_rows
        return [
            ("Rows", ("Forgotten", "Not found"), [(self.rows, unknown)]),
            ("", ("Notes",), [(note,) for note in self.notes]),
        ]
