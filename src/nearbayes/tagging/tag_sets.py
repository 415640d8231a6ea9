"""The user's y as a sparse matrix of rows by tags, and predictions back in the form of y."""

from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.rows.labels import ClassLabels, Labels, RowLabels
from nearbayes.cells.spellings import is_missing, listed
from nearbayes.errors import InputError
from nearbayes.features.hashing import combined, hash_names
from nearbayes.io.limits import MAX_CLASSES
from nearbayes.io.tag_lists import are_indicators
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require

_STRATA = 20
MATRIX_FORMS = "dense", "csr_array", "csr_matrix"
FORMS = "list", "objects", *MATRIX_FORMS


@dataclass(frozen=True, eq=False)
class TagSets(Labels, tag="tag_sets"):
    """The tags of some rows."""

    tags: np.ndarray
    matrix: Any  # canonical CSR of (rows, tags), all ones
    form: str  # one of FORMS
    merged: str = ""  # an example of two spellings that became one tag
    # If the tags were given by name: all the rows' tags as they were written, and each one's row.
    written: ClassLabels | None = None
    owners: np.ndarray | None = None

    @classmethod
    def of(cls, y: Any) -> "TagSets":
        return read_tags(y)

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: np.ndarray) -> "TagSets":
        """Some rows, with a column for each tag still."""
        return TagSets(self.tags, self.matrix[rows], self.form)

    def take(self, rows: np.ndarray) -> "TagSets":
        if self.written is None:
            return self[rows]
        cells = np.arange(len(self.written))
        by_row = sparse.csr_array((cells + 1, (self.owners, cells)), (len(self), len(cells)))
        owners, taken = by_row[rows].nonzero()
        return _from_names(self.written.take(taken), owners, len(rows), self.form)

    def followed_by(self, y: Any) -> "TagSets":
        new = read_tags(y, self)
        if self.written is None or self.owners is None:
            parts = self.matrix.data, self.matrix.indices, self.matrix.indptr
            old = sparse.csr_array(parts, (len(self), len(new.tags)))
            return TagSets(new.tags, sparse.vstack([old, new.matrix], format="csr"), self.form)
        owners, columns = new.matrix.nonzero()
        names = new.tags[columns].tolist()
        if new.written is not None and new.owners is not None:
            owners, names = new.owners, new.written.tolist()
        owners = np.append(self.owners, len(self) + owners)
        return _from_names(self.written.followed_by(names), owners, len(self) + len(new), self.form)

    @cached_property
    def hashes(self) -> np.ndarray:
        """Whatever the order of the tags. Having no tag is a label too, so none is 0."""
        return self._sums | np.uint64(1)

    def with_rows(self, row_hashes: np.ndarray) -> np.ndarray:
        """Hashes of the rows with their tags."""
        return combined(row_hashes, self._sums)

    @cached_property
    def as_classes(self) -> RowLabels:
        """Each row's rarest among the commonest tags."""
        counts = np.bincount(self.matrix.indices, minlength=len(self.tags))
        ranks = np.argsort(np.argsort(-counts, kind="stable")) + 1
        strata, rows = np.zeros(len(self), np.int64), np.arange(len(self))
        owners = rows.repeat(np.diff(self.matrix.indptr))
        np.maximum.at(strata, owners, (ranks * (ranks < _STRATA))[self.matrix.indices])
        present, labels = np.unique(strata, return_inverse=True)
        return RowLabels(np.arange(len(present)), labels, rows, len(self), self.merged)

    @property
    def _sums(self) -> np.ndarray:
        names = hash_names(self.tags.tolist())[self.matrix.indices]
        return np.diff(np.append(np.uint64(0), names.cumsum())[self.matrix.indptr])

    def _loaded(self) -> None:
        require(self.matrix.shape[1:] == self.tags.shape and self.form in FORMS, "the rows' tags")
        if self.written is not None:
            require(self.owners is not None and self.owners.shape == (len(self.written),), "tags")


def read_tags(y: Any, known: TagSets | None = None) -> TagSets:
    """With `known`, its tags come first and keep their spellings; new ones follow."""
    if y is None or isinstance(y, str | dict) or not hasattr(y, "__len__"):
        raise InputError("y must be a list of tags for each row, or an indicator matrix.")
    if sparse.issparse(y):
        return _from_matrix(y, "csr_matrix" if sparse.isspmatrix(y) else "csr_array", known)
    if len(getattr(y, "shape", ())) == 2:
        table = np.asarray(y)
        if table.dtype.kind in "biufc" or not any(isinstance(cell, str) for cell in table.flat):
            return _from_matrix(y, "dense", known)
        y = table  # each row names its tags
    cells = list(y.to_list() if hasattr(y, "to_list") else y)
    if not any(map(_is_list, cells)) and not all(map(is_missing, cells)):
        raise InputError(
            f"y has one label a row, such as {cells[0]!r:.60}. Give a list of tags for each row, "
            "or use AutoClassifier."
        )
    rows = [list(c) if _is_list(c) else [] if is_missing(c) else [c] for c in cells]
    if (known is None or known.form in MATRIX_FORMS) and are_indicators(rows):
        return _from_matrix(np.array(rows), "dense", known)
    return _from_lists(rows, "list" if isinstance(y, list | tuple) else "objects", known)


def in_form(chosen: Any, tags: np.ndarray, form: str) -> Any:
    """A CSR matrix of (rows, tags) in one of FORMS."""
    if form in MATRIX_FORMS:
        chosen = chosen.astype(np.int64)
        return chosen.toarray() if form == "dense" else getattr(sparse, form)(chosen)
    names = tags[chosen.indices].tolist()
    lists = [names[start:stop] for start, stop in pairwise(chosen.indptr.tolist())]
    return lists if form == "list" else np.fromiter(lists, object, len(lists))


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def _from_matrix(y: Any, form: str, known: TagSets | None) -> TagSets:
    try:
        matrix = sparse.csr_array(y if sparse.issparse(y) else np.asarray(y, float), copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"An indicator matrix holds only 0 and 1 ({error}).") from error
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if len(odd := matrix.data[matrix.data != 1]):
        raise InputError(f"An indicator matrix holds only 0 and 1, but y has {odd[0]:g}.")
    matrix, names = matrix.astype(np.float32), list(getattr(y, "columns", ()))
    tags = np.array(names) if names else np.arange(matrix.shape[1])
    if known is None:
        return TagSets(tags, matrix, form)
    if len(tags) != len(known.tags):
        raise InputError(f"y has {len(tags):,} columns, but there are {len(known.tags):,} tags.")
    if names and known.tags.dtype.kind in "OU":
        if absent := [str(tag) for tag in known.tags if tag not in names]:
            raise InputError(f"y has no column for the tags {listed(absent)}.")
        matrix = matrix[:, list(map(names.index, known.tags))].sorted_indices()
    return TagSets(known.tags, matrix, form)


def _from_lists(rows: list[list[Any]], form: str, known: TagSets | None) -> TagSets:
    cells = list(chain.from_iterable(rows))
    if any(map(_is_list, cells)):
        raise InputError("A tag is itself a list. Give one flat list of tags for each row.")
    owners = np.arange(len(rows)).repeat(list(map(len, rows)))
    return _from_names(ClassLabels.of(cells), owners, len(rows), form, known)


def _from_names(
    written: ClassLabels, owners: np.ndarray, n_rows: int, form: str, known: TagSets | None = None
) -> TagSets:
    found = written.read(None if known is None else known.tags)
    tags, columns = found.classes, found.labels
    if known is not None:
        tags, indices = _with_new_tags(known.tags, found.classes)
        columns = indices[columns]
    if len(tags) > MAX_CLASSES:
        raise InputError(f"There are {len(tags):,} tags, and the limit is {MAX_CLASSES:,}.")
    ones = np.ones(len(columns), np.float32)
    matrix = sparse.csr_array((ones, (owners[found.rows], columns)), (n_rows, len(tags)))
    matrix.data[:] = 1  # a row may name a tag twice
    return TagSets(tags, matrix, form, found.merged, written, owners)


def _with_new_tags(known: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the tags, and the index of each found one. A word among numbers makes words of all."""
    tags = known.tolist()
    if found.dtype.kind in "OU":
        tags = list(map(str, tags)) if any(isinstance(tag, str) for tag in found) else tags
    index = {tag: at for at, tag in enumerate(tags)}
    indices = np.array([index.setdefault(tag, len(index)) for tag in found.tolist()], int)
    return known if len(index) == len(known) else np.array(list(index)), indices
