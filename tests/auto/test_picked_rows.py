import numpy as np
import pytest

from nearbayes import AutoClassifier


def rows(count, seed, noise=1.0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=count)
    return random.normal(size=(count, 3)) * noise + 1.3 * y[:, None], y


TEST = rows(4000, 99)


def hard(model, X, y, kind):
    decided = model.decide(X)
    wrong = decided.probabilities.argmax(axis=1) != y
    return np.flatnonzero(wrong) if kind == "wrong" else decided.confidence.argsort()[: len(y) // 6]


@pytest.mark.parametrize(
    ("kind", "updates", "pool"), [("wrong", 1, 2000), ("unsure", 1, 2000), ("wrong", 15, 30)]
)
def test_hard_rows_do_not_drag_the_estimate_down(kind, updates, pool):
    model, count = AutoClassifier().fit(*rows(280, 0)), 0
    for seed in range(updates):
        X, y = rows(pool, seed + 1)
        if len(chosen := hard(model, X, y, kind)):
            count += model.update(X[chosen], y[chosen]).rows
    assert model._model.training.picked.sum() > 0.9 * count
    assert model.summary_.accuracy == pytest.approx(model.score(*TEST), abs=0.06)


def test_ordinary_rows_narrow_the_estimate_and_harder_ones_lower_it():
    model = AutoClassifier("knn").fit(*rows(100, 0))
    width = np.ptp(model.summary_.interval)
    assert model.update(*rows(1000, 1)).picked == 0
    assert np.ptp(model.summary_.interval) < width / 2
    accuracy = model.summary_.accuracy
    assert model.update(*rows(1000, 2, noise=2)).picked == 0
    assert model.summary_.accuracy < accuracy - 0.04


def test_forgetting_picked_rows_gives_back_the_model():
    model, (X, y) = AutoClassifier("knn").fit(*rows(200, 0)), rows(500, 1)
    before, accuracy, chosen = (
        model.predict_proba(X),
        model.summary_.accuracy,
        hard(model, X, y, "wrong"),
    )
    assert model.update(X[chosen], y[chosen]).picked == len(chosen)
    model.forget(X[chosen])
    assert model.predict_proba(X) == pytest.approx(before, abs=1e-9)
    assert model.summary_.accuracy == accuracy


def test_a_new_class_is_scored_and_the_user_has_the_last_word():
    model, (X, y) = AutoClassifier("knn").fit(*rows(200, 0)), rows(400, 1)
    assert model.update(X[:30] + 9, [2] * 30).picked == 0
    assert model.summary_.class_recall[2] > 0.9
    chosen = hard(model, X, y, "wrong")
    assert model.update(X[chosen], y[chosen], picked=False).picked == 0


def test_mistakes_do_not_refute_the_guarantee_of_counts():
    model, (X, y) = AutoClassifier("bayes", max_error=0.1).fit(*rows(3000, 0)), rows(1500, 1)
    chosen = hard(model, X, y, "wrong")
    assert model.update(X[chosen], y[chosen]).picked == len(chosen)
    answered = model.evaluate(*TEST).answered
    assert answered.coverage > 0.5
    assert answered.accuracy > 0.89


def test_mistakes_on_noisy_texts_neither_cancel_the_signal_nor_the_estimate():
    random = np.random.default_rng(0)
    y, leanings = random.integers(2, size=4500), random.normal(size=1500) * 0.3
    shares = [np.exp(sign * leanings) / np.exp(sign * leanings).sum() for sign in (-1, 1)]
    words = np.where(y[:, None], *(random.choice(1500, (4500, 12), p=p) for p in shares))
    X = np.array([" ".join(f"w{word}" for word in row) for row in words], object)
    model = AutoClassifier().fit(X[:600], y[:600])
    before, chosen = (
        model.score(X[2500:], y[2500:]),
        600 + hard(model, X[600:2500], y[600:2500], "wrong"),
    )
    assert "quarter" in " ".join(model.update(X[chosen], y[chosen]).notes)
    after = model.score(X[2500:], y[2500:])
    assert after > before - 0.01
    assert model.summary_.accuracy == pytest.approx(after, abs=0.07)
