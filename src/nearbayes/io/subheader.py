"""Rows below a header that describe the columns: Orange's types and roles, questions and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from nearbayes.cells.numbers import is_number
from nearbayes.cells.spellings import NO_NUMBER

Row = Sequence[str]

_ORANGE_TYPE = re.compile(r"c|continuous|n|numeric|d|discrete|categorical|s|string|text|t|time")
_ORANGE_ROLES = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=(\\ |\S)*)( +|$))*")
_ORANGE_PREFIX = re.compile(r"(?=[^#])([cmi]?)([CDST]?)#(.+)")  # as in cD#species
_SURVEY_CELLS = ("Response", "Open-Ended Response")
_UNIT = re.compile(r"(?:[^\W\d]+\^?-?\d?|[%°$€£/()\[\].,:'?* -])++")
_BLANKS = "|".join(map(re.escape, sorted(NO_NUMBER)))
_NO_VALUE = re.compile(rf"(?i)\W*({_BLANKS}|n\W?a|nil|unknown|inf\w*|tbd)\W*")  # so, no unit
_MIN_DATA_ROWS = 5  # to tell what a column usually holds


@dataclass(frozen=True)
class Roles:
    """The indices of the columns to which a header gives a role."""

    labels: tuple[int, ...] = ()
    aside: tuple[int, ...] = ()
    categories: tuple[int, ...] = ()
    typed: bool = False  # whether the header declares types at all, as Orange does


class Subheader(NamedTuple):
    cells: list[str]  # the header's, with what the rows below add to them
    rows: int = 0
    roles: Roles = Roles()


def find_subheader(header: Row, below: Sequence[Row]) -> Subheader:
    """How many of the rows `below` belong to the header, and what they say."""
    cells = [cell.strip() for cell in header]
    prefixes = [_ORANGE_PREFIX.fullmatch(cell) for cell in cells]
    if any(prefix and prefix[1] and prefix[2] for prefix in prefixes) or (
        len(cells) > 1 and all(prefixes)
    ):
        parts = [p.groups() if p else ("", "", c) for p, c in zip(prefixes, cells, strict=True)]
        roles, types, names = zip(*parts, strict=True)
        return Subheader(list(names), 0, _orange_roles([kind.lower() for kind in types], roles))
    if len(below) < 2 or len(cells) < 2:
        return Subheader(cells)
    first, second = (_padded(row, len(cells)) for row in below[:2])
    if below[1] and _is_orange(first, second, below[2:]):
        return Subheader(cells, 2, _orange_roles(first, second))
    for count, row in enumerate((first, second), 1):
        if any(cell.startswith('{"ImportId":') for cell in row):  # Qualtrics
            return Subheader(cells, count)
    if _describes_columns(first, below[1:]):
        return Subheader([name or detail for name, detail in zip(cells, first, strict=True)], 1)
    return Subheader(cells)


def _padded(row: Row, width: int) -> list[str]:
    return [cell.strip() for cell in row[:width]] + [""] * (width - len(row))


def _columns(rows: Sequence[Row], width: int) -> list[list[str]]:
    """The filled cells of each column."""
    columns = zip_longest([""] * width, *(row[:width] for row in rows), fillvalue="")
    return [list(filter(None, map(str.strip, column))) for column in columns]


def _is_orange(types: Row, roles: Row, data: Sequence[Row]) -> bool:
    """A type is a keyword, or a category's values with spaces between them, or empty."""
    keywords = [bool(_ORANGE_TYPE.fullmatch(kind)) for kind in types]
    return (
        (any(keywords) or "class" in roles)
        and all(map(_ORANGE_ROLES.fullmatch, roles))
        and all(
            known or not kind or " " in kind for kind, known in zip(types, keywords, strict=True)
        )
        and (
            any(known and len(kind) > 6 for kind, known in zip(types, keywords, strict=True))
            or not any(map(list.__contains__, _columns(data, len(types)), types))
        )
    )


def _orange_roles(types: Row, roles: Row) -> Roles:
    def having(*words: str) -> list[int]:
        return [index for index, cell in enumerate(roles) if set(cell.split()) & set(words)]

    labels, unused = having("class", "c"), having("ignore", "i", "weight", "w")
    meta = [index for index in having("meta", "m") if "include=True" not in roles[index]]
    if len({*labels, *unused, *meta}) == len(roles):  # Orange keeps a corpus's texts as meta
        meta = [index for index in meta if types[index] not in ("s", "string", "text")]
    categories = [
        index
        for index, kind in enumerate(types)
        if kind in ("d", "discrete", "categorical") or " " in kind
    ]
    return Roles(tuple(labels), tuple(unused + meta), tuple(categories), typed=True)


def _describes_columns(row: Row, data: Sequence[Row]) -> bool:
    """Whether this is a survey's second header, or has only words where the data has numbers."""
    if any(map(is_number, row)):
        return False
    pairs = list(zip(row, _columns(data, len(row)), strict=True))
    if any(cell in column for cell, column in pairs if cell in _SURVEY_CELLS):
        return False
    marks = sum(cell in _SURVEY_CELLS for cell in row)
    if marks > 1 or _SURVEY_CELLS[1] in row or (marks and "" in row):
        return True
    numeric = [len(c) >= _MIN_DATA_ROWS and all(map(is_number, c)) for _, c in pairs]
    over_numbers = [cell for cell, yes in zip(row, numeric, strict=True) if yes]
    units = {cell for cell in over_numbers if cell in "%$€£°" or not _NO_VALUE.fullmatch(cell)}
    units.discard("")
    if not units or not all(map(_UNIT.fullmatch, units)) or any(c in col for c, col in pairs):
        return False
    # One stray word in a column of numbers is ordinary data, if the row's other cells are filled.
    others = [cell for cell, yes in zip(row, numeric, strict=True) if not yes]
    return len(units) > 1 or (bool(others) and not any(others))
