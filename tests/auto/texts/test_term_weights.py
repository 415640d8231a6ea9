import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfTransformer

from nearbayes.auto.task import make_task
from nearbayes.auto.term_weights import emphasised
from nearbayes.auto.texts.bags import KINDS, WORDS, count_terms, fill
from nearbayes.auto.texts.columns import TextColumn
from nearbayes.auto.view import Reading, Settings
from nearbayes.features.columns import Schema

TEXTS = ["red red red apple", "green apple pie", "red wine", "Crème brûlée, 我喜欢 pie!"]


def filled(kind=WORDS, scheme="tfidf", groups=None, **settings):
    schema = Schema.infer(TEXTS, kinds="text")
    labels = np.arange(len(TEXTS)) % 2
    task = make_task(schema, schema.read(TEXTS), labels, 2, groups=groups).task
    column = TextColumn.of(schema.texts[0].name, Settings(**settings))
    return fill(task, column, kind, count_terms(kind, column.split(TEXTS)), scheme), schema


def weigh(part, texts):
    return part.bag.weigh(part.bag.column.split(texts))


@pytest.mark.parametrize("kind", KINDS)
def test_tfidf_is_scikit_learns(kind):
    part, _ = filled(kind)
    counts = count_terms(kind, part.bag.column.split(TEXTS)).matrix
    expected = TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray()
    np.testing.assert_allclose(part.matrix.toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(weigh(part, TEXTS).matrix.toarray(), expected, atol=1e-6)


def test_unknown_words_count_in_the_length_as_the_rarest_words_do():
    matrix, known = weigh(filled()[0], ["wine", "wine aaa bbb ccc", "aaa", ""])
    np.testing.assert_allclose(matrix.sum(axis=1).A1, [1, 1 / 2, 0, 0], atol=1e-6)
    np.testing.assert_allclose(known, [1, 1 / 4, 0, 0], atol=1e-6)


def test_counts_presence_and_bm25_by_hand():
    usual_length = count_terms(WORDS, filled()[0].bag.column.split(TEXTS)).matrix.sum() / 4
    bm25 = (1 + np.log(5 / 3)) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / usual_length))
    for scheme, expected in ("counts", 2), ("presence", 1), ("bm25", bm25):
        matrix, _ = weigh(filled(scheme=scheme)[0], ["red unseen red"])
        assert matrix.data == pytest.approx([expected])


def test_a_word_that_only_the_left_out_unit_has_is_unknown_to_it():
    alone = filled()[0].known
    red, wine = 1 + np.log(5 / 3), 1 + np.log(5 / 2)
    assert alone[[0, 2]] == pytest.approx([1, red**2 / (red**2 + wine**2)])
    # Both texts with "apple" are now in one group.
    grouped = filled(groups=np.array([0, 0, 1, 2]))[0].known
    assert grouped[0] < 1
    assert grouped[2] == pytest.approx(alone[2])


@pytest.mark.parametrize("kind", KINDS)
@given(st.lists(st.sampled_from([*" ".join(TEXTS).split(), "the", "APPLES"]) | st.text(max_size=4)))
def test_one_text_is_weighed_as_it_is_in_a_batch(kind, words):
    (part, schema), text = filled(kind, stop_words=True), " ".join(words)
    one = part.bag.read(Reading(schema.read([text])))
    many = part.bag.read(Reading(schema.read([text, "red"])))
    np.testing.assert_allclose(one.matrix.toarray(), many.matrix[:1].toarray(), atol=1e-6)
    assert one.known[0] == pytest.approx(many.known[0])


def test_emphasis_drops_what_is_faint_beside_a_rows_heaviest_term():
    matrix = weigh(filled()[0], [*TEXTS, ""]).matrix
    gains = np.geomspace(0.01, 1, matrix.shape[1], dtype=np.float32)
    expected = matrix.toarray() * gains
    expected[expected < 0.1 * expected.max(axis=1, keepdims=True)] = 0
    assert np.count_nonzero(expected) < matrix.nnz
    np.testing.assert_array_equal(emphasised(matrix, gains).toarray(), expected)
