"""Every column's kind, from the user's wishes and the guesses."""

from collections import Counter
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.columns.column import KINDS, Column
from nearbayes.features.columns.guess import guess_column, kept_kind, looks_like_embedding
from nearbayes.features.columns.source import Cells, Source
from nearbayes.io.limits import MOST_COLUMNS
from nearbayes.io.spelling import find_name, listed, no_such_column


def infer_columns(
    source: Source, kinds: Any, use: Any, ignore: Any, notes: list[str]
) -> list[Column]:
    _check_shape(source)
    for kind in [kinds] if isinstance(kinds, str) else (kinds or {}).values():
        if kind not in KINDS:
            raise InputError(f"{kind!r} is no kind of column. Choose from {listed(KINDS)}.")
    if source.matrix is not None and use is None and ignore is None:
        guessed = not (kinds or source.named) and looks_like_embedding(source.matrix)
        if guessed or kinds == "vector":
            source.named = False
            return [guess_column("vector", source.matrix, source, "vector", True, notes)]
    if len(source.names) > MOST_COLUMNS:
        raise InputError(
            f"{source.title} has {len(source.names):,} columns; the limit is "
            f"{MOST_COLUMNS:,}. Give the numbers as one matrix or list column."
        )
    if twice := [name for name, count in Counter(source.names).items() if count > 1]:
        raise InputError(f"{source.title} has two columns named {twice[0]!r}. Rename one.")
    return _guess_columns(source, kinds, use, ignore, notes)


def _check_shape(source: Source) -> None:
    shape = f"(shape=({source.rows}, {len(source.names)})) while a minimum of 1 is required."
    if not source.rows:
        raise InputError(f"{source.title} has 0 sample(s) {shape}")
    if not source.names:
        raise InputError(f"{source.title} has 0 feature(s) {shape}")


def _resolve(wanted: Any, source: Source) -> list[str]:
    names = []
    for name in [wanted] if isinstance(wanted, str) else () if wanted is None else wanted:
        if source.table is not None and source.matrix is None and isinstance(name, str):
            names.append(source.table.column(name))
        elif isinstance(name, int | np.integer) and 0 <= name < len(source.names):
            names.append(source.names[int(name)])
        elif match := find_name(str(name), source.names):
            names.append(match)
        else:
            raise InputError(f"X has {no_such_column(str(name), list(source.names))}")
    return names


def _guess_columns(
    source: Source, kinds: Any, use: Any, ignore: Any, notes: list[str]
) -> list[Column]:
    if isinstance(kinds, str):
        fixed = dict.fromkeys(source.names, kinds)
    else:
        fixed = dict(zip(_resolve(kinds, source), (kinds or {}).values(), strict=True))
    asked, unwanted = set(_resolve(use, source)), set(_resolve(ignore, source))
    label = None if source.table is None else source.table.label
    unwanted.update(() if source.table is None else source.table.aside)
    columns = {
        name: Column(name, "label") if name == label else Column(name, "ignored", "unwanted")
        for name in source.names
    }
    wanted = {
        name: place
        for place, name in enumerate(source.names)
        if name != label and name not in unwanted and (not asked or name in asked)
    }
    if not wanted:
        raise InputError(f"{source.title} has no column left to learn from, beside the label.")

    def guess(name: str, alone: bool) -> Column:
        found: Cells = source.cells(wanted[name])
        kind = fixed.get(name)
        if kind is None and name in asked and not alone:
            kind = kept_kind(name, found, source)
        return guess_column(name, found, source, kind, alone, notes)

    columns |= {name: guess(name, len(wanted) == 1) for name in wanted}
    if all(columns[name].kind == "ignored" for name in wanted):
        columns |= {name: guess(name, True) for name in wanted}  # a poor column beats none
    if all(columns[name].kind == "ignored" for name in wanted):
        raise InputError(f"{source.title} has nothing to learn from: {listed(wanted)} is empty.")
    left_out: dict[str, list[str]] = {}
    for name in wanted:
        if columns[name].kind == "ignored":
            left_out.setdefault(columns[name].detail, []).append(name)
    notes += [f"Left out {listed(names)}: {reason}." for reason, names in left_out.items()]
    return list(columns.values())
