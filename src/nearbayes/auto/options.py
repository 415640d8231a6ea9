"""AutoClassifier's parameters, checked."""

from dataclasses import dataclass, fields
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
    "min_confidence": (Real, lambda share: 0 <= share <= 1, "a number from 0 to 1"),
    "n_jobs": (Integral, lambda jobs: jobs != 0, "a whole number other than 0"),
}
_ONLY_FOR = {"knn": ("k", "votes", "metric", "recall", "embed"), "bayes": ("variant", "alpha")}


@dataclass(frozen=True)
class Options:
    """The parameters of `AutoClassifier` that shape a fit. None leaves one to tuning."""

    model: str = "auto"
    calibration: str = "auto"
    balanced: bool = False
    positive: Any = None
    precision: float | None = None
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
    # Whether too few rows to vouch for `precision` are an error. An update must not lose its rows.
    refuses_few_rows: bool = True

    @classmethod
    def checked(cls, parameters: dict[str, Any]) -> Self:
        for name, choices in CHOICES.items():
            if parameters[name] not in choices:
                listed = ", ".join(filter(None, choices))
                raise InputError(f"{name} is {parameters[name]!r}. Choose from {listed}.")
        for name in _RANGES:
            check_number(name, parameters[name])
        if (parameters["positive"] is None) != (parameters["precision"] is None):
            raise InputError(
                "positive and precision go together: a class, and its least precision."
            )
        model = parameters["model"]
        for family, names in _ONLY_FOR.items():
            for name in names:
                if parameters[name] is not None and model not in ("auto", family):
                    raise InputError(
                        f"{name} has no effect on a {model} model. "
                        f"Drop it, or use {family} or auto."
                    )
        embed, balanced = parameters["embed"], bool(parameters["balanced"])
        parameters = parameters | {"embed": embed and str(embed), "balanced": balanced}
        return cls(**{f.name: parameters[f.name] for f in fields(cls) if f.name in parameters})

    @property
    def calibrates(self) -> bool:
        return self.calibration != "none"

    def wants(self, family: Family) -> bool:
        return self.model in ("auto", family)

    def infer_schema(self, X: Any) -> Schema:
        return Schema.infer(X, self.kinds, self.use, self.ignore)


def check_number(name: str, value: Any) -> None:
    kind, allowed, wanted = _RANGES[name]
    if value is not None and not (isinstance(value, kind) and allowed(value)):
        raise InputError(f"{name} is {value!r}. Give {wanted}.")
