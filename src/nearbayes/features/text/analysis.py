"""From a vectorizer's parameters to the steps that read a document and split it into words."""

import re
from collections.abc import Callable, Mapping
from itertools import chain
from numbers import Integral
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.text.characters import Split, is_single_letter
from nearbayes.features.text.documents import as_items, as_texts
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.literals import as_string
from nearbayes.features.text.orthography import Orthography
from nearbayes.features.text.stemming import StemTable
from nearbayes.features.text.stop_words import stop_list
from nearbayes.features.text.terms import Terms
from nearbayes.features.text.tokens import Tokens, tokenise

SKLEARN_PATTERN = r"(?u)\b\w\w+\b"
# The value that turns a parameter off, where that is not None.
OFF: dict[str, Any] = {"ngram_range": (1, 1), "punctuation": False, "single_letters": False}
_SKLEARN_STEPS = ("lowercase", "strip_accents", "preprocessor", "tokenizer", "token_pattern")


def choose(parameters: Mapping[str, Any], name: str, *choices: Any, function: bool = False) -> Any:
    """A parameter's value, which must be one of the choices or, with `function`, a callable."""
    value = parameters[name]
    if not (function and callable(value)) and value not in choices:
        known = ", ".join([*map(repr, choices), *["a function"] * function])
        raise InputError(f"{name}={value!r} is not supported. Choose from: {known}.")
    return value


def overruled(parameters: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The setting that leaves other parameters without effect, and those parameters."""
    analyzer, own = parameters["analyzer"], ["punctuation", "single_letters"]
    if callable(analyzer):
        steps = ["preprocessor", "strip_accents", "stop_words", "ngram_range", "stem"]
        return "an analyzer function", [*own, "tokenizer", "token_pattern", *steps]
    if analyzer == "char" and parameters["token_pattern"]:
        return "analyzer='char' and a token_pattern", [*own, "tokenizer", "stop_words", "stem"]
    if analyzer != "word":
        return f"analyzer={analyzer!r}", [*own, "tokenizer"]
    if parameters["tokenizer"]:
        return "a tokenizer", [*own, "token_pattern"]
    return "a token_pattern", own if parameters["token_pattern"] else []


class Analysis:
    """The steps before counting. Only a user's own functions and patterns run in Python.

    Texts are split by our own rules and then folded, or else, given a `token_pattern` or any
    function, preprocessed as scikit-learn does it and then split.
    """

    def __init__(self, parameters: Mapping[str, Any], orthography: Orthography) -> None:
        self._parameters = parameters
        choose(parameters, "input", "content", "filename", "file")
        choose(parameters, "decode_error", "strict", "ignore", "replace")
        analyzer = choose(parameters, "analyzer", "word", "char", "char_wb", function=True)
        accents = choose(parameters, "strip_accents", None, "ascii", "unicode", function=True)
        cause, names = overruled(parameters)
        for name in names:
            if not np.array_equal(parameters[name], OFF.get(name)):  # type: ignore[arg-type]
                raise InputError(f"{name} has no effect with {cause}. Leave one of them out.")

        pattern, tokenizer = parameters["token_pattern"], parameters["tokenizer"]
        self.has_user_terms = callable(analyzer) or callable(tokenizer)
        self._folding: Folding | None = Folding(bool(parameters["lowercase"]), accents, orthography)
        self._preprocess: Callable[[Any], str] | None = None
        self._tokenizer: Callable[[Any], Any] | None = analyzer if callable(analyzer) else None
        self._split: Split = "punctuation" if parameters["punctuation"] else "words"
        if pattern or tokenizer or parameters["preprocessor"] or callable(accents):
            from sklearn.feature_extraction.text import CountVectorizer

            steps = CountVectorizer(**{name: parameters[name] for name in _SKLEARN_STEPS})
            self._preprocess = steps.build_preprocessor()
            self._folding = None if pattern or tokenizer else Folding(False, None, orthography)
            if analyzer == "word" and pattern == SKLEARN_PATTERN:
                self._split = "alphanumeric"
            elif analyzer == "word" and (pattern or tokenizer):
                self._tokenizer = steps.build_tokenizer()
            elif analyzer == "char" and pattern:
                self._tokenizer = _whole_text
        if analyzer != "word":
            self._split = "spaces"

    def terms(self) -> Terms:
        sizes, language, analyzer = itemgetter("ngram_range", "stem", "analyzer")(self._parameters)
        is_pair = np.shape(sizes) == (2,) and all(isinstance(size, Integral) for size in sizes)
        if not (is_pair and 1 <= sizes[0] <= sizes[1] < 2**31):
            raise InputError(
                f"Invalid value for ngram_range={sizes!r}. Give (shortest, longest), "
                "with 1 <= shortest <= longest."
            )
        stemmer = None if language is None else StemTable(language)
        stop_words = stop_list(self._parameters["stop_words"], self._folding or str)
        unit: Any = "word" if callable(analyzer) else analyzer
        return Terms(unit, int(sizes[0]), int(sizes[1]), stemmer, stop_words)

    def tokens(self, documents: Any) -> Tokens:
        texts = self._read(documents)
        if self._preprocess:
            texts = list(map(self._preprocess, texts))
        if self._tokenizer:
            return self._tokens_of([list(self._tokenizer(text)) for text in texts])
        tokens = tokenise(
            as_texts(texts) if self._preprocess else texts, self._split, self._folding
        )
        if self._split == "spaces" or self._parameters["single_letters"]:
            return tokens
        if self._split == "alphanumeric":
            return tokens.without(tokens.words.character_counts() == 1)
        dropped = tokens.words.lengths() <= 2  # only these can be single letters
        short = dropped.nonzero()[0]
        dropped[short] = list(map(is_single_letter, tokens.words.take(short).tolist()))
        return tokens.without(dropped)

    def _read(self, documents: Any) -> list[Any]:
        parameters = self._parameters

        def decode(text: bytes) -> str:
            return text.decode(parameters["encoding"], parameters["decode_error"])

        if parameters["input"] == "file":
            documents = [file.read() for file in as_items(documents)]
        elif parameters["input"] == "filename":
            documents = [Path(path).read_bytes() for path in as_items(documents)]
        # A user's function that comes first may take anything, such as a list of ready tokens.
        tokenizer = None if parameters["lowercase"] else parameters["tokenizer"]
        if callable(parameters["analyzer"]) or parameters["preprocessor"] or tokenizer:
            return [decode(d) if isinstance(d, bytes) else d for d in as_items(documents)]
        return as_texts(documents, decode)

    def _tokens_of(self, lists: list[list[Any]]) -> Tokens:
        if not all(issubclass(kind, str) for kind in set(map(type, chain.from_iterable(lists)))):
            if self._parameters["stem"] or self._parameters["ngram_range"][1] > 1:
                raise InputError("With stem or ngram_range, a tokenizer must return strings.")
            lists = [list(map(as_string, terms)) for terms in lists]
        return Tokens.of_lists(lists)


def _whole_text(text: str) -> list[str]:
    """scikit-learn's "char" analyzer replaces only runs of two or more white space characters."""
    return [re.sub(r"\s\s+", " ", text)]
