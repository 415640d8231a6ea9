"""scikit-learn's two vectorizers, with its parameters and its results, on our counting."""

from typing import Any

import numpy as np
from sklearn.feature_extraction import text as sklearn_text

from nearbayes.features.text.analysis import OFF, SKLEARN_PATTERN, overruled
from nearbayes.features.text.vectorizer import TextVectorizer

_STEPS = ("build_analyzer", "build_preprocessor", "build_tokenizer", "decode", "get_stop_words")


class CountVectorizer(
    TextVectorizer, sklearn_text.CountVectorizer, auto_wrap_output_keys=None, tag="count_vectorizer"
):
    """Texts as a sparse matrix of term counts, as scikit-learn's `CountVectorizer` gives it.

    The parameters and their defaults are scikit-learn's, and so are the tokens and the list of
    stop words. The methods are those of `TextVectorizer`, including `partial_fit` and `save`.

    Parameters
    ----------
    input, encoding, decode_error : str
        Where a document is, and how its bytes are read.
    strip_accents, lowercase, preprocessor : optional
        How a text is prepared.
    tokenizer, token_pattern, stop_words, analyzer, ngram_range : optional
        How it is split into terms.
    max_df, min_df, max_features, vocabulary : optional
        Which terms are kept.
    binary : bool, default=False
        Whether every count becomes 1.
    dtype : dtype, default=int64
        The type of the matrix.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term.
    fixed_vocabulary_ : bool
        Whether the `vocabulary` parameter gave the terms.

    See Also
    --------
    TextVectorizer : Describes each parameter. It splits any script correctly, and can stem.

    Examples
    --------
    >>> vectorizer = CountVectorizer()
    >>> vectorizer.fit_transform(["Free prize, free!", "A meeting"]).toarray().tolist()
    [[2, 0, 1], [0, 1, 0]]
    >>> vectorizer.vocabulary_
    {'free': 0, 'meeting': 1, 'prize': 2}
    """

    __init__ = sklearn_text.CountVectorizer.__init__
    build_analyzer = sklearn_text.CountVectorizer.build_analyzer
    get_stop_words = sklearn_text.CountVectorizer.get_stop_words

    def _settings(self) -> dict[str, Any]:
        """The parameters of the `TextVectorizer` that gives scikit-learn's result."""
        settings = self._parameters()
        settings["token_pattern"] = self.token_pattern or SKLEARN_PATTERN
        settings["stop_words"] = self.get_stop_words() if self.analyzer == "word" else None
        if any(getattr(type(self), step) is not getattr(CountVectorizer, step) for step in _STEPS):
            settings |= {"analyzer": self.build_analyzer(), "input": "content"}
        if self.vocabulary is not None:
            settings |= {"min_df": 1, "max_df": 1.0, "max_features": None}
        return settings | {name: OFF.get(name) for name in overruled(settings)[1]}


class TfidfVectorizer(
    CountVectorizer,
    sklearn_text.TfidfVectorizer,
    auto_wrap_output_keys=None,
    tag="tfidf_vectorizer",
):
    """Texts as a sparse matrix of tf-idf weights, as scikit-learn's `TfidfVectorizer` gives it.

    The parameters and their defaults are scikit-learn's, and so are the tokens and the list of
    stop words. The methods are those of `TextVectorizer`, including `partial_fit` and `save`.

    Parameters
    ----------
    input, encoding, decode_error : str
        Where a document is, and how its bytes are read.
    strip_accents, lowercase, preprocessor : optional
        How a text is prepared.
    tokenizer, token_pattern, stop_words, analyzer, ngram_range : optional
        How it is split into terms.
    max_df, min_df, max_features, vocabulary : optional
        Which terms are kept.
    binary : bool, default=False
        Whether every count becomes 1.
    dtype : dtype, default=float64
        The type of the matrix.
    norm, use_idf, smooth_idf, sublinear_tf : optional
        How counts become weights.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term.
    idf_ : ndarray of shape (n_terms,)
        The inverse document frequencies, if `use_idf` is true.
    fixed_vocabulary_ : bool
        Whether the `vocabulary` parameter gave the terms.

    See Also
    --------
    TextVectorizer : Describes each parameter. It splits any script correctly, and can stem.

    Examples
    --------
    >>> TfidfVectorizer().fit_transform(["free prize", "free"]).toarray().round(2).tolist()
    [[0.58, 0.81], [1.0, 0.0]]
    """

    __init__ = sklearn_text.TfidfVectorizer.__init__

    def _settings(self) -> dict[str, Any]:
        dtype = np.float32 if np.dtype(self.dtype) == np.float32 else np.float64
        return super()._settings() | {"dtype": dtype}
