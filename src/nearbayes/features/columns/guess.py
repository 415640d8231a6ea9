"""What kind a column is, and whether it should be left out."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from nearbayes.features.columns.cells import (
    as_list,
    as_strings,
    count_spellings,
    read_dates,
    read_texts,
    read_vectors,
    typed_numbers,
    value_counts,
)
from nearbayes.features.columns.column import Column
from nearbayes.features.columns.source import Cells, Source
from nearbayes.io.spelling import (
    MISSING,
    NO_NUMBER,
    as_written,
    commonest_spellings,
    key_of,
    listed,
)

ENOUGH_ROWS = 10  # fewer cannot show that a column is constant or counts the rows
MOST_STRAYS = 10  # distinct words that a column of numbers may hold
SAMPLE = 2000

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(row.?(id|no|num|number|names?)?|index|idx|unnamed.*|#|)$)"
    r"|[a-z]I[dD]$"
)
_TIME_NAME = re.compile(r"(?i)time|date|epoch|created|updated|_at$|^ts$")
# Seconds and milliseconds since 1970, dates such as 20241231, and a spreadsheet's count of days.
_EPOCHS = ((5e8, 4e9), (5e11, 4e12), (19e6, 21e6), (36_500, 51_000))
_DIGIT = re.compile(r"\d")
# A number has no letter but an exponent's, and a date has two groups of digits.
_NUMBER_OR_DATE = re.compile(r"^(?=.*\d)[^A-DF-Za-df-z]*$|\d\D+\d")
_WITH_UNIT = re.compile(r"\s*-?\d[\d.,]* ?[^\d\s.,+]{1,4}\s*")
_TEXT_NAME = re.compile(r"(?i)(text|message|body|sentence|review|comment|description)s?")
_ANSWERS = ("YES", "TRUE", "MALE", "LOW")  # beside these, NA is a missing answer and no code
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def guess_column(
    name: str, cells: Cells, source: Source, kind: str | None, alone: bool, notes: list[str]
) -> Column:
    """`kind` is the user's, if any. A column that is `alone` is never left out."""
    reason = ""
    if kind is None:
        kind, reason = _guess_kind(name, cells, source, alone)
        if kind in ("category", "text") and _has_units(cells):
            notes.append(
                f"{name!r} looks like numbers with units. Remove those to use the numbers."
            )
    if reason == "empty" or (reason and not alone):
        return Column(name, "ignored", reason)
    if kind == "category":
        return _category(name, cells, notes)
    if kind == "vector":
        matrix = read_vectors(cells, Column(name, kind), source)
        width, sparse = matrix.shape[1], not isinstance(matrix, np.ndarray)
        return Column(name, kind, width=width, sparse=sparse)
    if kind.startswith("date"):
        return read_dates(cells, Column(name, kind), source)[1]
    if kind == "number" and typed_numbers(cells) is None:
        strays = _parse(cells, source)[1]
        if 0 < len(strays) <= MOST_STRAYS:
            notes.append(
                f"Cells of {name!r} that are no numbers count as missing: {listed(strays)}."
            )
            return Column(name, kind, values=sorted(strays))
    return Column(name, kind)


def kept_kind(name: str, cells: Cells, source: Source) -> str:
    """The kind of a column that the user asks for, whatever speaks against it."""
    return _guess_kind(name, cells, source, False)[0]


def looks_like_embedding(matrix: Any) -> bool:
    """Columns that are continuous and on one scale, and either very many or of length 1."""
    if not isinstance(matrix, np.ndarray):
        return True
    width = matrix.shape[1]
    if width < 32 or not len(matrix):
        return False
    sample = matrix[:: max(len(matrix) // 256, 1)].astype(np.float64)
    if not np.isfinite(sample).all():
        return False
    if width > 4096 or np.allclose(np.linalg.norm(sample, axis=1), 1, atol=0.01):
        return True
    spread = sample.std(axis=0)
    whole = ((sample == np.rint(sample)).all(axis=0) & (spread > 0)).any()
    return width >= 256 and not whole and bool(np.quantile(spread, 0.98) <= 5 * np.median(spread))


def with_values(column: Column, counts: dict[str, int]) -> tuple[Column, str]:
    """The category with these spellings among its values, and an example of merged ones."""
    shown, merged = commonest_spellings(counts)
    present = {key: value for key, value in shown.items() if key not in MISSING}
    present |= {key_of(value): value for value in column.values}
    if shown.get("na") == "NA" and len(present) > 1 and _all_codes(present.values()):
        present["na"] = "NA"  # among EU and AS, it is North America
    if not column.values and len(present) == 1 < len(shown):
        present[""] = ""  # a tick box: being empty is its other value
    values = [present[key] for key in sorted(present)]
    return replace(column, values=values), merged


def _has_units(cells: Cells) -> bool:
    written = set(read_texts(cells[:100]))
    return sum(_WITH_UNIT.fullmatch(cell) is not None for cell in written) > max(
        len(written) / 2, 9
    )


def _all_codes(values: Any) -> bool:
    return all(re.fullmatch("[A-Z]{2,5}", value) and value not in _ANSWERS for value in values)


def _category(name: str, cells: Cells, notes: list[str]) -> Column:
    column, merged = with_values(Column(name, "category"), count_spellings(cells))
    if merged:
        notes.append(f"Values of {name!r} differ only in spaces or case: {merged}.")
    return column


def _guess_kind(name: str, cells: Cells, source: Source, alone: bool) -> tuple[str, str]:
    """The kind, and the reason to leave the column out, if there is one."""
    if source.matrix is not None:
        return _number_kind(name, cells.astype(np.float64))
    step = max(len(cells) // SAMPLE, 1)
    sample = as_list(cells.gather_every(step) if hasattr(cells, "gather_every") else cells[::step])
    first = next((cell for cell in sample if _is_present(cell)), None)
    if first is None and not any(read_texts(cells)):
        return "number", "empty"
    if isinstance(first, date | np.datetime64):
        return "date", "timestamp"
    if isinstance(first, list | tuple | np.ndarray) and isinstance(first[0], Real):
        return "vector", ""
    if isinstance(first, bool | np.bool_):
        return "category", _constant(len(count_spellings(cells)), len(cells))
    if (numbers := typed_numbers(cells)) is not None:
        return _number_kind(name, numbers)
    if _TEXT_NAME.fullmatch(name) and alone:
        return "text", ""
    return _written_kind(name, cells, sample, source, alone)


def _is_present(cell: Any) -> bool:
    if isinstance(cell, list | tuple | np.ndarray):
        return len(cell) > 0
    return bool(as_written(cell))


def _written_kind(
    name: str, cells: Cells, sample: list[Any], source: Source, alone: bool
) -> tuple[str, str]:
    """The same for cells of text, which may spell numbers or dates."""
    texts = read_texts(sample)
    blanks = {text for text in set(texts) if text.strip().lower() in NO_NUMBER}
    written = [text[:200] for text in texts if text not in blanks]
    if written and not any(map(_NUMBER_OR_DATE.search, set(written))):
        return _string_kind(name, cells, written, alone)

    from nearbayes.io.dates import look_like_dates

    strings = as_strings(written)
    numeric = np.count_nonzero(~np.isnan(_parse(strings, source)[0]))
    padded = strings.str.contains("^0[0-9]+$").any() and not strings.str.contains("[.,]").any()
    if numeric >= len(strings) / 2 and not padded:  # 007 and 02134 are codes
        numbers, strays = _parse(cells, source)
        distinct = len(np.unique(numbers)) if strays else 0
        if not strays or (len(strays) <= MOST_STRAYS and distinct > 20):
            return _number_kind(name, numbers)
        if distinct > max(20, 10 * len(strays)) and not _ID_NAME.search(name):
            return "number", ""  # reading it names the first cell that is no number
    if len(strings) and look_like_dates(strings).sum() >= 0.9 * len(strings):
        return "date", "timestamp"
    return _string_kind(name, cells, written, alone)


def _parse(cells: Cells, source: Source) -> tuple[np.ndarray, list[str]]:
    """The numbers in cells of text, and the distinct cells that are neither numbers nor blank."""
    from nearbayes.io.numbers import is_blank, parse_numbers

    strings = as_strings(cells)
    values, _ = parse_numbers(strings, source.decimal)
    if values.null_count() == strings.null_count():
        return values.to_numpy(), []
    unread = strings.filter(values.is_null()).unique(maintain_order=True)
    return values.to_numpy(), unread.filter(~is_blank(unread)).to_list()


def _constant(distinct: int, rows: int) -> str:
    return "constant" if distinct == 1 and rows >= ENOUGH_ROWS else ""


def _number_kind(name: str, numbers: np.ndarray) -> tuple[str, str]:
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return "number", "empty"
    low, high = known.min(), known.max()
    if low == high:
        return "number", _constant(1, len(numbers))
    if _TIME_NAME.search(name) and any(first < low and high < last for first, last in _EPOCHS):
        return "number", "timestamp"
    head = known[:SAMPLE]
    if not np.isfinite(high - low) or (head != np.rint(head)).any():
        return "number", ""
    if _ID_NAME.search(name):
        return (
            ("number", "identifier")
            if len(np.unique(known)) > 0.3 * len(known)
            else ("category", "")
        )
    return "number", "row_number" if _counts_rows(known, high - low) else ""


def _counts_rows(whole: np.ndarray, span: float) -> bool:
    """Whether whole numbers only ever rise, or fill their range with each value once."""
    rows = len(whole)
    if rows >= (50 if span < 100 * rows else 1000) and (np.diff(whole) > 0).all():
        return True
    if rows < 2 * ENOUGH_ROWS or not 0.3 * rows < span < 2 * rows:
        return False
    counts = np.unique(whole, return_counts=True)[1]
    once_each = counts.min() == counts.max() <= 3  # or the whole table is there two or three times
    return bool(once_each and span < (2 if len(counts) >= 50 else 1) * len(counts))


def _string_kind(name: str, cells: Cells, sample: list[str], alone: bool) -> tuple[str, str]:
    size = max(len(sample), 1)
    letters = sum(map(len, sample)) / size
    starts = [text.strip() for text in sample]
    joined = "".join(starts)
    words = 1 + (joined.count(" ") + len(_UNSPACED.findall(joined)) / 2) / size
    varied = len(set(sample)) / size
    if words >= 4 and (varied > 0.3 or len(set(sample)) > 100):
        return "text", ""
    prose = _TEXT_NAME.fullmatch(name) or (alone and words > 1.5)
    if 1 < len(set(starts)) < size / 20 and letters < 100:  # the sample settles it
        return "text" if prose else "category", ""
    counts, empty = value_counts(cells)
    distinct, present = len(counts), len(cells) - empty
    if reason := _constant(distinct + bool(empty), len(cells)):
        return "category", reason
    rare = distinct > 0.45 * present  # just under a half, so that doubling the rows changes nothing
    coded = rare and words < 1.1 and letters <= 64
    coded = coded and sum(map(bool, map(_DIGIT.search, starts))) > size / 2
    if rare and not alone:
        unique = distinct > 0.9 * present or len({*np.unique(counts), empty} - {0}) == 1
        if _ID_NAME.search(name) or (coded and unique and distinct >= 2 * ENOUGH_ROWS):
            return "category", "identifier"
    free = rare and (alone or words >= 3 or (distinct > 50 and not coded))
    return "text" if prose or free else "category", ""
