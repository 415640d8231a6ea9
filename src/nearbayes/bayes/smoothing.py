"""Logarithms of smoothed counts, `count + n_alphas * alpha`, also where alpha is 0.

As alpha falls to 0, such a logarithm tends to `finite_part + order * log(alpha)`. Every formula
is linear in its logarithms, so passing it these two in place of `log` gives its exact limit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline

Log = Callable[..., np.ndarray]

MIN_ALPHA = 1e-300
_ROUNDING = 1e-11  # the relative error of a sum of many weighted counts


def floored_log(smoothed: Any, n_alphas: Any = 1) -> np.ndarray:
    """The logarithm, with an alpha of 0 raised to MIN_ALPHA so that it stays finite."""
    floored = np.maximum(smoothed, np.maximum(n_alphas, 1) * MIN_ALPHA)
    return np.log(floored, out=floored if floored.ndim else None)


def finite_part(smoothed: Any, n_alphas: Any = 1) -> np.ndarray:
    """The logarithm without its multiple of log(alpha)."""
    return np.log(np.where(smoothed > 0, smoothed, np.maximum(n_alphas, 1)))


def order(smoothed: Any, n_alphas: Any = 1) -> np.ndarray:
    """The power of alpha in a smoothed count: 1 for a count of 0, and otherwise 0."""
    return np.where(smoothed > 0, 0.0, 1.0)


def subtract(whole: Any, part: Any) -> np.ndarray:
    """`whole - part` for counts: exactly 0 where only rounding would remain."""
    rest = whole - part
    return np.where(rest > _ROUNDING * whole, rest, 0.0)


@inline
def subtract_count(whole: float, part: float) -> float:
    """`subtract`, for kernels."""
    return whole - part if whole - part > _ROUNDING * whole else 0.0
