"""TextVectorizer against scikit-learn, and where it means to differ."""

import inspect
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from nearbayes import InputError, TextVectorizer, load


def english(rows, seed):
    rng = np.random.default_rng(seed)
    common = "The the cat Cats sat on a mat, I 42 x_y café naïve (really) e-mail we 7 ran. Dog"
    words = common.split() + [f"w{number}" for number in range(200)]
    shares = 1 / np.arange(1, len(words) + 1)
    return [
        " ".join(rng.choice(words, rng.integers(20), p=shares / shares.sum())) for _ in range(rows)
    ]


TRAINING, LATER = english(200, 0), english(30, 1)


def assert_same(ours, theirs):
    assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
    np.testing.assert_allclose(
        ours.toarray(), theirs.toarray(), rtol=1e-6 if ours.dtype == "f4" else 1e-13
    )


def assert_agree(ours, theirs):
    assert_same(ours.fit_transform(TRAINING), theirs.fit_transform(TRAINING))
    assert ours.vocabulary_ == theirs.vocabulary_
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    for texts in LATER, LATER[:1], ["Café cats ran"], [""]:
        assert_same(ours.transform(texts), theirs.transform(texts))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"lowercase": False},
        {"ngram_range": (1, 3)},
        {"ngram_range": (2, 2), "stop_words": ["the", "on"]},
        {"stop_words": "english"},
        {"analyzer": "char", "ngram_range": (1, 4)},
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
        {"analyzer": "char_wb", "ngram_range": (5, 6)},
        {"analyzer": str.split},
        {"strip_accents": "ascii"},
        {"strip_accents": "unicode"},
        {"strip_accents": lambda text: text.replace("é", "E")},
        {"preprocessor": str.upper},
        {"tokenizer": str.split, "token_pattern": None, "ngram_range": (1, 2)},
        {"token_pattern": r"[a-z]+(\d)"},
        {"min_df": 3, "max_df": 0.3},
        {"min_df": 0.02, "max_df": 50},
        {"max_features": 4},
        {"max_features": 4, "binary": True},
        {"vocabulary": ["sat", "a", "cat", "absent"]},
        {"vocabulary": {"the cat": 1, "sat": 0}, "ngram_range": (1, 2)},
        {"vocabulary": {"sat", "cat"}},
        {"dtype": np.float32},
    ],
    ids="-".join,
)
def test_counts_and_tfidf_equal_scikit_learns(parameters):
    ours, theirs = TextVectorizer(**parameters), CountVectorizer(**parameters)
    assert_agree(ours, theirs)
    assert ours.build_analyzer()(LATER[0]) == theirs.build_analyzer()(LATER[0])
    assert_agree(TextVectorizer(weighting="tfidf", **parameters), TfidfVectorizer(**parameters))


@pytest.mark.parametrize(
    "parameters",
    [
        {"norm": "l1"},
        {"norm": None},
        {"use_idf": False},
        {"smooth_idf": False},
        {"sublinear_tf": True},
    ],
    ids="-".join,
)
def test_weights_equal_scikit_learns(parameters):
    ours, theirs = TextVectorizer(weighting="tfidf", **parameters), TfidfVectorizer(**parameters)
    assert_agree(ours, theirs)
    np.testing.assert_allclose(getattr(ours, "idf_", 0), getattr(theirs, "idf_", 0))


def test_short_names_for_the_weightings():
    assert_agree(TextVectorizer(weighting="presence"), CountVectorizer(binary=True))
    assert_agree(TextVectorizer(use_idf=True), TfidfVectorizer())


def test_every_parameter_of_scikit_learns_is_taken():
    theirs = {*inspect.signature(CountVectorizer).parameters, *TfidfVectorizer().get_params()}
    assert theirs <= set(TextVectorizer().get_params())


def test_the_worked_example_has_four_terms():
    vectorizer = TextVectorizer(stop_words="english")
    counts = vectorizer.fit_transform(["I love this movie.", "I hate this phone."])
    assert vectorizer.get_feature_names_out().tolist() == ["hate", "love", "movie", "phone"]
    assert counts.toarray().tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]
    assert [list(row) for row in vectorizer.inverse_transform(counts)] == [
        ["love", "movie"],
        ["hate", "phone"],
    ]


@pytest.mark.parametrize(
    ("a", "b", "query"),
    [
        ("我喜欢猫", "我讨厌狗", "他讨厌狗"),
        ("ชอบแมวมาก", "เกลียดหมา", "หมา"),
        ("today 👍", "today 👎", "👎"),
    ],
)
def test_unspaced_scripts_and_emoji_are_evidence(a, b, query):
    model = make_pipeline(TextVectorizer(), MultinomialNB()).fit([a, b], ["a", "b"])
    assert model.predict([query]) == ["b"]


def test_stop_words_keep_negation():
    analyse = TextVectorizer(stop_words="english").build_analyzer()
    assert analyse("It is not tasty") == ["not", "tasty"]
    assert analyse("I can't, you can, we never") == ["can't", "never"]


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        pl.Series,
        pd.DataFrame,
        pl.DataFrame,
        lambda texts: np.array(texts, object)[:, None],
        lambda texts: [text.encode() for text in texts],
    ],
)
def test_any_container_of_texts(container):
    assert_same(
        TextVectorizer().fit_transform(container(LATER)), TextVectorizer().fit_transform(LATER)
    )


def test_files_and_ready_tokens(tmp_path):
    (tmp_path / "a").write_bytes("café noir".encode("latin-1"))
    for parameters, documents in [
        ({"input": "filename", "encoding": "latin-1"}, [tmp_path / "a"]),
        ({"input": "file"}, [io.StringIO("café noir")]),
        ({"decode_error": "ignore"}, ["café noir".encode() + b"\xfe"]),
        ({"analyzer": list}, [["café", "noir"]]),
        ({"tokenizer": list, "lowercase": False}, [["café", "noir"]]),
    ]:
        assert TextVectorizer(**parameters).fit(documents).vocabulary_ == {"café": 0, "noir": 1}


def test_a_missing_text_is_empty():
    counts = TextVectorizer().fit_transform(["some words", None, np.nan, pd.NA])
    assert counts.getnnz(axis=1).tolist() == [2, 0, 0, 0]


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ("one text", r"\[text\]"),
        (["fine", 3], "index 1"),
        ([b"caf\xe9"], "index 0 is not utf-8"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "one column"),
        (sparse.csr_matrix((2, 1)), "one column"),
        (None, "NoneType"),
        ([], "empty vocabulary"),
        (["a", "?"], "empty vocabulary"),
    ],
)
def test_bad_documents_are_named(documents, message):
    with pytest.raises(InputError, match=message):
        TextVectorizer().fit(documents)


@pytest.mark.parametrize(
    "parameters",
    [
        {"weighting": "bm25"},
        {"stem": "klingon"},
        {"stop_words": "klingon"},
        {"stop_words": [1]},
        {"ngram_range": (2, 1)},
        {"ngram_range": 2},
        {"min_df": 1.5},
        {"min_df": 10**6},
        {"max_features": 0},
        {"norm": "max"},
        {"vocabulary": ["a", "a"]},
        {"vocabulary": {"a": 1}},
        {"analyzer": lambda text: [[1]]},
        {"analyzer": lambda text: [1, "a"]},
        {"tokenizer": lambda text: [1], "ngram_range": (1, 2)},
        {"dtype": int, "weighting": "tfidf"},
        {"ngram_range": (1, 2), "analyzer": str.split},
        {"tokenizer": str.split, "analyzer": "char"},
        {"punctuation": True, "token_pattern": "a"},
        {"min_df": 2, "vocabulary": ["cat"]},
    ],
    ids="-".join,
)
def test_bad_or_unused_parameters_are_refused_by_name(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        TextVectorizer(**parameters).fit(TRAINING)


@pytest.mark.parametrize(
    "limits",
    [{}, {"min_df": 3, "max_df": 0.4}, {"max_features": 40}, {"vocabulary": ["sat", "cat"]}],
)
def test_merging_equals_one_fit(limits):
    whole = TextVectorizer(weighting="tfidf", ngram_range=(1, 2), **limits)
    batches = TRAINING[:3], [], TRAINING[3:90], TRAINING[90:]
    first, *others = (clone(whole).partial_fit(batch) for batch in batches)
    assert first.merge(*others).vocabulary_ == whole.fit(TRAINING).vocabulary_
    assert_same(first.transform(LATER), whole.transform(LATER))


def test_a_subclass_is_told_that_its_analyzer_would_not_run():
    class Splitting(TextVectorizer):
        def build_analyzer(self):
            return str.split

    with pytest.raises(InputError, match="build_analyzer"):
        Splitting().fit(TRAINING)


def test_new_terms_come_after_the_old():
    vectorizer = TextVectorizer().fit(["pear fig"])
    assert vectorizer.vocabulary_ == {"fig": 0, "pear": 1}
    vectorizer.partial_fit(["pear apple"])
    assert vectorizer.vocabulary_ == {"fig": 0, "pear": 1, "apple": 2}
    assert vectorizer.transform(["apple fig apple"]).toarray().tolist() == [[1, 0, 2]]


def test_what_cannot_be_added_up_is_refused():
    with pytest.raises(InputError, match="partial_fit from the first"):
        TextVectorizer(min_df=3).fit(TRAINING).partial_fit(LATER)
    with pytest.raises(InputError, match="differ in stem"):
        TextVectorizer().fit(TRAINING).merge(TextVectorizer(stem="english").fit(LATER))


@pytest.mark.parametrize(
    "parameters",
    [{}, {"weighting": "tfidf", "stem": "english", "stop_words": "english", "min_df": 2}],
)
def test_saving_and_pickling_keep_the_rows(parameters, tmp_path):
    vectorizer = TextVectorizer(**parameters).fit(TRAINING)
    vectorizer.save(tmp_path / "v.nbm")
    for copy in load(tmp_path / "v.nbm"), pickle.loads(pickle.dumps(vectorizer)):
        assert copy.get_params() == vectorizer.get_params()
        for texts in LATER, LATER[:1]:
            assert_same(copy.transform(texts), vectorizer.transform(texts))


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-8], lambda d: d.astype(np.int16), lambda d: np.r_[np.uint8(0xC3), d]]
)
def test_a_damaged_vocabulary_does_not_load(damage, tmp_path):
    vectorizer = TextVectorizer().fit(TRAINING)
    vectorizer.terms_.data = damage(vectorizer.terms_.data)
    vectorizer.save(tmp_path / "v.nbm")
    with pytest.raises(InputError, match="vocabulary"):
        load(tmp_path / "v.nbm")


def test_only_a_fixed_vocabulary_needs_no_fit():
    assert TextVectorizer(vocabulary=["cat"]).transform(["cat Cat"]).toarray().tolist() == [[2]]
    for vectorizer in TextVectorizer(), TextVectorizer(vocabulary=["cat"], weighting="tfidf"):
        with pytest.raises(NotFittedError):
            vectorizer.transform(["cat"])


def test_it_works_in_a_grid_search_and_follows_the_sparse_setting():
    labels = ["the cat" in text.lower() for text in TRAINING]
    pipeline = make_pipeline(TextVectorizer(min_df=5), MultinomialNB())
    grid = {"textvectorizer__ngram_range": [(1, 1), (2, 2)]}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="roc_auc").fit(TRAINING, labels)
    assert search.best_params_ == {"textvectorizer__ngram_range": (2, 2)}
    with config_context(sparse_interface="sparray"):
        assert isinstance(TextVectorizer().fit_transform(LATER), sparse.csr_array)
