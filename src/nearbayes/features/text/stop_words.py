"""Lists of stop words, less the words that would reverse a text's meaning if they were dropped."""

import tomllib
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from nearbayes.errors import InputError

_STEMMER_LANGUAGES = {"porter": "english", "dutch_porter": "dutch"}


def stop_list(words: Any, fold: Callable[[str], str]) -> tuple[str, ...]:
    """A `stop_words` setting as sorted words, folded as the texts will be."""
    if words is None:
        return ()
    if isinstance(words, str):
        listed, kept = _lists_of(words)
        return tuple(sorted(set(map(fold, listed)) - set(map(fold, kept))))
    if not np.iterable(words) or not all(isinstance(word, str) for word in words):
        raise InputError("stop_words must be a language or a list of strings.")
    return tuple(sorted(set(map(fold, words))))


def _lists_of(language: str) -> tuple[set[str], list[str]]:
    """The published stop words of a language, by its name or code, and the words to keep."""
    languages = tomllib.loads(files(__package__).joinpath("kept_words.toml").read_text("utf-8"))
    wanted = _STEMMER_LANGUAGES.get(language.lower(), language.lower())
    found = [entry for name, entry in languages.items() if wanted in (name, entry["code"])]
    if not found:
        raise InputError(
            f"stop_words={language!r} is not built in. Give a list of words, or choose from: "
            f"{', '.join(languages)}."
        )
    code, kept = found[0]["code"], found[0]["keep"].split()
    if code == "en":  # Stopwords ISO has four times as many, and they include "good" and "problem"
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return set(ENGLISH_STOP_WORDS), kept
    from stopwordsiso import stopwords

    return stopwords(code), kept
