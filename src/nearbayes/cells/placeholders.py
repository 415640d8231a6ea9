"""Numbers that customarily stand for "missing", such as -999."""

import numpy as np

_REPEATED_DIGITS = [
    int(digit * length + last)
    for digit, last in ("99", "98", "97", "88", "77")
    for length in range(1, 10)
]
_UNSIGNED = [*_REPEATED_DIGITS, 99.9, 99.99, 999.9, 999.99, 9999.9, 32767, 32768, 65535, 2**31 - 1]
_CODES = np.sort([*_UNSIGNED, *np.negative(_UNSIGNED), -1, -7, -8, -9, -(2**31)])


def is_customary(numbers: np.ndarray) -> np.ndarray:
    """Which of these floats are such codes. Only the numbers around one can tell if it is meant so.

    >>> is_customary(np.array([-999, 999.9, 1, np.nan], np.float32)).tolist()
    [True, True, False, False]
    """
    codes = _CODES.astype(numbers.dtype, copy=False)
    return codes[codes[:-1].searchsorted(numbers)] == numbers
