"""From counts to presence or tf-idf."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.text.analysis import choose
from nearbayes.runtime.compile import kernel

_NORMS = {None: 0, "l1": 1, "l2": 2}
_NO_IDF = np.empty(0)


class Weighting:
    """weight = (count, 1, or 1 + ln count) x idf, and then each row is scaled to length 1."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        weighting = choose(parameters, "weighting", "counts", "presence", "tfidf")
        use_idf = choose(parameters, "use_idf", None, True, False)
        norm = choose(parameters, "norm", "auto", *_NORMS)
        self.binary = bool(parameters["binary"]) or weighting == "presence"
        self.uses_idf = weighting == "tfidf" if use_idf is None else bool(use_idf)
        if norm == "auto":
            norm = "l2" if self.uses_idf or weighting == "tfidf" else None
        self._power, self._logarithm = _NORMS[norm], bool(parameters["sublinear_tf"])
        self._fractional = bool(self.uses_idf or self._power or self._logarithm)
        dtype = parameters["dtype"]
        self._dtype = np.dtype(
            (float if self._fractional else np.int64) if dtype is None else dtype
        )
        if self._dtype.kind not in ("f" if self._fractional else "biuf"):
            raise InputError(f"dtype={self._dtype} cannot hold these weights. Use a float type.")
        self.count_type = np.dtype(float) if self._fractional else self._dtype

    def apply(self, matrix: Any, idf: np.ndarray | None) -> None:
        """Weigh a CSR matrix of `count_type` in place."""
        if self.binary:
            matrix.data.fill(1)
        if self._fractional:
            starts, columns = matrix.indptr, matrix.indices
            idf = _NO_IDF if idf is None else idf
            _weigh(starts, columns, matrix.data, idf, self._logarithm, self._power)
            matrix.data = matrix.data.astype(self._dtype, copy=False)


@kernel
def _weigh(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    idf: np.ndarray,
    logarithm: bool,
    power: int,
) -> None:
    for row in range(len(starts) - 1):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        total = 0.0
        for at in entries:
            weight = weights[at]
            if logarithm and weight > 1:
                weight = 1 + math.log(weight)
            if len(idf):
                weight *= idf[np.uint32(columns[at])]
            weights[at] = weight
            total += weight * weight if power == 2 else abs(weight)
        if power and total:
            length = math.sqrt(total) if power == 2 else total
            for at in entries:
                weights[at] /= length
