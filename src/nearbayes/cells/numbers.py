"""Numerals with either decimal mark and any grouping: 1,234.5 and 1.234,5 and 1 234.

The cells of a column differ mostly in their digits. A cell's *layout* is its text with the digits
masked, so that $12.50 and $99.95 share $11.11. Regular expressions run once for each layout, and
give a parser that only slices and converts. Quantities and dates are read the same way.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

Parser = Callable[[str], float]  # raises ValueError for a cell that it cannot read

MAX_LAYOUT_LENGTH = 100  # longer cells are no numbers or dates
_POWER = r"(?:[eE][+-]?\d+)?"
NUMERAL = rf"(?:\d+(?:[., ']\d+)*\.?|[.,]\d+){_POWER}"
_FORMS = {
    ".": re.compile(rf"((?!0)\d{{1,3}}([, ']\d{{3}})+|\d\d?(,\d\d)+,\d{{3}}|\d*)(\.\d*)?{_POWER}"),
    ",": re.compile(rf"((?!0)\d{{1,3}}([. ']\d{{3}})+|\d*)(,\d+)?{_POWER}"),
}
_BARE_NUMERAL = re.compile(rf"\W*?({NUMERAL})\W*")
_DIGITS_AND_MARKS = re.compile(rf"\s*[+-]?[\d.,]*\d{_POWER}\s*")
# One character for one, so that positions in a layout are positions in its cells.
ASCII_SIGNS = str.maketrans(
    "\xa0\u2007\u2009\u202f\u3000\u200b\u200e\u200f\ufeff\t\r\n’−–－＋．，％：／٫٬٪",
    "            '---+.,%:/.,%",
)
_MASK = bytes.maketrans(b"023456789\xfe", b"1111111110")


def is_number(cell: str) -> bool:
    """Whether a cell is data and no name, which is asked before its decimal mark is known."""
    return len(cell) < 40 and _DIGITS_AND_MARKS.fullmatch(cell) is not None


def layouts_of(texts: Sequence[str]) -> list[str]:
    """Each text with its digits as 1. A 0 before a mark stays, since 0,125 has no thousands.

    >>> layouts_of(["$12.50", "0,125", "3 Jan"])
    ['$11.11', '0,111', '1 Jan']
    """
    joined = "\0".join(texts).encode(errors="replace")
    masked = joined.replace(b"0.", b"\xfe.").replace(b"0,", b"\xfe,").translate(_MASK)
    layouts = masked.decode().split("\0") if texts else []
    if len(layouts) > len(texts):
        return layouts_of([text.replace("\0", " ") for text in texts])
    return layouts


def possible_marks(numeral: str) -> str:
    """The decimal marks under which this is a number: ".", ",", both or none."""
    return "".join(mark for mark, form in _FORMS.items() if form.fullmatch(numeral))


def numeral_parser(layout: str, start: int, stop: int, mark: str | None, factor: float) -> Parser:
    """A parser of the numeral at these positions, times `factor`.

    `mark` matters only if the numeral reads two ways, as 1,234 does.
    """
    written = layout[start:stop]
    numeral = written.translate(ASCII_SIGNS)
    marks = possible_marks(numeral)
    if len(marks) == 1:
        mark = marks
    elif mark is None and ("." in numeral or "," in numeral):
        raise ValueError(
            "has either a decimal mark or a thousands separator. Add --decimal . or --decimal ,"
        )
    meanings = dict.fromkeys(".,' ", "") | {mark or ".": "."}
    pairs = {(old, meanings.get(new, new)) for old, new in zip(written, numeral, strict=True)}
    changes = sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: pair[1])
    exponent, power = "", round(math.log10(abs(factor)))
    if power and "e" not in numeral.lower() and math.isclose(abs(factor), 10.0**power):
        exponent, factor = f"e{power}", math.copysign(1, factor)  # 1.1k is exactly 1100

    def parse(text: str) -> float:
        text = text[start:stop]
        for old, new in changes:
            text = text.replace(old, new)
        return float(text + exponent) * factor

    return parse


def decimal_mark(frame: pl.DataFrame, separator: str) -> str | None:
    """The mark that a file's first rows show, or else the one its separator allows."""
    sample = frame.head(max(50_000 // max(frame.width, 1), 20))
    cells = [cell for column in sample for cell in column.to_list() if cell and len(cell) < 40]
    with_point = with_comma = 0
    ambiguous_comma = False  # as in 1,234, but not $1,234
    for layout, count in Counter(layouts_of(cells)).items():
        if ("." in layout or "," in layout) and (
            found := _BARE_NUMERAL.fullmatch(layout.translate(ASCII_SIGNS))
        ):
            marks = possible_marks(found[1])
            with_point += count * (marks == ".")
            with_comma += count * (marks == ",")
            ambiguous_comma |= len(marks) == 2 and "," in found[1] and layout[0] not in "$£"
    if with_comma > max(with_point, 0 if separator == ";" else sample.height // 50):
        return ","
    if with_point or separator == ",":
        return "."
    return None if separator == ";" or ambiguous_comma else "."
