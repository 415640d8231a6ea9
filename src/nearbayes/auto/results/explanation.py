"""Why a row got its prediction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nearbayes.auto.results.result import Result, Section

_MAX_LOG_ODDS = 700.0  # whose exponential is still a float
_MIN_LISTED = math.log(1.005)  # a smaller factor is written as "1x"


def times_likelier(log_odds: float) -> str:
    """The factor in favour of whichever class the log-odds favour.

    >>> times_likelier(0.05), times_likelier(-1.0), times_likelier(7.0), times_likelier(99.0)
    ('1.05x', '2.72x', '1,100x', '>1,000,000x')
    """
    factor = math.exp(min(abs(log_odds), _MAX_LOG_ODDS))
    return ">1,000,000x" if factor > 1e6 else f"{float(f'{factor:.3g}'):,.7g}x"


@dataclass(frozen=True)
class Part:
    """A share of the log-odds. A positive one favours the prediction.

    Attributes
    ----------
    kind : str
        "prior", "word", "value", "neighbours" or "calibration".
    column : str
        The column that it comes from, or "" if it belongs to no one column.
    name : str
        The word or value as people write it, or a description.
    log_odds : float
        The share, in natural logarithms.
    odds_ratio : float
        exp(log_odds): how many times likelier it makes the prediction. Below 1 it speaks against.
    """

    kind: str
    column: str
    name: str
    log_odds: float
    odds_ratio: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "odds_ratio", math.exp(min(self.log_odds, _MAX_LOG_ODDS)))


@dataclass(frozen=True)
class Neighbour:
    """A training row near the one that was predicted.

    Attributes
    ----------
    row : int
        Its number among the training rows, from 1.
    values : dict
        Its cells by column, without vectors.
    label : label
        Its class.
    distance, vote : float
        Its distance from the query, and its share of the votes, which is 0 beyond the k nearest.
    differences : dict
        Those of its `values` that are not the same as the query's.
    id : str or None
        Its id, if it has one.
    """

    row: int
    values: dict[str, Any]
    label: Any
    distance: float
    vote: float
    differences: dict[str, Any]
    id: str | None = None


def listed_parts(parts: list[Part], top: int | None = None) -> list[Part]:
    """The prior, the `top` largest parts, and the sum of the rest; but none that reads "1x"."""
    shown = parts if top is None else parts[: top + 1]
    shown = [part for part in shown if abs(part.log_odds) >= _MIN_LISTED]
    count = len(parts) - len(shown)
    rest = sum(part.log_odds for part in parts) - sum(part.log_odds for part in shown)
    name = f"{count:,} smaller part{'s' * (count > 1)}"
    return shown + [Part("", "", name, rest)] * (abs(rest) >= _MIN_LISTED)


def shows_differences(neighbours: list[Neighbour]) -> bool:
    """Whether to show only the cells that differ: if there are several, and some are left out."""
    return any(len(n.values) > max(len(n.differences), 1) for n in neighbours)


@dataclass(frozen=True)
class Explanation(Result):
    """Why one row got its prediction.

    The parts add up to `log_odds`, and `probability = (1 - others) / (1 + exp(-log_odds))`.

    Attributes
    ----------
    prediction, runner_up : label
        The predicted class, and the likeliest other one.
    probability, runner_up_probability, others : float
        The probabilities of those two classes, and of all the others together.
    log_odds : float
        log(probability / runner_up_probability).
    familiarity : float
        From 1 for a row like the training rows, down to 0 for one that is wholly unlike them.
    parts : list of Part
        The prior, then the rest from the largest to the smallest.
    neighbours : list of Neighbour
        The nearest rows in the KNN view that has the most weight. Empty without such a view.
    """

    prediction: Any
    probability: float
    runner_up: Any
    runner_up_probability: float
    others: float
    log_odds: float
    familiarity: float
    parts: list[Part]
    neighbours: list[Neighbour]

    def _sections(self) -> Iterator[Section]:
        yield (
            f"{self.prediction} ({self.probability:.1%}) rather than "
            f"{self.runner_up} ({self.runner_up_probability:.1%})",
            ("Kind", "Column", "Evidence", "Favours", "Times likelier", "Log-odds"),
            [
                (
                    p.kind,
                    p.column,
                    p.name,
                    str(self.prediction if p.log_odds >= 0 else self.runner_up),
                    times_likelier(p.log_odds),
                    p.log_odds,
                )
                for p in listed_parts(self.parts)
            ],
        )
        differences = shows_differences(self.neighbours)
        yield (
            "Nearest training rows",
            ("Row", "What differs" if differences else "Content", "Label", "Distance", "Vote"),
            [
                (
                    n.id or n.row,
                    (n.differences or "nothing") if differences else n.values,
                    str(n.label),
                    n.distance,
                    n.vote,
                )
                for n in self.neighbours
            ],
        )


class Explanations(list[Explanation]):
    """The result of `AutoClassifier.explain`: a list with one `Explanation` for each row."""

    def _repr_html_(self) -> str:
        more = f"<p>and {len(self) - 10:,} more</p>" if len(self) > 10 else ""
        return "<hr>".join(explanation._repr_html_() for explanation in self[:10]) + more


@dataclass(frozen=True)
class ClassProfile:
    """The words or values that best identify one class.

    Attributes
    ----------
    label : label
        The class.
    parts : list of Part
        Each with its log-odds for this class against the rest.
    """

    label: Any
    parts: list[Part]


@dataclass(frozen=True)
class ColumnImportance:
    """How much one column counts in the model's predictions.

    Attributes
    ----------
    name : str
        The column.
    importance : float
        Its share. Those of all the columns add up to 1.
    """

    name: str
    importance: float


@dataclass(frozen=True)
class Overview(Result):
    """The result of `AutoClassifier.overview`.

    Attributes
    ----------
    classes : list of ClassProfile
        One for each class, in the order of `classes_`.
    columns : list of ColumnImportance
        The columns that the model reads, the most important first.
    """

    classes: list[ClassProfile]
    columns: list[ColumnImportance]

    def _sections(self) -> Iterator[Section]:
        def named(part: Part) -> str:
            return part.name if part.kind == "word" else f"{part.column} = {part.name}"

        yield (
            "What identifies each class",
            ("Class", "Words and values"),
            [(str(c.label), ", ".join(map(named, c.parts))) for c in self.classes],
        )
        yield (
            "The columns that count most",
            ("Column", "Importance"),
            [(c.name, c.importance) for c in self.columns if len(self.columns) > 1],
        )
