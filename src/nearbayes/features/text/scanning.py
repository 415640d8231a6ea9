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
from nearbayes.features.text.strings import PADDING, Spans, load_chunk, pack
from nearbayes.runtime.compile import inline, kernel

_JOINER = int.from_bytes("\u200d".encode(), "little")
_CURLY_APOSTROPHE = int.from_bytes("’".encode(), "little")


def scan(texts: Sequence[str], split: Split) -> tuple[np.ndarray, Spans]:
    """The number of tokens before each text, and the tokens as they are written."""
    data = pack(texts)
    begins, ends = np.empty(len(data), np.int64), np.empty(len(data), np.int64)
    starts = np.zeros(len(texts) + 1, np.int64)
    joins = split != "alphanumeric"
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
def _negation_length(data: np.ndarray, end: int) -> int:
    """The length of a word's final 't after an n, or 0. Without it, "can't" would be "can"."""
    length = 0
    if data[np.uint64(end)] == 0x27:
        length = 2
    elif _three_bytes(data, end) == _CURLY_APOSTROPHE:
        length = 4
    if not length or data[end - 1] | 0x20 != 0x6E or data[end + length - 1] | 0x20 != 0x74:
        return 0
    return 0 if 0x61 <= data[end + length] | 0x20 <= 0x7A else length


@inline
def _run_end(data: np.ndarray, end: int, table: np.ndarray, role: int) -> int:
    """The end of a run of characters that have one role or are marks."""
    while True:
        following, after = _read(data, end, table)
        if following != role and following != MARK:
            return end
        end = after


@inline
def _token_end(data: np.ndarray, end: int, table: np.ndarray, role: int, joins: bool) -> int:
    """Where a token ends, given the role and the end of its first character."""
    if role == LETTER:
        end = _run_end(data, end, table, LETTER)
        return end + _negation_length(data, end) if joins else end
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
    joins: bool,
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
