"""The estimator that turns texts into a matrix of terms."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin

from nearbayes.errors import InputError
from nearbayes.features.inputs import require_fitted
from nearbayes.features.text.analysis import Analysis
from nearbayes.features.text.frequencies import TermFrequencies
from nearbayes.features.text.literals import MARKER, as_string, as_term
from nearbayes.features.text.orthography import Orthography, orthography_of
from nearbayes.features.text.terms import TermMatrix, Terms
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.features.text.weighting import Weighting
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import using_threads
from nearbayes.storage.stored import Stored, parameter_defaults, require


class TextVectorizer(
    Stored, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None, tag="text_vectorizer"
):
    """Texts as a sparse matrix of term counts, presence or tf-idf, in any script.

    Parameters
    ----------
    weighting : {"counts", "presence", "tfidf"}, default="counts"
        "presence" sets `binary`, and "tfidf" sets ``use_idf=True, norm="l2"``.
    stem : str, optional
        The language of a Snowball stemmer, such as "english". The stems of the words that `fit`
        sees are saved, so that a later release of the stemmer cannot change them.
    punctuation : bool, default=False
        Whether each punctuation mark and symbol is a word.
    single_letters : bool, default=False
        Whether to keep words of one letter or digit.
    input : {"content", "filename", "file"}, default="content"
        Whether a document is a text, the path of a file, or an open file.
    encoding : str, default="utf-8"
        The encoding of bytes and files.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        What to do with bytes that are not in that encoding.
    strip_accents : {"unicode", "ascii"} or callable, optional
        Remove accents, or every character that is not ASCII without them.
    lowercase : bool, default=True
        Whether to fold case.
    preprocessor : callable, optional
        A function of a text, in place of `lowercase` and `strip_accents`.
    tokenizer : callable, optional
        A function that splits a text into words.
    stop_words : str or list of str, optional
        The words to drop, or a language, whose list keeps negations.
    token_pattern : str, optional
        A regular expression for a word. With one, texts are read just as scikit-learn reads them.
    ngram_range : tuple of two ints, default=(1, 1)
        The lengths of the shortest and the longest n-gram.
    analyzer : {"word", "char", "char_wb"} or callable, default="word"
        N-grams of words, of characters, or of characters within a word. A function lists a
        document's terms, which may be strings, numbers or tuples.
    max_df, min_df : int or float, default=1.0 and 1
        Limits on how many texts hold a term. An integer is a count, and a float is a share.
    max_features : int, optional
        Keep only so many of the commonest terms.
    vocabulary : iterable or mapping, optional
        Fixed terms, or the column of each.
    binary : bool, default=False
        Whether every count becomes 1.
    dtype : dtype, optional
        By default int64 for counts and float64 for weights.
    norm : {"auto", "l1", "l2", None}, default="auto"
        The norm that each row is scaled to 1 in. "auto" is "l2" for tf-idf, and otherwise None.
    use_idf : bool, optional
        Whether to multiply by idf = 1 + ln(texts / texts that hold the term).
    smooth_idf : bool, default=True
        Whether the idf counts one more text, which holds every term.
    sublinear_tf : bool, default=False
        Whether a count becomes 1 + ln(count).
    n_jobs : int, optional
        The number of threads, by default one for each core. Results do not depend on it.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term.
    terms_ : Vocabulary
        The terms as bytes. ``len(terms_)`` and ``terms_[column]`` are cheap however many there are.
    idf_ : ndarray of shape (n_terms,)
        The inverse document frequencies, if they are used.
    fixed_vocabulary_ : bool
        Whether the `vocabulary` parameter gave the terms.

    Examples
    --------
    >>> vectorizer = TextVectorizer(stop_words="english", stem="english")
    >>> vectorizer.fit_transform(["I loved this movie.", "Not my movie!"]).toarray().tolist()
    [[1, 1, 0], [0, 1, 1]]
    >>> vectorizer.get_feature_names_out().tolist()
    ['love', 'movi', 'not']
    """

    _saved = ("_orthography", "_terms", "_kept", "_seen")
    _terms: Terms

    def __init__(
        self,
        *,
        weighting: str = "counts",
        stem: str | None = None,
        punctuation: bool = False,
        single_letters: bool = False,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | Callable[[str], str] | None = None,
        lowercase: bool = True,
        preprocessor: Callable[[Any], str] | None = None,
        tokenizer: Callable[[str], list[str]] | None = None,
        stop_words: Any = None,
        token_pattern: str | None = None,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | Callable[[Any], list[str]] = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = None,
        norm: str | None = "auto",
        use_idf: bool | None = None,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.weighting = weighting
        self.stem = stem
        self.punctuation = punctuation
        self.single_letters = single_letters
        self.input = input
        self.encoding = encoding
        self.decode_error = decode_error
        self.strip_accents = strip_accents
        self.lowercase = lowercase
        self.preprocessor = preprocessor
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.ngram_range = ngram_range
        self.analyzer = analyzer
        self.max_df = max_df
        self.min_df = min_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.binary = binary
        self.dtype = dtype
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf
        self.n_jobs = n_jobs

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary and the document frequencies.

        Parameters
        ----------
        raw_documents : iterable of str
            A list, iterator, array, series or one-column frame. A missing text is empty.
        y : ignored
            Accepted so that a pipeline can pass it.

        Returns
        -------
        self
            The fitted vectorizer.
        """
        self._fit(raw_documents)
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        """Fit, and transform the same texts without reading them twice.

        Parameters
        ----------
        raw_documents : iterable of str
            A list, iterator, array, series or one-column frame. A missing text is empty.
        y : ignored
            Accepted so that a pipeline can pass it.

        Returns
        -------
        sparse matrix of shape (n_texts, n_terms)
            The counts or weights, in CSR format.
        """
        return self._weighed(self._fit(raw_documents))

    def partial_fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn from more texts. Old terms keep their order, and new ones come after them.

        Parameters
        ----------
        raw_documents : iterable of str
            A list, iterator, array, series or one-column frame. A missing text is empty.
        y : ignored
            Accepted so that a pipeline can pass it.

        Returns
        -------
        self
            The fitted vectorizer.
        """
        if self.__sklearn_is_fitted__():
            seen = self._all_seen() + self._count_all(raw_documents)[1]
        else:
            self._configure()
            seen = self._count_all(raw_documents)[1]
        self._keep(seen.take(self._within_limits(seen)), seen)
        return self

    def merge(self, *others: "TextVectorizer") -> Self:
        """Become what one `fit` on the texts of all these vectorizers would give.

        Parameters
        ----------
        *others : TextVectorizer
            Fitted vectorizers with the same parameters.

        Returns
        -------
        self
            The fitted vectorizer.
        """
        seen, stemmer = self._all_seen(), self._terms.stemmer
        for other in others:
            theirs, ours = other._settings(), self._settings()
            differing = [
                n for n in ours if n != "n_jobs" and not np.array_equal(ours[n], theirs[n])
            ]
            if differing:
                raise InputError(f"Cannot merge vectorizers that differ in {', '.join(differing)}.")
            seen += other._all_seen()
            if stemmer and (source := other._terms.stemmer):
                stemmer = stemmer.extended(source.words, source)
        self._terms = replace(self._terms, stemmer=stemmer)
        if not self.fixed_vocabulary_:
            seen = seen.take(self._order(seen.vocabulary))
        self._keep(seen.take(self._within_limits(seen)), seen)
        return self

    def transform(self, raw_documents: Any) -> Any:
        """Count or weigh the vocabulary's terms in each text.

        Parameters
        ----------
        raw_documents : iterable of str
            A list, iterator, array, series or one-column frame. A missing text is empty.

        Returns
        -------
        sparse matrix of shape (n_texts, n_terms)
            The counts or weights, in CSR format.
        """
        if not self.__sklearn_is_fitted__():
            if self.fixed_vocabulary_ and not Weighting(self._settings()).uses_idf:
                self.fit([])
            require_fitted(self, "_kept")
        with using_threads(vars(self).get("n_jobs")):
            tokens = self._analysis.tokens(raw_documents)
            counts = self._terms.count(tokens, self.terms_, self._weighting.count_type)
        return self._weighed(counts.matrix)

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """List the terms that each row holds.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_texts, n_terms)
            Rows as `transform` gives them.

        Returns
        -------
        list of ndarray
            The terms of each row.
        """
        names, X = self.get_feature_names_out(), sparse.csr_array(X) != 0
        if X.ndim != 2 or X.shape[1] != len(names):
            raise InputError(f"X has shape {X.shape}, but there are {len(names)} terms.")
        return np.split(names[X.indices], X.indptr[1:])[:-1]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """List the term of each column. With a `vocabulary`, this needs no fit.

        Parameters
        ----------
        input_features : ignored
            Accepted so that a pipeline can pass it.

        Returns
        -------
        ndarray of objects, of shape (n_terms,)
            The terms.
        """
        if self.fixed_vocabulary_ and not self.__sklearn_is_fitted__():
            return np.fromiter(map(as_term, _fixed_vocabulary(self.vocabulary).tolist()), object)
        require_fitted(self, "_kept")
        return np.fromiter(self._as_terms(self.terms_), object)

    def get_stop_words(self) -> frozenset[str] | None:
        """Give the stop words, folded as the texts are.

        Returns
        -------
        frozenset of str or None
            The words, or None if there are none.
        """
        return frozenset(self._current_steps()[1].stop_words) or None

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """Make a function that lists a document's terms.

        Returns
        -------
        callable
            From one document to a list with each occurrence of a term.
        """
        analysis, terms = self._current_steps()
        return lambda document: list(map(as_term, terms.listed(analysis.tokens([document]))))

    @property
    def terms_(self) -> Vocabulary:
        return self._kept.vocabulary

    @cached_property
    def vocabulary_(self) -> dict[Any, int]:
        return {term: column for column, term in enumerate(self._as_terms(self.terms_))}

    @property
    def fixed_vocabulary_(self) -> bool:
        return self.vocabulary is not None

    @property
    def idf_(self) -> np.ndarray:
        if not self._weighting.uses_idf:
            raise AttributeError("idf_ needs weighting='tfidf' or use_idf=True.")
        return self._idf[:-1]

    def _parameters(self) -> dict[str, Any]:
        """Every parameter of this class, with the default for any that a subclass lacks."""
        defaults = parameter_defaults(TextVectorizer)
        return {name: vars(self).get(name, default) for name, default in defaults.items()}

    def _settings(self) -> dict[str, Any]:
        """The parameters to work with. A subclass may translate its own into these."""
        for step in "build_analyzer", "build_preprocessor", "build_tokenizer", "decode":
            if getattr(type(self), step, None) is not getattr(TextVectorizer, step, None):
                raise InputError(f"Overriding {step} has no effect. Pass a function as analyzer.")
        return self._parameters()

    def _current_steps(self) -> tuple[Analysis, Terms]:
        """The steps of the last fit, or else those that a fit would start with."""
        if self.__sklearn_is_fitted__():
            return self._analysis, self._terms
        analysis = Analysis(settings := self._settings(), orthography_of(settings["stem"]))
        return analysis, analysis.terms()

    def _configure(self) -> None:
        self.__dict__.pop("_kept", None)  # a fit that fails must not leave old terms with new steps
        self._orthography = orthography_of(self._parameters()["stem"])
        self._build_steps()
        limits = [self._given[name] for name in ("max_features", "min_df", "max_df")]
        if limits[0] is not None and not (isinstance(limits[0], Integral) and int(limits[0]) >= 1):
            raise InputError(f"max_features={limits[0]!r} must be None or a count from 1.")
        if self.fixed_vocabulary_ and (*limits[:2], repr(limits[2])) != (None, 1, "1.0"):
            raise InputError("min_df, max_df and max_features have no effect with a vocabulary.")
        self._terms = self._analysis.terms()

    def _build_steps(self) -> None:
        self._given = self._settings()
        self._analysis = Analysis(self._given, self._orthography)
        self._weighting = Weighting(self._given)

    def _fit(self, documents: Any) -> Any:
        self._configure()
        counts, seen = self._count_all(documents)
        if not len(seen.vocabulary):
            raise InputError(
                "Found an empty vocabulary: the texts hold only stop words, single letters or "
                "punctuation. Pass other texts, or keep more of these."
            )
        columns = self._within_limits(seen)
        if not len(columns):
            raise InputError("After pruning, no terms remain. Lower min_df or raise max_df.")
        kept = seen.take(columns)
        if kept is seen:
            self._keep(kept, seen)
            return counts.matrix
        self._terms = self._terms.restricted(kept.vocabulary)  # rare terms can be many, and private
        self._keep(kept, None)
        return counts.matrix[:, columns]

    def _count_all(self, documents: Any) -> tuple[TermMatrix, TermFrequencies]:
        fixed = _fixed_vocabulary(self.vocabulary) if self.fixed_vocabulary_ else None
        with using_threads(vars(self).get("n_jobs")):
            tokens = self._analysis.tokens(documents)
            terms = self._terms.remembering(tokens)
            counts = terms.count(tokens, fixed, self._weighting.count_type)
        self._terms = terms if fixed is None else terms.restricted(fixed)
        if fixed is None and self._has_literals(counts.vocabulary):
            order = self._order(counts.vocabulary)
            matrix = counts.matrix[:, order].sorted_indices()
            counts = TermMatrix(matrix, counts.vocabulary.take(order))
        ranked = self._given["max_features"] is not None and not self._weighting.binary
        return counts, TermFrequencies.of(counts, occurrences=ranked)

    def _within_limits(self, seen: TermFrequencies) -> np.ndarray:
        if self.fixed_vocabulary_:
            return np.arange(len(seen.vocabulary))
        given = self._given
        return seen.within(given["min_df"], given["max_df"], given["max_features"], self._order)

    def _keep(self, kept: TermFrequencies, seen: TermFrequencies | None) -> None:
        """`seen` also has the terms outside the limits, or is None if those were discarded."""
        self._kept, self._seen, self._idf = kept, seen, self._weighting.idf(kept)
        self.__dict__.pop("vocabulary_", None)

    def _all_seen(self) -> TermFrequencies:
        require_fitted(self, "_kept")
        if self._seen is None:
            raise InputError(
                "fit has discarded the terms outside min_df, max_df or max_features, so no more "
                "texts can be added. Use partial_fit from the first batch on."
            )
        return self._seen

    def _has_literals(self, vocabulary: Vocabulary) -> bool:
        return self._analysis.has_user_terms and MARKER.encode() in vocabulary.data.tobytes()

    def _as_terms(self, vocabulary: Vocabulary) -> list[Any]:
        strings = vocabulary.tolist()
        return list(map(as_term, strings)) if self._has_literals(vocabulary) else strings

    def _order(self, vocabulary: Vocabulary) -> np.ndarray:
        """The indices that sort the terms. Numbers and tuples sort by value."""
        if not self._has_literals(vocabulary):
            return vocabulary.order()
        try:
            return np.fromiter(self._as_terms(vocabulary), object).argsort()
        except TypeError as error:
            raise InputError(f"The analyzer's terms cannot be sorted: {error}.") from error

    def _weighed(self, counts: Any) -> Any:
        matrix = self._weighting.apply(counts, self._idf)
        return sparse.csr_array(matrix) if get_config()["sparse_interface"] == "sparray" else matrix

    def _loaded(self) -> None:
        if self.__sklearn_is_fitted__():
            require(
                self.preprocessor is None and self.tokenizer is None, "a vectorizer's functions"
            )
            require(isinstance(self._kept, TermFrequencies), "a vectorizer's terms")
            require(isinstance(self._seen, TermFrequencies | None), "a vectorizer's terms")
            require(isinstance(self._terms, Terms), "a vectorizer's kind of terms")
            require(self._orthography in get_args(Orthography), "a vectorizer's orthography")
            self._build_steps()
            self._keep(self._kept, self._seen)

    def __sklearn_is_fitted__(self) -> bool:
        return "_kept" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _fixed_vocabulary(given: Any) -> Vocabulary:
    if isinstance(given, Mapping):
        if set(given.values()) != set(range(len(given))):
            raise InputError("The columns in vocabulary must run from 0, with no gap or repeat.")
        given = sorted(given, key=given.__getitem__)
    elif isinstance(given, set | frozenset):
        given = sorted(given)
    terms = list(map(as_string, given)) if np.iterable(given) and not isinstance(given, str) else []
    if not terms:
        raise InputError("vocabulary must hold one or more terms.")
    if len(set(terms)) < len(terms):
        raise InputError("vocabulary holds a term twice. Remove the duplicate.")
    return Vocabulary.of(terms)
