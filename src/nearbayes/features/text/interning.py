"""A hash table that numbers distinct strings. Strings with equal hashes are compared in full."""

import numpy as np

from nearbayes.features.text.strings import END, PADDING, Spans, append, load_chunk
from nearbayes.runtime.compile import inline, kernel
from nearbayes.runtime.lanes import prefetch

# A slot is two integers. The first is a key: a string of up to eight bytes, filled up with END,
# or else a hash marked by a byte that UTF-8 never holds. The second is 0 in an empty slot, or
# else the string's offset in the store in its high bits, and its number plus one in the low.
_HASHED = np.uint64(0xFE)
_NUMBER_BITS = np.uint64(31)
_NUMBER_MASK = np.uint64(2**31 - 1)
_ONES = np.uint64(2**64 - 1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_LARGE = 2**22  # integers; a larger table grows in smaller steps
_PREFETCH = 12  # how many strings ahead a slot is prefetched, so that cache misses overlap


class Interner:
    """Numbers strings from 0 in the order that they are first added."""

    def __init__(self, strings: int = 1000, size: int = 8000) -> None:
        """It starts with room for so many strings of this total size in bytes, and grows."""
        self._slots = np.zeros(2 << (2 * strings + 1).bit_length(), np.uint64)
        self._store = np.empty(size + strings + 2 * PADDING, np.uint8)
        self._count = self._used = 0

    def add(self, spans: Spans) -> np.ndarray:
        numbers, keys = np.empty(len(spans.ends), np.int32), np.empty(len(spans.ends), np.uint64)
        done = 0
        while True:
            done, self._count, self._used = _intern(
                *spans, done, keys, numbers, self._slots, self._store, self._count, self._used
            )
            if done == len(numbers):
                return numbers
            self._grow(int(spans.ends[done] - spans.begins[done]))

    def find(self, spans: Spans) -> np.ndarray:
        """The number of each string, or -1. Many threads may do this at once."""
        numbers, keys = np.empty(len(spans.ends), np.int32), np.empty(len(spans.ends), np.uint64)
        _intern(*spans, 0, keys, numbers, self._slots, self._store, -1, 0)
        return numbers

    def data(self) -> np.ndarray:
        """The padded bytes of the strings so far. It is a view: add no more while it is in use."""
        self._store[self._used : self._used + PADDING] = 0
        return self._store[: self._used + PADDING]

    def _grow(self, length: int) -> None:
        if 4 * self._count >= len(self._slots):
            factor = 4 if len(self._slots) < _LARGE else 2
            slots = np.zeros(factor * len(self._slots), np.uint64)
            _rehash(self._slots, slots)
            self._slots = slots
        else:
            store = np.empty(4 * len(self._store) + length, np.uint8)
            store[: self._used] = self._store[: self._used]
            self._store = store


@inline
def _mix(value: np.uint64) -> np.uint64:
    return (value ^ (value >> np.uint64(32))) * _MIXER


@inline
def _key(data: np.ndarray, begin: int, end: int) -> np.uint64:
    if end - begin <= 8:
        half = np.uint64(4 * (end - begin))  # one shift by 64 would be undefined
        return load_chunk(data, begin) | (_ONES << half << half)
    value = _mix(np.uint64(end - begin))
    while begin < end - 8:
        value = _mix(value ^ load_chunk(data, begin))
        begin += 8
    return _mix(value ^ load_chunk(data, end - 8)) & ~np.uint64(0xFF) | _HASHED


@inline
def _first_slot(key: np.uint64, slots: np.ndarray) -> np.uint64:
    """The first slot to try. It rises with the hash, so growing the table writes it in order."""
    return (_mix(key) >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(33) << np.uint64(1)


@inline
def _equals(data: np.ndarray, begin: int, end: int, store: np.ndarray, at: int) -> bool:
    """Compare a string of over eight bytes. A shorter stored one differs at its END."""
    while begin < end - 8:
        if load_chunk(data, begin) != load_chunk(store, at):
            return False
        begin, at = begin + 8, at + 8
    at += end - begin
    return load_chunk(data, end - 8) == load_chunk(store, at - 8) and store[np.uint64(at)] == END


@inline
def _next_slot(slot: np.uint64, slots: np.ndarray) -> np.uint64:
    return (slot + np.uint64(2)) & np.uint64(len(slots) - 1)


@inline
def _find_slot(
    key: np.uint64, data: np.ndarray, begin: int, end: int, slots: np.ndarray, store: np.ndarray
) -> np.uint64:
    """The slot that holds a string, or else the empty one where it belongs."""
    slot = _first_slot(key, slots)
    while slots[slot + np.uint64(1)]:
        at = np.int64(slots[slot + np.uint64(1)] >> _NUMBER_BITS)
        if slots[slot] == key and (end - begin <= 8 or _equals(data, begin, end, store, at)):
            break
        slot = _next_slot(slot, slots)
    return slot


@kernel
def _intern(
    data: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
    first: int,
    keys: np.ndarray,
    numbers: np.ndarray,
    slots: np.ndarray,
    store: np.ndarray,
    count: int,
    used: int,
) -> tuple[int, int, int]:
    """Number the strings from `first` on, until done or out of room. A count of -1 adds none."""
    if first == 0:
        for i in range(len(keys)):
            keys[i] = _key(data, begins[i], ends[i])
    for i in range(first, len(keys)):
        prefetch(slots, _first_slot(keys[np.uint64(min(i + _PREFETCH, len(keys) - 1))], slots))
        key, begin, end = keys[np.uint64(i)], begins[np.uint64(i)], ends[np.uint64(i)]
        slot = _find_slot(key, data, begin, end, slots, store)
        entry = slots[slot + np.uint64(1)]
        if not entry and count >= 0:
            if 4 * count >= len(slots) or used + end - begin + PADDING >= len(store):
                return i, count, used
            count += 1
            entry = np.uint64(used) << _NUMBER_BITS | np.uint64(count)
            slots[slot], slots[slot + np.uint64(1)] = key, entry
            used = append(data, begin, end - begin, store, used, END)
        numbers[np.uint64(i)] = np.int64(entry & _NUMBER_MASK) - 1
    return len(keys), count, used


@kernel
def _rehash(old: np.ndarray, slots: np.ndarray) -> None:
    for at in range(0, len(old), 2):
        if old[at + 1]:
            slot = _first_slot(old[at], slots)
            while slots[slot + np.uint64(1)]:
                slot = _next_slot(slot, slots)
            slots[slot], slots[slot + np.uint64(1)] = old[at], old[at + 1]
