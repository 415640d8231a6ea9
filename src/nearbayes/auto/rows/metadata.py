"""What is known of each row beside its cells and its label."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.ids import read_groups, read_ids
from nearbayes.errors import InputError
from nearbayes.features.columns.source import Source
from nearbayes.features.inputs import check_weights
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

_BLANKS = {"groups": 0, "ids": "", "picked": False, "times": np.nan, "checksums": 0}


@dataclass(frozen=True, eq=False)
class RowMetadata(Stored, tag="row_metadata"):
    """Each array has one item for each row."""

    numbers: np.ndarray  # as the user knows the rows, from 1
    weights: np.ndarray
    groups: np.ndarray | None = None  # as `read_groups` gives them
    ids: np.ndarray | None = None  # strings; "" if a row has none
    picked: np.ndarray | None = None  # a mask of the rows that were chosen for being hard
    times: np.ndarray | None = None  # if they are no column of the rows
    checksums: np.ndarray | None = None  # as `read_checksums` gives them
    id_column: str | None = None
    last_number: int = 0  # the highest so far, since a forgotten row's is never used again

    @classmethod
    def of(
        cls,
        source: Source,
        sample_weight: Any = None,
        groups: Any = None,
        ids: Any = None,
        picked: Any = None,
    ) -> Self:
        """From the arguments of `fit`."""
        count, weights = source.rows, check_weights(sample_weight, source.rows)
        numbers = np.arange(1, count + 1) if source.row_numbers is None else source.row_numbers
        id_column, ids = (None, None) if ids is None else read_ids(source, ids)
        return cls(
            numbers=numbers,
            weights=np.ones(count) if weights is None else weights,
            groups=None if groups is None else read_groups(groups, count),
            ids=ids,
            picked=_read_picked(picked, count),
            id_column=id_column,
            last_number=int(numbers.max(initial=0)),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def names(self) -> np.ndarray:
        """Each row's id or, if it has none, its number. Beside ids that reads "row 7"."""
        if self.ids is None:
            return self.numbers
        names, blank = self.ids.copy(), self.ids == ""
        names[blank] = [f"row {number}" for number in self.numbers[blank].tolist()]
        return names

    def take(self, rows: np.ndarray) -> Self:
        taken: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
        return replace(self, **taken)

    def followed_by(self, new: Self) -> Self:
        """The new rows are numbered on. An array that only one side has is blank on the other."""
        new = replace(new, numbers=new.numbers + self.last_number)
        joined: dict[str, Any] = {}
        for name, like in (self._arrays() | new._arrays()).items():
            joined[name] = np.concatenate([one._filled(name, like) for one in (self, new)])
        return replace(
            self,
            id_column=self.id_column or new.id_column,
            last_number=self.last_number + new.last_number,
            **joined,
        )

    def _filled(self, name: str, like: np.ndarray) -> np.ndarray:
        if (array := getattr(self, name)) is not None:
            return array
        return np.full((len(self), *like.shape[1:]), _BLANKS[name], like.dtype)

    def _arrays(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def _loaded(self) -> None:
        for name, array in self._arrays().items():
            require(array.shape == ((len(self), 2) if name == "groups" else (len(self),)), name)
        require(self.numbers.dtype.kind in "iu" and self.weights.min() >= 0, "the rows' weights")
        require(self.picked is None or self.picked.dtype == bool, "the picked rows")
        require(self.ids is None or set(map(type, self.ids)) == {str}, "the ids")


def _read_picked(picked: Any, count: int) -> np.ndarray | None:
    mask = np.asarray(False if picked is None else picked)
    if mask.dtype != bool or mask.shape not in ((), (count,)):
        raise InputError(
            f"picked is {picked!r:.60}. Give True or False, for all the rows or for each."
        )
    return np.full(count, mask) if mask.any() else None
