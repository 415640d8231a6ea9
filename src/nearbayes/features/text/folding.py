"""Case folding and normalisation, which decide the spellings that are one word.

`Folding` is the definition. A table made from it folds nearly all words in place, a character at a
time, and leaves to Python only those in which characters grow, shrink or interact.
"""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from nearbayes.features.text.characters import CODE_POINTS, character_at, decode, page_of
from nearbayes.features.text.orthography import Orthography
from nearbayes.features.text.strings import Strings
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.runtime.compile import kernel

# Soft hyphens, direction marks and variation selectors change a word's look, not the word.
_INVISIBLE = re.compile(
    "[\u00ad\u061c\u200e\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"
)
_IRISH_VOWELS = "AEIOUÁÉÍÓÚ"
_IRISH_PREFIX = re.compile(f"^[nt](?=[{_IRISH_VOWELS}])")
# Other marks compose only with letters of their own page; these do with any.
_UNIVERSAL_MARKS = re.compile("[\u0300-\u036f\u1100-\u11ff]")

# A table entry's low three bytes are XORed into the character's UTF-8, and the rest are flags.
# Normalisation may change two adjacent characters if the first has a _WITH_NEXT flag and the
# second the matching _WITH_PREVIOUS flag, which is the bit below.
_CHANGE = 0xFFFFFF
_KNOWN = 1 << 24
_NEEDS_PYTHON = 1 << 25
_COMPOSES_WITH_PREVIOUS, _COMPOSES_WITH_NEXT = 1 << 26, 1 << 27
_REORDERS_WITH_PREVIOUS, _REORDERS_WITH_NEXT = 1 << 28, 1 << 29

_tables: dict["Folding", np.ndarray] = {}


@dataclass(frozen=True)
class Folding:
    """From a spelling to its word: compatibility normalisation (NFKC) and full case folding.

    >>> [Folding()(spelling) for spelling in ("STRASSE", "Straße", "ｆｉｎｅ", "Don’t")]
    ['strasse', 'strasse', 'fine', "don't"]
    """

    lowercase: bool = True
    strip_accents: str | None = None
    orthography: Orthography = "general"

    def __call__(self, spelling: str) -> str:
        rules = self.orthography
        word = _INVISIBLE.sub("", spelling).replace("’", "'")
        word = word if rules == "persian" else word.replace("\u200c", "")
        word = unicodedata.normalize("NFKC", word if rules == "basic" else word.replace("ʼ", "'"))
        if self.lowercase and rules == "turkish":
            word = word.replace("I", "ı")
        elif self.lowercase and rules == "irish":
            word = _IRISH_PREFIX.sub(r"\g<0>-", word)
        if self.lowercase and (folded := word.casefold()) != word:
            # Turkish İ folds to an i with a second dot, which no lower-case text has.
            word = unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))
        return self._unaccented(word) if self.strip_accents else word

    def words(self, spellings: Vocabulary) -> tuple[Vocabulary, np.ndarray]:
        """The distinct words, and the word of each spelling."""
        folded, slow = Strings(spellings.data.copy()), np.zeros(len(spellings), bool)
        folded.offsets = spellings.offsets
        table, (data, begins, ends) = fold_table(self), folded.spans()
        done = 0
        while (unseen := _fold(data, begins[done:], ends[done:], table, slow[done:])) >= 0:
            self._fill_table(character_at(data, unseen))
            done = int(ends.searchsorted(unseen))
        if not slow.any():
            words, (word_of,) = Vocabulary.distinct(folded)
            return words, word_of
        word_of = np.empty(len(spellings), np.int32)
        rest = Strings.of(map(self, spellings.take(slow.nonzero()[0]).tolist()))
        words, (word_of[~slow], word_of[slow]) = Vocabulary.distinct(
            folded.take((~slow).nonzero()[0]), rest
        )
        return words, word_of

    def _fill_table(self, character: str) -> None:
        """Fill in the table's page for a character."""
        codes = page_of(character)
        pairs = [unicodedata.decomposition(chr(code)).split() for code in codes]
        pairs = [pair for pair in pairs if len(pair) == 2 and pair[0][0] != "<"]
        firsts, seconds = ({int(pair[side], 16) for pair in pairs} for side in (0, 1))
        fold_table(self)[codes] = [
            self._entry(chr(code))
            | _COMPOSES_WITH_NEXT * (code in firsts)
            | _COMPOSES_WITH_PREVIOUS * (code in seconds)
            for code in codes
        ]

    def _entry(self, character: str) -> int:
        folded = self(character)
        before, after = character.encode(errors="replace"), folded.encode(errors="replace")
        change = int.from_bytes(before, "little") ^ int.from_bytes(after, "little")
        if (
            (len(folded), len(after)) != (1, len(before))
            or change > _CHANGE
            or _UNIVERSAL_MARKS.match(character)
            or (self.orthography == "irish" and character in _IRISH_VOWELS)
            or not unicodedata.is_normalized("NFKC", character)
            or (change and self(folded) != folded)
        ):
            return _KNOWN | _NEEDS_PYTHON
        reorders = (_REORDERS_WITH_PREVIOUS | _REORDERS_WITH_NEXT) * bool(
            unicodedata.combining(character)
        )
        return (
            _KNOWN
            | change
            | reorders
            | _COMPOSES_WITH_NEXT * bool(unicodedata.decomposition(character))
        )

    def _unaccented(self, word: str) -> str:
        parts = unicodedata.normalize("NFD", word)
        if self.strip_accents == "ascii":
            return parts.encode("ascii", "ignore").decode()
        bare = "".join(part for part in parts if not unicodedata.combining(part))
        return unicodedata.normalize("NFC", bare)


def fold_table(folding: Folding) -> np.ndarray:
    """An entry per code point. It starts as zeros, and takes memory only where it is filled in."""
    if folding not in _tables:  # threads that race here must get the same one
        _tables.setdefault(folding, np.zeros(CODE_POINTS, np.int32))
    return _tables[folding]


@kernel
def _fold(
    data: np.ndarray, begins: np.ndarray, ends: np.ndarray, table: np.ndarray, slow: np.ndarray
) -> int:
    """Fold spans in place, and mark those that need Python. Folding twice does no harm.

    Returns the offset of a character that is not in the table, or -1 when all are done.
    """
    for i in range(len(begins)):
        at, previous, flags = begins[i], np.int64(0), np.int64(0)
        while at < ends[i]:
            code, after = decode(data, at)
            entry = np.int64(table[np.uint64(code)])
            if not entry:
                return at
            flags |= entry & (
                _NEEDS_PYTHON | previous >> 1 & (_COMPOSES_WITH_PREVIOUS | _REORDERS_WITH_PREVIOUS)
            )
            if entry & _CHANGE:
                data[np.uint64(at)] ^= entry & 0xFF
                data[np.uint64(at + 1)] ^= entry >> 8 & 0xFF
                data[np.uint64(at + 2)] ^= entry >> 16 & 0xFF
            at, previous = after, entry
        slow[i] = flags != 0
    return -1
