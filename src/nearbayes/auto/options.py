"""Checks of AutoClassifier's parameters."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from nearbayes.auto.view import Settings
from nearbayes.choices import CHOICES
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema

_RANGES = {
    "k": (Integral, lambda k: k >= 1, "a whole number from 1"),
    "alpha": (Real, lambda alpha: 0 <= alpha < float("inf"), "a number from 0"),
    "recall": (Real, lambda share: 0 < share <= 1, "a number above 0 and at most 1"),
    "precision": (Real, lambda share: 0 < share <= 1, "a number above 0 and at most 1"),
    "min_confidence": (Real, lambda share: 0 <= share <= 1, "a number from 0 to 1"),
    "n_jobs": (Integral, lambda jobs: jobs != 0, "a whole number other than 0"),
}
_ONLY_FOR = {"knn": ("k", "votes", "metric", "recall", "embed"), "bayes": ("variant", "alpha")}


def check_number(name: str, value: Any) -> None:
    kind, allowed, wanted = _RANGES[name]
    if value is not None and not (isinstance(value, kind) and allowed(value)):
        raise InputError(f"{name} is {value!r}. Give {wanted}.")


@dataclass(frozen=True)
class Options:
    settings: Settings  # the part that the views see
    calibration: str
    balanced: bool
    positive: Any
    precision: float | None
    columns: tuple[Any, Any, Any]  # kinds, use, ignore

    def schema(self, X: Any) -> Schema:
        return Schema.infer(X, *self.columns)


def checked_options(options: dict[str, Any]) -> Options:
    for name, choices in CHOICES.items():
        if options[name] not in choices:
            listed = ", ".join(filter(None, choices))
            raise InputError(f"{name} is {options[name]!r}. Choose from {listed}.")
    for name in _RANGES:
        check_number(name, options[name])
    if (options["positive"] is None) != (options["precision"] is None):
        raise InputError("positive and precision go together: a class, and its least precision.")
    model = options["model"]
    for family, names in _ONLY_FOR.items():
        for name in names:
            if options[name] is not None and model not in ("auto", family):
                raise InputError(
                    f"{name} has no effect on a {model} model. Drop it, or use {family} or auto."
                )
    fixed: dict[str, Any] = {field.name: options.get(field.name) for field in fields(Settings)}
    fixed["embed"] = fixed["embed"] and str(fixed["embed"])
    fixed["textbook"] = model != "auto" and options["calibration"] == "none"
    return Options(
        Settings(**fixed),
        options["calibration"],
        bool(options["balanced"]),
        options["positive"],
        options["precision"],
        (options["kinds"], options["use"], options["ignore"]),
    )
