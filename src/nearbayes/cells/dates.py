"""Dates and times as people write them, as days since 1970 in UTC."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from nearbayes.cells.numbers import ASCII_SIGNS, MAX_LAYOUT_LENGTH, Parser

SECONDS_A_DAY = 86_400
NOT_A_DATE = "is not a date like the others. Write it as 2024-12-31, or leave it empty."

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's number for 1970-01-01
# The numbers that spell a year, 20241231 or 20241231235959.
_DIGITS_ONLY = (("1" * 8, 1e3, 3e3), ("1" * 8, 1.8e7, 2.2e7), ("11111111T111111", 1.8e13, 2.2e13))
# Where numbers are likely to be dates: seconds to nanoseconds since 1970, and calendar digits.
_EPOCH_RANGES = ((5e8, 4e9), (5e11, 4e12), (5e14, 4e15), (5e17, 4e18))
TIMESTAMP_RANGES = (*_EPOCH_RANGES, (19e6, 21e6), (19e10, 21e10), (19e12, 21e12))
SPREADSHEET_DAYS = (36_500, 51_000)  # the years 2000 to 2040
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9},
    **{"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
}
_CLOCK = re.compile(
    r"(?:(?<!\d)(?=\d\d?:)|(?<=\d{8}t))(?P<hour>\d\d?):?(?P<minute>\d\d)"
    r"(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)? *(?:(?P<half>[ap])\.?m\.?)? *"
    rf"(?:(?P<zone>{'|'.join(_ZONE_HOURS)})\b)? *"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?(?: *[(\[].*[)\]])?"
)
_FILLER = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b\.?|\b(?:at|of)\b"
    r"|(?<=\d)(?:st|nd|rd|th|t)\b|[,:日일]"
)
# `first` and `second` are the day and the month, in the column's order.
_YEAR, _NAME, _GAP = r"(?P<year>\d{4}|\d\d)", r"(?P<name>[a-z]{3,9})", "[-/. ]"
_CALENDAR_FORMS = [
    re.compile(f" *{form} *")
    for form in (
        r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?)[-/.月월] ?(?P<day>\d\d?)\.?",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>\d{4})[-/](?P<month>\d\d)",
        rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}",
        r"(?P<first>\d\d?)\. ?(?P<second>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<year>\d\d)",
        rf"(?P<day>\d\d?){_GAP}*{_NAME}{_GAP}*{_YEAR}",
        rf"{_NAME}{_GAP}+(?P<day>\d\d?){_GAP}+{_YEAR}",
        rf"(?P<year>\d{{4}}){_GAP}+{_NAME}{_GAP}+(?P<day>\d\d?)",
        rf"{_NAME}{_GAP}+(?P<year>\d{{4}})",
    )
]
_FOREIGN_DATE = re.compile(  # a clock and a year, or a day, a word and a year
    r"(?=.*\d:\d\d).*(?:19|20)\d\d|[0-3]?\d\.? (?:de )?[^\W\d]{3,12}\.? (?:de )?(?:19|20)\d\d\b"
)
_MONTH = f"(?:{'|'.join(name[:3] for name in _MONTH_NAMES.split())})"
_PERIOD = re.compile(  # such as 2020-W09, Q1 2020, 02 Mar and Mar-20
    r"(?i)(?:19|20)\d\d[- ]?(?:w\d\d|q[1-4])|q[1-4][- /](?:19|20)\d\d"
    rf"|\d\d[- ]{_MONTH}|{_MONTH}[- ]'?\d\d"
)


@lru_cache(maxsize=4096)
def date_parser(layout: str, order: str) -> Parser:
    """A parser of the cells with this layout. `order` is "dmy", "mdy", or "" if it is unknown."""
    if len(layout) > MAX_LAYOUT_LENGTH:
        raise ValueError(NOT_A_DATE)
    rest = layout.translate(ASCII_SIGNS).lower()
    if clock := _CLOCK.search(rest):
        rest = rest[: clock.start()] + " " * len(clock[0]) + rest[clock.end() :]
    rest = _FILLER.sub(lambda filler: " " * len(filler[0]), rest)
    calendar = next(filter(None, (form.fullmatch(rest) for form in _CALENDAR_FORMS)), None)
    if calendar is None or calendar.groupdict().get("name", "may") not in _MONTHS:
        raise ValueError(NOT_A_DATE)
    if "first" in calendar.groupdict() and not order:
        return _either_order(date_parser(layout, "dmy"), date_parser(layout, "mdy"))
    return _parser(calendar, clock, order)


def _parser(calendar: re.Match[str], clock: re.Match[str] | None, order: str) -> Parser:
    def field(match: re.Match[str] | None, name: str) -> slice:
        """Where the field is in a cell. An absent field is an empty slice."""
        return slice(*match.span(name)) if match and name in match.re.groupindex else slice(0)

    names = calendar.groupdict()
    year, month, day = (field(calendar, name) for name in ("year", "month", "day"))
    problem = NOT_A_DATE
    if "first" in names:
        first, last = field(calendar, "first"), field(calendar, "second")
        day, month = (first, last) if order == "dmy" else (last, first)
        problem = f"is not a date in the column's order, date-{order}. Write it as 2024-12-31."
    hour, minute, second, fraction, zone_hour, zone_minute = (
        field(clock, name)
        for name in ("hour", "minute", "second", "fraction", "zone_hour", "zone_minute")
    )
    half, zone, sign = clock.group("half", "zone", "sign") if clock else (None, None, None)
    named_month, short_year = _MONTHS.get(names.get("name", "")), len(names["year"]) == 2

    def parse(text: str) -> float:
        years, hours = int(text[year]), int(text[hour] or 0)
        try:
            moment = datetime(
                years + (1900 if years > 68 else 2000) * short_year,  # as POSIX has it
                named_month or int(text[month]),
                int(text[day] or 1),
                hours % 12 + 12 * (half == "p") if half else hours,
                int(text[minute] or 0),
                int(text[second] or 0),
                int(text[fraction].ljust(6, "0")),
            )
        except ValueError:
            raise ValueError(problem) from None
        if sign:
            offset = int(sign + text[zone_hour]) * 60 + int(sign + (text[zone_minute] or "0"))
            return (moment - _EPOCH - timedelta(minutes=offset)) / _DAY
        if zone:
            return (moment - _EPOCH - timedelta(hours=_ZONE_HOURS[zone])) / _DAY
        return (moment - _EPOCH) / _DAY

    return parse


def _either_order(*parsers: Parser) -> Parser:
    def parse(text: str) -> float:
        days = set()
        for parser in parsers:
            with suppress(ValueError):
                days.add(parser(text))
        if len(days) == 1:
            return days.pop()
        raise ValueError(
            "could have the day or the month first. Write dates as 2024-12-31, or train with the "
            "column's kind set to date-dmy or date-mdy."
            if days
            else NOT_A_DATE
        )

    return parse


def days_from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Dates that are numbers. Each one's size tells what it counts. 20241399 gives NaN.

    >>> days_from_numbers(np.array([20240101, 45292, 1704067200, 1704067200e3]))
    array([19723., 19723., 19723., 19723.])
    """
    size = np.abs(numbers)
    per_second = np.select([size > 1e17, size > 1e14, size > 1e11], [1e9, 1e6, 1e3], 1.0)
    days = numbers / (per_second * SECONDS_A_DAY)
    days = np.where((numbers > 1e4) & (numbers < 1e5), numbers - _SPREADSHEET_EPOCH, days)
    for layout, low, high in _DIGITS_ONLY:
        rows = np.flatnonzero((low <= numbers) & (numbers < high))
        distinct, indices = np.unique(numbers[rows].astype(np.int64), return_inverse=True)
        parse, found = date_parser(layout, ""), np.full(len(distinct), np.nan)
        for index, number in enumerate(distinct.tolist()):
            digits = f"{number}0101" if number < 10_000 else str(number)
            with suppress(ValueError):
                found[index] = parse(f"{digits[:8]}T{digits[8:]}")
        days[rows] = found[indices]
    return days


def looks_like_date(text: str) -> bool:
    """A date and time in words that we cannot parse, such as those of another language."""
    if _PERIOD.fullmatch(text):
        return True
    mostly_digits = sum(map(str.isdecimal, text[:60])) >= 0.2 * len(text)
    return mostly_digits and len(text) <= 50 and _FOREIGN_DATE.match(text) is not None
