"""The role of each character in a token, in tables that are filled in on first use."""

import unicodedata
from typing import Literal, get_args

import numpy as np

from nearbayes.features.text.strings import END
from nearbayes.runtime.compile import inline

# What the tokens are: words; words and punctuation marks; runs of anything but white space; or
# runs of what a regular expression's \w matches.
Split = Literal["words", "punctuation", "spaces", "alphanumeric"]

UNSEEN = 0  # not looked up yet
LETTER = 1  # a run is one token
KATAKANA = 2  # likewise, but apart from other letters: it marks loan words in unspaced text
MARK = 3  # belongs to the character before it
SPACE = 4
SINGLE = 5  # a token by itself
EMOJI = 6  # likewise, unless a zero-width joiner ties it to the next
FLAG = 7  # two make a token
SYLLABLE = 8  # an unspaced alphabet: one letter says little, so overlapping pairs are the tokens
BOUNDARY = 9  # between two texts

CODE_POINTS = 0x110000
_PAGE = 256
_UNSPACED = (
    (0x0E00, 0x0EFF, SYLLABLE),  # Thai, Lao
    (0x1000, 0x109F, SYLLABLE),  # Myanmar
    (0x1780, 0x17FF, SYLLABLE),  # Khmer
    (0x1950, 0x19DF, SYLLABLE),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF, SYLLABLE),  # Tai Tham
    (0x3005, 0x309F, SINGLE),  # iteration marks, Hiragana
    (0x30A0, 0x30FF, KATAKANA),
    (0x3100, 0x312F, SINGLE),  # Bopomofo
    (0x31F0, 0x31FF, KATAKANA),
    (0x3400, 0xA48F, SINGLE),  # Han, Yi
    (0xF900, 0xFAFF, SINGLE),
    (0x20000, 0x3FFFF, SINGLE),
)
# Where Unicode adds scripts and ideographs. Taking unassigned code points here for letters makes
# an older Python split such text as a newer one does.
_NEW_SCRIPTS = (0x10000, 0x1BFFF), (0x1DF00, 0x1EFFF), (0x20000, 0x3FFFF)
_EMOJI = (
    (0x1F1E6, 0x1F1FF, FLAG),
    (0x1F3FB, 0x1F3FF, MARK),  # skin tones
    (0x1F000, 0x1FAFF, EMOJI),  # whole, so that emoji newer than Python's tables are included
    (0x231A, 0x231B, EMOJI),
    (0x23E9, 0x23FA, EMOJI),
    (0x2600, 0x27BF, EMOJI),
    (0x2B05, 0x2B55, EMOJI),
)


# The role of each code point. A table starts UNSEEN, and takes memory only where it is filled.
ROLES = {split: np.zeros(CODE_POINTS + 1, np.uint8) for split in get_args(Split)}
for _table in ROLES.values():
    _table[CODE_POINTS] = BOUNDARY


def fill_roles(character: str, split: Split) -> None:
    codes = page_of(character)
    ROLES[split][codes] = [role(chr(code), split) for code in codes]


def page_of(character: str) -> range:
    """The 256 code points around a character, which are mostly of one script."""
    first = ord(character) // _PAGE * _PAGE
    return range(first, first + _PAGE)


def role(character: str, split: Split) -> int:
    if split == "alphanumeric":
        return LETTER if character.isalnum() or character == "_" else SPACE
    if character.isspace():
        return SPACE
    if split == "spaces":
        return LETTER
    if len(plain := unicodedata.normalize("NFKC", character)) == 1:
        character = plain  # a half-width or circled form has the role of the plain one
    code, category = ord(character), unicodedata.category(character)
    if category == "Cn":  # unassigned in this Python's Unicode tables
        category = "Lo" if any(first <= code <= last for first, last in _NEW_SCRIPTS) else category
    if code == 0x200B or category in ("Cc", "Cs"):  # the zero-width space separates words
        return SPACE
    if category[0] == "M" or category == "Cf":
        return MARK
    if category[0] == "L":
        return _role_in(_UNSPACED, code, LETTER)
    if category[0] == "N" or character == "_":
        return LETTER
    return _role_in(_EMOJI, code, SINGLE if split == "punctuation" else SPACE)


def _role_in(ranges: tuple[tuple[int, int, int], ...], code: int, otherwise: int) -> int:
    return next((found for first, last, found in ranges if first <= code <= last), otherwise)


def is_single_letter(word: str) -> bool:
    """One digit, or one letter of an alphabet. From U+0800 on, a character can be a syllable."""
    return len(word) == 1 and word < "\u0800" and (word.isalnum() or word == "_")


def character_at(data: np.ndarray, at: int) -> str:
    return data[at : at + 4].tobytes().decode(errors="ignore")[0]


@inline
def decode(data: np.ndarray, at: int) -> tuple[np.int64 | int, int]:
    """The code point at an offset in valid UTF-8, or CODE_POINTS for END; and the next offset."""
    lead = np.int64(data[np.uint64(at)])
    if lead < 0x80:
        return lead, at + 1
    if lead == END:
        return CODE_POINTS, at + 1
    code = (lead & 0x1F) << 6 | data[np.uint64(at + 1)] & 0x3F
    if lead < 0xE0:
        return code, at + 2
    code = code << 6 | data[np.uint64(at + 2)] & 0x3F
    if lead < 0xF0:
        return code, at + 3
    return (code & 0x7FFF) << 6 | data[np.uint64(at + 3)] & 0x3F, at + 4
