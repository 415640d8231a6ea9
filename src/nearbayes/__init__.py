"""Tuned, calibrated and explained k-nearest-neighbour and Naive Bayes classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearbayes.auto.classifier import AutoClassifier
    from nearbayes.bayes.column_estimators import CategoricalNB, GaussianNB, MixedNB
    from nearbayes.bayes.term_estimators import BernoulliNB, ComplementNB, MultinomialNB
    from nearbayes.calibration.calibrated import Calibrated
    from nearbayes.errors import DataWarning, InputError
    from nearbayes.features.text.drop_ins import CountVectorizer, TfidfVectorizer
    from nearbayes.features.text.vectorizer import TextVectorizer
    from nearbayes.insight import diagnose, write_report
    from nearbayes.neighbors.classifier import KNeighborsClassifier
    from nearbayes.neighbors.nearest import NearestNeighbors
    from nearbayes.neighbors.regressor import KNeighborsRegressor
    from nearbayes.neighbors.transformer import KNeighborsTransformer
    from nearbayes.storage.loading import load
    from nearbayes.tagging.tagger import AutoTagger

__all__ = [
    "AutoClassifier",
    "AutoTagger",
    "BernoulliNB",
    "Calibrated",
    "CategoricalNB",
    "ComplementNB",
    "CountVectorizer",
    "DataWarning",
    "GaussianNB",
    "InputError",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "MixedNB",
    "MultinomialNB",
    "NearestNeighbors",
    "TextVectorizer",
    "TfidfVectorizer",
    "diagnose",
    "load",
    "write_report",
]

# Names load on first use, so that `nearbayes --help` imports nothing heavy.
_HOMES = {
    "AutoClassifier": "auto.classifier",
    "AutoTagger": "tagging.tagger",
    "BernoulliNB": "bayes.term_estimators",
    "Calibrated": "calibration.calibrated",
    "CategoricalNB": "bayes.column_estimators",
    "ComplementNB": "bayes.term_estimators",
    "CountVectorizer": "features.text.drop_ins",
    "DataWarning": "errors",
    "GaussianNB": "bayes.column_estimators",
    "InputError": "errors",
    "KNeighborsClassifier": "neighbors.classifier",
    "KNeighborsRegressor": "neighbors.regressor",
    "KNeighborsTransformer": "neighbors.transformer",
    "MixedNB": "bayes.column_estimators",
    "MultinomialNB": "bayes.term_estimators",
    "NearestNeighbors": "neighbors.nearest",
    "TextVectorizer": "features.text.vectorizer",
    "TfidfVectorizer": "features.text.drop_ins",
    "diagnose": "insight",
    "load": "storage.loading",
    "write_report": "insight",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearbayes' has no attribute {name!r}")
    return getattr(import_module(f"nearbayes.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
