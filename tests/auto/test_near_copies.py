"""Near-copies may lower the estimate, but cost no accuracy on rows like the training rows."""

import numpy as np
import pandas as pd
import pytest
from auto.tasks import task_of

from nearbayes import AutoClassifier, DataWarning, load


def sentences(random, count, length):
    words = ["".join(word) for word in random.choice(list("bcdfglmnprstaeiou"), (2000, 6))]
    return np.array([" ".join(row) for row in random.choice(words, (count, length))], object)


def orders(each, noise, *, equal=False, joined="numbers", others=0, rows=1500, rush=0.0):
    """Training rows and new rows of the same products, with the best possible prediction.

    The product decides the label, but for `noise` and for the `rush` orders, which all go wrong.
    """
    random, count = np.random.default_rng(0), rows // each
    products = pd.DataFrame({"product": [f"p{number}" for number in range(count)]})
    if joined == "text":
        products["description"] = sentences(random, count, 12)
    elif joined == "wide":
        products = products.join(pd.DataFrame(random.normal(size=(count, 60))).add_prefix("a"))
    else:
        products[["price", "weight", "width"]] = random.lognormal(3, 1, (count, 3)).round(2)
    risky = random.random(count) < 0.5

    def draw(which):
        X = products.iloc[which].reset_index(drop=True)
        X["shop"] = random.choice([f"s{number}" for number in range(30)], len(X))
        for number in range(others):
            X[f"x{number}"] = random.integers(10, size=len(X))
        best = risky[which]
        if rush:
            X["rush"] = random.random(len(X)) < rush
            best = best | X["rush"].to_numpy()
        return X, best ^ (random.random(len(X)) < noise)

    which = random.permutation(rows) % count if equal else random.integers(count, size=rows)
    return draw(which), draw(random.choice(which, 2000))


def patients(visits, noise=0.0, *, jitter=0.01, numbered=False, count=150):
    """Training rows, new rows of the same patients, and rows of other patients."""
    random = np.random.default_rng(0)
    values = random.normal(size=(count + 3000, 8))
    ill = values[:, 0] + 2 * random.normal(size=len(values)) > 0

    def draw(which):
        X = pd.DataFrame(values[which] + random.normal(0, jitter, (len(which), 8))).add_prefix("x")
        if numbered:
            X["ward"] = random.choice(list("abcdef"), len(X))
        return X, ill[which] ^ (random.random(len(X)) < noise)

    which = random.integers(count, size=count * visits)
    return draw(which), draw(random.choice(which, 2000)), draw(np.arange(count, len(values)))


def templates(each, count):
    """As `patients`. Each text is a template with one word replaced."""
    random = np.random.default_rng(0)
    texts, labels = sentences(random, count + 2000, 20), random.integers(2, size=count + 2000)

    def draw(which):
        rows = np.array([text.split() for text in texts[which]], object)
        slots = random.integers(20, size=len(rows))
        rows[np.arange(len(rows)), slots] = sentences(random, len(rows), 1)
        return [" ".join(row) for row in rows], labels[which]

    which = np.arange(count).repeat(each)
    return draw(which), draw(random.choice(which, 500)), draw(np.arange(count, len(texts)))


def fit_without_linkage(monkeypatch, family, training):
    with monkeypatch.context() as patch:
        patch.setattr("nearbayes.auto.rows.near_duplicates._MIN_CLUSTERS", np.inf)
        return AutoClassifier(family).fit(*training)


JOINS = {
    "noisy": {"each": 12, "noise": 0.25},
    "noisy pairs": {"each": 2, "noise": 0.15, "equal": True},
    "noisy text": {"each": 6, "noise": 0.2, "joined": "text"},
    "noisy, more columns": {"each": 8, "noise": 0.2, "others": 4},
    "noisy and wide": {"each": 8, "noise": 0.2, "joined": "wide"},
    "two causes": {"each": 12, "noise": 0.0, "rush": 0.3},
    "certain": {"each": 6, "noise": 0.0},
    "certain, a few each": {"each": 3, "noise": 0.0},
    "certain fifties": {"each": 50, "noise": 0.0, "equal": True, "rows": 2500},
    "certain text": {"each": 5, "noise": 0.0, "equal": True, "joined": "text"},
    "nearly certain": {"each": 10, "noise": 0.03},
    "certain pairs": {"each": 2, "noise": 0.0, "equal": True},
}


@pytest.mark.parametrize(
    ("family", "join"),
    # Without rows to vote, pairs with one label cannot be served as well as a stacked export.
    [("auto", join) for join in JOINS] + [("bayes", j) for j in JOINS if j != "certain pairs"],
)
def test_a_join_costs_no_accuracy(monkeypatch, family, join):
    training, new = orders(**JOINS[join])
    model = AutoClassifier(family).fit(*training)
    assert model.score(*new) > fit_without_linkage(monkeypatch, family, training).score(*new) - 0.01


def test_orders_whose_labels_differ_are_not_copies():
    training, new = orders(12, 0.25)
    model = AutoClassifier().fit(*training)
    assert model.summary_.near_copies == 0
    assert model.summary_.accuracy == pytest.approx(model.score(*new), abs=0.04)


RELATED = {
    "few visits": lambda: patients(3, count=300),
    "many visits": lambda: patients(30, count=60),
    "noisy labels": lambda: patients(8, 0.15),
    "an unrelated column": lambda: patients(8, numbered=True),
    "augmented texts": lambda: templates(3, 200),
    "templates": lambda: templates(25, 100),
}


@pytest.mark.parametrize("kind", RELATED)
def test_one_model_serves_related_rows_and_is_estimated_for_unrelated_ones(monkeypatch, kind):
    training, related, unrelated = RELATED[kind]()
    model = AutoClassifier().fit(*training)
    assert model.summary_.near_copies > 0.9
    assert model.summary_.interval[0] < model.score(*unrelated)
    best = fit_without_linkage(monkeypatch, "auto", training).score(*related)
    assert model.score(*related) > best - 0.01


@pytest.mark.parametrize("kind", ["few visits", "many visits", "noisy labels", "templates"])
def test_near_equal_rows_do_not_flatter_a_model_without_rows(kind):
    training, _, unrelated = RELATED[kind]()
    model = AutoClassifier("bayes").fit(*training)
    assert model.summary_.near_copies > 0.9
    assert model.summary_.interval[0] < model.score(*unrelated)


def stacked(change, times):
    """One export, the stack, and unrelated rows."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3500, 8)).round(4)).add_prefix("x")
    y = (X.x0 + random.normal(size=len(X)) > 0).to_numpy()
    parts, labels = [X[:500]], [y[:500]]
    for number in range(1, times):
        changed = X[:500].assign(x7=random.normal(size=500))
        jittered = X[:500] + random.normal(0, 0.01, (500, 8))
        parts.append(
            {"jitter": jittered, "rounding": X[:500].round(1 + number)}.get(change, changed)
        )
        labels.append(y[:500] ^ (random.random(500) < 0.04 * (change == "column and labels")))
    return (X[:500], y[:500]), (pd.concat(parts), np.concatenate(labels)), (X[500:], y[500:])


@pytest.mark.parametrize(("family", "times"), [("auto", 2), ("auto", 3), ("bayes", 3)])
@pytest.mark.parametrize("change", ["jitter", "rounding", "column", "column and labels"])
def test_stacked_exports_do_not_leak(family, times, change):
    once, stack, new = stacked(change, times)
    model = AutoClassifier(family).fit(*stack)
    single, fresh = AutoClassifier(family).fit(*once).evaluate(*new), model.evaluate(*new)
    assert model.summary_.near_copies > 0.95
    assert model.summary_.interval[0] < fresh.accuracy
    assert fresh.log_loss < single.log_loss + 0.02


def test_a_cluster_holds_together_where_some_of_its_pairs_do_not_match():
    task = task_of(*templates(20, 100)[0])
    sizes = np.bincount(task.units[task.batch_rows])
    assert np.count_nonzero(sizes > 1) == 100


@pytest.mark.parametrize("changed", ["x0", "x1", "x2"])
def test_new_rows_find_their_near_copies_among_many_rows(monkeypatch, changed):
    monkeypatch.setattr("nearbayes.auto.rows.near_duplicates._MAX_COMPARISONS", 1e5)
    (X, y), stack, _ = stacked("jitter", 2)
    new = X.assign(**{changed: X[changed].to_numpy()[::-1]})
    assert AutoClassifier().fit(*stack).score(new, y) > 0.97


def test_a_few_tight_clusters_are_the_population():
    (X, y), _, _ = patients(50, count=20, jitter=1e-5)
    assert task_of(X, y * 1).left_out_by == "row"


def test_the_vote_of_near_copies_is_saved_and_forgotten(tmp_path):
    (X, y), (new, truth) = orders(6, 0.0)
    model = AutoClassifier().fit(X, y, ids=range(len(X)))
    model.save(tmp_path / "m.nbm")
    assert load(tmp_path / "m.nbm").score(new, truth) > 0.99
    gone = X["product"].isin(X["product"][:20]).to_numpy()
    model.forget(ids=np.flatnonzero(gone))
    with pytest.warns(DataWarning, match="never saw"):
        assert model.predict_proba(X[gone]).max(axis=1).mean() < 0.7


def test_columns_that_only_the_vote_reads_are_required():
    (X, y), _ = orders(6, 0.0)
    notes = np.where(y ^ X["product"].str.endswith(("1", "2")), "late again", "all is well")
    model = AutoClassifier(kinds={"note": "text"}).fit(X.assign(note=notes), y)
    assert model.summary_.near_copies > 0.9
    assert not model.schema_.optional


def test_a_join_is_served_when_later_rows_are_scored_from_earlier_ones():
    (X, y), new = orders(10, 0.0)
    assert AutoClassifier().fit(X, y, times=np.arange(len(X))).score(*new) > 0.97


@pytest.mark.parametrize("groups", [None, np.arange(400, dtype=np.uint64) // 10])
@pytest.mark.parametrize(("values", "expected"), [(3, True), (1000, False)])
def test_repeats_are_expected_with_or_without_groups(groups, values, expected):
    X = np.random.default_rng(0).integers(values, size=(400, 2))
    assert task_of(X, np.arange(400) % 2, groups).expects_repeats is expected
