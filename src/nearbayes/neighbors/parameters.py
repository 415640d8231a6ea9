"""What the estimators' parameters may be, and what they mean to an index."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.scaling import SCALINGS

_ALIASES = {
    "l2": "euclidean",
    "nan_euclidean": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
}
_WHOLE, _REAL = (int, np.integer), (int, float, Real)  # a check against `Real` alone is slow
_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def _named(value: Any, *names: str | None) -> bool:
    return (value is None or isinstance(value, str)) and value in names


def _count(value: Any) -> bool:
    return isinstance(value, _WHOLE) and int(value) >= 1


def _positive(value: Any) -> bool:
    return isinstance(value, _REAL) and float(value) > 0


_ALLOWED: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_neighbors": (
        lambda k: _count(k) or _named(k, "auto", None),
        "an integer >= 1, or 'auto' in a classifier",
    ),
    "radius": (lambda r: r is None or _positive(r) or r == 0, "a number >= 0"),
    "weights": (
        lambda w: callable(w) or _named(w, "uniform", "distance", "kernel", None),
        "'uniform', 'distance', 'kernel' or a function",
    ),
    "kernel_width": (lambda t: _positive(t) or _named(t, "auto"), "a number > 0, or 'auto'"),
    "class_weight": (
        lambda w: isinstance(w, dict) or _named(w, "balanced", None),
        "'balanced', a dict from class to weight, or None",
    ),
    "mode": (lambda mode: _named(mode, "distance", "connectivity"), "'distance' or 'connectivity'"),
    "algorithm": (lambda name: isinstance(name, str), "the name of an index"),
    "leaf_size": (_count, "an integer >= 1"),
    "p": (lambda p: p is None or _positive(p), "a number > 0"),
    "metric": (
        lambda m: isinstance(m, str) or callable(m) or hasattr(m, "pairwise"),
        "a name, a function or a DistanceMetric",
    ),
    "metric_params": (lambda options: isinstance(options, dict | None), "a dict or None"),
    "recall": (lambda r: r is None or (_positive(r) and r <= 1), "above 0 and at most 1, or None"),
    "scale": (lambda s: _named(s, *SCALINGS, None), f"one of {SCALINGS}, or None"),
    "n_jobs": (lambda n: n is None or (isinstance(n, _WHOLE) and n != 0), "a non-zero integer"),
}


def has_usable_votes(estimator: Any) -> bool:
    """Whether the parameters that each query reads anew are allowed."""
    return all(
        _ALLOWED[name][0](getattr(estimator, name, None)) for name in ("n_neighbors", "weights")
    )


def check_parameters(estimator: Any) -> None:
    if not hasattr(estimator, "kernel_width"):  # only the classifier tunes itself
        for name, value in ("n_neighbors", "auto"), ("weights", "kernel"):
            if _named(getattr(estimator, name, None), value):
                raise InputError(f"{name}={value!r} needs classes: use KNeighborsClassifier.")
    for name, value in vars(estimator).items():
        if name in _ALLOWED and not _ALLOWED[name][0](value):
            raise InputError(
                f"The '{name}' parameter of {type(estimator).__name__} must be "
                f"{_ALLOWED[name][1]}. Got {value!r} instead."
            )
    if "p" in (estimator.metric_params or {}) and estimator.p is not None:
        warnings.warn(
            "Parameter p is found in metric_params, which overrides the parameter p.",
            SyntaxWarning,
            stacklevel=4,
        )


def check_k(k: Any) -> int:
    if isinstance(k, int | np.integer) and k >= 1:
        return int(k)
    if isinstance(k, Real) and float(k) <= 0:
        raise InputError(f"Expected n_neighbors > 0. Got {k}.")
    raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value.")


def effective_metric(estimator: Any) -> tuple[Any, dict[str, Any]]:
    """The metric and its options as scikit-learn reports them: Minkowski's p = 2 is Euclidean."""
    options = dict(estimator.metric_params or {})
    if estimator.metric != "minkowski":
        return estimator.metric, options
    p, w = options.pop("p", estimator.p), options.pop("w", None)
    if w is None and p in _MINKOWSKI:
        return _MINKOWSKI[p], options
    return "minkowski", options | {"p": p, "w": w}


def index_metric(metric: Any) -> Any:
    return _ALIASES.get(metric, metric) if isinstance(metric, str) else metric


def search_options(estimator: Any) -> dict[str, Any]:
    """The arguments of the estimator's `Searcher`."""
    k = estimator.n_neighbors
    return {
        "metric": index_metric(estimator.effective_metric_),
        "metric_params": estimator.effective_metric_params_ or None,
        "algorithm": estimator.algorithm,
        "recall": estimator.recall,
        "leaf_size": estimator.leaf_size,
    } | ({"k": k} if _count(k) else {})


def fixed_voting(classifier: Any) -> tuple[Any, Any]:
    """k and the vote decay as the parameters give them; None where tuning is to choose."""
    k = None if classifier.n_neighbors == "auto" else classifier.n_neighbors or 0
    if classifier.weights != "kernel":
        return k, classifier.weights or "uniform"
    if isinstance(classifier.kernel_width, str) and classifier.kernel_width != "auto":
        check_parameters(classifier)  # it was set after fitting
    return k, None if classifier.kernel_width == "auto" else float(classifier.kernel_width)


def class_weights(setting: Any, classes: np.ndarray, prior: np.ndarray) -> np.ndarray | None:
    """What each class's votes are multiplied by. "balanced" gives all classes the same total."""
    if setting is None:
        return None
    if setting == "balanced":
        shares = prior * np.count_nonzero(prior)
        return np.divide(1, shares, out=np.ones(len(prior)), where=prior > 0)
    names = classes.tolist()
    if (unknown := setting.keys() - set(names)) and set(names) - setting.keys():
        raise InputError(f"class_weight names {unknown}, but the classes are {names}.")
    weights = np.array([setting.get(name, 1) for name in names], dtype=np.float64)
    if not (weights.min() >= 0 and 0 < weights @ prior < np.inf):
        raise InputError("class_weight needs finite weights >= 0, and one above 0.")
    return weights
