"""How new rows differ from the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nearbayes.auto.results.result import Result, Section


@dataclass(frozen=True)
class ShareChange:
    """The share of the rows that have a word or belong to a class, in training and now.

    Attributes
    ----------
    column : str
        The word's column, or "" for a class.
    name : str or label
        The word or the class.
    usual, share : float
        The share of the training rows, and of the new rows. For a word that was rare in training,
        `usual` is an upper bound. For a class, both are means of its probability.
    drifted : bool
        Whether the change is beyond chance.
    """

    column: str
    name: Any
    usual: float
    share: float
    drifted: bool


@dataclass(frozen=True)
class ColumnDrift:
    """The largest change in one column.

    Attributes
    ----------
    name : str
        The column.
    drifted : bool
        Whether the change is beyond chance.
    condition : str
        What holds for another share of the rows now, such as "is above 37" or "is blank".
    usual, share : float
        The share of the training rows for which it holds, and of the new rows.
    """

    name: str
    drifted: bool
    condition: str
    usual: float
    share: float


@dataclass(frozen=True)
class Drift(Result):
    """The result of `AutoClassifier.drift`.

    Attributes
    ----------
    drifted : bool or None
        Whether any test found a change. None for a format-1 model that holds no rows.
    rows : int
        The number of new rows.
    expected_accuracy, usual_accuracy : float or None
        The accuracy that the confidence on these rows implies, and the estimate from training.
    less_confident : bool
        Whether the confidence has fallen beyond chance.
    unfamiliar : float
        The share of the rows that are unlike the training rows, or have a far-out or unseen cell.
    usual_unfamiliar : float or None
        The same share among the left-out training rows.
    less_familiar : bool
        Whether the share that is unlike the training rows has risen beyond chance.
    columns : list of ColumnDrift
        The columns, worst first.
    words : list of ShareChange
        Up to 20 words that have changed beyond chance, worst first.
    classes : list of ShareChange
        The classes, worst first.
    notes : list of str
        Which tests could not be made.
    """

    drifted: bool | None
    rows: int
    expected_accuracy: float | None
    usual_accuracy: float | None
    less_confident: bool
    unfamiliar: float
    usual_unfamiliar: float | None
    less_familiar: bool
    columns: list[ColumnDrift]
    words: list[ShareChange]
    classes: list[ShareChange]
    notes: list[str]

    @property
    def verdict(self) -> str:
        """The outcome in one sentence."""
        if self.drifted is None:
            return "This model cannot test for drift."
        return "The rows have drifted." if self.drifted else "There is no sign of drift."

    def changes(self) -> list[tuple[str, str, float | None, float | None]]:
        """List what has changed beyond chance.

        Returns
        -------
        list of (kind, what, usual share, new share)
            The columns, words and classes that drifted, then the familiarity and the accuracy.
        """
        found: list[Any] = [
            ("column", f"{c.name} {c.condition}", c.usual, c.share)
            for c in self.columns
            if c.drifted
        ]
        found += [("word", f"{w.column}: {w.name}", w.usual, w.share) for w in self.words]
        found += [("class", str(c.name), c.usual, c.share) for c in self.classes if c.drifted]
        found += [
            ("rows", "unfamiliar", self.usual_unfamiliar, self.unfamiliar)
        ] * self.less_familiar
        accuracy = "rows", "expected to be right", self.usual_accuracy, self.expected_accuracy
        return found + [accuracy] * self.less_confident

    def _sections(self) -> Iterator[Section]:
        yield (
            " ".join([self.verdict, *self.notes]),
            ("Figure", "Training", "Now"),
            [
                ("Expected accuracy", self.usual_accuracy, self.expected_accuracy),
                ("Unfamiliar rows", self.usual_unfamiliar, self.unfamiliar),
            ],
        )
        yield "What has changed", ("Kind", "Share of rows", "Training", "Now"), self.changes()
