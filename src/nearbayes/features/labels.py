"""Labels and group names as indices into a list of the distinct ones."""

import warnings
from typing import Any

import numpy as np

from nearbayes.cells.spellings import as_written, key_of
from nearbayes.errors import InputError
from nearbayes.features.inputs import as_input_error
from nearbayes.features.string_codes import factorize_strings


def encode_labels(
    y: Any, count: int | None = None, *, warn: bool = True, whole: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's index among them as int64, by scikit-learn's rules.

    `count` is the number of rows in X. With `whole`, labels with a fraction are refused.

    >>> encode_labels(["spam", "ham", "spam"])
    (array(['ham', 'spam'], dtype='<U4'), array([1, 0, 1]))
    """
    if y is None:
        raise InputError("This classifier requires y to be passed, but the target y is None.")
    if type(y) is list and y and type(y[0]) is str:
        classes, codes = _encode_objects(y, whole)
        classes = classes.astype(str)
    else:
        classes, codes = _encode_array(_one_dimensional(y), whole)
    if count is not None and len(codes) != count:
        raise InputError(
            f"Found input variables with inconsistent numbers of samples: [{count}, {len(codes)}]. "
            "Give one label per row."
        )
    if warn and len(classes) > max(len(codes) / 2, 20):
        warnings.warn(
            "The number of unique classes is greater than 50% of the number of samples. "
            "`y` could represent a regression problem, not a classification problem.",
            stacklevel=3,
        )
    return classes, codes


def _one_dimensional(y: Any) -> np.ndarray:
    with as_input_error():
        labels = np.asarray(y)
        if labels.ndim == 1:
            return labels
        from sklearn.utils import column_or_1d

        return column_or_1d(y, warn=True)


def _encode_array(labels: np.ndarray, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    kind = labels.dtype.kind
    if kind == "U" and len(labels) > 2000 and (factorized := factorize_strings(labels)):
        classes, ranks = np.unique(labels[factorized[0]], return_inverse=True)
        return classes, ranks.take(factorized[1])
    if kind in "OUT":
        classes, codes = _encode_objects(labels.tolist(), whole)
        return classes.astype(labels.dtype), codes
    if kind == "c":
        raise InputError("Complex data not supported as labels.")
    if len(labels) and (kind in "biu" or (kind == "f" and _check_floats(labels, whole))):
        low, high = int(labels.min()), int(labels.max())
        if high - low < 4 * len(labels) + 1024 and max(high, -low) < 2**62:
            codes = np.subtract(labels, low, dtype=np.int64, casting="unsafe")
            seen = np.zeros(high - low + 1, dtype=bool)
            seen[codes] = True
            classes = (seen.nonzero()[0] + low).astype(labels.dtype)
            return classes, codes if len(classes) == len(seen) else (seen.cumsum() - 1)[codes]
    return np.unique(labels, return_inverse=True)


def _check_floats(labels: np.ndarray, whole: bool) -> bool:
    """Whether they are all whole numbers."""
    if not (finite := np.isfinite(labels)).all():
        what = "NaN" if np.isnan(labels[finite.argmin()]) else "infinity"
        raise InputError(f"Input y contains {what} at row {finite.argmin()}. Drop or label it.")
    if (fractions := (labels != np.rint(labels)).any()) and whole:
        raise InputError("Unknown label type: continuous. Labels are strings or whole numbers.")
    return not fractions


def _encode_objects(labels: list[Any], whole: bool) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct = set(labels)
    except TypeError as error:
        raise InputError("Unknown label type: give one string or number per row.") from error
    if not all(isinstance(label, str) for label in distinct):
        numeric = (int, float, np.number, np.bool_)
        odd = [not isinstance(label, numeric) for label in labels]
        if any(odd):
            row = next(row for row, label in enumerate(labels) if not isinstance(label, str))
            raise InputError(
                f"Unknown label type: y has {labels[row]!r} at row {row}. Labels are all strings "
                "or all whole numbers, and none is missing."
            )
        _check_floats(np.array(list(distinct), dtype=float), whole)
    indices = {label: index for index, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(indices.__getitem__, labels), np.int64, len(labels))
    return np.array(list(indices), dtype=object), codes


def grow_classes(known: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted union of two sorted sets of classes, and the indices of each set in it."""
    if len(known) and len(new) and isinstance(known[0], str) != isinstance(new[0], str):
        raise InputError(
            f"Labels such as {new[0]} cannot join classes such as {known[0]}: one set is strings "
            "and the other is numbers. Convert one of them."
        )
    classes = np.union1d(known, new)
    if len(classes) == len(known):
        classes = known
    return classes, np.searchsorted(classes, known), np.searchsorted(classes, new)


def label_codes(classes: np.ndarray, y: Any, count: int | None = None) -> np.ndarray:
    """Each label's index in `classes`, which must hold them all."""
    seen, codes = encode_labels(y, count, warn=False, whole=False)
    union, _, indices = grow_classes(classes, seen)
    if len(union) > len(classes):
        raise InputError(
            f"The labels {np.setdiff1d(seen, classes)} are not among the fitted classes. "
            "Pass the rows and labels that the model was fitted on."
        )
    return indices[codes]


def group_codes(groups: Any, count: int) -> Any:
    """Each row's group as an int64 code from 0, or None if there are no groups.

    Type, spaces and case are ignored. A row whose group is blank is a group of its own.

    >>> group_codes([7, "7", 7.0, "Ann ", "ann"], 5)
    array([0, 0, 0, 1, 1])
    """
    if groups is None:
        return None
    names = _one_per_row(groups, count)
    if names.dtype.kind in "biu" or (names.dtype.kind == "f" and not np.isnan(names).any()):
        return np.unique(names, return_inverse=True)[1]
    cells = names.tolist()
    keys = {cell: key_of(as_written(cell)) for cell in set(cells)}
    indices: dict[str, int] = {}
    distinct = (keys[cell] or f" {row}" for row, cell in enumerate(cells))  # no key has a margin
    return np.array([indices.setdefault(key, len(indices)) for key in distinct], np.int64)


def _one_per_row(groups: Any, count: int) -> np.ndarray:
    names = np.asarray(groups)
    if names.shape != (count,):
        raise InputError(f"groups has shape {names.shape}. Give one group per row.")
    # NumPy would write a NaN among strings as "nan".
    return np.array(groups, object) if names.dtype.kind == "U" else names
