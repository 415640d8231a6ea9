"""scikit-learn's CountVectorizer and TfidfVectorizer as one estimator."""

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin

from nearbayes.errors import InputError
from nearbayes.features.inputs import require_fitted
from nearbayes.features.text.analysis import Analysis
from nearbayes.features.text.frequencies import TermFrequencies
from nearbayes.features.text.short import ShortTexts
from nearbayes.features.text.terms import Counts, Terms
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.features.text.weights import Weighting
from nearbayes.runtime.threads import using_threads
from nearbayes.storage.stored import Stored, require


class TextVectorizer(
    Stored, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None, tag="text_vectorizer"
):
    """Texts as a sparse matrix of term counts, presence or tf-idf, in any script.

    It takes the parameters of `CountVectorizer` and `TfidfVectorizer`, and these:

    weighting : "counts", "presence" or "tfidf". The last sets `use_idf=True, norm="l2"`.
    stem : a Snowball language, such as "english".
    punctuation : whether each punctuation mark and symbol is a word.
    single_letters : whether to keep words of one letter or digit.
    n_jobs : threads; None uses every core.

    >>> vectorizer = TextVectorizer(stop_words="english", stem="english")
    >>> vectorizer.fit_transform(["I loved this movie.", "Not my movie!"]).toarray().tolist()
    [[1, 1, 0], [0, 1, 1]]
    >>> vectorizer.get_feature_names_out().tolist()
    ['love', 'movi', 'not']
    """

    _saved = ("_terms", "_kept", "_seen")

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
        self._fit(raw_documents)
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        return self._weighed(self._fit(raw_documents))

    def partial_fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn from more texts. Old terms keep their order, and new ones come after them."""
        if "_kept" not in vars(self):
            self._configure()
            self._limit(self._count_all(raw_documents)[1])
        else:
            self._limit(self._all_seen() + self._count_all(raw_documents)[1])
        return self

    def merge(self, *others: "TextVectorizer") -> Self:
        """Become what one `fit` on the texts of all these vectorizers would give."""
        seen = self._all_seen()
        for other in others:
            theirs, ours = other.get_params(), self.get_params() | {"n_jobs": other.n_jobs}
            if differing := [name for name in ours if not np.array_equal(ours[name], theirs[name])]:
                raise InputError(f"Cannot merge vectorizers that differ in {', '.join(differing)}.")
            seen += other._all_seen()
        self._limit(seen if self.fixed_vocabulary_ else seen.take(seen.vocabulary.order()))
        return self

    def transform(self, raw_documents: Any) -> Any:
        if "_kept" not in self.__dict__:
            if self.vocabulary is not None and not Weighting(vars(self)).uses_idf:
                self.fit([])
            require_fitted(self, "_kept")
        dtype = self._weighting.count_type
        if self._short and type(raw_documents) is list:
            matrix = self._short.count(raw_documents, dtype)
            if matrix is not None:
                return self._weighed(matrix)
        with using_threads(self.n_jobs):
            tokens = self._analysis.tokens(raw_documents)
            counts = self._terms.count(tokens, self.terms_, dtype)
        return self._weighed(counts.matrix)

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """The terms that each row holds."""
        names, X = self.get_feature_names_out(), sparse.csr_array(X) != 0
        if X.ndim != 2 or X.shape[1] != len(names):
            raise InputError(f"X has shape {X.shape}, but there are {len(names)} terms.")
        return np.split(names[X.indices], X.indptr[1:])[:-1]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        require_fitted(self, "_kept")
        return np.array(self.terms_.tolist(), object)

    def get_stop_words(self) -> frozenset[str] | None:
        return frozenset(Analysis(self._given()).terms().stop_words) or None

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """A function that lists a document's terms."""
        analysis = Analysis(self._given())
        terms = analysis.terms()
        return lambda document: terms.listed(analysis.tokens([document]).tolist())

    @property
    def terms_(self) -> Vocabulary:
        """The term of each column, at no Python object each."""
        return self._kept.vocabulary

    @cached_property
    def vocabulary_(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.terms_.tolist())}

    @property
    def fixed_vocabulary_(self) -> bool:
        return self.vocabulary is not None

    @property
    def idf_(self) -> np.ndarray:
        if self._idf is None:
            raise AttributeError("idf_ needs weighting='tfidf' or use_idf=True.")
        return self._idf

    def _given(self) -> dict[str, Any]:
        """`get_params`, without its cost of reading the signature."""
        return {name: value for name, value in vars(self).items() if "_" not in (name[0], name[-1])}

    def _configure(self) -> None:
        for step in "build_analyzer", "build_preprocessor", "build_tokenizer", "decode":
            if getattr(type(self), step, None) is not getattr(TextVectorizer, step, None):
                raise InputError(f"Overriding {step} has no effect. Pass a function as analyzer.")
        most = self.max_features
        if most is not None and not (isinstance(most, Integral) and most >= 1):
            raise InputError(f"max_features={most!r} must be None or a count from 1.")
        if self.fixed_vocabulary_ and (most, self.min_df, repr(self.max_df)) != (None, 1, "1.0"):
            raise InputError("min_df, max_df and max_features have no effect with a vocabulary.")
        self.__dict__.pop("_kept", None)  # a fit that fails must not leave old terms with new steps
        self._analysis, self._weighting = Analysis(self._given()), Weighting(vars(self))
        self._terms: Terms = self._analysis.terms()

    def _fit(self, documents: Any) -> Any:
        self._configure()
        counts, seen = self._count_all(documents)
        if not len(seen.vocabulary):
            raise InputError(
                "Found an empty vocabulary: the texts hold only stop words, single letters or "
                "punctuation. Pass other texts, or keep more of these."
            )
        columns = np.arange(len(seen.vocabulary))
        if not self.fixed_vocabulary_:
            columns = seen.within(self.min_df, self.max_df, self.max_features)
        if not len(columns):
            raise InputError("After pruning, no terms remain. Lower min_df or raise max_df.")
        kept = seen.take(columns)
        self._keep(kept, seen if kept is seen else None)  # rare terms can be many, and private
        return counts.matrix if kept is seen else counts.matrix[:, columns]

    def _count_all(self, documents: Any) -> tuple[Counts, TermFrequencies]:
        fixed = _fixed_vocabulary(self.vocabulary) if self.fixed_vocabulary_ else None
        with using_threads(self.n_jobs):
            tokens = self._analysis.tokens(documents)
            counts = self._terms.count(tokens, fixed, self._weighting.count_type)
        ranked = self.max_features is not None and not self._weighting.binary
        return counts, TermFrequencies.of(counts, occurrences=ranked)

    def _limit(self, seen: TermFrequencies) -> None:
        kept = seen
        if not self.fixed_vocabulary_:
            kept = seen.take(seen.within(self.min_df, self.max_df, self.max_features))
        self._keep(kept, seen)

    def _keep(self, kept: TermFrequencies, seen: TermFrequencies | None) -> None:
        self._kept, self._seen = kept, seen
        self._idf = kept.idf(bool(self.smooth_idf)) if self._weighting.uses_idf else None
        self._short = None
        if self._analysis.is_plain and self._weighting.count_type.itemsize >= 2:
            fixed = self.fixed_vocabulary_
            self._short = ShortTexts(self._analysis, self._terms, kept.vocabulary, fixed)
        self.__dict__.pop("vocabulary_", None)

    def _all_seen(self) -> TermFrequencies:
        require_fitted(self, "_kept")
        if self._seen is None:
            raise InputError(
                "fit has discarded the terms outside min_df, max_df or max_features, so no more "
                "texts can be added. Use partial_fit from the first batch on."
            )
        return self._seen

    def _weighed(self, matrix: Any) -> Any:
        self._weighting.apply(matrix, self._idf)
        return sparse.csr_array(matrix) if get_config()["sparse_interface"] == "sparray" else matrix

    def _loaded(self) -> None:
        if "_kept" in vars(self):
            require(isinstance(self._kept, TermFrequencies), "a vectorizer's terms")
            require(isinstance(self._seen, TermFrequencies | None), "a vectorizer's terms")
            require(isinstance(self._terms, Terms), "a vectorizer's kind of terms")
            self._analysis, self._weighting = Analysis(self._given()), Weighting(vars(self))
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
    terms = list(given) if np.iterable(given) and not isinstance(given, str) else []
    if not terms or not all(isinstance(term, str) for term in terms):
        raise InputError("vocabulary must hold one or more strings.")
    if len(set(terms)) < len(terms):
        raise InputError("vocabulary holds a term twice. Remove the duplicate.")
    return Vocabulary.of(sorted(terms) if isinstance(given, set | frozenset) else terms)
