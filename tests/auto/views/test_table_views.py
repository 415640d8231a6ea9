"""The views of tables match their peers, and survive odd tables."""

import numpy as np
import polars as pl
import pytest
from auto.tasks import candidates, task_of
from sklearn import naive_bayes
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from nearbayes import AutoClassifier

random = np.random.default_rng(0)
Y = np.arange(240) % 3
COUNTS = random.poisson(random.gamma(0.5, size=(3, 40))[Y]).astype(float)
MIXED = pl.DataFrame(
    {
        "size": np.where(random.random(240) < 0.1, np.nan, random.gamma(2 + Y)),
        "age": random.integers(0, 9, 240) + Y,
        "town": [f"town {n}" for n in random.integers(0, 4, 240) + Y],
    }
)
CASES = {
    "mixed": (MIXED, None, {}),
    "wide": (random.normal(size=(240, 140)) + Y[:, None] / 4, None, {}),
    "embeddings": (random.normal(size=(240, 20)) + Y[:, None], "vector", {}),
}


def views_of(case):
    X, kinds, settings = CASES[case]
    task = task_of(X, Y, kinds=kinds, **settings)
    return task, [candidate.build() for candidate in candidates(task)]


def test_embeddings_are_searched_in_place():
    _, (cosine, *_) = views_of("embeddings")
    assert np.shares_memory(cosine.index.searcher.rows, CASES["embeddings"][0])


def test_an_update_brings_a_new_class_and_a_new_value():
    model = AutoClassifier("bayes").fit(MIXED, Y + 1)
    before = model.predict(MIXED)
    newcomers = MIXED.head(60).with_columns(town=pl.lit("abbey"))
    model.update(newcomers, np.zeros(60, int))
    assert np.mean(model.predict(newcomers) == 0) > 0.9
    assert np.mean(model.predict(MIXED) == before) > 0.85


def test_top_features_name_the_range_or_value():
    task, (binned, *_) = views_of("mixed")
    first, _, last = ([(c.column, c.value) for c in clues] for clues in binned.top_features(3))
    assert ("town", "town 0") in first
    assert ("town", "town 5") in last
    assert task.schema.numbers[1].name == "age"
    assert binned.source.describe(1, 1, 3) == "0 to 2"


@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        ({"model": "bayes"}, naive_bayes.GaussianNB(var_smoothing=1e-12)),
        ({"model": "bayes", "variant": "multinomial"}, naive_bayes.MultinomialNB()),
        ({"model": "bayes", "variant": "bernoulli", "alpha": 2}, naive_bayes.BernoulliNB(alpha=2)),
        (
            {"model": "knn", "k": 7, "scale": "minmax", "metric": "manhattan"},
            make_pipeline(MinMaxScaler(), KNeighborsClassifier(7, p=1)),
        ),
    ],
)
def test_textbook_settings_give_the_textbook_answer(settings, peer):
    X = (
        COUNTS[:, :8] * np.random.default_rng(1).random((240, 8))
        if "variant" in settings
        else CASES["wide"][0][:, :8]
    )
    ours = AutoClassifier(calibration="none", **settings).fit(X[:200], Y[:200])
    expected = peer.fit(X[:200], Y[:200]).predict_proba(X[200:])
    np.testing.assert_allclose(ours.predict_proba(X[200:]), expected, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0.0], [1.0]], "ab"),
        ([[0], [1], [2], [3], [10], [11], [12], [13], [30]], "aaaabbbbc"),
        ([[0, np.nan, 7], [1, np.nan, 7], [8, np.nan, 7], [9, np.nan, 7]], "aabb"),
        ([[-2e300], [-1e300], [1e300], [2e300]], "aabb"),
        ([[0, 0], [0, 1], [1, 0], [1, 1]] * 50, "abba" * 50),
    ],
)
def test_tiny_and_odd_tables(X, y):
    X = np.array(X, float)
    assert "".join(AutoClassifier(kinds="number").fit(X, list(y)).predict(X)) == y
