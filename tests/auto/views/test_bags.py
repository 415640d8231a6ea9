import numpy as np
import pytest
from auto.tasks import task_of
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfTransformer

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.neighbours.metrics import TermGains
from nearbayes.auto.views.sources.bags import NGRAMS, TrainingBag, count_terms, count_words

TEXTS = ["red red red apple", "green apple pie", "red wine", "Crème brûlée, 我喜欢 pie!"]


def training_bag(kind="word", scheme="tfidf", groups=None, **settings):
    task = task_of(TEXTS, np.arange(len(TEXTS)) % 2, groups, kinds="text", **settings)
    column, texts, _ = count_words(task, task.schema.texts[0].name, punctuation=True)
    return TrainingBag.fit(task, column, kind, count_terms(kind, texts), scheme), task.schema


def weigh(part, texts):
    return part.bag.weigh(part.bag.column.tokenise(texts))


@pytest.mark.parametrize("kind", NGRAMS)
def test_tfidf_is_scikit_learns(kind):
    part, _ = training_bag(kind)
    counts = count_terms(kind, part.bag.column.tokenise(TEXTS)).matrix
    expected = TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray()
    np.testing.assert_allclose(part.matrix.toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(weigh(part, TEXTS).matrix.toarray(), expected, atol=1e-6)


def test_unknown_words_count_in_the_length_as_the_rarest_words_do():
    matrix, known = weigh(training_bag()[0], ["wine", "wine aaa bbb ccc", "aaa", ""])
    np.testing.assert_allclose(matrix.sum(axis=1).A1, [1, 1 / 2, 0, 0], atol=1e-6)
    np.testing.assert_allclose(known, [1, 1 / 4, 0, 0], atol=1e-6)


def test_counts_presence_and_bm25_by_hand():
    mean_length = count_terms("word", training_bag()[0].bag.column.tokenise(TEXTS)).matrix.sum() / 4
    bm25 = (1 + np.log(5 / 3)) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / mean_length))
    for scheme, expected in ("counts", 2), ("presence", 1), ("bm25", bm25):
        matrix, _ = weigh(training_bag(scheme=scheme)[0], ["red unseen red"])
        assert matrix.data == pytest.approx([expected])


def test_a_word_that_only_the_left_out_unit_has_is_unknown_to_it():
    alone = training_bag()[0].coverage
    red, wine = 1 + np.log(5 / 3), 1 + np.log(5 / 2)
    assert alone[[0, 2]] == pytest.approx([1, red**2 / (red**2 + wine**2)])
    # Both texts with "apple" are now in one group.
    grouped = training_bag(groups=np.array([0, 0, 1, 2]))[0].coverage
    assert grouped[0] < 1
    assert grouped[2] == pytest.approx(alone[2])


@pytest.mark.parametrize("kind", NGRAMS)
@given(st.lists(st.sampled_from([*" ".join(TEXTS).split(), "the", "APPLES"]) | st.text(max_size=4)))
def test_one_text_is_weighed_as_it_is_in_a_batch(kind, words):
    (part, schema), text = training_bag(kind, stop_words=True), " ".join(words)
    one = part.bag.transform(FeatureCache(schema.read([text])))
    many = part.bag.transform(FeatureCache(schema.read([text, "red"])))
    np.testing.assert_allclose(one.matrix.toarray(), many.matrix[:1].toarray(), atol=1e-6)
    assert one.coverage[0] == pytest.approx(many.coverage[0])


def test_gains_drop_what_is_faint_beside_a_rows_heaviest_term():
    matrix = weigh(training_bag()[0], [*TEXTS, ""]).matrix
    gains = np.geomspace(0.01, 1, matrix.shape[1], dtype=np.float32)
    expected = matrix.toarray() * gains
    expected[expected < 0.1 * expected.max(axis=1, keepdims=True)] = 0
    assert np.count_nonzero(expected) < matrix.nnz
    np.testing.assert_array_equal(TermGains(gains)(matrix).toarray(), expected)
