"""The user's y: as it is written, and as classes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np

from nearbayes.cells.spellings import as_written, is_missing
from nearbayes.cells.values import NO_TAGS, ClassMatcher, value_key
from nearbayes.errors import InputError
from nearbayes.features.hashing import hash_names
from nearbayes.features.labels import encode_labels, grow_classes
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

_LISTS = list, tuple, set, frozenset, np.ndarray
NO_ROWS = "There are no labelled rows to add. Give at least one."


@dataclass(frozen=True)
class RowLabels:
    """The class of each row that has a label."""

    classes: np.ndarray  # the labels that occur, sorted
    labels: np.ndarray  # indices into `classes`
    rows: np.ndarray  # indices into X
    n_given: int  # the rows of X, with a label or not
    merged: str  # an example of two spellings that became one class


class Labels(Stored, ABC):
    """What is predicted of some rows: one class of each, or several tags."""

    @classmethod
    @abstractmethod
    def of(cls, y: Any) -> "Labels": ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Labels":
        """Those of these rows, with no trace of the other rows' labels."""

    @abstractmethod
    def followed_by(self, y: Any) -> "Labels":
        """These labels, and then those of more rows."""

    @property
    @abstractmethod
    def hashes(self) -> np.ndarray:
        """One for each row, which is 0 if the row has no label."""

    @property
    @abstractmethod
    def as_classes(self) -> RowLabels:
        """One class for each labelled row, by which columns are judged and folds are drawn."""


@dataclass(frozen=True, eq=False)
class ClassLabels(Labels, tag="class_labels"):
    written: np.ndarray  # every spelling that occurs, sorted
    codes: np.ndarray  # each row's index among those, or -1

    @classmethod
    def of(cls, y: Any) -> Self:
        return cls(*_distinct_labels(y))

    def __len__(self) -> int:
        return len(self.codes)

    def tolist(self) -> list[Any]:
        return np.append(self.written.astype(object), [None])[self.codes].tolist()

    def take(self, rows: np.ndarray) -> Self:
        codes = self.codes[rows]
        present = np.unique(codes[codes >= 0])
        return type(self)(
            self.written[present], np.where(codes < 0, -1, present.searchsorted(codes))
        )

    def followed_by(self, y: Any) -> Self:
        new = ClassLabels.of(y)
        meant = ClassLabels(new.written, np.arange(len(new.written))).read(self.as_classes.classes)
        codes = np.full(len(new.written) + 1, -1)
        if not len(meant.rows):
            return type(self)(self.written, np.append(self.codes, codes[new.codes]))
        pairs = zip(new.written[meant.rows], meant.classes[meant.labels], strict=True)
        spellings = np.array([respelt(own, known) for own, known in pairs])
        spellings, indices = np.unique(spellings, return_inverse=True)
        written, old_codes, new_codes = grow_classes(self.written, spellings)
        codes[meant.rows] = new_codes[indices]
        return type(self)(
            written, np.append(np.append(old_codes, -1)[self.codes], codes[new.codes])
        )

    @cached_property
    def hashes(self) -> np.ndarray:
        hashes, found = np.zeros(len(self), np.uint64), self.as_classes
        hashes[found.rows] = hash_names(found.classes.tolist())[found.labels]
        return hashes

    @cached_property
    def as_classes(self) -> RowLabels:
        return self.read()

    def read(self, known: np.ndarray | None = None) -> RowLabels:
        """Skip the empty labels, and give all spellings of a label one class.

        `known` are a model's classes. A label that means one of them gets its spelling and type.
        """
        written, codes = self.written, self.codes
        filled = np.flatnonzero(codes >= 0)
        if known is None and written.dtype.kind not in "OUT":
            return RowLabels(written, codes[filled].astype(np.int64), filled, len(codes), "")
        spellings = list(map(as_written, written))
        counts = np.bincount(codes[filled], minlength=len(written)).tolist()
        matcher = ClassMatcher(() if known is None else known)
        matches = matcher.match(dict(zip(spellings, counts, strict=True)))
        if known is None:
            # A class is one of the user's own labels, so that predictions compare equal to y.
            given = dict(zip(spellings, written, strict=True))
            own = {label: given.get(label, given[spelling]) for spelling, label in matches.items()}
            matches = {spelling: own[label] for spelling, label in matches.items()}
        classes = sorted(set(matches.values()))
        indices = {label: index for index, label in enumerate(classes)}
        labels = np.array([*(indices.get(matches.get(s), -1) for s in spellings), -1])[codes]
        rows = np.flatnonzero(labels >= 0)
        like = written if known is None else known
        dtype = like.dtype if like.dtype.kind in "OTMm" or not classes else None
        return RowLabels(np.array(classes, dtype), labels[rows], rows, len(codes), matcher.merged)

    def _loaded(self) -> None:
        shaped = self.written.ndim == self.codes.ndim == 1 and self.codes.dtype.kind == "i"
        require(shaped and -1 <= self.codes.min() <= self.codes.max() < len(self.written), "labels")


def read_labels(y: Any, known: np.ndarray | None = None) -> RowLabels:
    return ClassLabels.of(y).read(known)


def respelt(own: Any, known: Any) -> Any:
    """A label or a category as it is held, given the known one that it means.

    A fit merges "Spam" with "spam" by itself, so those keep their spelling. It would not merge 7
    with "007", which a program has converted.
    """
    are_words = isinstance(own, str) and isinstance(known, str)
    return own if are_words and value_key(own) == value_key(known) else known


def check_label_count(n_rows: int, n_labels: int) -> None:
    if n_rows != n_labels:
        raise InputError(
            "Found input variables with inconsistent numbers of samples: "
            f"[{n_rows}, {n_labels}]. Give one label per row."
        )


def _distinct_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels as they were given, and each row's index among them; -1 if missing."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) > 1 and shape[1] != 1:
        raise InputError(f"y has shape {shape}, which is several labels a row. {NO_TAGS}")
    # NumPy would turn a list that mixes strings with NaN or numbers into strings.
    if not isinstance(y, list | tuple) or len(set(map(type, y))) <= 1:
        try:
            return encode_labels(y, warn=False, whole=False)
        except InputError:
            if not hasattr(y, "__len__") or isinstance(y, str):
                raise
    cells = y if isinstance(y, list | tuple) else np.asarray(y).ravel().tolist()
    if any(issubclass(kind, _LISTS) for kind in set(map(type, cells))):
        first = next(cell for cell in cells if isinstance(cell, _LISTS))
        raise InputError(f"The label {first!r:.60} is a list. {NO_TAGS}")
    try:
        filled = [cell for cell in dict.fromkeys(cells) if not is_missing(cell) and cell != ""]
    except TypeError as error:
        raise InputError("Unknown label type: give one string or number per row.") from error
    are_numbers = all(isinstance(cell, int | float | np.number | np.bool_) for cell in filled)
    labels = filled if are_numbers else list(map(as_written, filled))
    classes, codes = encode_labels(labels, warn=False, whole=False)
    code_of = dict(zip(filled, codes.tolist(), strict=True))
    return classes, np.fromiter(map(code_of.get, cells, repeat(-1)), np.int64, len(cells))
