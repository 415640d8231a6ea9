"""A blank, an unseen value or a placeholder says nothing, and the other cells keep their say."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from storage.make_fixtures import FOLDERS, TABLE

from nearbayes import AutoClassifier, DataWarning, load
from nearbayes.auto.views.gaussian.densities import ClassMoments, Shrinkage

pytestmark = pytest.mark.filterwarnings("ignore::nearbayes.DataWarning")
each_family = pytest.mark.parametrize("family", ["auto", "knn", "bayes"])


def sizes(rows=300):
    random, y = np.random.default_rng(0), np.digitize(np.arange(rows) % 10, [5, 8])
    columns = {"size": 3 * y + random.normal(0, 0.5, rows), "noise": random.normal(size=rows)}
    return pd.DataFrame(columns | {"town": random.choice(["Bath", "York"], rows)}), y


def weather(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    return X.assign(humidity=random.uniform(20, 90, rows)), (X.a + X.b > 0).to_numpy()


@cache
def weather_model(family):
    return AutoClassifier(family).fit(*weather(600, 0))


@each_family
@pytest.mark.parametrize("blanks_in_training", [0, 4, 40])
def test_a_row_whose_only_useful_cell_is_blank_gets_about_the_prior(family, blanks_in_training):
    X, y = sizes()
    X.loc[np.arange(blanks_in_training) * 7, "size"] = np.nan
    model, blank = AutoClassifier(family).fit(X, y), X[:50].assign(size=np.nan)
    assert np.abs(model.predict_proba(blank) - [0.5, 0.3, 0.2]).mean() < 0.05
    assert "size" not in {part.column for part in model.explain(blank[:1])[0].parts}


@pytest.mark.parametrize("calibration", ["auto", "platt", "isotonic"])
def test_an_empty_row_gets_the_prior(tickets, calibration):
    X, y = tickets(600)
    model = AutoClassifier(calibration=calibration).fit(X, y)
    (found,) = model.predict_proba([{"message": "", "amount": None, "channel": "pigeon"}])
    assert found == pytest.approx(np.unique(y, return_counts=True)[1] / 600, abs=0.002)


@each_family
@pytest.mark.parametrize("value", [-999, -1, 9999, 999.9])
def test_a_placeholder_is_a_blank_and_leaves_the_others_their_say(family, value):
    model, (X, y) = weather_model(family), weather(100, 1)
    coded, blank = (model.predict_proba(X.assign(humidity=cell)) for cell in (value, np.nan))
    np.testing.assert_array_equal(coded, blank)
    assert np.mean(coded.argmax(axis=1) == y) > 0.9


@each_family
@pytest.mark.parametrize("placeholder", [-999, 99999, 31415.9])
def test_a_placeholder_in_training_costs_no_more_than_a_blank(family, placeholder):
    def loss(value):
        (X, y), (new, truth) = weather(600, 0), weather(1000, 1)
        X.loc[::10, "a"] = new.loc[::10, "a"] = value
        return AutoClassifier(family).fit(X, y).evaluate(new, truth).log_loss

    assert loss(placeholder) < loss(np.nan) + 0.02


@each_family
@pytest.mark.parametrize("code", [-1, 999])
def test_a_code_that_carries_meaning_keeps_it(family, code):
    random = np.random.default_rng(0)
    days = np.where(never := random.random(600) < 0.5, code, random.integers(0, 60, 600))
    X = pd.DataFrame({"days": days, "noise": random.normal(size=600)})
    model = AutoClassifier(family).fit(X[:400], (never | (days > 50))[:400])
    assert model.score(X[400:], (never | (days > 50))[400:]) > 0.96
    assert model.predict_proba(X.assign(days=np.nan)).max(axis=1).mean() < 0.7


@each_family
@pytest.mark.parametrize("factor", [0, 2, 1000])
def test_a_row_that_is_far_in_many_columns_gets_about_the_prior(family, factor):
    X, y = load_wine(return_X_y=True)
    assert AutoClassifier(family).fit(X, y).predict_proba(factor * X).max() < 0.45


@pytest.mark.parametrize("family", ["auto", "bayes"])
@pytest.mark.parametrize("data", [load_breast_cancer, load_digits])
def test_confidence_matches_accuracy_when_cells_are_blanked(family, data):
    X, y = data(return_X_y=True)
    model, draws = AutoClassifier(family).fit(X[::2], y[::2]), np.random.default_rng(0)
    for share in 0.1, 0.5, 1.0:
        found = model.decide(np.where(draws.random(X.shape) < share, np.nan, X)[1::2])
        assert found.confidence.mean() == pytest.approx(
            np.mean(found.predictions == y[1::2]), abs=0.05
        )


def test_a_row_with_blanks_gets_the_same_answer_alone_and_in_a_batch():
    X, y = load_wine(return_X_y=True)
    blanked = np.where(
        np.random.default_rng(0).random(X.shape) < np.linspace(0, 1, 178)[:, None], np.nan, X
    )
    model = AutoClassifier().fit(X, y)
    alone = [model.predict_proba(row[None])[0] for row in blanked[::9]]
    np.testing.assert_allclose(alone, model.predict_proba(blanked)[::9], atol=1e-6)
    explained = [one.probability for one in model.explain(blanked[::9])]
    np.testing.assert_allclose(explained, np.max(alone, axis=1), atol=1e-6)


@pytest.mark.parametrize("class_share", [0.0, 0.9])
def test_gaussians_marginalise_as_scipy_does(class_share):
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    points = (
        random.normal(size=(300, 5)) @ random.normal(size=(5, 5)) * (1 + labels[:, None])
        + labels[:, None]
    )
    moments = ClassMoments.count(points, labels, np.ones(300), 3, class_share > 0)
    densities, known = (
        Shrinkage(0.1, class_share).densities(moments),
        np.array([1, 0, 1, 1, 0], bool),
    )
    expected = []
    for label, mean in enumerate(moments.means):
        if class_share:
            whitener = densities.whiteners[label]
            shape = np.linalg.inv(whitener.T @ whitener)[known][:, known]
            marginal = stats.multivariate_t(mean[known], shape, df=10)
        else:
            marginal = stats.multivariate_normal(mean[known], densities.covariance[known][:, known])
        expected.append(marginal.logpdf(points[:, known]))
    gaps = densities.without(~known)(points) - np.transpose(expected)
    np.testing.assert_allclose(gaps - gaps[:, :1], 0, atol=1e-8)


def test_renamed_categories_and_placeholders_are_named_in_one_warning(tickets):
    X, y = tickets(600)
    model = AutoClassifier().fit(X, y)
    with pytest.warns(DataWarning, match="'amount'.*'channel'") as caught:
        model.predict(X.assign(channel="by " + X.channel, amount=-999))
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        model.predict(tickets(600, seed=1)[0])


def test_an_update_widens_the_range_but_not_to_a_placeholder():
    (X, y), new = weather(600, 0), weather(200, 1)[0]
    model = AutoClassifier("bayes").fit(X, y.astype(int))
    new = new.assign(a=new.a + 40, humidity=np.where(np.arange(200) % 9, new.humidity, -999))
    model.update(new, np.full(200, 2))
    assert np.mean(model.predict(new) == 2) > 0.9
    coded, blank = (model.predict_proba(X.assign(humidity=cell)) for cell in (-999, np.nan))
    np.testing.assert_array_equal(coded, blank)


@pytest.mark.parametrize("name", ["auto-table", "auto-bayes", "auto-knn-table"])
def test_a_model_of_format_1_ignores_unknown_cells_too(name):
    model, row = load(FOLDERS[1] / f"{name}.nbm"), TABLE.row(0, named=True)
    empty, coded, blank = model.predict_proba(
        [{"size": None, "home": "sea", "text": ""}, row | {"size": -999}, row | {"size": None}]
    )
    assert empty == pytest.approx(np.array([14, 13, 13]) / 40, abs=1e-6)
    assert coded == pytest.approx(blank)


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_a_new_record_in_a_long_tail_is_still_a_value(family):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"amount": random.lognormal(4, 1, 800), "noise": random.normal(size=800)})
    model = AutoClassifier(family).fit(X, X.amount > 200)
    assert model.predict(X[:3].assign(amount=X.amount.max() * np.array([2, 4, 8]))).all()
