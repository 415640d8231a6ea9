"""Numbers with something attached: money, units, bounds, durations and times of day."""

import re
from functools import lru_cache
from typing import NamedTuple

from nearbayes.cells import units
from nearbayes.cells.numbers import (
    ASCII_SIGNS,
    MAX_LAYOUT_LENGTH,
    NUMERAL,
    Parser,
    numeral_parser,
    possible_marks,
)

NOT_A_NUMBER = "is not a number. Mend the cell, or leave it empty."

_WORD = r"(?:[^\W\d_]|[°%/²³.])++"
_SINGLE = re.compile(
    r" *+'?(?P<bound>[<>≤≥~≈]=?|(?i:about|approx\.?|over|under|up to|(?:less|more) than))? *+"
    rf"(?P<open>\()?(?P<sign>[+-])? *+(?P<currency>{units.CURRENCY})? *+(?P<late_sign>[+-])?"
    rf"(?P<late_open>\()? *+(?P<numeral>{NUMERAL})(?:[.,]-)? *+(?P<plus>\+)? *+"
    rf"(?P<word>m\d|{_WORD}|['\"])? *+"
    rf"(?P<last_word>{units.CURRENCY}|{_WORD})? *+(?P<end>[-+)])? *+"
)
_CLOCK = re.compile(
    r" *+(?P<sign>-)?(?:(?P<day>\d+) days?,? (?P<plus>\+)?)?(?P<first>\d+):(?P<second>\d\d"
    r"(?:[.,]\d+)?)(?::(?P<third>\d\d(?:[.,]\d+)?))? *+(?:(?P<half>[ap])\.?m\.?)? *+",
    re.IGNORECASE,
)
_HOUR = re.compile(r" *+(?P<hour>\d\d?) ?(?P<half>[ap])\.?m\.? *+", re.IGNORECASE)
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([a-zA-Z]++|['\"])")
_PARTS = re.compile(rf" *+(?:PT?)?(?:{_PART.pattern}[ ,]*+)++")


class Term(NamedTuple):
    start: int
    stop: int
    unit: str
    factor: float = 1.0


class Quantity(NamedTuple):
    """What a layout means: the sum of its terms, as in 1h 30min."""

    terms: tuple[Term, ...]
    marks: str = ".,"  # the decimal marks under which it is a number
    is_bound: bool = False  # such as <5 or 100+, which are read as the bound itself
    clock_fields: int = 0  # 2 in 38:53, where the column says whether 38 is hours or minutes
    half_day: str = ""  # "a" or "p"


@lru_cache(maxsize=4096)
def quantity_of(layout: str) -> Quantity | None:
    """The meaning of a layout, or None if its cells are no numbers."""
    if len(layout) > MAX_LAYOUT_LENGTH:
        return None
    text = layout.translate(ASCII_SIGNS)
    if found := _CLOCK.fullmatch(text):
        return _clock(found)
    if found := _HOUR.fullmatch(text):
        return Quantity((Term(*found.span("hour"), "h"),), ".,", False, 3, found["half"].lower())
    if (found := _SINGLE.fullmatch(text)) and (single := _single(found)):
        return single
    return _sum_of_parts(text) if _PARTS.fullmatch(text) else None


def _sum_of_parts(text: str) -> Quantity | None:
    """Such as 5 ft 3 in, 1h 30m or P1DT2H."""
    text = re.sub(r"(?<=\dD)T", " ", text)
    parts = [(part.span(1), units.unit_name(part[2].lower())) for part in _PART.finditer(text)]
    if units.family_of({unit for _, unit in parts}) is None:
        return None
    if len(parts) > 1 or text.lstrip().startswith("PT"):
        is_time = units.family_of({"s", *(unit for _, unit in parts)})
        parts = [(span, "min" if is_time and unit == "m" else unit) for span, unit in parts]
    return Quantity(tuple(Term(*span, unit) for span, unit in parts))


def _single(found: re.Match[str]) -> Quantity | None:
    marks, opened = possible_marks(found["numeral"]), bool(found["open"] or found["late_open"])
    if not marks or opened != (found["end"] == ")"):
        return None
    # Accountants write a negative number as (4) or 4-.
    negative = opened or "-" in found.group("sign", "late_sign", "end")
    factor = -1.0 if negative else 1.0
    words = [word for word in found.group("word", "last_word") if word and units.unit_name(word)]
    multiplier = units.MULTIPLIERS.get(units.unit_name(words[0])) if words else None
    if multiplier and (found["currency"] or (words[1:] and _is_multiplier(*words))):
        factor, words = factor * multiplier, words[1:]
    unit = units.unit_name(found["currency"] or "") + units.unit_name("".join(words))
    is_bound = bool(found["bound"] or found["plus"] or found["end"] == "+")
    return Quantity((Term(*found.span("numeral"), unit, factor),), marks, is_bound)


def _is_multiplier(word: str, next_word: str) -> bool:
    """The m of "5m €" is a million, but that of "5 m high" is not."""
    return word not in units.AMBIGUOUS or units.is_currency(next_word)


def _clock(found: re.Match[str]) -> Quantity:
    sign = -1.0 if found["sign"] else 1.0
    fields = {"first": "h", "second": "min", "third": "s"}
    # pandas writes minus one hour as -1 days +23:00:00, and Python as -1 day, 23:00:00.
    terms = [
        Term(*found.span(field), unit, 1.0 if found["day"] else sign)
        for field, unit in fields.items()
        if found[field]
    ]
    if found["day"]:
        terms.append(Term(*found.span("day"), "day", sign))
    half_day = (found["half"] or "").lower()
    return Quantity(tuple(terms), ".,", False, 3 if half_day else min(len(terms), 3), half_day)


@lru_cache(maxsize=4096)
def quantity_parser(layout: str, mark: str | None, unit: str) -> Parser:
    """A parser of the cells with this layout, which gives numbers in the column's `unit`."""
    quantity = quantity_of(layout)
    if quantity is None:
        raise ValueError(NOT_A_NUMBER)
    terms = quantity.terms
    if quantity.clock_fields == 2 and unit not in ("h:mm", "h"):
        terms = terms[0]._replace(unit="min"), terms[1]._replace(unit="s")
    if quantity.clock_fields == 3 and not unit:
        unit = "s"
    if "%" in layout and terms[0].unit == "%" and not unit:
        # Saved models hold hashes of these products, which 12.3e-2 may miss by one bit.
        percent = quantity_parser(layout.replace("%", " "), mark, "")
        return lambda text: percent(text) * 0.01
    parsers = []
    for start, stop, written_unit, factor in terms:
        if quantity.clock_fields:  # 53,125 has a fraction of a second
            mark = "," if "," in layout[start:stop] else "."
        factor *= units.conversion(written_unit, unit)
        parsers.append(numeral_parser(layout, start, stop, mark, factor))
    if quantity.half_day:
        twelve_hours, (hour, *rest) = 12 * units.conversion("h", unit), parsers
        start_of_half = twelve_hours * (quantity.half_day == "p")
        parsers = [lambda text: hour(text) % twelve_hours + start_of_half, *rest]
    if len(parsers) == 1:
        return parsers[0]
    return lambda text: sum([parse(text) for parse in parsers])
