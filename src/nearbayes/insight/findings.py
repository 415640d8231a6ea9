"""What a diagnosis says."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np

from nearbayes.auto.results.result import Result, Section, to_json
from nearbayes.storage.atomic import FilePath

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
    suggested_labels : ndarray of shape (n_rows,)
        For each row of X, a likelier label if the row is suspect, and otherwise None.
    suspicion : ndarray of shape (n_rows,)
        For each row of X, a score from 0 to 1 that is over 0.5 for the suspects. It is NaN where
        a row has no label, or one that could not be checked.
    suspect_ids : list of str, or None
        The id of each of `suspect_rows`, if the rows have ids.
    """

    rows: int
    findings: list[Finding]
    passed: list[Passed]
    suspects: list[Suspect]
    suspect_rows: list[int]
    notes: list[str]
    suggested_labels: np.ndarray = field(repr=False, compare=False)
    suspicion: np.ndarray = field(repr=False, compare=False)
    suspect_ids: list[str | None] | None = None

    def write_review(self, path: FilePath, X: Any, y: Any) -> None:
        """Write the rows as CSV with `suggested_label` and `suspicion`, as `diagnose -o` does.

        Parameters
        ----------
        path : str or path
            Where to write. Only an earlier review with the same labels is replaced.
        X : rows
            The rows that were diagnosed. They may have more columns than they had then.
        y : array-like of shape (n_rows,)
            Their labels.
        """
        from nearbayes.insight.review import rows_of, write_review

        rows, label = rows_of(X, y, len(self.suspicion))
        write_review(path, rows, label, self.suggested_labels, self.suspicion)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result for JSON.

        Returns
        -------
        dict
            The attributes, without the two arrays that have an item for every row.
        """
        return {one.name: to_json(getattr(self, one.name)) for one in fields(self) if one.repr}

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
