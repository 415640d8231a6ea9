import numpy as np
import pytest
from scipy import sparse

from nearbayes import AutoClassifier
from nearbayes.auto.analysis import picking
from nearbayes.errors import InputError

TOPICS = [
    ["card", "lost", "stolen", "wallet", "block", "replace"],
    ["refund", "money", "back", "return", "charge", "twice"],
    ["password", "login", "locked", "reset", "account", "email"],
    ["parcel", "late", "courier", "tracking", "delivery", "address"],
]


def rows_of(kind, count=240):
    """Rows in four clear groups, and each one's group."""
    random, groups = np.random.default_rng(0), np.arange(count) % 4
    if kind == "texts":
        return [" ".join(random.choice(TOPICS[group], 5)) for group in groups], groups
    points = 8 * np.eye(4)[groups] + random.normal(size=(count, 4))
    if kind == "table":
        return [
            dict(zip("abcd", row, strict=True), e="xy"[at % 3 > 0]) for at, row in enumerate(points)
        ], groups
    points = points @ random.normal(size=(4, 40))
    return (sparse.csr_array(np.maximum(points, 0)) if kind == "sparse" else points), groups


def take(X, rows):
    return [X[row] for row in rows] if isinstance(X, list) else X[rows]


KINDS = pytest.mark.parametrize("kind", ["texts", "table", "vectors", "sparse"])


@KINDS
def test_an_unfitted_model_spreads_its_picks(kind):
    X, groups = rows_of(kind)
    assert sorted(groups[AutoClassifier().to_label(X, 4)]) == [0, 1, 2, 3]


@KINDS
def test_a_class_with_no_label_is_found(kind):
    X, groups = rows_of(kind)
    known = np.flatnonzero(groups < 3)[:45]
    model = AutoClassifier().fit(take(X, known), groups[known])
    assert 3 in groups[model.to_label(X, 3)]


@pytest.mark.parametrize("family", ["auto", "knn", "bayes"])
def test_duplicates_blanks_and_training_rows_come_last(family):
    texts, groups = rows_of("texts", 40)
    model = AutoClassifier(family).fit(texts[:30], groups[:30])
    X = ["", "  ", *texts[20:], *texts[30:]]
    picks = model.to_label(X, 100)
    assert sorted(picks) == list(range(len(X)))
    assert {X[row] for row in picks[:10]} == set(texts[30:])


def test_unsure_rows_are_preferred():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (2000, 2))
    model = AutoClassifier().fit(X[:150], X[:150, 0] > 0)
    assert np.abs(X[model.to_label(X, 10), 0]).max() < 0.25


def test_the_order_of_the_rows_does_not_matter():
    X, groups = rows_of("table")
    model, order = AutoClassifier().fit(X[:20], groups[:20]), np.arange(len(X))[::-1]
    assert order[model.to_label(take(X, order), 15)].tolist() == model.to_label(X, 15).tolist()


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_unseen_categories_are_not_duplicates_of_one_another():
    model = AutoClassifier().fit([{"town": town} for town in "aabb" * 3], list("xxyy" * 3))
    assert set(model.to_label([{"town": town} for town in "accd"], 2)) == {1, 3}


def test_medoids_equal_a_naive_greedy_search():
    random = np.random.default_rng(0)
    points, weights = random.normal(size=(23, 3)), random.random(20)
    distances = ((points[:20, None] - points) ** 2).sum(axis=2)
    masses, chosen = weights + 0.05 * weights.mean(), [20, 21, 22]
    for _ in range(6):
        gaps = [distances[:, [*chosen, row]].min(axis=1) for row in range(20)]
        chosen.append(np.argmin(np.minimum(gaps, distances[:, :20].mean()) @ masses))
    assert picking._medoids(points, weights, 6) == chosen[3:]


def test_counts():
    assert AutoClassifier().to_label([], 3).tolist() == []
    assert AutoClassifier().to_label(["one text", "another text"], 0).tolist() == []
    for count in -1, 2.5, None:
        with pytest.raises(InputError, match="whole number"):
            AutoClassifier().to_label(["one text"], count)


def noisy_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 2))
    return X, np.where(random.logistic(size=6000) < 4 * X[:, 0], "yes", "no").astype(object)


def test_only_declared_picks_are_kept_out_of_the_estimate():
    X, y = noisy_rows()
    partial, picked = np.full(len(y), None), np.arange(len(y)) >= 300
    partial[:300] = y[:300]
    hard = AutoClassifier("bayes").fit(X, partial).to_label(X, 500)
    partial[hard] = y[hard]
    model = AutoClassifier("bayes").fit(X, partial, picked=picked)
    truth, (low, high) = model.score(X, y), model.summary_.interval
    assert low < truth < high < low + 0.2
    assert "picked for being hard: 500" in " ".join(model.summary_.notes)
    assert AutoClassifier("bayes").fit(X, partial).summary_.interval[1] < truth


def test_ordinary_labelled_rows_keep_their_estimate():
    X, y = noisy_rows()
    whole = AutoClassifier("bayes").fit(X, [*y[:600], *[None] * 5400])
    assert (
        whole.summary_.accuracy == AutoClassifier("bayes").fit(X[:600], y[:600]).summary_.accuracy
    )


@KINDS
@pytest.mark.parametrize("count", [5, 30])
def test_the_count_is_met_when_few_rows_are_new(kind, count):
    X, groups = rows_of(kind, 60)
    model = AutoClassifier().fit(take(X, np.arange(58)), groups[:58])
    picks = model.to_label(take(X, np.arange(30, 60)), count).tolist()
    assert len(set(picks) & set(range(30))) == count
    assert set(picks[:2]) == {28, 29}


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, sparse.coo_array])
def test_every_sparse_form_gives_the_same_picks(form):
    X, groups = rows_of("sparse", 60)
    for model in AutoClassifier(), AutoClassifier().fit(form(X[:20]), groups[:20]):
        assert model.to_label(form(X), 5).tolist() == model.to_label(X, 5).tolist()
