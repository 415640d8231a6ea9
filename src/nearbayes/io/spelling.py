"""Headers, labels and categories that differ only in spaces or letter case are the same one."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

# Keys of what people and programs write for "no value". A label is never one of these.
MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"})
NO_NUMBER = MISSING | {
    *("-", "--", "–", "—", ".", "none", "missing"),
    *("#div/0!", "#value!", "#num!", "#ref!"),
}
_UNSEEN = re.compile("[\0\u200b\u200e\u200f\ufeff]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")  # 5.0 is how many programs write the label 5


def is_missing(value: Any) -> bool:
    """None, pandas' NA, or a NaN or NaT, which differ from themselves."""
    if value is None or type(value).__name__ == "NAType":
        return True
    return not isinstance(value, Sized) and bool(value != value)


def as_written(value: Any) -> str:
    """A cell as text; empty if it is missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | tuple):
        return " ".join(map(as_written, value))
    return "" if is_missing(value) else str(value).removesuffix(".0")


def key_of(spelling: str) -> str:
    """What all spellings of one value share. Single letters keep their case: they are codes."""
    key = " ".join(_UNSEEN.sub("", unicodedata.normalize("NFKC", spelling)).split())
    if whole := _WHOLE.fullmatch(key):
        return whole[1]
    return key.casefold() if len(key) > 1 else key


def loose_key(name: str) -> str:
    """The same for bill_length, Bill Length and billLength."""
    return re.sub(r"[\s_-]+", "", key_of(name).casefold())


def visible(text: str, keep: str = "") -> str:
    """The text with its control characters spelt out, so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def commonest_spellings(counts: Mapping[str, int]) -> tuple[dict[str, str], str]:
    """Each key's commonest spelling, and an example of a merge ("" if nothing was merged)."""
    shown: dict[str, str] = {}
    example = ""
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        key = key_of(spelling)
        if key and key in shown and not example:
            example = f"{spelling!r:.60} is read as {shown[key]!r:.60}"
        shown.setdefault(key, spelling.strip())
    return shown, example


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
