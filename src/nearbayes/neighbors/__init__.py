"""The k-nearest-neighbour estimators, and the votes, ties and left-out scores behind them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearbayes.neighbors.curves import TuningGrid, kernel_widths, score_rules
from nearbayes.neighbors.labelled_index import LabelledIndex
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.voting import Voters, VotingRule

if TYPE_CHECKING:
    from nearbayes.neighbors.classifier import KNeighborsClassifier
    from nearbayes.neighbors.nearest import NearestNeighbors
    from nearbayes.neighbors.regressor import KNeighborsRegressor
    from nearbayes.neighbors.transformer import KNeighborsTransformer

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LabelledIndex",
    "NearestNeighbors",
    "NeighbourLabels",
    "TuningGrid",
    "Voters",
    "VotingRule",
    "kernel_widths",
    "score_rules",
]

# The estimators load on first use. They import scikit-learn, which the default model does not need.
_MODULES = {
    "KNeighborsClassifier": "classifier",
    "KNeighborsRegressor": "regressor",
    "KNeighborsTransformer": "transformer",
    "NearestNeighbors": "nearest",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
