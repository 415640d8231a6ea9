"""MixedNB is the product of the plain estimators, each on its own columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes as theirs
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from storage.make_fixtures import TABLE, fitted

import nearbayes
from nearbayes import InputError, MixedNB, load, naive_bayes

KINDS = {
    "height": "gaussian",
    "hour": "binned",
    "city": "categorical",
    "member": "bernoulli",
    "note": "text",
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    hour = rng.random(400)
    y = (hour * 4).astype(int) % 2
    columns = {
        "height": rng.normal(170 + 12 * y, 6),
        "hour": hour,
        "city": rng.choice(["Oslo", "Lima", "New York"], 400).tolist(),
        "member": rng.random(400) < 0.3 + 0.4 * y,
        "note": [" ".join(f"w{w}" for w in rng.integers(30 + 5 * label, size=6)) for label in y],
    }
    return pd.DataFrame(columns), y


def test_it_is_the_product_of_its_parts(table):
    X, y = table
    model = MixedNB().fit(X, y)
    assert model.kinds_ == KINDS
    parts = [
        (theirs.GaussianNB(), X[["height"]]),
        (theirs.CategoricalNB(), np.searchsorted(model.bin_edges_["hour"], X[["hour"]])),
        (theirs.CategoricalNB(), X["city"].factorize()[0][:, None]),
        (theirs.BernoulliNB(), X[["member"]]),
        (theirs.MultinomialNB(), CountVectorizer().fit_transform(X["note"])),
    ]
    joint = sum(peer.fit(rows, y).predict_joint_log_proba(rows) for peer, rows in parts)
    assert_allclose(model.predict_joint_log_proba(X), joint - 4 * model.class_log_prior_)


def test_every_container_and_a_saved_copy_agree(table, tmp_path):
    X, y = table
    model = MixedNB().fit(X, y)
    expected = model.predict_proba(X)
    for rows in pl.DataFrame(X.to_dict("list")), X.to_numpy(), X.to_dict("records"):
        assert_allclose(MixedNB().fit(rows, y).predict_proba(rows), expected)
        assert_allclose(model.predict_proba(rows[:1]), expected[:1])
    assert_allclose(model.predict_proba(X[:3]), expected[:3])
    model.save(tmp_path / "model.nbm")
    assert_array_equal(load(tmp_path / "model.nbm").predict_proba(X), expected)
    with pytest.raises(InputError, match="in order"):
        model.predict(X[X.columns[::-1]])


def test_a_row_of_missing_and_unseen_values_gets_the_prior(table):
    X, y = table
    rows = [[None] * 5, [np.nan, pd.NA, "Quito", None, "quite new words"]]
    assert_allclose(MixedNB().fit(X, y).predict_proba(rows), [np.bincount(y) / len(y)] * 2)


def test_late_values_words_and_classes_with_fixed_bins(table):
    X, y = table
    X = X.assign(note=X["note"].where(X.index > 0, None))
    whole = MixedNB().fit(X, y)
    fixed = clone(whole).set_params(kinds=whole.kinds_, bins=whole.bin_edges_)
    streamed = clone(fixed).fit(X[:1], y[:1]).partial_fit(X[1:3], y[1:3])
    streamed.merge(clone(fixed).fit(X[3:], y[3:]))
    assert_allclose(streamed.predict_proba(X), whole.predict_proba(X))
    with pytest.raises(InputError, match="kinds_"):
        whole.merge(MixedNB(bins={"hour": 2}).fit(X, y))


def test_left_out_scores_equal_refits(table):
    X, y = table
    model, groups = MixedNB().fit(X, y), (np.arange(400) % 7).astype(str)
    found = model.left_out_log_scores(X, y, groups=groups, rows=[3, 12])
    for scores, row in zip(found, [3, 12], strict=True):
        kept = groups != groups[row]
        refit = MixedNB(kinds=model.kinds_, bins=model.bin_edges_).fit(X[kept], y[kept])
        assert_allclose(scores, refit.log_scores(X[row : row + 1])[0])


def test_a_frames_own_categories_are_not_numbers():
    X = pd.DataFrame({"postcode": pd.Categorical([1010, 9020, 5020] * 9), "size": range(27)})
    assert MixedNB().fit(X, np.arange(27) % 2).kinds_["postcode"] == "categorical"


@pytest.fixture(scope="module")
def orders():
    rng, y = np.random.default_rng(0), np.arange(200) // 100
    prices = rng.normal(1000 + 900 * y, 200).round(2)
    columns = {
        "order_id": [f"A-{row:05}" for row in range(200)],
        "price": [f"${price:,.2f}" for price in prices],
        "shop": rng.choice(["Oslo", "Lima"], 200).tolist(),
    }
    return pd.DataFrame(columns), prices, y


def test_prices_are_numbers_and_identifiers_are_ignored(orders):
    X, prices, y = orders
    model, plain = MixedNB().fit(X, y), X[["price", "shop"]].assign(price=prices)
    assert model.kinds_["order_id"] == "ignored"
    assert_allclose(model.predict_proba(X), MixedNB().fit(plain, y).predict_proba(plain))


def test_models_merge_although_they_spell_a_value_differently(orders):
    X, _, y = orders
    whole = MixedNB().fit(X, y)
    fixed = MixedNB(kinds=whole.kinds_, bins=whole.bin_edges_)
    first, shouted = (X.shop == "Oslo") & (X.index % 2 == 0), X.assign(shop=X.shop.str.upper())
    merged = clone(fixed).fit(X[first], y[first]).merge(fixed.fit(shouted[~first], y[~first]))
    assert_allclose(merged.predict_proba(X), whole.predict_proba(X))


def test_a_column_that_is_constant_in_the_first_batch_is_kept():
    model = MixedNB().fit([{"size": row % 5, "shop": "Oslo"} for row in range(30)], ["a"] * 30)
    model.partial_fit([{"size": row % 5, "shop": "Lima"} for row in range(30)], ["b"] * 30)
    assert_allclose(model.predict_proba([{"size": None, "shop": "Lima"}]), [[1 / 32, 31 / 32]])


def test_a_column_of_lists_is_refused():
    with pytest.raises(InputError, match="'v' holds lists"):
        MixedNB().fit([{"v": [1.0, 2.0]}, {"v": [2.0, 1.0]}], ["a", "b"])


def test_every_estimator_imports_from_naive_bayes():
    names = [name for name in nearbayes.__all__ if name.endswith("NB")]
    assert names
    assert all(getattr(naive_bayes, name) is getattr(nearbayes, name) for name in names)


def test_a_model_of_format_1_is_updated_as_a_new_one_is(tmp_path):
    old = load(Path(__file__).parents[1] / "storage" / "version_1" / "mixed-text.nbm")
    new = fitted(MixedNB(kinds=old.kinds_, bins=old.bin_edges_), TABLE)
    more = TABLE[:4].with_columns(home=pl.lit("abroad"))
    for model in old, new:
        model.partial_fit(more, ["dog"] * 4)
    old.save(tmp_path / "model.nbm")
    queries = pl.concat([TABLE, more])
    assert_allclose(load(tmp_path / "model.nbm").predict_proba(queries), new.predict_proba(queries))
