"""AutoClassifier's parameters, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

from nearbayes.choices import CHOICES
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema

Family = Literal["knn", "bayes"]

_RANGES = {
    "k": (Integral, lambda k: k >= 1, "a whole number from 1"),
    "alpha": (Real, lambda alpha: 0 <= alpha < float("inf"), "a number from 0"),
    "recall": (Real, lambda share: 0 < share <= 1, "a number above 0 and at most 1"),
    "precision": (Real, lambda share: 0 < share <= 1, "a number above 0 and at most 1"),
    "max_error": (Real, lambda share: 0 < share < 1, "a number above 0 and below 1"),
    "min_confidence": (Real, lambda share: 0 <= share <= 1, "a number from 0 to 1"),
    "n_jobs": (Integral, lambda jobs: jobs != 0, "a whole number other than 0"),
}
_ONLY_FOR = {"knn": ("k", "votes", "metric", "recall", "embed"), "bayes": ("variant", "alpha")}
_CANCELS = "the first predicts a class at a low confidence, and the second withholds those rows"
_EXCLUSIVE = {
    ("costs", "precision"): "each decides when a class is predicted",
    ("max_error", "min_confidence"): "each sets the confidence below which a row is not answered",
    ("costs", "max_error"): _CANCELS,
    ("precision", "max_error"): _CANCELS,
    ("balanced", "max_error"): _CANCELS,
    ("costs", "min_confidence"): _CANCELS,
}


@dataclass(frozen=True)
class Options:
    """The parameters of `AutoClassifier` that shape a fit. None leaves one to tuning."""

    model: str = "auto"
    calibration: str = "auto"
    balanced: bool = False
    positive: Any = None
    precision: float | None = None
    costs: dict[Any, float] | None = None
    max_error: float | None = None
    k: int | None = None
    votes: str | None = None
    metric: str | None = None
    scale: str | None = None
    variant: str | None = None
    alpha: float | None = None
    term_weights: str | None = None
    stop_words: bool | str | list[str] | None = None
    language: str | None = None
    kinds: Any = None
    use: Any = None
    ignore: Any = None
    recall: float | None = None
    embed: str | None = None
    # Whether a class that an option names must have rows, and whether the rows must vouch for
    # `precision` and `max_error`. Otherwise an update would have to lose its rows.
    strict: bool = True

    @classmethod
    def checked(cls, parameters: dict[str, Any]) -> Self:
        """From an estimator's parameters, which may be only some of these."""
        parameters = vars(cls()) | {"min_confidence": None} | parameters
        for name, choices in CHOICES.items():
            if parameters[name] not in choices:
                listed = ", ".join(filter(None, choices))
                raise InputError(f"{name} is {parameters[name]!r}. Choose from {listed}.")
        for name in _RANGES:
            check_number(name, parameters[name])
        parameters = parameters | {"costs": _checked_costs(parameters["costs"])}
        if parameters["positive"] is None and parameters["precision"] is not None:
            raise InputError(
                f"{both_names('precision')} and {both_names('positive')} go together: a least "
                "precision, and the class that it is for."
            )
        for pair, reason in _EXCLUSIVE.items():
            if all(_is_given(name, parameters[name]) for name in pair):
                first, second = map(both_names, pair)
                raise InputError(f"Give {first} or {second}, not both: {reason}.")
        model = parameters["model"]
        for family, names in _ONLY_FOR.items():
            for name in names:
                if parameters[name] is not None and model not in ("auto", family):
                    raise InputError(
                        f"{name} has no effect on a {model} model. Drop --{name} ({name}=), or "
                        f"set --model (model=) to {family} or auto."
                    )
        embed, balanced = parameters["embed"], bool(parameters["balanced"])
        parameters = parameters | {"embed": embed and str(embed), "balanced": balanced}
        return cls(**{f.name: parameters[f.name] for f in fields(cls) if f.name in parameters})

    @property
    def calibrates(self) -> bool:
        return self.calibration != "none"

    @property
    def is_textbook(self) -> bool:
        return self.model != "auto" and not self.calibrates

    @property
    def promises(self) -> bool:
        """Whether the model vouches for an error or a precision."""
        return self.max_error is not None or self.precision is not None

    def for_views(self) -> Self:
        """Those that shape the views, without the decision rule and the calibration curve."""
        calibration = "temperature" if self.calibrates else "none"
        no_rule: dict[str, Any] = dict.fromkeys(("positive", "precision", "costs", "max_error"))
        return replace(self, calibration=calibration, balanced=False, **no_rule)

    def for_probe(self) -> Self:
        """Those of a quick fit, which only has to tell two choices apart."""
        texts: dict[str, Any] = {"stop_words": self.stop_words, "language": self.language}
        return type(self)(model="bayes", calibration="temperature", **texts)

    def wants(self, family: Family) -> bool:
        return self.model in ("auto", family)

    def infer_schema(self, X: Any) -> Schema:
        return Schema.infer(X, self.kinds, self.use, self.ignore)


def both_names(name: str) -> str:
    """A parameter as Python and the command line spell it.

    >>> both_names("max_error")
    'max_error (--max-error)'
    """
    return f"{name} (--{'cost' if name == 'costs' else name.replace('_', '-')})"


def _is_given(name: str, value: Any) -> bool:
    return bool(value) if name == "balanced" else value is not None


def _checked_costs(costs: Any) -> dict[Any, float] | None:
    if costs is not None and not isinstance(costs, Mapping):
        raise InputError(f"costs is {costs!r:.60}. Give a dict, such as {{'fraud': 20}}.")
    for label, cost in (costs or {}).items():
        if not (isinstance(cost, Real) and 0 < float(cost) < float("inf")):
            raise InputError(f"The cost of {label!r} is {cost!r}. Give a number above 0.")
    return dict(costs) if costs else None


def check_count(count: Any, least: int, most: int | None = None) -> None:
    whole = isinstance(count, Integral) and not isinstance(count, bool)
    if not (whole and least <= count <= (most or count)):
        limit = f" to {most}" if most else ""
        raise InputError(f"count is {count!r}. Give a whole number from {least}{limit}.")


def check_number(name: str, value: Any) -> None:
    kind, allowed, wanted = _RANGES[name]
    if value is not None and not (isinstance(value, kind) and allowed(value)):
        raise InputError(f"{name} is {value!r}. Give {wanted}.")
