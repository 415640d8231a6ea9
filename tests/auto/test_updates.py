import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, InputError, load

TEXTBOOK = {"model": "bayes", "calibration": "none", "alpha": 1, "term_weights": "counts"}


def in_batches(X, y, size):
    return lambda: ((X[i : i + size], y[i : i + size]) for i in range(0, len(y), size))


def test_a_model_that_holds_its_rows_is_tuned_again_on_all_of_them(tickets, tmp_path):
    X, y = tickets(300)
    X, y = pd.concat([X, X[:20], X[:7]]), np.r_[y, y[:20], y[:7]]
    old = (y != "delivery") & (X["channel"] != "phone").to_numpy()
    old[-7:] = False
    AutoClassifier().fit(X[old], y[old]).save(tmp_path / "model.nbm")
    model = load(tmp_path / "model.nbm")
    update = model.update(X[~old], y[~old])
    assert (update.new_classes, update.retuned, update.seen) == (["delivery"], True, old[:7].sum())
    queries = tickets(30, seed=1)[0]
    expected = AutoClassifier().fit(X, y).predict_proba(queries)
    assert model.predict_proba(queries) == pytest.approx(expected, abs=1e-3)


def test_naive_bayes_counts_new_words_values_and_classes(tickets, tmp_path):
    X, y = tickets(300)
    X = X[["message", "channel"]]
    old = (y != "billing") & (X["channel"] != "mail") & ~X["message"].str.contains("refund")
    AutoClassifier(**TEXTBOOK).fit(X[old], y[old]).save(tmp_path / "model.nbm")
    model = load(tmp_path / "model.nbm")
    update = model.update(X[~old], y[~old])
    assert (update.new_classes, update.retuned, update.seen) == (["billing"], False, 0)
    assert "date from training" in model.summary_.notes[-1]
    assert model.summary_.rows == 300
    expected = AutoClassifier(**TEXTBOOK).fit(X, y).predict_proba(X)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-5)
    assert model.update(X[:40], y[:40]).seen == 40


def test_rows_seen_are_estimated_once_there_are_too_many_to_remember():
    X = np.random.default_rng(0).normal(size=(100_000, 1))
    model = AutoClassifier("bayes").fit(X[:90_000], X[:90_000, 0] > 0)
    update = model.update(X[80_000:], X[80_000:, 0] > 0)
    assert update.seen == pytest.approx(10_000, rel=0.03)
    assert "about" in update.notes[-1]


def test_a_stream_sorted_by_label_is_sampled_evenly_and_counted_once(tickets, monkeypatch):
    monkeypatch.setattr("nearbayes.auto.updating.sample.MAX_ROWS", 200)
    frame, y = tickets(1500)
    texts, y = frame["message"].to_numpy()[np.argsort(y)].tolist(), np.sort(y)
    streamed = AutoClassifier(**TEXTBOOK).fit_batches(in_batches(texts, y, 100))
    assert (streamed.summary_.rows, streamed.summary_.scored_rows) == (1500, 200)
    assert np.mean(y[streamed.left_out_.rows] == "login") == pytest.approx(0.2, abs=0.08)
    expected = AutoClassifier(**TEXTBOOK).fit(texts, y).predict_proba(texts[::20])
    assert streamed.predict_proba(texts[::20]) == pytest.approx(expected, abs=1e-5)


def test_a_tuned_stream_is_as_good_as_one_fit(tickets, monkeypatch):
    monkeypatch.setattr("nearbayes.auto.updating.sample.MAX_ROWS", 1500)
    (X, y), test = tickets(6000), tickets(2000, seed=1)
    streamed = AutoClassifier("bayes").fit_batches(in_batches(X, y, 2000))
    fresh, summary = streamed.evaluate(*test), streamed.summary_
    assert fresh.log_loss < AutoClassifier("bayes").fit(X, y).evaluate(*test).log_loss + 0.03
    assert summary.interval[0] < fresh.accuracy < summary.interval[1]
    assert summary.class_rows == np.unique(y, return_counts=True)[1].tolist()
    assert not streamed.holds_rows_


def test_a_stream_that_repeats_itself_is_neither_flattered_nor_overconfident(tickets, monkeypatch):
    monkeypatch.setattr("nearbayes.auto.updating.sample.MAX_ROWS", 3000)
    (X, y), test = tickets(1500), tickets(3000, seed=1)
    streamed = AutoClassifier("bayes").fit_batches(lambda: [(X, y)] * 12)
    fresh = streamed.evaluate(*test)
    assert streamed.summary_.rows == 18000
    assert streamed.summary_.interval[0] < fresh.accuracy
    assert fresh.calibration_error < 0.05


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_a_new_row_weighs_as_much_as_an_ordinary_old_one(tickets, family):
    X, y = tickets(200)
    plain, tiny = (AutoClassifier(family).fit(X[:100], y[:100], weight) for weight in (1, 2**-60))
    plain.update(X[100:], y[100:])
    tiny.update(X[100:], y[100:])
    assert tiny.summary_.rows == 200
    assert tiny.predict_proba(X) == pytest.approx(plain.predict_proba(X))


def test_a_bad_batch_leaves_the_model_as_it_was(tickets):
    X, y = tickets(200)
    model = AutoClassifier("bayes").fit(X[:100], y[:100])
    before = model.predict_proba(X)
    with pytest.raises(InputError, match="amount"):
        model.update_batches([(X[100:], y[100:]), (X.drop(columns="amount"), y)])
    assert np.array_equal(model.predict_proba(X), before)


def test_a_stream_that_cannot_be_read_twice_is_refused(tickets, monkeypatch):
    monkeypatch.setattr("nearbayes.auto.updating.sample.MAX_ROWS", 50)
    once = in_batches(*tickets(200), 40)()
    with pytest.raises(InputError, match="same rows both times"):
        AutoClassifier("bayes").fit_batches(lambda: once)
    with pytest.raises(InputError, match="KNN holds its rows"):
        AutoClassifier().fit_batches(list)
