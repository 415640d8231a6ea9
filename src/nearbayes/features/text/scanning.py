"""One pass over UTF-8 bytes finds where tokens begin and end."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearbayes.features.text.characters import (
    BOUNDARY,
    EMOJI,
    FLAG,
    KATAKANA,
    LETTER,
    MARK,
    ROLES,
    SPACE,
    SYLLABLE,
    UNSEEN,
    Split,
    character_at,
    decode,
    fill_roles,
)
from nearbayes.features.text.orthography import Orthography
from nearbayes.features.text.strings import PADDING, Spans, load_chunk, pack
from nearbayes.runtime.compile import inline, kernel

_JOINER = int.from_bytes("\u200d".encode(), "little")
_CURLY_APOSTROPHE = int.from_bytes("’".encode(), "little")
_CATALAN_DOT = int.from_bytes("l·l".encode(), "little")
_LOWER_ENDS = 0x20000020  # makes the first and the fourth byte lower case

# Where a word goes on past punctuation. Each level includes those before it.
_NEVER, _IN_NEGATIONS, _IN_SOME_SCRIPTS, _BETWEEN_LETTERS = range(4)
_JOINS = {
    None: _NEVER,
    "basic": _IN_NEGATIONS,
    "suffixed": _BETWEEN_LETTERS,
    "turkish": _BETWEEN_LETTERS,
}


def scan(
    texts: Sequence[str], split: Split, orthography: Orthography | None
) -> tuple[np.ndarray, Spans]:
    """The number of tokens before each text, and the tokens as they are written."""
    data = pack(texts)
    begins, ends = np.empty(len(data), np.int64), np.empty(len(data), np.int64)
    starts = np.zeros(len(texts) + 1, np.int64)
    joins = _JOINS.get(orthography, _IN_SOME_SCRIPTS)
    while (count := _find_tokens(data, ROLES[split], joins, starts, begins, ends)) < 0:
        fill_roles(character_at(data, ~count), split)
    return starts, Spans(data, begins[:count], ends[:count])


@inline
def _read(data: np.ndarray, at: int, table: np.ndarray) -> tuple[Any, int]:
    """The role of the character at an offset, and the next offset."""
    code, after = decode(data, at)
    return np.int64(table[np.uint64(code)]), after


@inline
def _three_bytes(data: np.ndarray, at: int) -> np.int64:
    return np.int64(load_chunk(data, at)) & 0xFFFFFF


@inline
def _apostrophe_length(data: np.ndarray, at: int) -> int:
    if data[np.uint64(at)] == 0x27:
        return 1
    return 3 if _three_bytes(data, at) == _CURLY_APOSTROPHE else 0


@inline
def _is_cyrillic(lead_byte: int) -> bool:
    return 0xD0 <= lead_byte <= 0xD3


@inline
def _is_negation(data: np.ndarray, end: int, after: int) -> bool:
    """Whether the apostrophe from `end` to `after` is in a final n't, as in "can't"."""
    is_last = not 0x61 <= data[after + 1] | 0x20 <= 0x7A
    return data[end - 1] | 0x20 == 0x6E and data[after] | 0x20 == 0x74 and is_last


@inline
def _word_end(data: np.ndarray, end: int, table: np.ndarray, joins: int) -> int:
    """Where a word ends, given the end of its first letter."""
    while True:
        end = _run_end(data, end, table, LETTER)
        after = end + _apostrophe_length(data, end)
        if after == end:
            around = np.int64(load_chunk(data, end - 1)) & 0xFFFFFFFF | _LOWER_ENDS
            if around != _CATALAN_DOT or joins < _IN_SOME_SCRIPTS:
                return end
            end += 2
            continue
        cyrillic = _is_cyrillic(data[end - 2]) and _is_cyrillic(data[after])
        needed = _IN_SOME_SCRIPTS if cyrillic else _BETWEEN_LETTERS
        if joins < needed or _read(data, after, table)[0] != LETTER:
            return after + 1 if joins >= _IN_NEGATIONS and _is_negation(data, end, after) else end
        end = after


@inline
def _run_end(data: np.ndarray, end: int, table: np.ndarray, role: int) -> int:
    """The end of a run of characters that have one role or are marks."""
    while True:
        following, after = _read(data, end, table)
        if following != role and following != MARK:
            return end
        end = after


@inline
def _token_end(data: np.ndarray, end: int, table: np.ndarray, role: int, joins: int) -> int:
    """Where a token ends, given the role and the end of its first character."""
    if role == LETTER:
        return _word_end(data, end, table, joins)
    while True:
        end = _run_end(data, end, table, KATAKANA if role == KATAKANA else MARK)
        if role != EMOJI and role != FLAG:
            return end
        following, after = _read(data, end, table)
        if following != role or (role == EMOJI and _three_bytes(data, end - 3) != _JOINER):
            return end
        end, role = after, EMOJI if role == EMOJI else MARK


@kernel
def _find_tokens(
    data: np.ndarray,
    table: np.ndarray,
    joins: int,
    starts: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
) -> int:
    """Return the number of tokens, or ~offset of a character whose role is not in the table."""
    at = count = row = 0
    syllable_begin = syllable_end = -1
    while at < len(data) - PADDING:
        role, end = _read(data, at, table)
        if role == UNSEEN:
            return ~at
        if role == BOUNDARY:
            row += 1
            starts[row] = count
        elif role != SPACE and role != MARK:
            begin, end = at, _token_end(data, end, table, role, joins)
            if role == SYLLABLE:
                if syllable_end == at:
                    begin = syllable_begin
                    if begins[count - 1] == begin:  # the run's first letter now has its pair
                        count -= 1
                syllable_begin, syllable_end = at, end
            begins[np.uint64(count)], ends[np.uint64(count)] = begin, end
            count += 1
        at = end
    return count
