"""Find the rows of a saved file among those of the input, by their cells and never by position."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache

from nearbayes.cells.spellings import key_of

Row = tuple[str, ...]

_DATE = re.compile(r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?:[ t](\d\d?):(\d\d)\S*( [ap]m)?)?")
_DIGIT = re.compile(r"\d")
_SHOWN_DIGITS = 11  # a spreadsheet saves a longer number as it shows it, as in 1.23457E+15


def match_rows(saved: Sequence[Row], rows: Sequence[Row], id_column: int | None) -> dict[int, int]:
    """The position in `rows` of each saved row that is there.

    Equal rows pair off in order. Of the others, two rows match if no other has their id, or else
    if no other has their cells, apart from what a spreadsheet rewrites.
    """
    positions: dict[Row, deque[int]] = defaultdict(deque)
    for position, row in enumerate(rows):
        positions[row].append(position)
    matches = {at: positions[row].popleft() for at, row in enumerate(saved) if positions.get(row)}

    def pairs(rule: Callable[[Row], Hashable]) -> dict[int, int]:
        if len(matches) == min(len(saved), len(rows)):
            return {}
        free = _by_unique_key(rows, set(matches.values()), rule)
        unmatched = _by_unique_key(saved, set(matches), rule)
        return {at: free[key] for key, at in unmatched.items() if key in free}

    if id_column is not None:
        matches |= pairs(lambda row: row[id_column])
    loose = cache(loose_cell)
    for at, position in pairs(lambda row: tuple(map(loose, row))).items():
        if not any(map(_has_other_digits, saved[at], rows[position])):
            matches[at] = position
    return matches


def _has_other_digits(one: str, other: str) -> bool:
    """A spreadsheet changes the layout of a date or a number, and never just its digits."""
    return one != other and _DIGIT.sub("0", one) == _DIGIT.sub("0", other)


def loose_cell(cell: str) -> Hashable:
    """What is left of a cell once a spreadsheet has opened and saved it.

    >>> loose_cell("007") == loose_cell("7,0"), loose_cell("2024-03-09") == loose_cell("3/9/24")
    (True, True)
    """
    key = key_of(cell).lstrip("'")
    if date := _DATE.fullmatch(key):
        *day, hour, minute, _ = date.groups("0")
        return (*sorted(int(part) % 100 for part in day), int(hour) % 12, int(minute))
    with suppress(ValueError):
        number = float(key.replace(",", "."))
        exact = number.is_integer() and abs(number) < 10**_SHOWN_DIGITS
        return int(number) if exact else f"{number:.5e}"
    return key


def _by_unique_key(
    rows: Sequence[Row], matched: set[int], rule: Callable[[Row], Hashable]
) -> dict[Hashable, int]:
    keys = {at: rule(row) for at, row in enumerate(rows) if at not in matched}
    counts = Counter(keys.values())
    return {key: at for at, key in keys.items() if counts[key] == 1 and key != ""}
