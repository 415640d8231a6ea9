"""A column's settings, once its kind is known: its values, unit, decimal mark or date order."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nearbayes.cells import units
from nearbayes.cells.numbers import layouts_of
from nearbayes.cells.quantities import quantity_of
from nearbayes.cells.spellings import MISSING, key_of, listed
from nearbayes.cells.values import commonest_spellings
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.column import Column
from nearbayes.features.columns.parsing import parse_spellings, read_numbers, read_vectors
from nearbayes.features.columns.source import Source

MAX_STRAYS = 10  # distinct words that a column of numbers may hold
_ANSWERS = ("YES", "TRUE", "MALE", "LOW")  # beside these, NA is a missing answer and no code
_MAX_RACE_SECONDS = 3 * 3600  # among shorter durations, 38:53 is minutes and seconds


def fit_column(name: str, kind: str, cells: Cells, source: Source) -> tuple[Column, str]:
    """The column, and a note for the user or ""."""
    column = Column(name, kind)
    if kind == "category":
        column, merged = with_values(column, cells.counts())
        note = f"Values of {name!r} differ only in punctuation, spaces or case: {merged}."
        return column, note * bool(merged)
    if kind == "vector":
        matrix = read_vectors(cells, column)
        return replace(column, width=matrix.shape[1], sparse=not isinstance(matrix, np.ndarray)), ""
    if kind == "number":
        return with_strays(*fit_number(name, cells, source)[:2])
    if kind.startswith("date"):
        column = _with_date_order(column, cells) if kind == "date" else column
        read_numbers(cells, column, source)
    return column, ""


def with_values(column: Column, counts: Mapping[str, int]) -> tuple[Column, str]:
    """The category with these spellings among its values, and an example of merged ones."""
    unknown = {s: count for s, count in counts.items() if not column.values or column.code(s) < 0}
    blanks = {spelling for spelling in unknown if key_of(spelling) in MISSING}
    new, merged = commonest_spellings({s: n for s, n in unknown.items() if s not in blanks})
    values = [*column.values, *new.values()]
    if "NA" in map(str.strip, blanks) and len(values) > 1 and _all_codes(values):
        values.append("NA")  # among EU and AS, it is North America
    if not column.values and len(values) == 1 and blanks:
        values.append("")  # a tick box: being empty is its other value
    return replace(column, values=sorted(values, key=key_of)), merged


def _all_codes(values: Iterable[str]) -> bool:
    return all(re.fullmatch("[A-Z]{2,5}", value) and value not in _ANSWERS for value in values)


def fit_number(name: str, cells: Cells, source: Source) -> tuple[Column, list[str], np.ndarray]:
    """The column, the spellings that are neither numbers nor blank, and every cell's number."""
    column = Column(name, "number", decimal=source.decimal, file_decimal=source.decimal)
    if cells.dtype_kind == "m":
        seconds = cells.data / np.timedelta64(1, "s")
        return replace(column, unit=_clock_unit(seconds)), [], seconds
    numbers, rows = cells.floats(from_text=source.decimal == ".")
    if rows is None:
        return column, [], numbers
    # Beside commas, a plain 1.5 is evidence for the mark, and 1.234 may turn out to be thousands.
    if len(rows) < len(cells) and any("," in text for text in cells.take(rows).texts()):
        numbers, rows = cells.floats(from_text=False)
    assert rows is not None
    spellings, indices = cells.take(rows).to_parse()
    column = _with_format(column, spellings, indices)
    parsed, problems = parse_spellings(spellings, column, column.decimal or ".")
    numbers[rows] = parsed.take(indices)
    return column, list({spellings[index] for index in problems}), numbers


def with_strays(column: Column, strays: list[str]) -> tuple[Column, str]:
    """A few stray words count as missing. With more, reading the column names the first."""
    if not 0 < len(strays) <= MAX_STRAYS:
        return column, ""
    values = sorted({stray.strip() for stray in strays})
    like = "" if column.unit in ("", units.COUNT) else f" in a unit like {column.unit!r}"
    note = f"Cells of {column.name!r} that are no numbers{like} count as missing: {listed(values)}."
    return replace(column, values=values), note


def _with_format(column: Column, spellings: Sequence[str], indices: np.ndarray) -> Column:
    """The decimal mark that the cells prove, if they prove only one, and their unit."""
    layouts, layout_indices = Cells(layouts_of(spellings)).distinct()
    counts = np.bincount(layout_indices.take(indices)).tolist()
    marks, clock_fields, unit_counts = set(), set(), Counter[str]()
    for quantity, count in zip(map(quantity_of, layouts), counts, strict=True):
        if quantity is not None:
            marks.add(quantity.marks)
            clock_fields.add(quantity.clock_fields)
            unit_counts["h:mm" if quantity.clock_fields else quantity.terms[0].unit] += count
    if len(proved := marks - {".,"}) == 1:
        column = replace(column, decimal=proved.pop())
    column = replace(column, unit=units.column_unit(unit_counts))
    if column.unit and not units.is_known(column.unit):
        has_unit = [bool(q and q.terms[0].unit) for q in map(quantity_of, layouts)]
        rows = np.flatnonzero(np.take(has_unit, layout_indices))
        if len({spellings[row].strip() for row in rows.tolist()}) == 1:
            return replace(column, unit="")  # "5 or more" is a level, and "or more" no unit
    if column.unit != "h:mm":
        return column
    seconds = parse_spellings(spellings, column, ".")[0].take(indices)
    if 2 not in clock_fields:
        return replace(column, unit=_clock_unit(seconds))
    times_of_day = 3 not in clock_fields and np.nanmax(seconds) <= 24 * 3600
    return column if times_of_day else replace(column, unit="m:ss")


def _clock_unit(seconds: np.ndarray) -> str:
    """What 12:30 would mean among these durations or times of day."""
    short = np.count_nonzero(seconds < _MAX_RACE_SECONDS)
    return "m:ss" if short > np.count_nonzero(seconds >= _MAX_RACE_SECONDS) else "h:mm"


def _with_date_order(column: Column, cells: Cells) -> Column:
    """The order under which more cells are dates, if there is one."""
    if cells.dtype_kind != "O":
        return column
    spellings = [text for text in cells.distinct()[0] if not text[:4].isdecimal()]  # not ISO
    orders = [replace(column, kind=kind) for kind in ("date-dmy", "date-mdy")]
    day_first, month_first = (len(parse_spellings(spellings, c, ".")[1]) for c in orders)
    return column if day_first == month_first else orders[month_first < day_first]
