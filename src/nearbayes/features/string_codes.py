"""Find the distinct strings of a NumPy array without making a Python object of each."""

import numpy as np

from nearbayes.runtime.compile import kernel

_SLOT_BITS = 16
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def factorize_strings(strings: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The first row of each distinct string, and each row's index among those.

    None if there are too many for the hash table, which is sized for class labels.
    """
    letters = np.ascontiguousarray(strings).view(np.uint32).reshape(len(strings), -1)
    letters.setflags(write=False)
    keys = np.random.default_rng(0).integers(2**32, size=letters.shape[1], dtype=np.uint32) | 1
    slots, firsts = np.full(2**_SLOT_BITS, -1, np.int32), np.empty(2**_SLOT_BITS // 2, np.int64)
    codes = np.empty(len(strings), np.int64)
    found = _factorize(letters, keys, slots, firsts, codes)
    return None if found < 0 else (firsts[:found], codes)


@kernel
def _factorize(
    letters: np.ndarray, keys: np.ndarray, slots: np.ndarray, firsts: np.ndarray, codes: np.ndarray
) -> int:
    found = 0
    for row in range(len(codes)):
        digest = np.uint64(0)
        for j in range(len(keys)):
            digest += np.uint64(letters[row, j]) * np.uint64(keys[j])
        slot = np.int64((digest * _HASH_MULTIPLIER) >> np.uint64(64 - _SLOT_BITS))
        while slots[slot] >= 0:
            first, differs = np.uint64(firsts[slots[slot]]), False
            for j in range(len(keys)):
                differs |= letters[row, j] != letters[first, j]
            if not differs:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            if found == len(firsts):
                return -1
            slots[slot], firsts[found] = found, row
            found += 1
        codes[row] = slots[slot]
    return found
