"""Every column's kind, from the user's wishes and the guesses."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.cells.spellings import find_name, listed, no_such_column
from nearbayes.errors import InputError
from nearbayes.features.columns.cells import ArrayCells, CellError, Cells, SparseCells
from nearbayes.features.columns.column import KINDS, UNUSED, UNVARYING, Column
from nearbayes.features.columns.fitting import fit_column, fit_number, with_strays
from nearbayes.features.columns.guessing import Guess, guess_kind, looks_like_embedding
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.columns.times import TimeColumns
from nearbayes.io.limits import MAX_COLUMNS
from nearbayes.io.review_columns import review_columns

_MANY_CELLS = 20_000_000
_MIN_FILLED = 0.001  # the share of so many cells that the rows must have


class Inference:
    """The columns of the training rows. The arguments are those of `Schema.infer`.

    `alternatives` has the other plausible kind of each column in doubt. A caller that has the
    labels can `choose` it. The `settled` columns keep the kind and unit that they were once given,
    though they are left out while they are empty or constant.
    """

    def __init__(
        self,
        X: Any,
        kinds: Any = None,
        use: Any = None,
        ignore: Any = None,
        settled: Iterable[Column] = (),
    ) -> None:
        self.settled = {column.name: column for column in settled}
        self.source = source = as_source(X).flattened()
        self.named = source.named
        self.columns: dict[str, Column] = {}
        self.alternatives: dict[str, str] = {}
        self.time: TimeColumns | None = None
        self.dates: dict[str, tuple[Column, np.ndarray]] = {}  # that were read as possible times
        self._notes: dict[str, str] = {}
        self._asked_kinds: dict[str, str] = {}
        _check_shape(source)
        for kind in [kinds] if isinstance(kinds, str) else (kinds or {}).values():
            if kind not in KINDS:
                raise InputError(f"{kind!r} is no kind of column. Choose from {listed(KINDS)}.")
        whole = source.matrix is not None and use is None and ignore is None
        guessed = whole and not (kinds or source.named) and looks_like_embedding(source.matrix)
        if guessed or (whole and kinds == "vector"):
            self.named, self._indices = False, {}
            self._settle("vector", Guess("vector"))
        else:
            _check_names(source)
            self._indices = {name: index for index, name in enumerate(source.names)}
            self._guess_columns(kinds, use, ignore)

    @property
    def is_one_vector(self) -> bool:
        """Whether the rows are a matrix that is read as one column."""
        return not self._indices

    def cells(self, name: str) -> Cells:
        if self.is_one_vector:
            return ArrayCells(self.source.matrix)
        return self.source.cells(self._indices[name])

    def choose(self, name: str) -> None:
        """Read the column as its alternative kind."""
        kind = self.alternatives.pop(name)
        self._settle(name, Guess("text", "identifier") if kind == "ignored" else Guess(kind))

    def asked_kind(self, name: str) -> str:
        """The kind that the user gave this column by name or that it is settled as, or ""."""
        if name in self.settled and self.settled[name].kind not in UNUSED:
            return self.settled[name].kind
        return self._asked_kinds.get(name, "")

    def set_time(self, time: TimeColumns) -> None:
        """Read the time column and the other dates only through the columns derived from them."""
        derived = tuple(column for column in time.derived if column.name not in self.columns)
        self.time = replace(time, derived=derived)
        for column in time.column, *time.dates:
            self._settle(column.name, Guess("date", "time" if column is time.column else "date"))
        if not derived and all(column.kind in UNUSED for column in self.columns.values()):
            raise InputError(f"{self.source.title} has nothing to learn from, beside the time.")

    @property
    def notes(self) -> list[str]:
        return [*filter(None, self._notes.values()), *left_out_notes(self.columns.values())]

    def _guess_columns(self, kinds: Any, use: Any, ignore: Any) -> None:
        source = self.source
        if isinstance(kinds, str):
            fixed = dict.fromkeys(source.names, kinds)
        else:
            fixed = dict(zip(resolve_names(kinds, source), (kinds or {}).values(), strict=True))
            self._asked_kinds = fixed
        asked, unwanted = set(resolve_names(use, source)), set(resolve_names(ignore, source))
        label = None if source.table is None else source.table.label
        unwanted.update(() if source.table is None else source.table.aside)
        for name in source.names:
            unused = ("label",) if name == label else ("ignored", "unwanted")
            self.columns[name] = Column(name, *unused)
        left_out = {name: one for name, one in self.settled.items() if one.kind in UNUSED}
        if source.named:
            found = review_columns(source.names, lambda index: source.cells(index).distinct()[0])
            kept = {label, *asked, *unwanted, *self._asked_kinds, *self.settled}
            left_out |= {
                name: Column(name, "ignored", "review") for name in found if name not in kept
            }
        self.columns |= left_out
        unwanted.update(left_out)
        features = [name for name in source.names if name != label and name not in unwanted]
        wanted = [name for name in features if not asked or name in asked]
        if not wanted:
            raise InputError(f"{source.title} has no column left to learn from, beside the label.")
        if source.matrix is None and source.table is None and source.named:
            _check_filled(source, [self.cells(name) for name in wanted])
        for alone in (len(wanted) == 1, True):  # a poor column beats none
            for name in wanted:
                guess = Guess(fixed[name]) if name in fixed else self._guess(name, alone)
                if (name in asked and not alone) or (alone and guess.reason != "empty"):
                    guess = _kept(guess)
                if name in self.settled and guess.reason not in UNVARYING:
                    guess = self._as_settled(self.settled[name], guess)
                self._settle(name, guess)
            if any(self.columns[name].kind != "ignored" for name in wanted):
                return
        raise InputError(f"{source.title} has nothing to learn from: {listed(wanted)} is empty.")

    def _guess(self, name: str, alone: bool) -> Guess:
        try:
            return guess_kind(name, self.cells(name), self.source, alone)
        except CellError as error:
            raise self.source.error(name, error) from error

    def _as_settled(self, column: Column, guess: Guess) -> Guess:
        """Only a category's values and the stray words among numbers follow the cells."""
        if column.reason:
            return Guess(column.kind, column.reason)
        if column.kind == "category":
            return Guess("category", note=guess.note if guess.kind == "category" else "")
        note = ""
        if column.kind == "number":
            strays = fit_number(column.name, self.cells(column.name), self.source)[1]
            column, note = with_strays(column, strays)
        return Guess(column.kind, note=note, column=column)

    def _settle(self, name: str, guess: Guess) -> None:
        try:
            self.columns[name], self._notes[name] = column_for(
                name, guess, self.cells(name), self.source
            )
        except CellError as error:
            raise self.source.error(name, error) from error
        self.alternatives.pop(name, None)
        if guess.alternative:
            self.alternatives[name] = guess.alternative


def column_for(name: str, guess: Guess, cells: Cells, source: Source) -> tuple[Column, str]:
    """The column that a guess leads to, and a note for the user or ""."""
    if guess.column is not None and guess.column.reason == guess.reason:
        return guess.column, guess.note
    if guess.reason:
        return Column(name, "ignored", guess.reason), ""
    column, note = fit_column(name, guess.kind, cells, source)
    return column, guess.note or note


def left_out_notes(columns: Iterable[Column]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for column in columns:
        if column.reason not in ("", "unwanted", "time", "date"):
            by_reason.setdefault(column.detail, []).append(column.name)
    return [f"Left out {listed(names)}: {reason}." for reason, names in by_reason.items()]


def _kept(guess: Guess) -> Guess:
    """The guess for a column that must not be left out."""
    return Guess(guess.kind) if guess.reason or guess.alternative == "ignored" else guess


def _check_shape(source: Source) -> None:
    source.check_two_dimensional()
    shape = f"(shape=({source.rows}, {len(source.names)})) while a minimum of 1 is required."
    if not source.rows:
        raise InputError(f"{source.title} has 0 sample(s) {shape}")
    if not source.names:
        raise InputError(f"{source.title} has 0 feature(s) {shape}")


def _check_names(source: Source) -> None:
    if len(source.names) > MAX_COLUMNS:
        raise InputError(
            f"{source.title} has {len(source.names):,} columns; the limit is "
            f"{MAX_COLUMNS:,}. Give the numbers as one matrix or list column."
        )
    if twice := [name for name, count in Counter(source.names).items() if count > 1]:
        raise InputError(f"{source.title} has two columns named {twice[0]!r}. Rename one.")


def _check_filled(source: Source, columns: list[Cells]) -> None:
    """Refuse dicts whose keys hardly recur, since their table grows with the rows squared."""
    given = sum(len(c.given) if isinstance(c, SparseCells) else len(c) for c in columns)
    if source.rows * len(columns) > max(_MANY_CELLS, given / _MIN_FILLED):
        raise InputError(
            f"The rows of {source.title} have {len(columns):,} different keys, and each row has "
            "hardly any of them. Every key is a column. Put such names in a text or a category, "
            "give a sparse matrix, or choose the columns with use=."
        )


def resolve_names(wanted: Any, source: Source) -> list[str]:
    """The columns that the user's names or positions mean."""
    names = []
    for name in [wanted] if isinstance(wanted, str) else () if wanted is None else wanted:
        if isinstance(name, int | np.integer) and 0 <= name < len(source.names):
            names.append(source.names[int(name)])
        elif (match := find_name(str(name), source.names)) is not None:
            names.append(match)
        elif source.table is not None and source.matrix is None:
            names.append(source.table.column(str(name)))
        else:
            raise InputError(f"X has {no_such_column(str(name), list(source.names))}")
    return names
