import numpy as np
import pytest

from nearbayes import AutoClassifier


def rows(count, seed):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=count)
    return random.normal(size=(count, 3)) + 1.3 * y[:, None], y


def phrasings(count, seed):
    """Phrasings with a long tail. Each has its own words and class, and must be learnt alone."""
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(10, 3010)
    kinds = random.choice(len(shares), size=count, p=shares / shares.sum())
    words = [[f"k{kind}w{word}" for word in random.permutation(12)[:7]] for kind in kinds]
    classes = np.random.default_rng(0).integers(5, size=len(shares))
    return np.array([" ".join(some) for some in words], object), classes[kinds]


def mistakes(model, X, y):
    wrong = model.predict(X) != y
    return X[wrong], y[wrong]


def test_the_interval_holds_while_mistakes_are_added():
    """The ordinary rows' own interval misses most of the gain."""
    test, held = phrasings(2000, 99), []
    for seed in range(3):
        model = AutoClassifier().fit(*phrasings(250, seed))
        for step in range(4):
            model.update(*mistakes(model, *phrasings(500, [seed, step, 1])), picked=True)
            low, high = model.summary_.interval
            held.append(low <= model.score(*test) <= high)
    assert np.mean(held) >= 0.9


def test_declared_mistakes_do_not_drag_the_estimate_down():
    model = AutoClassifier().fit(*rows(400, 0))
    X, y = mistakes(model, *rows(1500, 1))
    assert model.update(X, y, picked=True).picked == len(y)
    assert model.summary_.accuracy == pytest.approx(model.score(*rows(4000, 99)), abs=0.06)


def test_undeclared_rows_are_ordinary():
    X, y = rows(300, 0)
    model = AutoClassifier().fit(X, y)
    hard_X, hard_y = mistakes(model, *rows(1000, 1))
    assert model.update(hard_X, hard_y).picked == 0
    whole = AutoClassifier().fit(np.vstack([X, hard_X]), np.append(y, hard_y))
    assert model.summary_.scored_rows == len(y) + len(hard_y)
    assert model.summary_.interval == pytest.approx(whole.summary_.interval)


@pytest.mark.parametrize(("n_ordinary", "n_scored"), [(19, 100), (20, 20)])
def test_all_rows_are_scored_if_too_few_are_ordinary(n_ordinary, n_scored):
    model = AutoClassifier().fit(*rows(100, 0), picked=np.arange(100) >= n_ordinary)
    assert model.summary_.scored_rows == n_scored


def test_forgetting_picked_rows_gives_back_the_model():
    model, (X, y) = AutoClassifier().fit(*rows(200, 0)), rows(500, 1)
    before, summary = model.predict_proba(X), model.summary_
    hard_X, hard_y = mistakes(model, X, y)
    model.update(hard_X, hard_y, picked=True)
    assert model.summary_.interval != summary.interval
    model.forget(hard_X)
    assert model.predict_proba(X) == pytest.approx(before, abs=1e-9)
    assert (model.summary_.accuracy, model.summary_.interval) == (
        summary.accuracy,
        summary.interval,
    )


@pytest.mark.parametrize("declared", [True, False])
def test_the_rows_that_labels_were_picked_from_have_not_drifted(declared):
    X, y = rows(3000, 0)
    labels, picked = np.where(np.arange(len(y)) < 60, y, None), np.zeros(len(y), bool)
    for _ in range(4):
        chosen = AutoClassifier().fit(X, labels, picked=picked).to_label(X, 60)
        labels[chosen], picked[chosen] = y[chosen], True
    model = AutoClassifier().fit(X, labels, picked=picked if declared else None)
    assert model.drift(X).drifted is False
    assert model.drift(X + 1).drifted
