"""The cells of a model's rows, held so that a fit on them equals a fit on the user's own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from nearbayes.cells.dates import SECONDS_A_DAY
from nearbayes.cells.spellings import MISSING, NO_NUMBER, as_written, key_of
from nearbayes.cells.values import value_key
from nearbayes.features.columns import Column, parsing
from nearbayes.features.columns.cells import ArrayCells, CellError, Cells
from nearbayes.features.columns.column import UNUSED, UNVARYING
from nearbayes.features.columns.source import Source
from nearbayes.features.hashing import hash_names, mix_bits, mix_numbers, mix_texts
from nearbayes.features.matrices import stack
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require


class CodedCells(Cells):
    """Spellings, and each cell's index among them. A spelling may be unused or listed twice."""

    __slots__ = ("spellings",)

    def __init__(self, spellings: Sequence[str], codes: np.ndarray) -> None:
        super().__init__(codes)
        self.spellings = spellings

    def objects(self) -> Sequence[Any]:
        return np.array(self.spellings, object)[self.data].tolist()

    def _take(self, rows: np.ndarray) -> Cells:
        return CodedCells(self.spellings, self.data[rows])

    def types(self) -> set[type]:
        return {str}

    def _factorize(self) -> tuple[list[str], np.ndarray]:
        used = np.bincount(self.data, minlength=len(self.spellings)) > 0
        spellings, indices = Cells(list(compress(self.spellings, used))).distinct()
        return spellings, indices[used.cumsum()[self.data] - 1]


@dataclass(frozen=True, eq=False)
class HeldCells(Stored, tag="held_cells"):
    """Numbers and dates are held parsed, since the next file may write them in another way.

    Words are held as they were written. So whatever a fit derives from all of a column, such as
    its categories, follows the rows that are left.
    """

    # How each column is parsed. A column that is left out for good has no cells here. One that is
    # only empty or constant has, and gets its kind once it varies.
    columns: tuple[Column, ...]
    named: bool
    numbers: np.ndarray  # (rows, the columns of numbers and of dates); dates are days since 1970
    # By column: a category's cells, those of a column that has no kind yet, and stray words.
    spellings: dict[str, list[str]]
    codes: np.ndarray  # (rows, those columns)
    texts: dict[str, list[str]]
    vectors: dict[str, Any]

    @classmethod
    def of(
        cls,
        columns: Iterable[Column],
        cells: Mapping[str, Cells],
        source: Source,
        parsed: Mapping[str, Any] | None = None,
        numbers: np.ndarray | None = None,
    ) -> Self:
        """Hold the `cells` of a source. Some may be `parsed` already, or all of the `numbers`."""
        columns, parsed = tuple(columns), dict(parsed or {})
        words: dict[str, Cells] = {}
        for column in (column for column in columns if column.name in cells):
            name = column.name
            try:
                if column.kind == "category" or column.reason in UNVARYING:
                    cells[name].distinct()
                    words[name] = cells[name]
                elif name not in parsed:
                    parsed[name] = _parse(cells[name], column, source)
            except CellError as error:
                raise source.error(name, error) from error
            if is_numeric(column) and (strays := _strays(cells[name], parsed[name])) is not None:
                words[name] = strays
        if numbers is None:
            arrays = [parsed[column.name] for column in columns if is_numeric(column)]
            numbers = np.column_stack(arrays) if arrays else np.empty((source.rows, 0))
        spellings = {name: one.distinct()[0] for name, one in words.items()}
        dtype = np.min_scalar_type(max(map(len, spellings.values()), default=0))
        codes = np.empty((source.rows, len(words)), dtype)
        for index, one in enumerate(words.values()):
            codes[:, index] = one.distinct()[1]
        texts = {one.name: parsed[one.name] for one in columns if one.kind == "text"}
        vectors = {one.name: parsed[one.name] for one in columns if one.kind == "vector"}
        return cls(columns, source.named, numbers, spellings, codes, texts, vectors)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def held(self) -> dict[str, Column]:
        """The columns that have cells."""
        return {c.name: c for c in self.columns if c.kind not in UNUSED or c.name in self.spellings}

    @property
    def settled(self) -> tuple[Column, ...]:
        """The columns whose kind is decided."""
        return tuple(c for c in self.columns if c.kind not in UNUSED or c.name not in self.held)

    def cells(self, name: str) -> Cells:
        """A column's cells, in types that need no decimal mark or order of day and month."""
        if (column := self.held.get(name)) is None:
            return blank_cells(len(self))
        if column.kind == "text":
            return Cells(self.texts[name])
        if column.kind == "vector":
            return ArrayCells(self.vectors[name])
        if column.kind == "category":
            return self._words(name)
        if not is_numeric(column):
            typed = list(map(_as_number, self.spellings[name]))
            return Cells([typed[code] for code in self._words(name).data.tolist()])
        numbers = self.numbers[:, self._number_indices[name]]
        if column.kind != "number":
            numbers = np.rint(numbers * SECONDS_A_DAY * 1e6).astype("M8[us]")
        if name not in self.spellings:
            return ArrayCells(numbers)
        pairs = zip(self._words(name).objects(), ArrayCells(numbers).objects(), strict=True)
        return Cells([stray or number for stray, number in pairs])

    def hashes(self, names: Collection[str]) -> np.ndarray:
        """Of each row's cells in these columns, however a file spells them."""
        hashes = np.zeros(len(self), np.uint64)
        for name in sorted(names):
            if name in self.texts:
                mix_texts(list(map(_with_line_feeds, self.texts[name])), hashes)
            elif name in self.vectors:
                mix_numbers(self.vectors[name], hashes)
            elif name not in self._number_indices:
                keys = ["" if key_of(s) in MISSING else value_key(s) for s in self.spellings[name]]
                mix_bits(hash_names(keys)[self._words(name).data, None], hashes)
        numeric = [self._number_indices[n] for n in sorted(names) if n in self._number_indices]
        mix_numbers(self.numbers.take(numeric, axis=1), hashes)
        return hashes

    def _words(self, name: str) -> CodedCells:
        codes = self.codes[:, self._word_indices[name]].astype(np.intp)
        return CodedCells(self.spellings[name], codes)

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.spellings)}

    @cached_property
    def _number_indices(self) -> dict[str, int]:
        return {one.name: index for index, one in enumerate(filter(is_numeric, self.columns))}

    def _loaded(self) -> None:
        rows, by_kind = len(self), {column.name: column.kind for column in self.columns}
        require(self.numbers.shape == (rows, len(self._number_indices)), "stored numbers")
        require(self.numbers.dtype == np.float64 and self.codes.dtype.kind == "u", "stored cells")
        require(self.codes.shape == (rows, len(self.spellings)), "stored categories")
        require((self.codes < list(map(len, self.spellings.values()))).all(), "stored categories")
        for kind, held in ("text", self.texts), ("vector", self.vectors):
            require(held.keys() == {n for n in by_kind if by_kind[n] == kind}, f"stored {kind}s")
        require(all(n in self.spellings for n in by_kind if by_kind[n] == "category"), "categories")
        require(all(len(texts) == rows for texts in self.texts.values()), "stored texts")
        for name, matrix in self.vectors.items():
            floats = matrix.dtype in (np.float32, np.float64)
            require(floats and matrix.shape == (rows, self.held[name].width), "stored vectors")


def blank_cells(count: int) -> Cells:
    return CodedCells([""], np.zeros(count, np.intp))


def join_cells(first: Cells, second: Cells) -> Cells:
    if isinstance(first, CodedCells) and isinstance(second, CodedCells):
        codes = np.append(first.data, second.data + len(first.spellings))
        return CodedCells([*first.spellings, *second.spellings], codes)
    if isinstance(first, ArrayCells) and first.dtype_kind == second.dtype_kind:
        return ArrayCells(stack([first.data, second.data]))
    return Cells([*first.objects(), *second.objects()])


def is_numeric(column: Column) -> bool:
    return column.kind.startswith(("number", "date"))


def _parse(cells: Cells, column: Column, source: Source) -> Any:
    if column.kind == "text":
        return parsing.read_texts(cells, column)
    if column.kind == "vector":
        return parsing.read_vectors(cells, column)
    return parsing.read_numbers(cells, replace(column, values=[]), source, strict=False)


def _strays(cells: Cells, numbers: np.ndarray) -> Cells | None:
    """The cells that are neither numbers nor blank, with "" for the others. None if all are."""
    if cells.dtype_kind != "O" or not len(rows := np.flatnonzero(np.isnan(numbers))):
        return None
    spellings, indices = cells.take(rows).distinct()
    words = ["" if key_of(spelling) in NO_NUMBER else spelling for spelling in spellings]
    codes = np.zeros(len(cells), np.intp)
    codes[rows] = indices + 1
    return CodedCells(["", *words], codes) if any(words) else None


def _as_number(spelling: str) -> str | float:
    """The number that is written so, if one is. No decimal mark applies to it then."""
    with suppress(ValueError):
        if as_written(float(spelling)) == spelling:
            return float(spelling)
    return spelling


def _with_line_feeds(text: str) -> str:
    return text.strip().replace("\r\n", "\n").replace("\r", "\n")
