"""The input check of the estimators whose cells may be strings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.inputs import check_names, check_rows


class CheckedTable(NamedTuple):
    rows: Any  # the user's X; a dense matrix if X is numeric and has no column names
    source: Source  # the same, by column

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.rows, len(self.source.names)


def check_table(estimator: Any, X: Any, *, reset: bool) -> CheckedTable:
    """Record or compare the columns as `check_rows` does, but allow strings."""
    named = False
    if not (type(X) is np.ndarray and X.dtype.kind in "biuf") and not issparse(X):
        X = list(X) if isinstance(X, Iterator) else X
        source = as_source(X)
        if source.matrix is None and source.rows and source.names:
            check_names(estimator, source.names, named=source.named, reset=reset)
            return CheckedTable(X, source)
        named = source.named
        X = X if source.matrix is None or named else source.matrix
    matrix = check_rows(estimator, X, reset=reset, dtypes=None, values="unchecked")
    if named:
        return CheckedTable(X, source)
    matrix = matrix.toarray() if issparse(matrix) else matrix
    return CheckedTable(matrix, as_source(matrix))
