"""Tuned, calibrated and explained k-nearest-neighbour and Naive Bayes classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearbayes.auto import AutoClassifier
    from nearbayes.bayes import (
        BernoulliNB,
        CategoricalNB,
        ComplementNB,
        GaussianNB,
        MixedNB,
        MultinomialNB,
    )
    from nearbayes.calibration import Calibrated
    from nearbayes.errors import InputError
    from nearbayes.features.text import TextVectorizer
    from nearbayes.loading import load
    from nearbayes.neighbors import KNeighborsClassifier, NearestNeighbors

__all__ = [
    "AutoClassifier",
    "BernoulliNB",
    "Calibrated",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "InputError",
    "KNeighborsClassifier",
    "MixedNB",
    "MultinomialNB",
    "NearestNeighbors",
    "TextVectorizer",
    "load",
]

# Names load on first use, so that `nearbayes --help` imports nothing heavy.
_HOMES = {
    "AutoClassifier": "auto",
    "Calibrated": "calibration",
    "InputError": "errors",
    "KNeighborsClassifier": "neighbors",
    "NearestNeighbors": "neighbors",
    "TextVectorizer": "features.text",
    "load": "loading",
} | {name: "bayes" for name in __all__ if name.endswith("NB")}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearbayes' has no attribute {name!r}")
    return getattr(import_module(f"nearbayes.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
