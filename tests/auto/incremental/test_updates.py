from concurrent.futures import ThreadPoolExecutor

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
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 200)
    frame, y = tickets(1500)
    texts, y = frame["message"].to_numpy()[np.argsort(y)].tolist(), np.sort(y)
    streamed = AutoClassifier(**TEXTBOOK).fit_batches(in_batches(texts, y, 100))
    assert (streamed.summary_.rows, streamed.summary_.scored_rows) == (1500, 200)
    assert np.mean(y[streamed.left_out_.rows] == "login") == pytest.approx(0.2, abs=0.08)
    expected = AutoClassifier(**TEXTBOOK).fit(texts, y).predict_proba(texts[::20])
    assert streamed.predict_proba(texts[::20]) == pytest.approx(expected, abs=1e-5)


def test_a_tuned_stream_is_as_good_as_one_fit(tickets, monkeypatch):
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 1500)
    (X, y), test = tickets(6000), tickets(2000, seed=1)
    streamed = AutoClassifier("bayes").fit_batches(in_batches(X, y, 2000))
    fresh, summary = streamed.evaluate(*test), streamed.summary_
    assert fresh.log_loss < AutoClassifier("bayes").fit(X, y).evaluate(*test).log_loss + 0.03
    assert summary.interval[0] < fresh.accuracy < summary.interval[1]
    assert summary.class_rows == np.unique(y, return_counts=True)[1].tolist()
    assert not streamed.holds_rows_


def test_a_stream_that_repeats_itself_is_neither_flattered_nor_overconfident(tickets, monkeypatch):
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 3000)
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
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 50)
    once = in_batches(*tickets(200), 40)()
    with pytest.raises(InputError, match="same rows both times"):
        AutoClassifier("bayes").fit_batches(lambda: once)
    with pytest.raises(InputError, match="KNN holds its rows"):
        AutoClassifier().fit_batches(list)


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_a_repeated_update_changes_nothing_unless_asked_to(tickets, family, tmp_path):
    (X, y), (new, labels) = tickets(200), tickets(100, seed=1)
    model = AutoClassifier(family).fit(X, y)
    assert model.update(new, labels).rows == 100
    model.save(tmp_path / "model.nbm")
    model, before = load(tmp_path / "model.nbm"), model.predict_proba(X)
    for again in [(new[::-1], labels[::-1])], in_batches(new, labels, 30)(), [(X, y)]:
        assert model.update_batches(again).rows == 0
    assert np.array_equal(model.predict_proba(X), before)
    assert model.update(new, labels, repeat=True).rows == 100
    assert model.summary_.rows == 400


def test_where_rows_recur_anyway_only_a_whole_earlier_update_is_a_repeat():
    X = np.random.default_rng(0).integers(2, size=(900, 2))
    model = AutoClassifier("bayes").fit(X[:300], X[:300, 0])
    cuts = slice(300, 600), slice(600, 900), slice(300, 600), slice(1), slice(1)
    assert [model.update(X[cut], X[cut, 0]).rows for cut in cuts] == [300, 300, 0, 1, 1]


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_a_model_trained_with_groups_needs_them_again(tickets, family):
    (X, y), new = tickets(200), tickets(40, seed=1)
    model = AutoClassifier(family).fit(X, y, groups=np.arange(200) // 4)
    with pytest.raises(InputError, match="trained with groups"):
        model.update(*new)
    with pytest.raises(InputError, match="one group per row"):
        model.update(*new, groups=[1, 2])
    assert model.update(*new, groups=np.arange(40) // 4).rows == 40
    assert model.summary_.left_out_by == "group"


def test_a_much_repeated_row_does_not_take_over_an_update(tickets):
    (X, y), test = tickets(1000), tickets(1000, seed=1)
    model = AutoClassifier("bayes").fit(X[:800], y[:800])
    rows = np.r_[800:1000, np.full(1000, np.flatnonzero(y == "login")[0])]
    before = model.evaluate(*test).classes[2].recall
    model.update(X.iloc[rows], np.r_[y[800:], ["billing"] * 1000])
    assert model.evaluate(*test).classes[2].recall > before - 0.05


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_threads_see_the_old_model_or_the_new_and_lose_no_rows(family):
    X = np.random.default_rng(0).normal(size=(400, 2)) + 20 * (np.arange(400) // 50)[:, None]
    y = 7 - np.arange(400) // 50  # each new class sorts before the others
    model = AutoClassifier(family).fit(X[:100], y[:100])
    with ThreadPoolExecutor(3) as threads:
        cuts = (slice(start, start + 50) for start in range(100, 400, 50))
        updates = [threads.submit(model.update, X[cut], y[cut]) for cut in cuts]
        while not all(update.done() for update in updates):
            assert np.mean(model.predict(X[:100]) == y[:100]) > 0.9
    assert sum(update.result().rows for update in updates) == 300
    assert model.summary_.rows == 400


def test_an_update_of_one_repeated_row_does_not_take_over_naive_bayes():
    X = np.random.default_rng(1).normal(size=(800, 2))
    y = X.sum(axis=1) > 0
    model = AutoClassifier("bayes").fit(X[:400], y[:400])
    model.update(np.ones((600, 2)), [False] * 600)
    assert model.score(X[400:], y[400:]) > 0.93


def test_naive_bayes_names_a_column_that_only_varies_in_an_update():
    rng = np.random.default_rng(1)
    y = rng.choice(["yes", "no"], 100)
    old, new = (
        {"z": rng.normal(size=100), "flag": flag, "site": ["a"] * 100} for flag in ([""] * 100, y)
    )
    notes = AutoClassifier("bayes").fit(old, y).update(new, y).notes
    assert any(note.startswith("Left out 'flag': empty or constant") for note in notes)


def two_blobs(count, seed):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=count)
    return random.normal(size=(count, 3)) + 2 * y[:, None], y


@pytest.mark.parametrize("promise", [{"max_error": 0.05}, {"positive": 1, "precision": 0.9}])
@pytest.mark.parametrize("n_wrong", [5, 400])
def test_wrong_rows_check_a_promise_of_counts_and_leave_the_probabilities(promise, n_wrong):
    (X, y), test = two_blobs(n_wrong, 1), two_blobs(500, 2)[0]
    plain, model = (
        AutoClassifier("bayes", **one).fit(*two_blobs(2000, 0)) for one in ({}, promise)
    )
    plain.update(X, 1 - y)
    notes = model.update(X, 1 - y).notes
    np.testing.assert_allclose(model.predict_proba(test), plain.predict_proba(test), atol=1e-6)
    assert any("no longer vouch" in note for note in notes) == (n_wrong == 400)
    assert not any("no longer vouch" in note for note in model.update(*two_blobs(30_000, 3)).notes)


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_new_rows_need_labels(family):
    model = AutoClassifier(family).fit(*two_blobs(100, 0))
    with pytest.raises(InputError, match=r"labels|\by\b"):
        model.update(two_blobs(5, 1)[0], None)
