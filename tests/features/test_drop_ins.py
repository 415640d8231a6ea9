"""CountVectorizer and TfidfVectorizer give what scikit-learn's give."""

import inspect
import pickle
import sys

import numpy as np
import pytest
from features.test_terms import texts_in_any_script
from features.test_text_vectorizer import LATER, TRAINING, assert_agree, assert_same
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction import text as sklearn_text

import nearbayes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")


@pytest.fixture(params=["CountVectorizer", "TfidfVectorizer"], scope="module")
def classes(request):
    return getattr(nearbayes, request.param), getattr(sklearn_text, request.param)


def test_the_signature_is_scikit_learns_and_the_counting_is_ours(classes):
    ours, theirs = classes
    assert inspect.signature(ours) == inspect.signature(theirs)
    assert clone(ours(min_df=2)).get_params() == theirs(min_df=2).get_params()
    assert isinstance(ours(), theirs)
    assert ours().partial_fit(["pear"]).partial_fit(["fig"]).vocabulary_ == {"pear": 0, "fig": 1}


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"stop_words": "english", "ngram_range": (1, 2), "min_df": 2},
        {"stop_words": ["The", "cat"]},
        {"tokenizer": str.split},
        {"token_pattern": r"\w+"},
        {"analyzer": str.split, "ngram_range": (1, 2), "stop_words": "english"},
        {"analyzer": "char", "ngram_range": (1, 3), "stop_words": "english", "token_pattern": None},
        {"analyzer": "char_wb", "tokenizer": str.split, "token_pattern": "a"},
        {"vocabulary": ["sat", "cat"], "min_df": 500, "max_features": 1},
        {"dtype": np.int32},
        {"dtype": np.float32, "binary": True},
    ],
    ids="-".join,
)
def test_parameters_mean_what_they_mean_in_scikit_learn(classes, parameters):
    assert_agree(*(cls(**parameters) for cls in classes))


@given(
    texts_in_any_script,
    st.fixed_dictionaries(
        {
            "analyzer": st.sampled_from(["word", "word", "char", "char_wb"]),
            "ngram_range": st.sampled_from([(1, 1), (1, 2), (2, 4)]),
            "lowercase": st.booleans(),
            "strip_accents": st.sampled_from([None, "unicode", "ascii"]),
        }
    ),
)
def test_any_script_is_read_as_scikit_learn_reads_it(classes, texts, parameters):
    texts = [text.replace("\ud800", "\t") for text in [*texts, "", "ΟΔΟΣ İzmir can't\tgo  on"]]
    ours, theirs = (cls(**parameters) for cls in classes)
    assert_same(ours.fit_transform(texts), theirs.fit_transform(texts))
    assert ours.vocabulary_ == theirs.vocabulary_


def test_the_compiled_pattern_matches_what_the_regular_expression_does():
    codes = [*range(0x3100), *range(0x3100, sys.maxunicode, 9973)]
    texts = [" ".join(f"{chr(code)} a{chr(code)}b" for code in codes)]
    ours, theirs = nearbayes.CountVectorizer(), sklearn_text.CountVectorizer()
    assert ours.fit(texts).vocabulary_ == theirs.fit(texts).vocabulary_


def word_lengths(text):
    return [np.int64(len(word) * 3) for word in text.split()]


def tagged_words(text):
    return [(len(word) * 3.5, word) for word in text.split()]


@pytest.mark.parametrize("step", ["analyzer", "tokenizer"])
@pytest.mark.parametrize("function", [word_lengths, tagged_words])
def test_terms_may_be_numbers_or_tuples(classes, step, function):
    ours, theirs = (cls(**{step: function}, min_df=2) for cls in classes)
    assert_same(ours.fit_transform(TRAINING), theirs.fit_transform(TRAINING))
    assert ours.vocabulary_ == theirs.vocabulary_
    expected = theirs.transform(LATER)
    assert_same(ours.transform(LATER), expected)
    first, second = (clone(ours).partial_fit(half) for half in (TRAINING[:9], TRAINING[9:]))
    assert_same(first.merge(second).transform(LATER), expected)
    fixed = clone(ours).set_params(vocabulary=theirs.vocabulary_)
    assert_same(fixed.fit(TRAINING).transform(LATER), expected)


def test_a_given_vocabulary_has_names_before_any_fit(classes):
    for cls in classes[0], nearbayes.TextVectorizer:
        vectorizer = cls(vocabulary={"pear": 1, "fig": 0})
        assert vectorizer.get_feature_names_out().tolist() == ["fig", "pear"]
        assert vectorizer.inverse_transform([[0, 2]])[0].tolist() == ["pear"]


def test_a_subclass_can_override_a_step(classes):
    def truncating(base):
        class Truncating(base):
            def build_tokenizer(self):
                split = super().build_tokenizer()
                return lambda text: [word[:2] for word in split(text)]

        return Truncating(ngram_range=(1, 2))

    assert_agree(*map(truncating, classes))


def test_saving_and_pickling_keep_the_class_and_the_rows(classes, tmp_path):
    vectorizer = classes[0](stop_words="english", min_df=2).fit(TRAINING)
    vectorizer.save(tmp_path / "v.nbm")
    for copy in nearbayes.load(tmp_path / "v.nbm"), pickle.loads(pickle.dumps(vectorizer)):
        assert repr(copy) == repr(vectorizer)
        assert_same(copy.transform(LATER), vectorizer.transform(LATER))
