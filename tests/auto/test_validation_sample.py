"""No row or cluster dominates the rows that a model is tuned on, and no class is starved."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearbayes import AutoClassifier, InputError
from nearbayes.auto.pooling.decisions import pick_threshold
from nearbayes.auto.rows.near_duplicates import _match_scores
from nearbayes.auto.rows.sampling import stratified_sample


def noisy(rows, seed, columns=5):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("x")
    return X, (X.x0 + 4 * random.normal(size=rows) > 0).to_numpy()


@pytest.mark.parametrize("family", ["auto", "bayes"])
@pytest.mark.parametrize("kind", ["copied text", "numbered text", "copied row", "jittered row"])
def test_one_much_repeated_row_hardly_moves_recall_or_estimate(tickets, family, kind):
    (X, y), (new, truth) = tickets(1200), tickets(1500, seed=1)
    columns = ["message"] if "text" in kind else list(X)
    extra = pd.DataFrame(
        {"message": "password reset locked account", "amount": 70.0, "channel": "web"}, range(600)
    )
    if kind == "numbered text":
        extra["message"] += [f" {number}" for number in range(1000, 1600)]
    extra["amount"] += (kind == "jittered row") * np.arange(600) / 1e4
    clean = AutoClassifier(family).fit(X[columns], y)
    flooded = AutoClassifier(family).fit(pd.concat([X, extra])[columns], [*y, *["billing"] * 600])
    assert flooded.summary_.accuracy == pytest.approx(clean.summary_.accuracy, abs=0.02)
    before, after = (m.evaluate(new[columns], truth).classes[2].recall for m in (clean, flooded))
    assert after > before - 0.04


@pytest.mark.parametrize("family", ["auto", "bayes"])
@pytest.mark.parametrize("change", ["export", "jitter", "rounding", "two columns"])
def test_near_copies_are_left_out_together(family, change):
    X, y = noisy(700, 0, columns=8)
    twins = {
        "export": X.assign(export="feb"),
        "jitter": X + np.random.default_rng(1).normal(0, 0.01, X.shape),
        "rounding": X.round(2),
        "two columns": X.assign(export="feb", x7=X.x7[::-1].to_numpy()),
    }[change]
    stacked = pd.concat([X.assign(export="jan") if "export" in twins else X, twins])
    summary = AutoClassifier(family).fit(stacked, np.r_[y, y]).summary_
    assert summary.near_copies > 0.9
    assert summary.accuracy < 0.63
    assert any("near-copy" in note for note in summary.notes)


def test_near_copies_are_found_in_any_order_and_among_many_rows(monkeypatch):
    monkeypatch.setattr("nearbayes.auto.rows.near_duplicates._MAX_COMPARISONS", 1e6)
    X, y = noisy(3000, 0)
    X, y = pd.concat([X.assign(export="jan"), X.assign(export="feb")]), np.r_[y, y]
    forward, backward = (AutoClassifier("bayes").fit(X[::step], y[::step]) for step in (1, -1))
    assert forward.summary_.near_copies > 0.99
    assert forward.summary_.accuracy == pytest.approx(backward.summary_.accuracy)


@pytest.mark.parametrize("kind", ["age and plan", "one cause", "tight classes", "skewed", "grid"])
def test_independent_rows_have_no_near_copies(kind):
    random, y = np.random.default_rng(0), np.arange(600) % 3
    X = {
        "age and plan": pd.DataFrame(
            {"age": random.integers(18, 80, 600), "plan": random.choice(list("abc"), 600)}
        ),
        "one cause": random.normal(size=(600, 1)) + random.normal(0, 0.01, (600, 8)),
        "tight classes": 100 * random.normal(size=(3, 20))[y] + random.normal(size=(600, 20)),
        "skewed": random.lognormal(0, 3, (600, 10)),
        "grid": np.indices((5, 5, 4, 3, 2)).reshape(5, -1).T,
    }[kind]
    summary = AutoClassifier().fit(X, y).summary_
    assert summary.near_copies == 0
    assert not any("near-copy" in note for note in summary.notes)


def test_match_scores_are_capped_logarithms_of_the_gaps():
    columns = np.random.default_rng(0).random((3, 50), np.float32)
    scoring, found = np.float32([[2, 1], [5, 0.5], [9, 1]]), np.zeros((2, 40), np.float32)
    _match_scores(columns, scoring, columns.take([12, 12], axis=1), np.array([10, 0]), found)
    surprises = -np.log(np.abs(columns - columns[:, [12]]) + 1e-30)
    expected = scoring[:, 1] @ surprises.clip(0, scoring[:, :1])
    np.testing.assert_allclose(found, [expected[10:], expected[:40]], atol=0.16)


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=6), st.integers(200, 1000))
def test_a_sample_has_every_rare_row_and_the_classes_true_shares(counts, size):
    labels = np.arange(len(counts)).repeat(counts)
    rows, factors = stratified_sample(np.random.default_rng(0).random(len(labels)), labels, size)
    taken = np.bincount(labels[rows], minlength=len(counts))
    assert len(rows) == min(size, len(labels))
    assert all(n == count for n, count in zip(taken, counts, strict=True) if count <= size / 24)
    shares = np.bincount(labels[rows], factors) / factors.sum()
    chance = 4 * np.sqrt(0.25 / size) if (factors == 1).all() else 1e-9  # a plain random sample
    np.testing.assert_allclose(shares, np.divide(counts, len(labels)), atol=chance)


def test_every_row_of_a_rare_class_is_tuned_on_and_weighted_back(monkeypatch):
    monkeypatch.setattr("nearbayes.auto.validation.task.MAX_VALIDATION_ROWS", 1000)
    rare = np.arange(20_000) < 60
    X = np.random.default_rng(0).normal(size=(20_000, 3)) + 1.5 * rare[:, None]
    model = AutoClassifier().fit(X, rare)
    left_out = model.left_out_
    assert left_out.labels.sum() == 60
    assert np.average(left_out.labels, weights=left_out.weights) == pytest.approx(0.003)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.003, rel=0.3)


@pytest.mark.parametrize(("rows", "share", "gap"), [(300, 0.5, 2.5), (300, 0.3, 3), (3000, 0.1, 3)])
def test_a_target_precision_falls_short_in_about_one_case_in_twenty(rows, share, gap):
    from scipy.stats import norm

    short = []
    for random in map(np.random.default_rng, range(400)):
        positive = random.random(rows) < share
        scores = norm.cdf((random.normal(size=rows) + gap * positive) / 3)
        with suppress(InputError):
            cut = 3 * norm.ppf(pick_threshold(1, 0.9, scores, positive, np.ones(rows)).probability)
            right, wrong = share * norm.sf(cut - gap), (1 - share) * norm.sf(cut)
            short.append(right / (right + wrong) < 0.9)
    assert len(short) > 200
    assert np.mean(short) < 0.06


def test_too_few_rows_for_a_precision_are_named_as_the_cause():
    X, y = np.arange(40.0)[:, None] / 2, np.arange(40) >= 20
    with pytest.raises(InputError, match=r"More rows are needed.*vouch for 0\.8"):
        AutoClassifier(positive=True, precision=0.95).fit(X, y)


@pytest.mark.parametrize("kind", ["texts", "table", "skewed table", "embeddings"])
def test_on_few_rows_the_pool_is_no_worse_than_guessing(tickets, kind):
    ratios = []
    for seed, per_class in enumerate([2, 3, 5, 10, 20] * 3):
        random, (frame, names) = np.random.default_rng(seed), tickets(600, seed)
        y = np.unique(names, return_inverse=True)[1]
        X = {
            "texts": frame[["message"]].to_numpy(),
            "table": frame[["amount", "channel"]].to_numpy(),
            "skewed table": random.lognormal(y[:, None] / 3, 2, (600, 6)),
            "embeddings": random.normal(size=(600, 384)) + random.normal(0, 0.1, (3, 384))[y],
        }[kind]
        by_class = [np.flatnonzero(y == label) for label in range(3)]
        training, test = (
            np.concatenate([c[cut] for c in by_class]) for cut in (slice(per_class), slice(20, 90))
        )
        model = AutoClassifier().fit(X[training], y[training])
        ratios.append(model.evaluate(X[test], y[test]).log_loss / np.log(3))
    assert np.mean(ratios) < 1.01
    assert max(ratios) < 1.2
