"""What a diagnosis says."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from nearbayes.auto.results.result import Result, Section

Level = Literal["act", "note", "handled"]
LEVELS: dict[Level, str] = {"act": "To do", "note": "Worth knowing", "handled": "Handled"}


@dataclass(frozen=True)
class Finding:
    kind: str
    level: Level  # the user should act, should know, or can leave it to the model
    weight: float  # roughly the share of predictions at stake; it orders findings of one level
    symptom: str
    figure: str
    fix: str
    measures: dict[str, Any] = field(default_factory=dict)  # the figure, for programs


@dataclass(frozen=True)
class Passed:
    """A check that found nothing wrong."""

    kind: str
    figure: str
    measures: dict[str, Any] = field(default_factory=dict)


Verdicts = Iterator[Finding | Passed]


@dataclass(frozen=True)
class Suspect:
    row: int  # its number in the data, from 1
    label: Any
    probability: float  # of its label, from a model that has not seen the row
    likelier: Any
    confidence: float  # the probability of `likelier`
    values: dict[str, Any]


@dataclass(frozen=True)
class Diagnosis(Result):
    rows: int
    findings: list[Finding]  # worst first
    passed: list[Passed]
    suspects: list[Suspect]  # the first few of `suspect_rows`, in full
    suspect_rows: list[int]  # probably mislabelled, likeliest first, numbered from 1
    notes: list[str]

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
                (s.row, s.values, str(s.label), s.probability, str(s.likelier))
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
