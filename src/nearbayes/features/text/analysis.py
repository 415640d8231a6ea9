"""What scikit-learn's parameters say about reading a document and splitting it into words."""

from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.text.characters import Split, is_single_letter
from nearbayes.features.text.documents import as_items, as_texts
from nearbayes.features.text.folding import Folding
from nearbayes.features.text.terms import Terms
from nearbayes.features.text.tokens import Tokens, stem, tokenise

_NEGATIONS = {
    *("against", "cannot", "cant", "couldnt", "hasnt", "neither", "never", "no", "nobody"),
    *("none", "noone", "nor", "not", "nothing", "nowhere", "without"),
}
_UNSET: dict[str, Any] = {"ngram_range": (1, 1), "punctuation": False, "single_letters": False}
_OWN_SPLITTING = ("punctuation", "single_letters")
_SKLEARN_STEPS = ("lowercase", "strip_accents", "preprocessor", "tokenizer", "token_pattern")


def choose(parameters: Mapping[str, Any], name: str, *choices: Any, function: bool = False) -> Any:
    """A parameter's value, which must be one of the choices or perhaps a function."""
    value = parameters[name]
    if not (function and callable(value)) and value not in choices:
        known = ", ".join([*map(repr, choices), *["a function"] * function])
        raise InputError(f"{name}={value!r} is not supported. Choose from: {known}.")
    return value


class Analysis:
    """The steps before counting. Only a caller's own functions and patterns run in Python."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._parameters = parameters
        self._input = choose(parameters, "input", "content", "filename", "file")
        analyzer = choose(parameters, "analyzer", "word", "char", "char_wb", function=True)
        accents = choose(parameters, "strip_accents", None, "ascii", "unicode", function=True)
        choose(parameters, "decode_error", "strict", "ignore", "replace")
        self._refuse_unused()
        # A caller's function that comes first may take anything, such as a list of ready tokens.
        first_step = parameters["preprocessor"] or (
            not parameters["lowercase"] and parameters["tokenizer"]
        )
        self._takes_any_object = callable(analyzer) or callable(first_step)
        self._prepare: Callable[[str], str] | None = None
        self._tokenizer: Callable[[str], list[str]] | None = (
            analyzer if callable(analyzer) else None
        )
        self.folding = Folding(bool(parameters["lowercase"]), accents)
        splits_itself = parameters["tokenizer"] or parameters["token_pattern"]
        if splits_itself or parameters["preprocessor"] or callable(accents):
            from sklearn.feature_extraction.text import CountVectorizer

            steps = CountVectorizer(**{name: parameters[name] for name in _SKLEARN_STEPS})
            self._prepare, self.folding = steps.build_preprocessor(), Folding(lowercase=False)
            self._tokenizer = steps.build_tokenizer() if splits_itself else None
        self._unit: Any = "word" if callable(analyzer) else analyzer
        by_words: Split = "punctuation" if parameters["punctuation"] else "words"
        self.split: Split = by_words if analyzer == "word" else "spaces"
        self.drops_letters = analyzer == "word" and not parameters["single_letters"]
        self.is_plain = self._input == "content" and not (self._prepare or self._tokenizer)

    def terms(self) -> Terms:
        sizes, language = self._parameters["ngram_range"], self._parameters["stem"]
        is_pair = np.shape(sizes) == (2,) and all(isinstance(size, Integral) for size in sizes)
        if not (is_pair and 1 <= sizes[0] <= sizes[1] < 2**31):
            raise InputError(
                f"Invalid value for ngram_range={sizes!r}. Give (shortest, longest), "
                "with 1 <= shortest <= longest."
            )
        if language is not None:
            stem([], language)
        fold = str if self._tokenizer else self.folding
        stop_words = stop_list(self._parameters["stop_words"], fold)
        return Terms(self._unit, int(sizes[0]), int(sizes[1]), language, stop_words)

    def tokens(self, documents: Any) -> Tokens:
        if self._input != "content":
            read = (lambda file: file.read()) if self._input == "file" else _read_file
            documents = list(map(read, as_items(documents)))
        if self._takes_any_object:
            texts = [self._decode(d) if isinstance(d, bytes) else d for d in as_items(documents)]
        else:
            texts = as_texts(documents, self._decode)
        if self._prepare:
            texts = list(map(self._prepare, texts))
        if self._tokenizer:
            lists = [list(self._tokenizer(text)) for text in texts]
            try:
                return Tokens.of_lists(lists)
            except TypeError as error:
                raise InputError("A tokenizer or analyzer must return strings.") from error
        tokens = tokenise(
            as_texts(texts) if self._prepare else texts,
            punctuation=self.split == "punctuation",
            spaces_only=self.split == "spaces",
            folding=self.folding,
        )
        if not self.drops_letters:
            return tokens
        dropped = tokens.words.lengths() <= 2  # only these can be single letters
        short = dropped.nonzero()[0]
        dropped[short] = list(map(is_single_letter, tokens.words.take(short).tolist()))
        return tokens.without(dropped)

    def _decode(self, text: bytes) -> str:
        return text.decode(self._parameters["encoding"], self._parameters["decode_error"])

    def _refuse_unused(self) -> None:
        analyzer = self._parameters["analyzer"]
        splitting = ("tokenizer", "token_pattern", *_OWN_SPLITTING)
        unused: tuple[str, ...]
        if callable(analyzer):
            cause = "an analyzer function"
            unused = (
                *splitting,
                "preprocessor",
                "strip_accents",
                "stop_words",
                "ngram_range",
                "stem",
            )
        elif analyzer != "word":
            cause, unused = f"analyzer={analyzer!r}", splitting
        elif self._parameters["tokenizer"]:
            cause, unused = "a tokenizer", splitting[1:]
        else:
            cause, unused = (
                "a token_pattern",
                _OWN_SPLITTING * bool(self._parameters["token_pattern"]),
            )
        for name in unused:
            unset: Any = _UNSET.get(name)
            if not np.array_equal(self._parameters[name], unset):
                raise InputError(f"{name} has no effect with {cause}. Leave one of them out.")


def _read_file(path: Any) -> bytes:
    return Path(path).read_bytes()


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
