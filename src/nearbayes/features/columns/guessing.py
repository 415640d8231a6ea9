"""What kind a column is, judged by its name and cells alone, and what else it could be."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any
from zlib import crc32

import numpy as np

from nearbayes.cells import units
from nearbayes.cells.dates import SPREADSHEET_DAYS, TIMESTAMP_RANGES, looks_like_date
from nearbayes.cells.numbers import layouts_of
from nearbayes.cells.quantities import quantity_of
from nearbayes.cells.spellings import MISSING, NO_NUMBER, as_written, key_of, listed
from nearbayes.cells.values import value_key
from nearbayes.features.columns import names
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.column import Column
from nearbayes.features.columns.fitting import MAX_STRAYS, fit_number, with_strays
from nearbayes.features.columns.parsing import MIN_EMBEDDING_WIDTH, parse_spellings, split_vector
from nearbayes.features.columns.source import Source

MIN_ROWS = 10  # fewer cannot show that a column is constant or counts the rows
MANY_VALUES = 20  # with more, a column is no small set of levels
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts

_SAMPLE_SIZE = 1000
_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
_DIGITS = re.compile(r"\d+")
_ZERO_PADDED = re.compile(r"\n *0\d+ *\n")
_BRACKETED = re.compile(r"(?s)(?:array|tensor)?\(.*\)|\[.*\]|\{.*\}")
_IP_ADDRESS = re.compile(r"[12]?\d?\d(?:\.[0-2]?\d?\d){3}")


@dataclass(frozen=True)
class Guess:
    kind: str
    reason: str = ""  # to leave the column out
    alternative: str = ""  # another plausible kind, or "ignored"; only the labels can tell
    note: str = ""
    column: Column | None = None  # if guessing has already fitted it


def guess_kind(name: str, cells: Cells, source: Source, alone: bool) -> Guess:
    """`alone` says that the model has no other column."""
    if cells.dtype_kind == "M":
        return Guess("date", "empty" if np.isnat(cells.data).all() else "timestamp")
    types = cells.types()
    if _holds_vectors(cells, types):
        return Guess("vector")
    if source.matrix is None and types & {bool, np.bool_}:
        return _guess_from_spellings(name, cells, source, alone)
    if source.matrix is None and alone and names.TEXT.search(name) and _has_text(cells):
        return Guess("text")
    if cells.dtype_kind == "m":
        return _guess_from_numbers(*fit_number(name, cells, source), cells)
    if str in types and _is_clearly_prose(cells):
        return Guess("text")
    numbers, unread = cells.floats(from_text=source.decimal == ".")
    if not _are_blank(cells, unread) or (str in types and _are_codes(cells, numbers)):
        return _guess_from_spellings(name, cells, source, alone)
    column = Column(name, "number", decimal=source.decimal, file_decimal=source.decimal)
    return _guess_from_numbers(column, [], numbers, cells)


def looks_like_embedding(matrix: Any) -> bool:
    """Columns that are continuous and on one scale, and either very many or of length 1."""
    if not isinstance(matrix, np.ndarray):
        return True
    width = matrix.shape[1]
    if width < MIN_EMBEDDING_WIDTH or not len(matrix):
        return False
    sample = matrix[:: max(len(matrix) // 256, 1)].astype(np.float64)
    if not np.isfinite(sample).all():
        return False
    if width > 4096 or np.allclose(np.linalg.norm(sample, axis=1), 1, atol=0.01):
        return True
    spread = sample.std(axis=0)
    whole = ((sample == np.rint(sample)).all(axis=0) & (spread > 0)).any()
    return width >= 256 and not whole and bool(np.quantile(spread, 0.98) <= 5 * np.median(spread))


def _holds_vectors(cells: Cells, types: set[type]) -> bool:
    """Lists of numbers. Whole numbers in lists of many lengths are codes, and read as words."""
    if cells.dtype_kind == "V" or not types & {list, tuple, np.ndarray}:
        return cells.dtype_kind == "V"
    lists = [c for c in cells.objects() if isinstance(c, list | tuple | np.ndarray) and len(c)]
    firsts = {type(items[0]) for items in lists}
    if not lists or not all(issubclass(kind, Real | np.bool_) for kind in firsts):
        return False
    return len(set(map(len, lists))) == 1 or not all(issubclass(k, Integral) for k in firsts)


def _has_text(cells: Cells) -> bool:
    return any(cells.take(np.arange(1)).texts()) or any(cells.texts())


def _is_clearly_prose(cells: Cells) -> bool:
    """Long texts that differ from one another are not worth counting and parsing."""
    rows = np.arange(0, len(cells), len(cells) // 200 + 1)
    if not any(" " in cell for cell in cells.take(rows[::20]).objects() if isinstance(cell, str)):
        return False
    starts = {cell[:300] for cell in cells.take(rows).objects() if isinstance(cell, str)}
    templates = {_DIGITS.sub("", start) for start in starts}
    wordy = sum(len(re.findall(r"[^\W\d]{3,} ", template)) >= 6 for template in templates)
    return len(rows) >= 100 and wordy > 0.8 * len(rows)


def _are_blank(cells: Cells, rows: np.ndarray | None) -> bool:
    return rows is None or (
        len(rows) < len(cells)
        and all(key_of(text) in NO_NUMBER for text in cells.take(rows).distinct()[0])
    )


def _are_codes(cells: Cells, numbers: np.ndarray) -> bool:
    """Whether strings that `float` reads are no numbers all the same: 02134, 2024_01 or None."""
    finite = numbers[np.isfinite(numbers)]
    if not len(finite) or (finite != np.rint(finite)).any():
        return not len(finite)
    joined = "\n".join(["", *cells.texts(), ""])
    return "_" in joined or _ZERO_PADDED.search(joined) is not None


def _guess_from_numbers(
    column: Column, strays: list[str], numbers: np.ndarray, cells: Cells
) -> Guess:
    known, name = numbers[~np.isnan(numbers)], column.name
    if not len(known):
        return Guess("number", "empty")
    column, note = with_strays(column, strays)
    number = Guess("number", note=note, column=column)
    low, high = float(known.min()), float(known.max())
    if low == high == 1 and len(known) < len(numbers) and not column.unit:
        return Guess("category")  # a tick box
    if low == high and len(numbers) >= MIN_ROWS:
        written = cells.take(np.arange(1)).texts()[0].strip() if column.unit else as_written(low)
        constant = Column(name, "ignored", "constant", [written] * (len(known) == len(numbers)))
        return Guess("number", "constant", column=constant)
    if low == high or (column.unit != "h:mm" and units.is_known(column.unit)):
        return number
    return _as_timestamp(number, name, known, low, high) or _as_serial(
        number, name, known, low, high
    )


def _as_timestamp(
    number: Guess, name: str, values: np.ndarray, low: float, high: float
) -> Guess | None:
    is_clock = number.column is not None and number.column.unit == "h:mm"
    if (low <= SPREADSHEET_DAYS[0] and not is_clock) or names.means_quantity(name):
        return None
    timestamp = replace(number, reason="timestamp")
    in_doubt = replace(timestamp, alternative="number")
    if is_clock:
        return in_doubt if _is_monotonic(values) else number
    if any(first < low and high < last for first, last in TIMESTAMP_RANGES):
        return timestamp if names.TIME.search(name) else in_doubt if _is_monotonic(values) else None
    if SPREADSHEET_DAYS[0] < low and high < SPREADSHEET_DAYS[1] and names.TIME.search(name):
        return timestamp if names.DATE.search(name) else in_doubt
    return None


def _as_serial(number: Guess, name: str, values: np.ndarray, low: float, high: float) -> Guess:
    """Whole numbers may be identifiers, row numbers or codes."""
    n_rows, span, head = len(values), high - low, values[:_SAMPLE_SIZE]
    if not np.isfinite(span) or (head != np.rint(head)).any():  # spares most a full pass
        return number
    if names.means_quantity(name) and not (low <= 1 and _fills_its_range(values, span)):
        return number
    if (values != np.rint(values)).any():
        return number
    if names.IDENTIFIER.search(name):
        is_unique = len(np.unique(values)) > 0.3 * n_rows
        return replace(number, reason="identifier") if is_unique else Guess("category")
    if _fills_its_range(values, span):
        return replace(number, reason="row_number")
    if (span < 100 * n_rows or n_rows >= 1000 or names.means_serial(name)) and _is_monotonic(
        values
    ):
        # Either a serial number with gaps, or a measurement that the file is sorted by.
        alternative = "" if names.means_serial(name) else "number"
        return replace(number, reason="row_number", alternative=alternative)
    return replace(number, alternative="category" if span >= MANY_VALUES else "")


def _is_monotonic(values: np.ndarray) -> bool:
    """Whether enough values only ever rise, or only ever fall."""
    rising = values if values[0] < values[-1] else values[::-1]
    return len(values) >= 50 and bool((rising[1:] > rising[:-1]).all())


def _fills_its_range(whole: np.ndarray, span: float) -> bool:
    """Whether whole numbers have few gaps, and each value occurs once."""
    if len(whole) < MANY_VALUES or not 0.3 * len(whole) < span < 2 * len(whole):
        return False
    counts = np.unique(whole, return_counts=True)[1]
    once_each = counts.min() == counts.max() <= 3  # or the whole table is there two or three times
    return bool(once_each and span < (2 if len(counts) >= 50 else 1) * len(counts))


class _Sample:
    """Distinct spellings that stand for a column, whatever the order of its rows.

    This is priority sampling by hash: common spellings are always in, and the weights make sums
    over the sample unbiased.
    """

    def __init__(self, counts: dict[str, int]) -> None:
        texts, weights = list(counts), np.fromiter(counts.values(), np.float64, len(counts))
        if len(texts) > _SAMPLE_SIZE:
            hashes = [crc32(text.encode(errors="replace")) + 1 for text in texts]
            priorities = weights * 2.0**32 / np.array(hashes)
            threshold = np.partition(priorities, -_SAMPLE_SIZE)[-_SAMPLE_SIZE]
            kept = np.flatnonzero(priorities >= threshold)
            texts, weights = [texts[i] for i in kept], np.maximum(weights[kept], threshold)
        self.texts, self.weights = texts, weights / max(weights.sum(), 1)

    def mean(self, measure: Callable[[str], Any]) -> float:
        """The mean over rows."""
        return float(self.weights @ np.array(list(map(measure, self.texts)), np.float64))


def _guess_from_spellings(name: str, cells: Cells, source: Source, alone: bool) -> Guess:
    spellings, indices = cells.distinct()
    counts: dict[str, int] = {}
    for text, count in zip(map(str.strip, spellings), np.bincount(indices).tolist(), strict=True):
        counts[text] = counts.get(text, 0) + count
    short = [text for text in counts if len(text) < 10]
    no_numbers = {text: counts.pop(text) for text in short if text.lower() in NO_NUMBER}
    if not counts and all(key_of(text) in MISSING for text in no_numbers):
        return Guess("number", "empty")
    sample, note = _Sample(counts), ""
    if counts and _spell_vectors(sample):
        return Guess("vector")
    if _spell_dates(sample):
        return Guess("date", "timestamp")
    if _spell_numbers(sample):
        column, strays, numbers = fit_number(name, cells, source)
        n_values = len(np.unique(numbers)) if strays else 0
        if not strays or (len(strays) <= MAX_STRAYS and n_values > MANY_VALUES):
            return _guess_from_numbers(column, strays, numbers, cells)
        note = _note_on_units(column, strays)
        mostly = n_values > max(MANY_VALUES, 10 * len(strays))
        if mostly and not note and not names.IDENTIFIER.search(name):
            return Guess("number", column=column)  # reading it names the first stray cell
    counts |= {text: n for text, n in no_numbers.items() if key_of(text) not in MISSING}
    return replace(_guess_from_words(name, counts, sample, len(cells), alone), note=note)


def _spell_vectors(sample: _Sample) -> bool:
    lengths: Counter[int] = Counter()
    for text in sorted(sample.texts)[:: len(sample.texts) // 30 + 1]:
        items = [item for item in split_vector(text) if item != "..."]
        if Cells(items).floats(from_text=True)[1] is not None:
            return False
        is_list = _BRACKETED.fullmatch(text) or (len(items) >= 4 and text.count(".") >= 2)
        lengths[len(items) if is_list or len(items) >= 8 else 0] += 1
    length, count = lengths.most_common(1)[0]
    shortest = 2 if len(sample.texts) > MANY_VALUES else 3  # a few pairs are ranges, as in [0, 10]
    return length >= shortest and count >= 0.9 * lengths.total()


def _spell_dates(sample: _Sample) -> bool:
    texts = [text if any(map(str.isdecimal, text[:20])) else "" for text in sample.texts]
    texts = ["" if Cells([text]).floats(True)[1] is None else text for text in texts]  # numbers
    return any(texts) and any(
        sample.weights @ np.isfinite(parse_spellings(texts, Column("", kind), ".")[0]) >= 0.9
        for kind in ("date-dmy", "date-mdy")
    )


def _spell_numbers(sample: _Sample) -> bool:
    joined = "\n".join(["", *sample.texts, ""])
    if _ZERO_PADDED.search(joined) and not re.search("[.,]", joined):  # 007 and 02134 are codes
        return False
    if sample.mean(lambda text: bool(_IP_ADDRESS.fullmatch(text))) > 0.9:
        return False
    quantities = list(map(quantity_of, layouts_of(sample.texts)))
    if len(quantities) <= MIN_ROWS and any(
        quantity and quantity.is_bound and not quantity.terms[0].unit for quantity in quantities
    ):
        return False  # levels such as 0, 1, 2 and 3+
    return sample.weights @ np.array([q is not None for q in quantities], float) >= 0.5


def _note_on_units(column: Column, strays: list[str]) -> str:
    quantities = map(quantity_of, set(layouts_of(strays)))
    others = {quantity.terms[0].unit for quantity in quantities if quantity}
    found = sorted(others | {column.unit} - {units.COUNT})
    # A few single words may be units; letters are codes such as 12A, and phrases are addresses.
    words = min(map(len, found), default=0) > 1 and len(found) <= 5
    words = words and all(len(stray.split()) <= 2 for stray in strays)
    if not others or not (words or all(map(units.is_known, found))):
        return ""
    return (
        f"{column.name!r} is not read as numbers, because its units cannot be compared: "
        f"{listed(found)}. Convert them to one unit."
    )


def _count_words(text: str) -> float:
    start = text[:200]
    return len(start.split()) + len(_UNSPACED_LETTER.findall(start)) / 2


def _guess_from_words(
    name: str, counts: dict[str, int], sample: _Sample, n_rows: int, alone: bool
) -> Guess:
    repeats = np.fromiter(counts.values(), np.int64, len(counts))
    n_distinct, n_filled = len(counts), int(repeats.sum())
    one_value = n_distinct <= MANY_VALUES and len(set(map(value_key, counts))) == 1
    if one_value and n_filled == n_rows >= MIN_ROWS:
        constant = Column(name, "ignored", "constant", [min(counts)])
        return Guess("category", "constant", column=constant)
    words, digits = sample.mean(_count_words), sample.mean(lambda text: bool(_DIGITS.search(text)))
    n_templates = len({_DIGITS.sub("1", text) for text in sample.texts})
    rare = n_distinct > 0.45 * n_filled  # just under half, so that doubled rows change nothing
    coded = rare and digits > 0.5 and words < 1.1 and sample.mean(len) <= 64
    unique = n_distinct > 0.9 * n_filled or repeats.min() == repeats.max()
    serial = rare and unique and n_distinct >= MANY_VALUES and not alone
    if digits > 0.9 and not alone and sample.mean(looks_like_date) > 0.9:
        return Guess("text", "timestamp")
    if words >= 4 and (n_distinct > 0.3 * min(n_filled, 2 * _SAMPLE_SIZE) or n_distinct > 100):
        only_numbered = serial and n_templates == 1
        return Guess("text", alternative="ignored" if only_numbered else "category" * (not rare))
    numbered = digits > 0.9 and n_templates <= 3  # such as Case 23
    if (rare and not alone and names.IDENTIFIER.search(name)) or (serial and (coded or numbered)):
        return Guess("category", "identifier")
    if names.TEXT.search(name) or (alone and words > 1.5):
        return Guess("text")
    if rare and (alone or words >= 3 or (n_distinct > 50 and not coded)):
        return Guess("text", alternative="category" * (not alone and not unique))
    phrases = n_distinct > MANY_VALUES and np.mean([*map(_count_words, sample.texts), 0]) > 1.3
    return Guess("category", alternative="text" if phrases else "")
