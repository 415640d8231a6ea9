"""Logarithms of smoothed counts, `count + copies * alpha`, also where alpha is 0.

As alpha falls to 0, such a logarithm tends to `finite_part + order * log(alpha)`. Every formula
is linear in its logarithms, so passing it these two in place of `log` gives its exact limit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline

Log = Callable[..., np.ndarray]

LEAST_ALPHA = 1e-300
_ROUNDING = 1e-11  # of a sum of many weighted counts, relative to that sum


def floored_log(smoothed: Any, copies: Any = 1) -> np.ndarray:
    """The logarithm, with an alpha of 0 taken as the least that keeps it finite."""
    floored = np.maximum(smoothed, np.maximum(copies, 1) * LEAST_ALPHA)
    return np.log(floored, out=floored if floored.ndim else None)


def finite_part(smoothed: Any, copies: Any = 1) -> np.ndarray:
    return np.log(np.where(smoothed > 0, smoothed, np.maximum(copies, 1)))


def order(smoothed: Any, copies: Any = 1) -> np.ndarray:
    return np.where(smoothed > 0, 0.0, 1.0)


def left(whole: Any, part: Any) -> np.ndarray:
    """`whole - part` for counts: exactly 0 where only rounding would remain."""
    rest = whole - part
    return np.where(rest > _ROUNDING * whole, rest, 0.0)


@inline
def count_left(whole: float, part: float) -> float:
    """`left`, for kernels."""
    return whole - part if whole - part > _ROUNDING * whole else 0.0
