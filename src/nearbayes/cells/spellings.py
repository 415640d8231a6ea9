"""How a value is written as text, and how names are compared and shown.

`nearbayes --help` imports this module, so it does without NumPy.
"""

import difflib
import re
import struct
import unicodedata
from collections.abc import Iterable, Sequence, Sized
from datetime import UTC, datetime, timedelta
from typing import Any

from nearbayes.errors import InputError

# Keys of what people and programs write for "no value". In a label these are ordinary words.
MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"})
NO_NUMBER = MISSING | {
    *("-", "--", "–", "—", ".", "none", "missing", "nat"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"),
}
# pandas reads these as missing, so a text must be empty whether or not it came through pandas.
NO_TEXT = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
_INVISIBLE = re.compile("[\0\u200b\u200e\u200f\ufeff]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")  # 5.0 is how many programs write the label 5
_WIDENED_LENGTH = 16  # a float32 that has become a float64 has at least this many characters


def is_missing(value: Any) -> bool:
    """None, pandas' NA, or a NaN or NaT, which differ from themselves."""
    if value is None or type(value).__name__ == "NAType":
        return True
    return not isinstance(value, Sized) and bool(value != value)


def as_written(value: Any) -> str:
    """A cell as text, the same whichever library's type holds it. A missing cell is empty.

    >>> [as_written(value) for value in (7.0, 0.10000000149011612, timedelta(days=1), None)]
    ['7', '0.1', '24:00:00', '']
    """
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"{value!r:.60} is not UTF-8. Decode it to a string.") from error
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return " ".join(map(as_written, value))
    if is_missing(value):
        return ""
    kind = value.dtype.kind if hasattr(value, "dtype") else "O"
    if kind in "Mm":
        value = value.astype(f"{kind}8[us]").item()
    if isinstance(value, float) or kind == "f":
        return _float_text(float(value))
    if isinstance(value, datetime):
        utc = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return str(utc).removesuffix(" 00:00:00")
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        clock = str(timedelta(seconds=rest.total_seconds())).removeprefix("0")
        return f"{'-' * (value < timedelta())}{hours}{clock}"
    return str(value).removesuffix(".0")


def _float_text(number: float) -> str:
    """A float32 gets its own shortest digits, even after it has been made a float64."""
    text = repr(number + 0.0)
    if len(text) >= _WIDENED_LENGTH and abs(number) < 1e7 and _as_float32(number) == number:
        rounded = (float(f"{number:.{digits}g}") for digits in range(1, 10))
        text = repr(next(short for short in rounded if _as_float32(short) == number))
    return text.removesuffix(".0")


def _as_float32(number: float) -> float:
    return struct.unpack("f", struct.pack("f", number))[0]


def key_of(spelling: str) -> str:
    """The spelling without differences of spaces, case and Unicode form.

    Single letters keep their case, since they are codes. Model files hold hashes of these keys, so
    the rule is part of the file format.
    """
    key = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", spelling)).split())
    if whole := _WHOLE.fullmatch(key):
        return whole[1]
    return key.casefold() if len(key) > 1 else key


def loose_key(name: str) -> str:
    """The same for bill_length, Bill Length and billLength."""
    return re.sub(r"[\s_-]+", "", key_of(name).casefold())


def visible(text: str, keep: str = "") -> str:
    """The text with its control characters spelt out, so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    """The column that `wanted` means: the closest in spelling, if only one is that close."""
    if wanted in names:
        return wanted
    for loosen in (key_of, loose_key):
        key = loosen(wanted)
        matches = [name for name in names if loosen(name) == key]
        if len(matches) == 1:
            return matches[0]
    return None


def no_such_column(wanted: str, names: Sequence[str]) -> str:
    close = difflib.get_close_matches(wanted, names, 1)
    hint = f"Did you mean {close[0]!r:.60}? " if close else ""
    return f"no column {wanted!r}. {hint}The columns are {listed(names)}."


def listed(values: Iterable[Any], most: int = 12) -> str:
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(repr(clipped(str(value))) for value in values[:most]) + more


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clipped(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
