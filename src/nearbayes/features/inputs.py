"""Checks of the matrices and weights that estimators receive.

Plain arrays, lists, CSR matrices and numeric frames take a path that costs microseconds. Anything
unusual, and so nearly every error, goes to scikit-learn, whose messages its users know.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from nearbayes.errors import InputError
from nearbayes.features.matrices import canonical, values_of

FLOATS = (np.float64, np.float32)
_CSR = (csr_array, csr_matrix)


@contextmanager
def as_input_error() -> Iterator[None]:
    """Raise a library's ValueError as an InputError."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from error


def require_fitted(estimator: Any, attribute: str = "classes_") -> None:
    """Raise scikit-learn's NotFittedError, importing scikit-learn only then."""
    if attribute not in estimator.__dict__:
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(estimator, attribute)


def check_rows(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    sparse: bool = True,
    dtypes: Sequence[type] | None = FLOATS,
    values: Literal["finite", "allow-nan", "unchecked"] = "allow-nan",
    any_order: bool = False,
) -> Any:
    """X as a C-ordered array, or as CSR with sorted and distinct indices. X is never written to.

    `reset` records the width and the column names on the estimator; otherwise they must match.
    A dtype outside `dtypes` becomes the first of them; None keeps any numeric dtype and layout.
    "unchecked" saves a pass over the values for a caller whose kernel reads them anyway, and
    `any_order` saves sorting a sparse row's indices for a caller that only sums over them.
    """
    rows = _plain_rows(estimator, X, reset, sparse)
    if rows is None:
        from sklearn.utils import check_array
        from sklearn.utils.validation import validate_data

        with as_input_error():
            rows = validate_data(
                estimator,
                X,
                reset=reset,
                accept_sparse="csr" if sparse else False,
                ensure_all_finite=False,
            )
        if rows.dtype.kind not in "biuf":
            with as_input_error():
                rows = check_array(rows, accept_sparse="csr", dtype=float, ensure_all_finite=False)
    dense = isinstance(rows, np.ndarray)
    if not any_order:
        rows = canonical(rows)
    if dtypes is not None:
        dtype = rows.dtype if rows.dtype in dtypes else dtypes[0]
        rows = np.ascontiguousarray(rows, dtype) if dense else rows.astype(dtype, copy=False)
    if values != "unchecked":
        check_finite(rows, allow_nan=values == "allow-nan")
    return rows


def _plain_rows(estimator: Any, X: Any, reset: bool, sparse: bool) -> Any:
    """X as a numeric matrix if nothing about it calls for an error or a warning, else None."""
    names = None
    if type(X) is np.ndarray or (sparse and type(X) in _CSR):
        rows = X
    elif type(X) is list:
        try:
            rows = _from_lists(X)
        except (ValueError, struct.error):
            return None
    elif type(X).__name__ == "DataFrame" and type(X).__module__.startswith(("pandas", "polars")):
        names = X.columns if isinstance(X.columns, list) else X.columns.tolist()
        kinds = set(map(type, names))
        if kinds not in ({str}, {int}) or len(set(names)) < len(names):
            return None
        rows, names = X.to_numpy(), names if kinds == {str} else None
    else:
        return None
    if rows.ndim != 2 or 0 in rows.shape or rows.dtype.kind not in "biuf":
        return None
    if reset:
        _record_columns(estimator, rows.shape[1], names)
        return rows
    state = estimator.__dict__
    known = state.get("feature_names_in_")
    same_names = names == (None if known is None else known.tolist())
    return rows if same_names and rows.shape[1] == state.get("n_features_in_") else None


def _from_lists(X: list[Any]) -> np.ndarray:
    """`struct` reads rows of floats three times as fast as NumPy does."""
    if len(X) < 8 or not set(map(type, X)) <= {list, tuple} or float not in map(type, X[0]):
        return np.asarray(X)
    packed = bytearray().join(starmap(struct.Struct(f"{len(X[0])}d").pack, X))
    return np.frombuffer(packed).reshape(len(X), -1)


def check_names(estimator: Any, names: Sequence[str], *, named: bool, reset: bool) -> None:
    """Record or compare the columns of rows that are not a matrix. Unnamed ones go by position."""
    if reset:
        _record_columns(estimator, len(names), names if named else None)
        return
    known = estimator.__dict__.get("feature_names_in_")
    if named and known is not None and list(names) != known.tolist():
        raise InputError(
            "The feature names should match those that were passed during fit, in order: "
            f"{known.tolist()}, not {list(names)}."
        )
    if len(names) != estimator.n_features_in_:
        raise InputError(
            f"X has {len(names)} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _record_columns(estimator: Any, width: int, names: Sequence[str] | None) -> None:
    estimator.n_features_in_ = width
    estimator.__dict__.pop("feature_names_in_", None)
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def check_finite(rows: Any, *, allow_nan: bool) -> None:
    """Refuse infinities, and NaN unless it is allowed, naming the first one's row and column."""
    values = values_of(rows)
    if values.dtype.kind != "f":
        return
    flat = values.ravel("K")
    if abs(np.einsum("i->", flat)) < np.inf:  # one quick pass, with no array of flags
        return
    bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if bad.any():
        what = "NaN" if np.isnan(values[bad][0]) else "infinity"
        remedy = "Write NaN for a missing value" if allow_nan else "Fill it in or drop the row"
        raise InputError(f"X contains {what} at {locate_first(rows, bad)}. {remedy}.")


def locate_first(rows: Any, flags: np.ndarray) -> str:
    """Where the first flag is set. A sparse matrix has one flag per stored value."""
    first = int(flags.argmax())
    if isinstance(rows, np.ndarray):
        row, column = divmod(first, rows.shape[1])
    else:
        row, column = np.searchsorted(rows.indptr, first, "right") - 1, rows.indices[first]
    return f"row {row}, column {column}"


def check_weights(sample_weight: Any, count: int, *, allow_all_zero: bool = False) -> Any:
    """One finite, non-negative float64 per row, or None if there are no weights."""
    if sample_weight is None:
        return None
    with as_input_error():
        weights = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise InputError(f"sample_weight has shape {weights.shape}. Give one weight per row.")
    good = (weights >= 0) & (weights < np.inf)
    if not good.all():
        row = good.argmin()
        raise InputError(f"sample_weight is {weights[row]} at row {row}. Use finite weights >= 0.")
    if not allow_all_zero and not weights.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return weights


def row_numbers(rows: Any, count: int) -> np.ndarray:
    """Row numbers or a mask as int64 row numbers; None means every row."""
    try:
        return np.arange(count) if rows is None else np.arange(count)[rows].reshape(-1)
    except IndexError as error:
        raise InputError(f"rows must be row numbers below {count}: {error}") from error
