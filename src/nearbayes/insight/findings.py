"""What a diagnosis says."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from nearbayes.auto.results.result import Result, Section

Level = Literal["act", "note", "handled"]
LEVELS: dict[Level, str] = {"act": "To do", "note": "Worth knowing", "handled": "Handled"}


@dataclass(frozen=True)
class Finding:
    """A fault that a check found.

    Attributes
    ----------
    kind : str
        The name of the check, such as "imbalance".
    level : {"act", "note", "handled"}
        Whether you should act, should know, or can leave it to the model.
    weight : float
        Roughly the share of predictions at stake. It orders the findings of one level.
    symptom, figure, fix : str
        What is wrong, how much, and what to do.
    measures : dict
        The figure as numbers, for programs.
    """

    kind: str
    level: Level
    weight: float
    symptom: str
    figure: str
    fix: str
    measures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Passed:
    """A check that found nothing wrong.

    Attributes
    ----------
    kind : str
        The name of the check, such as "imbalance".
    figure : str
        What was measured.
    measures : dict
        The figure as numbers, for programs.
    """

    kind: str
    figure: str
    measures: dict[str, Any] = field(default_factory=dict)


CheckResults = Iterator[Finding | Passed]


@dataclass(frozen=True)
class Suspect:
    """A row that may be mislabelled.

    Attributes
    ----------
    row : int
        Its number in the data, from 1.
    label, likelier : label
        The label that it has, and the most probable other one.
    probability, confidence : float
        The probabilities of those two, from a model that has not seen the row.
    values : dict
        The row's cells, by column.
    id : str or None
        Its id, if it has one.
    """

    row: int
    label: Any
    probability: float
    likelier: Any
    confidence: float
    values: dict[str, Any]
    id: str | None = None


@dataclass(frozen=True)
class Diagnosis(Result):
    """What `diagnose` found.

    Attributes
    ----------
    rows : int
        The number of labelled rows.
    findings : list of Finding
        The faults, worst first.
    passed : list of Passed
        The checks that found nothing wrong.
    suspects : list of Suspect
        The first 20 of `suspect_rows`, in full.
    suspect_rows : list of int
        The rows that may be mislabelled, likeliest first, numbered from 1.
    notes : list of str
        What was not checked, and anything that training warned of.
    suspect_ids : list of str, or None
        The id of each of `suspect_rows`, if the rows have ids.
    """

    rows: int
    findings: list[Finding]
    passed: list[Passed]
    suspects: list[Suspect]
    suspect_rows: list[int]
    notes: list[str]
    suspect_ids: list[str | None] | None = None

    def _sections(self) -> Iterator[Section]:
        yield (
            f"Findings on {self.rows:,} rows, worst first",
            ("", "Symptom", "Figure", "Fix"),
            [(LEVELS[f.level], f.symptom, f.figure, f.fix) for f in self.findings],
        )
        yield (
            "Labels to check first",
            ("Row", "Values", "Label", "Its probability", "Likelier label"),
            [
                (s.id or s.row, s.values, str(s.label), s.probability, str(s.likelier))
                for s in self.suspects
            ],
        )
        yield "", ("Checked, and fine",), [(passed.figure,) for passed in self.passed]
        yield "", ("Notes",), [(note,) for note in self.notes]


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
