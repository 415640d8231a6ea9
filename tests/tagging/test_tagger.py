"""AutoTagger, as a user of Python meets it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import nearbayes
from nearbayes import AutoTagger, InputError

TAGS = np.array(["billing", "damage", "delay"])
WORDS = "invoice refund charge", "broken cracked dent", "late waiting slow"


def data(kind, count, seed=0):
    """Rows that show their tags four times out of five, and the tags as a matrix."""
    random = np.random.default_rng(seed)
    Y = (random.random((count, 3)) < [0.4, 0.25, 0.15]).astype(int)
    shown = Y * (random.random(Y.shape) < 0.8)
    texts = [
        " ".join(
            [random.choice(WORDS[tag].split()) for tag in np.flatnonzero(row)]
            + [f"w{word}" for word in random.integers(60, size=4)]
        )
        for row in shown
    ]
    numbers = 4 * shown + random.normal(size=Y.shape)
    table = pd.DataFrame(
        {"a": numbers[:, 0], "b": numbers[:, 1], "c": np.array(["p", "q"])[shown[:, 2]]}
    )
    return {
        "texts": texts,
        "table": table,
        "mixed": table.drop(columns="a").assign(text=texts),
        "vectors": (shown @ np.eye(3, 80) * 8 + random.normal(size=(count, 80))).astype("f4"),
        "sparse": sparse.csr_array(np.hstack([shown, random.random((count, 40)) < 0.1])),
    }[kind], Y


def as_lists(Y):
    return [TAGS[row == 1].tolist() for row in Y]


@pytest.fixture(scope="module", params=["texts", "table", "mixed", "vectors", "sparse"])
def case(request):
    X, Y = data(request.param, 600)
    kinds = "vector" if request.param == "vectors" else None
    return AutoTagger(kinds=kinds).fit(X, Y), Y, *data(request.param, 1500, seed=1)


def test_tags_are_learned_calibrated_and_honestly_estimated(case):
    tagger, _, X, Y = case
    score, chances = tagger.score(X, Y), tagger.predict_proba(X)
    assert score > 0.75
    assert tagger.summary_.estimate.micro_f1 == pytest.approx(score, abs=0.05)
    for part in (chances < 0.3, chances > 0.6):
        assert chances[part].mean() == pytest.approx(Y[part].mean(), abs=0.04)


def test_the_figures_equal_scikit_learns(case):
    tagger, _, X, Y = case
    found, predicted, chances = tagger.evaluate(X, Y), tagger.predict(X), tagger.predict_proba(X)
    assert np.array_equal(predicted, chances >= tagger.thresholds_)
    assert found.micro_f1 == pytest.approx(metrics.f1_score(Y, predicted, average="micro"))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(Y, predicted, average="macro"))
    assert found.exact_match == pytest.approx(metrics.accuracy_score(Y, predicted))
    assert found.log_loss == pytest.approx(metrics.log_loss(Y.ravel(), chances.ravel()), rel=1e-3)
    ours = np.transpose([(s.precision, s.recall, s.f1, s.rows) for s in found.tags])
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(Y, predicted))
    weights = np.arange(len(Y)) % 3
    expected = metrics.f1_score(Y, predicted, average="micro", sample_weight=weights)
    assert tagger.score(X, Y, weights) == pytest.approx(expected)


def test_answers_survive_saving_and_do_not_depend_on_the_batch(case, tmp_path):
    tagger, _, X, _ = case
    tagger.save(tmp_path / "tags.nbm")
    expected = tagger.predict_proba(X)
    for copy in (nearbayes.load(tmp_path / "tags.nbm"), pickle.loads(pickle.dumps(tagger))):
        assert type(copy) is AutoTagger
        assert copy.summary_ == tagger.summary_
        np.testing.assert_allclose(copy.predict_proba(X[:1]), expected[:1], atol=1e-6)


def test_the_parts_add_up_to_the_log_odds(case):
    tagger, _, X, _ = case
    for found, chances in zip(tagger.explain(X[:5]), tagger.predict_proba(X[:5]), strict=True):
        assert found.neighbours
        assert found.prediction == sorted(one.tag for one in found.tags if one.predicted)
        for one in found.tags:
            total = sum(part.log_odds for part in one.parts)
            assert 1 / (1 + np.exp(-total)) == pytest.approx(chances[one.tag], abs=1e-6)


def test_a_blank_row_gets_the_base_rates(case):
    tagger, Y, X, _ = case
    if isinstance(X, pd.DataFrame):
        blank = [dict.fromkeys(X.columns)]
    else:
        blank = [""] if isinstance(X, list) else X[:1] * 0
    np.testing.assert_allclose(tagger.predict_proba(blank)[0], Y.mean(axis=0), atol=0.01)
    assert tagger.explain(blank)[0].neighbours == []


def test_explanations_name_the_word_or_value():
    X, Y = data("mixed", 600)
    tagger = AutoTagger().fit(X, as_lists(Y))
    (found,) = tagger.explain([{"text": "w1 refund w2", "b": 0.0, "c": "p"}])
    assert (found.prediction, found.tags[0].parts[1].name) == (["billing"], "refund")
    billing, _, delay = tagger.overview(4).classes
    assert set(WORDS[0].split()) <= {part.name for part in billing.parts}
    assert ("c", "q") in [(part.column, part.name) for part in delay.parts]


def test_predictions_have_the_form_of_y():
    X, Y = data("texts", 150)
    expected = AutoTagger().fit(X, Y).predict(X)
    assert AutoTagger().fit(X, as_lists(Y)).predict(X) == as_lists(expected)
    assert AutoTagger().fit(X, pd.Series(as_lists(Y))).predict(X).tolist() == as_lists(expected)
    assert np.array_equal(AutoTagger().fit(X, Y.tolist()).predict(X), expected)
    for form in (sparse.csr_array, sparse.csr_matrix):
        found = AutoTagger().fit(X, form(Y)).predict(X)
        assert type(found) is form
        assert np.array_equal(found.toarray(), expected)
    frame = pd.DataFrame(Y, columns=TAGS)
    named = AutoTagger().fit(X, frame)
    assert named.score(X, frame[TAGS[::-1]]) == named.score(X, as_lists(Y)) == named.score(X, Y)
    assert named.predict([]).shape == (0, 3)


def test_spellings_merge_and_unknown_tags_count_as_missed():
    y = [["Late", "late "], ["late", "broken"], None, ["late"]]
    tagger = AutoTagger().fit(["slow", "slow and cracked", "thanks", "very slow"], y)
    assert (tagger.summary_.tags, tagger.summary_.tag_rows) == (["broken", "late"], [1, 3])
    found = tagger.evaluate_batches([(["so slow"], [["LATE", "rude"]]), (["hm"], [["odd"]])])
    assert [(s.tag, s.rows) for s in found.tags] == [
        ("broken", 0),
        ("late", 1),
        ("rude", 1),
        ("odd", 1),
    ]
    assert "rude" in found.notes[0]


@pytest.mark.parametrize("by", ["copies", "group"])
def test_copies_and_groups_are_left_out_together(by):
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(150, 6)).repeat(3, 0), (random.random((150, 4)) < 0.2).repeat(3, 0)
    if by == "group":
        X += random.normal(size=X.shape) / 10
    summary = AutoTagger().fit(X, Y, groups=np.arange(450) // 3 if by == "group" else None).summary_
    assert summary.left_out_by == by
    assert summary.estimate.micro_f1 < 0.42
    assert "base rates" in summary.notes[-1]


def test_the_order_of_the_rows_and_the_threads_do_not_matter():
    X, Y = data("texts", 200)
    first, second = AutoTagger(n_jobs=1).fit(X, Y), AutoTagger(n_jobs=2).fit(X[::-1], Y[::-1])
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=2e-3)


def test_a_row_of_weight_zero_is_as_if_absent():
    X, Y = data("table", 200)
    weighted = AutoTagger().fit(X, Y, np.arange(200) < 150)
    expected = AutoTagger().fit(X[:150], Y[:150]).predict_proba(X)
    np.testing.assert_allclose(weighted.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["texts", "table"])
def test_an_update_is_a_fit_on_all_the_rows(kind):
    X, Y = data(kind, 200)
    y = [tags + ["new"] * (row > 180) for row, tags in enumerate(as_lists(Y))]
    tagger = AutoTagger().fit(X[:150], y[:150])
    assert tagger.update(X[150:], y[150:]).new_classes == ["new"]
    assert tagger.update(X[150:], y[150:]).rows == 0
    expected = AutoTagger().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(tagger.predict_proba(X), expected, atol=1e-4)


def test_many_rare_tags_are_learned():
    pairs = np.random.default_rng(0).integers(300, size=(1200, 2))
    X, y = [f"about k{a}x and k{b}x" for a, b in pairs], pairs.tolist()
    assert AutoTagger().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (["late"], [["a"]]),
        (["late", "fine"], [["a"], []]),
        ([[0.5], [1.5]], np.array([[1, 0], [1, 0]])),
    ],
)
def test_the_least_data_gives_probabilities(X, y):
    chances = AutoTagger().fit(X, y).predict_proba(X)
    assert ((chances > 0) & (chances < 1)).all()


def test_it_works_in_scikit_learns_tools():
    X, Y = data("texts", 150)
    assert clone(AutoTagger(language="none")).language == "none"
    assert cross_val_score(AutoTagger(), X, as_lists(Y), cv=2, error_score="raise").min() > 0.6
    pipeline = make_pipeline(CountVectorizer(), AutoTagger())
    for scoring in ("f1_micro", "roc_auc"):
        assert (
            cross_val_score(pipeline, X, Y, cv=2, scoring=scoring, error_score="raise").min() > 0.6
        )
    assert cross_val_predict(AutoTagger(), X, Y, cv=2, method="predict_proba").shape == Y.shape
    search = GridSearchCV(AutoTagger(), {"language": ["none"]}, cv=2).fit(X, as_lists(Y))
    assert search.predict(["late invoice"]) == [["billing", "delay"]]


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (["a;b", "b"], "one label a row"),
        ([[], []], "No row has a tag"),
        (np.array([[0, 2], [1, 0]]), "only 0 and 1"),
        (np.array([[0, np.nan], [1, 0]]), "only 0 and 1"),
        ([["a"]], "inconsistent"),
        ([[["a"]], ["b"]], "flat list"),
        (None, "y must be"),
    ],
)
def test_bad_tags_are_refused_with_their_cause(y, cause):
    with pytest.raises(InputError, match=cause):
        AutoTagger().fit(["late", "broken"], y)


def test_an_update_may_have_only_rows_without_tags():
    (X, Y), (new, _) = data("texts", 100), data("texts", 5, seed=1)
    assert AutoTagger().fit(X, as_lists(Y)).update(new, [None] * 5).rows == 5
