"""What a tagger reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nearbayes.auto.results.explanation import Neighbour, Part
from nearbayes.auto.results.forward import Forward
from nearbayes.auto.results.result import Result, Section
from nearbayes.storage.stored import Stored


@dataclass(frozen=True)
class TagScore(Stored, tag="tag_score"):
    """How well one tag was predicted.

    Attributes
    ----------
    tag : label
        The tag.
    rows : int
        How many of the scored rows have it.
    precision, recall, f1 : float
        As in scikit-learn: 0 where there is nothing to divide by.
    threshold : float or None
        The probability from which it is predicted. None for a tag that the model does not know.
    """

    tag: Any
    rows: int
    precision: float
    recall: float
    f1: float
    threshold: float | None


@dataclass(frozen=True)
class TagEvaluation(Result, Stored, tag="tag_evaluation"):
    """How well a tagger did on some rows.

    Attributes
    ----------
    rows : int
        How many rows were scored.
    micro_f1, precision, recall : float
        Over all pairs of a row and a tag.
    interval : tuple of float
        The 95% interval of `micro_f1`.
    macro_f1 : float
        The mean F1 of `tags`.
    exact_match : float
        The share of the rows that got all their tags and no other.
    log_loss, base_log_loss : float
        The mean over the rows and the model's tags, and what the base rates alone would give.
    tags : list of TagScore
        The model's tags in order, then those that only these rows have.
    notes : list of str
        What to know about these figures.
    """

    rows: int
    micro_f1: float
    interval: tuple[float, float]
    macro_f1: float
    precision: float
    recall: float
    exact_match: float
    log_loss: float
    base_log_loss: float
    tags: list[TagScore]
    notes: list[str] = field(default_factory=list)

    def _sections(self) -> Iterator[Section]:
        yield (
            f"Micro F1 {self.micro_f1:.1%} and macro F1 {self.macro_f1:.1%} on {self.rows:,} rows",
            ("Tag", "Rows", "Precision", "Recall", "F1", "Threshold"),
            [(str(s.tag), s.rows, s.precision, s.recall, s.f1, s.threshold) for s in self.tags],
        )


@dataclass(frozen=True)
class TagSummary(Result):
    """What training found.

    Attributes
    ----------
    rows : int
        The number of training rows.
    tags : list
        The tags.
    tag_rows : list of int
        How many rows have each.
    left_out_by : str
        What was left out together for the estimate: "row", "copies" or "group".
    estimate : TagEvaluation or None
        The left-out figures, of up to 20,000 rows. None if no row could be left out.
    notes : list of str
        What to know about the data and the estimate.
    forward : Forward or None
        The periods, if the estimate comes from rows that were scored from earlier rows only.
    """

    rows: int
    tags: list[Any]
    tag_rows: list[int]
    left_out_by: str
    estimate: TagEvaluation | None
    notes: list[str]
    forward: Forward | None = None

    def to_dict(self) -> dict[str, Any]:
        """Convert the summary for JSON.

        Returns
        -------
        dict
            The attributes, and the estimate's `micro_f1`, `interval` and `macro_f1`.
        """
        found = super().to_dict()
        headline = "micro_f1", "interval", "macro_f1"
        return {name: (found["estimate"] or {}).get(name) for name in headline} | found

    def _sections(self) -> Iterator[Section]:
        yield from self.estimate._sections() if self.estimate else ()
        yield "Notes", ("",), [(note,) for note in self.notes]


@dataclass(frozen=True)
class TagReasons:
    """Why one row did or did not get one tag.

    Attributes
    ----------
    tag : label
        The tag.
    predicted : bool
        Whether `probability` reaches `threshold`.
    probability, threshold : float
        The tag's probability, and that from which it is predicted.
    log_odds : float
        log(probability / (1 - probability)).
    parts : list of Part
        The prior, then the rest from the largest to the smallest. They add up to `log_odds`.
        Beside a classifier's kinds there is "tags", for the scores of the other tags.
    """

    tag: Any
    predicted: bool
    probability: float
    threshold: float
    log_odds: float
    parts: list[Part]


@dataclass(frozen=True)
class TagExplanation(Result):
    """Why one row got its tags.

    Attributes
    ----------
    prediction : list
        The predicted tags.
    tags : list of TagReasons
        For each of them, likeliest first, and then for the likeliest tag that was not predicted.
    familiarity : float
        From 1 for a row like the training rows, down to 0 for one that gets the base rates.
    neighbours : list of Neighbour
        The nearest training rows. Each one's `label` is a list of tags.
    """

    prediction: list[Any]
    tags: list[TagReasons]
    familiarity: float
    neighbours: list[Neighbour]

    def _sections(self) -> Iterator[Section]:
        for one in self.tags:
            yield (
                f"{one.tag}: {'yes' if one.predicted else 'no'} ({one.probability:.1%})",
                ("Kind", "Column", "Evidence", "Log-odds"),
                [(p.kind, p.column, p.name, p.log_odds) for p in one.parts],
            )
        yield (
            "Nearest training rows",
            ("Row", "Values", "Tags", "Distance", "Vote"),
            [(n.row, n.values, n.label, n.distance, n.vote) for n in self.neighbours],
        )
