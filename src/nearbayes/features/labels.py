"""Labels and group names as places in a sorted list."""

import warnings
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.inputs import as_input_error
from nearbayes.features.string_codes import number_strings


def encode_labels(
    y: Any, count: int | None = None, *, warn: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them as int64. `count` is the rows of X.

    >>> encode_labels(["spam", "ham", "spam"])
    (array(['ham', 'spam'], dtype='<U4'), array([1, 0, 1]))
    """
    if y is None:
        raise InputError("This classifier requires y to be passed, but the target y is None.")
    if type(y) is list and y and type(y[0]) is str:
        classes, codes = _encode_objects(y)
        classes = classes.astype(str)
    else:
        classes, codes = _encode_array(_one_dimensional(y))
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


def _encode_array(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kind = labels.dtype.kind
    if kind == "U" and len(labels) > 2000 and (numbered := number_strings(labels)):
        classes, ranks = np.unique(labels[numbered[0]], return_inverse=True)
        return classes, ranks.take(numbered[1])
    if kind in "OUT":
        classes, codes = _encode_objects(labels.tolist())
        return classes.astype(labels.dtype), codes
    if kind == "c":
        raise InputError("Complex data not supported as labels.")
    if kind == "f":
        _check_whole(labels)
    if kind in "biuf" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < 4 * len(labels) + 1024 and max(high, -low) < 2**62:
            codes = np.subtract(labels, low, dtype=np.int64, casting="unsafe")
            seen = np.zeros(high - low + 1, dtype=bool)
            seen[codes] = True
            classes = (seen.nonzero()[0] + low).astype(labels.dtype)
            return classes, codes if len(classes) == len(seen) else (seen.cumsum() - 1)[codes]
    return np.unique(labels, return_inverse=True)


def _check_whole(labels: np.ndarray) -> None:
    if not (finite := np.isfinite(labels)).all():
        what = "NaN" if np.isnan(labels[finite.argmin()]) else "infinity"
        raise InputError(f"Input y contains {what} at row {finite.argmin()}. Drop or label it.")
    if (labels != np.rint(labels)).any():
        raise InputError("Unknown label type: continuous. Labels are strings or whole numbers.")


def _encode_objects(labels: list[Any]) -> tuple[np.ndarray, np.ndarray]:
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
        _check_whole(np.array(list(distinct), dtype=float))
    places = {label: place for place, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(places.__getitem__, labels), np.int64, len(labels))
    return np.array(list(places), dtype=object), codes


def grow_classes(known: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted union of two sorted sets of classes, and the places of each set in it."""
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
    """Each label's place in `classes`, which must hold them all."""
    seen, codes = encode_labels(y, count, warn=False)
    union, _, places = grow_classes(classes, seen)
    if len(union) > len(classes):
        raise InputError(
            f"The labels {np.setdiff1d(seen, classes)} are not among the fitted classes. "
            "Pass the rows and labels that the model was fitted on."
        )
    return places[codes]


def group_codes(groups: Any, count: int) -> Any:
    """Any group names as int64 codes from 0, or None if there are no groups."""
    if groups is None:
        return None
    names = np.asarray(groups)
    if names.shape != (count,):
        raise InputError(f"groups has shape {names.shape}. Give one group per row.")
    if names.dtype.kind in "OUT":
        places: dict[Any, int] = {}
        return np.array([places.setdefault(name, len(places)) for name in names.tolist()])
    return np.unique(names, return_inverse=True)[1]
