"""Why a row got its prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nearbayes.auto.results.shown import Section, Shown


@dataclass(frozen=True)
class Part:
    """A share of the log-odds. Positive ones favour the prediction."""

    kind: str  # prior, word, value, neighbours or calibration
    column: str  # "" if it belongs to no one column
    name: str  # the word or value as people write it, or a description
    log_odds: float


@dataclass(frozen=True)
class Neighbour:
    row: int  # its number among the training rows
    values: dict[str, Any]  # by column; vectors are left out
    label: Any
    distance: float
    vote: float  # its share of the vote


@dataclass(frozen=True)
class Explanation(Shown):
    """The parts add up to `log_odds`, and

    probability = (1 - others) / (1 + exp(-log_odds))
    """

    prediction: Any
    probability: float
    runner_up: Any
    runner_up_probability: float
    others: float  # the probability of all other classes
    log_odds: float  # log(probability / runner_up_probability)
    familiarity: float  # 1 for a row like the training rows, 0 for one that is wholly strange
    parts: list[Part]  # the prior, then the rest by size
    neighbours: list[Neighbour]  # in the KNN view with the most weight; none without one

    def _sections(self) -> Iterator[Section]:
        yield (
            f"{self.prediction} ({self.probability:.1%}) rather than "
            f"{self.runner_up} ({self.runner_up_probability:.1%})",
            ("Kind", "Column", "Evidence", "Log-odds"),
            [(p.kind, p.column, p.name, p.log_odds) for p in self.parts],
        )
        yield (
            "Nearest training rows",
            ("Row", "Values", "Label", "Distance", "Vote"),
            [(n.row, n.values, str(n.label), n.distance, n.vote) for n in self.neighbours],
        )


class Explanations(list[Explanation]):
    """One explanation per row."""

    def _repr_html_(self) -> str:
        more = f"<p>and {len(self) - 10:,} more</p>" if len(self) > 10 else ""
        return "<hr>".join(explanation._repr_html_() for explanation in self[:10]) + more


@dataclass(frozen=True)
class Profile:
    """The words or values that best mark out a class, with their log-odds against the rest."""

    label: Any
    parts: list[Part]


@dataclass(frozen=True)
class Overview(Shown):
    classes: list[Profile]

    def _sections(self) -> Iterator[Section]:
        def named(part: Part) -> str:
            return part.name if part.kind == "word" else f"{part.column} = {part.name}"

        yield (
            "What marks out each class",
            ("Class", "Words and values"),
            [(str(c.label), ", ".join(map(named, c.parts))) for c in self.classes],
        )
