"""Which spellings mean the same label or category."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from nearbayes.cells.spellings import as_written, key_of
from nearbayes.runtime.forks import cached_property

# Spreadsheets write booleans in the user's language.
_BOOLEANS = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero"], 1)
_BOOLEANS |= dict.fromkeys(["false", "no", "falsch", "faux", "falso"], 0)
NO_TAGS = (
    "A classifier gives each row one class. For several tags a row, train with --tags and what "
    'stands between them, as in --tags ";", or use AutoTagger in Python.'
)
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_])")
_MIDNIGHT = re.compile(r"(?i)(?<=\d{4}-\d\d-\d\d)[ t]00:00:00(\.0+)?$")
_DECIMAL = re.compile(r"[+-]?(\d{1,30}|\d{0,30}(\.\d+|,(?!\d{3}$)\d+))(e[+-]?\d\d?)?")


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
        known = np.array(classes)
        self._classes = list(known) if known.dtype.kind in "Mm" else known.tolist()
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
