"""How a value is written as text, and which spellings mean the same name, label or category."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from datetime import UTC, datetime, timedelta
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from nearbayes.errors import InputError

# Keys of what people and programs write for "no value". In a label these are ordinary words.
MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"})
NO_NUMBER = MISSING | {
    *("-", "--", "–", "—", ".", "none", "missing", "nat"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"),
}
# Spreadsheets write booleans in the user's language.
_BOOLEANS = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero"], 1)
_BOOLEANS |= dict.fromkeys(["false", "no", "falsch", "faux", "falso"], 0)
NO_TAGS = (
    "A model gives each row one class; several tags a row (--tags) are not supported yet. "
    "Keep one tag in each row, or train a yes-or-no model for each tag."
)

_INVISIBLE = re.compile("[\0\u200b\u200e\u200f\ufeff]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")  # 5.0 is how many programs write the label 5
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_])")
_MIDNIGHT = re.compile(r"(?i)(?<=\d{4}-\d\d-\d\d)[ t]00:00:00(\.0+)?$")
_DECIMAL = re.compile(r"[+-]?(\d{1,30}|\d{0,30}(\.\d+|,(?!\d{3}$)\d+))(e[+-]?\d\d?)?")
_WIDENED_LENGTH = 16  # a float32 that has become a float64 has at least this many characters


def is_missing(value: Any) -> bool:
    """None, pandas' NA, or a NaN or NaT, which differ from themselves."""
    if value is None or type(value).__name__ == "NAType":
        return True
    return not isinstance(value, Sized) and bool(value != value)


def as_written(value: Any) -> str:
    """A cell as text, the same whichever library's type holds it. A missing cell is empty.

    >>> [as_written(value) for value in (7.0, float(np.float32(0.1)), timedelta(days=1), None)]
    ['7', '0.1', '24:00:00', '']
    """
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"{value!r:.60} is not UTF-8. Decode it to a string.") from error
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(as_written, value))
    if is_missing(value):
        return ""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, float | np.floating):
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
    text = repr(number + 0.0)
    widened = len(text) >= _WIDENED_LENGTH and abs(number) < 1e7
    if widened and float(single := np.float32(number)) == number:
        text = str(single)
    return text.removesuffix(".0")


def key_of(spelling: str) -> str:
    """The spelling without differences of spaces, case and Unicode form.

    Single letters keep their case, since they are codes. Model files hold hashes of these keys, so
    the rule is part of the file format.
    """
    key = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", spelling)).split())
    if whole := _WHOLE.fullmatch(key):
        return whole[1]
    return key.casefold() if len(key) > 1 else key


def value_key(spelling: str) -> str:
    """What all spellings of one label or category share.

    >>> [value_key(spelling) for spelling in ("Stay.", "'not_spam'", "TRUE", "C++", "007")]
    ['stay', 'not spam', '1', 'c++', '007']
    """
    bare = spelling.strip().rstrip(".,;")
    if len(bare) > 2 and bare[0] == bare[-1] in "'\"":
        bare = bare[1:-1]
    key = key_of(bare if any(map(str.isalnum, bare)) else spelling)
    if not key.isalnum():
        key = _MIDNIGHT.sub("", _WORD_BREAK.sub(" ", key))
    return {"true": "1", "false": "0"}.get(key, key)


def _converted_key(spelling: str) -> str | float:
    """What is left once pandas or a spreadsheet has made a number or a boolean of the value."""
    key = value_key(spelling)
    if not _DECIMAL.fullmatch(key):
        return _BOOLEANS.get(key, key)
    if key.lstrip("+-").isdecimal():
        return int(key)
    number = float(key.replace(",", "."))
    return number if number.is_integer() else float(np.float32(number))


def loose_key(name: str) -> str:
    """The same for bill_length, Bill Length and billLength."""
    return re.sub(r"[\s_-]+", "", key_of(name).casefold())


def visible(text: str, keep: str = "") -> str:
    """The text with its control characters spelt out, so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def commonest_spellings(counts: Mapping[str, int]) -> tuple[dict[str, str], str]:
    """The commonest spelling for each `value_key`, and an example of a merge ("" if none)."""
    commonest: dict[str, str] = {}
    example = ""
    for spelling in sorted(
        counts, key=lambda spelling: (-counts[spelling], len(spelling.strip()), spelling)
    ):
        key = value_key(spelling)
        if key and key in commonest and not example:
            example = f"{spelling!r:.60} is read as {commonest[key]!r:.60}"
        commonest.setdefault(key, spelling.strip())
    return commonest, example


class KnownValues:
    """Finds the class or category that a spelling means, trying the strictest rule first.

    The last rule goes beyond `value_key`: 7 finds "007", unless "07" is known too.
    """

    def __init__(self, values: Sequence[str]) -> None:
        self._values = values
        self.exact = {value: index for index, value in enumerate(values)}

    def find(self, spelling: str) -> int | None:
        if (index := self.exact.get(spelling)) is not None:
            return index
        for rule, indices in self._indices_by_rule:
            if (index := indices.get(rule(spelling))) is not None:
                return index
        return None

    @cached_property
    def _indices_by_rule(self) -> list[tuple[Callable[[str], Any], dict[Any, int | None]]]:
        """A key that two values share finds neither."""
        tables: list[Any] = []
        for rule in (key_of, value_key, _converted_key) if self._values else ():
            indices: dict[Any, int | None] = {}
            for index, key in enumerate(map(rule, self._values)):
                indices[key] = None if key in indices else index
            tables.append((rule, indices))
        return tables


class ClassMatcher:
    """Gives each label its class, batch by batch. A new class keeps the spelling it first gets."""

    def __init__(self, classes: Iterable[Any] = ()) -> None:
        self._classes = np.array(classes).tolist()
        self._known = KnownValues(list(map(as_written, self._classes)))
        self._new: dict[str, str] = {}
        self.merged = ""  # an example of two spellings that became one class

    def match(self, counts: Mapping[str, int]) -> dict[str, Any]:
        """The class of each spelling that is not blank. The classes are all of one type."""
        indices = {spelling: self._known.find(spelling) for spelling in counts if key_of(spelling)}
        unknown = {spelling: counts[spelling] for spelling, i in indices.items() if i is None}
        commonest, merged = commonest_spellings(unknown)
        self._new, self.merged = commonest | self._new, self.merged or merged
        classes = {
            spelling: self._new_class(spelling) if index is None else self._classes[index]
            for spelling, index in indices.items()
        }
        if len({isinstance(label, str) for label in classes.values()}) > 1:  # a word among numbers
            return {spelling: str(label) for spelling, label in classes.items()}
        return classes

    def _new_class(self, spelling: str) -> Any:
        numeric = self._classes and isinstance(self._classes[0], Real)
        if numeric and not isinstance(number := _converted_key(spelling), str):
            return (
                number if isinstance(number, int) else float(value_key(spelling).replace(",", "."))
            )
        return self._new[value_key(spelling)]


def label_notes(n_skipped: int, merged: str) -> list[str]:
    rows = "1 row that has" if n_skipped == 1 else f"{n_skipped:,} rows that have"
    spellings = f"Some labels differ only in punctuation, spaces or case: {merged}."
    return [f"Skipped {rows} no label."] * bool(n_skipped) + [spellings] * bool(merged)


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


def clipped(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
