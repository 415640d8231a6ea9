import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from nearbayes import AutoClassifier, InputError, load
from nearbayes.auto.analysis.drift import p_values

WORDS = np.array(
    [
        f"{a}{b}{c}"
        for a in "bdfgklmnprst"
        for b in ("a", "ei", "o", "u", "ir")
        for c in "bdgklmnprstvxz"
    ]
)
ZIPF = (ranks := 1 / np.arange(1, 401)) / ranks.sum()


def texts(rows, seed, first_word=0):
    """The 20 commonest words are shared by all topics. Each class orders the rest in its way."""
    random = np.random.default_rng(seed)
    labels, ranks = random.integers(3, size=rows), random.choice(400, (rows, 14), p=ZIPF)
    words = WORDS[
        np.where(ranks < 20, ranks, first_word + 20 + (ranks + 60 * labels[:, None]) % 380)
    ]
    lengths = random.integers(6, 15, rows)
    return [" ".join(row[:n]) for row, n in zip(words.tolist(), lengths, strict=True)], labels


def table(rows, seed, width=4):
    random = np.random.default_rng(seed)
    labels = (random.random(rows) < 0.3) * 1
    frame = pd.DataFrame(random.normal(size=(rows, width)), columns=[f"x{n}" for n in range(width)])
    frame[["x0", "x1"]] += labels[:, None]
    frame.loc[random.random(rows) < 0.05, "x2"] = np.nan
    towns = random.geometric(0.15, rows) + 2 * labels
    return frame.assign(town=[f"town {n}" for n in towns], calls=random.poisson(1 + labels)), labels


def wide(rows, seed):
    return table(rows, seed, 60)


@pytest.fixture(scope="module")
def churn():
    return AutoClassifier("bayes").fit(*table(2000, 0))


def test_without_tolerance_the_test_is_scipys_g_test():
    for counts in [[30, 70], [200, 300]], [[1, 49], [300, 700]], [[10, 90], [11, 89]]:
        sizes = np.sum(counts, axis=1)
        usual, new = np.array(counts)[:, 0] / sizes
        expected = chi2_contingency(counts, lambda_="log-likelihood").pvalue
        assert p_values(usual, sizes[0], new, sizes[1], 0.0) == pytest.approx(expected)


def test_false_alarms_are_rare():
    """An unlucky training set would alarm on every batch, so each meets only one."""
    cases = [*product([texts, table, wide], ["auto", "bayes"], [60, 60, 300], [30, 300, 3000])]
    cases += product([texts, table, wide], ["bayes"], [60, 5000], [50_000])
    alarms = [
        AutoClassifier(family).fit(*draw(rows, [seed, 0])).drift(draw(new, [seed, 1])[0]).drifted
        for seed, (draw, family, rows, new) in enumerate(cases)
    ]
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("family", ["auto", "bayes", "knn"])
def test_a_fifth_of_off_topic_texts_is_caught_in_500_rows(family):
    model = AutoClassifier(family).fit(*texts(1000, 0))
    for seed in range(1, 4):
        found = model.drift(texts(400, seed)[0] + texts(100, 10 + seed, first_word=420)[0])
        assert found.drifted
        assert found.unfamiliar > found.usual_unfamiliar + 0.05


def test_it_names_the_word_that_spread():
    model, new = AutoClassifier("bayes").fit(*texts(500, 0)), texts(500, 1)[0]
    word = model.drift([f"{text} Outage" for text in new[:150]] + new[150:]).words[0]
    assert (word.name, word.share) == ("outage", 0.3)


@pytest.mark.parametrize(
    ("change", "condition"),
    [
        ({"x1": lambda rows: rows.x1 + 1}, "is above"),
        ({"x3": lambda rows: rows.x3 * 3}, "is above"),
        ({"x0": np.nan}, "is blank"),
        ({"town": lambda rows: rows.town.where(rows.index % 2 == 0, "Oslo")}, "has a value"),
        ({"town": lambda rows: rows.town.where(rows.index % 2 == 0, "town 30")}, ""),
    ],
)
def test_the_changed_column_comes_first(churn, change, condition):
    first, second, *_ = churn.drift(table(500, 1)[0].assign(**change)).columns
    assert ([first.name], first.drifted, second.drifted) == (list(change), True, False)
    assert first.condition.startswith(condition)


def test_the_expected_accuracy_follows_the_rows(churn):
    X, y = table(20_000, 1)
    for rows in X, X[(X.x0 + X.x1 - 1.8).abs() < 0.7]:
        assert churn.drift(rows).expected_accuracy == pytest.approx(
            churn.score(rows, y[rows.index]), abs=0.04
        )
    assert all(one.drifted for one in churn.drift(X[y == 1]).classes)


def test_batches_repeats_and_saving_change_nothing(churn, tmp_path):
    X = table(300, 1)[0]
    churn.save(tmp_path / "model.nbm")
    whole, parts = churn.drift(X), load(tmp_path / "model.nbm").drift_batches([X[:7], X[:0], X[7:]])
    assert parts.columns == whole.columns
    assert parts.expected_accuracy == pytest.approx(whole.expected_accuracy)
    assert not churn.drift(pd.concat([X[:40]] * 100)).drifted
    assert churn.drift(pd.concat([X[:1]] * 100)).drifted
    with pytest.raises(InputError, match="no rows"):
        churn.drift(X[:0])


def test_rows_that_were_added_are_no_longer_drift():
    model = AutoClassifier("bayes").fit(*texts(500, 0))
    mixed = texts(300, 2)[0] + texts(300, 3, 420)[0]
    assert model.drift(mixed).drifted
    model.update(*texts(500, 1, 420))
    assert not model.drift(mixed).drifted


def test_a_stream_is_compared_with_rows_that_it_held_back(monkeypatch):
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 1500)
    model = AutoClassifier("bayes").fit_batches(lambda: (texts(2000, seed) for seed in range(3)))
    found = model.drift(texts(5000, 9)[0])
    assert (found.drifted, found.notes) == (False, [])


def test_the_reference_names_nothing_of_one_row():
    X, y = table(200, 0)
    X["note"] = ["secret " + text if row < 4 else text for row, text in enumerate(texts(200, 0)[0])]
    columns = (
        AutoClassifier("bayes")
        .fit(pd.concat([X, *[X[:1]] * 9]), np.r_[y, [y[0]] * 9])
        ._model.reference.columns
    )
    assert "secret" not in columns.names[-1]
    assert not np.isin(columns.cuts[:4], X[1:][["x0", "x1", "x2", "x3"]]).any()


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("storage/version_1/auto-*")),
    ids=lambda path: path.stem,
)
def test_a_format_1_model_does_what_it_can(path, request):
    from storage.make_fixtures import kinds

    if path.stem == "auto-embed":
        request.getfixturevalue("encoder")
    model, X = load(path), kinds()[path.stem][1]
    found = model.drift(X)
    assert found.drifted is (False if model.holds_rows_ else None)
    assert "Train it again" in json.dumps(found.to_dict(), allow_nan=False)
    if path.stem != "auto-copies":  # its evidence is in the votes of identical rows
        assert (model.reasons(X).log_odds > 0).any()
    assert model.feature_importances_.shape == (model.n_features_in_,)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_few_labels_never_promise_certainty():
    y = np.arange(50) % 2
    X = np.random.default_rng(0).normal(size=(50, 2)) + 20 * y[:, None]
    assert AutoClassifier().fit(X, y).drift(X + 0.01).expected_accuracy == pytest.approx(51 / 52)
