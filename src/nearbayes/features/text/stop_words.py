"""Lists of stop words."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearbayes.errors import InputError

_NEGATIONS = {
    *("against", "cannot", "cant", "couldnt", "hasnt", "neither", "never", "no", "nobody"),
    *("none", "noone", "nor", "not", "nothing", "nowhere", "without"),
}


def stop_list(words: Any, fold: Callable[[str], str]) -> tuple[str, ...]:
    """A `stop_words` setting as sorted words, folded as the texts will be."""
    if words is None:
        return ()
    if isinstance(words, str):
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        if words != "english":
            raise InputError(f"stop_words={words!r} is not built in. Use 'english' or a list.")
        words = ENGLISH_STOP_WORDS - _NEGATIONS
    if not np.iterable(words) or not all(isinstance(word, str) for word in words):
        raise InputError("stop_words must be 'english' or a list of strings.")
    return tuple(sorted(set(map(fold, words))))
