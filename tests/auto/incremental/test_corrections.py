"""An update adds rows. Only an id or `correct=True` changes one."""

import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, AutoTagger, InputError, load


def customers(count, seed, has_identifier=True):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(20, 60, count),
            "plan": random.choice(["basic", "plus", "pro"], count),
            "town": random.choice(["Bath", "York", "Hull", "Ely"], count),
        }
    )
    if has_identifier:
        X["customer_id"] = [f"C{seed}-{row:05}" for row in range(count)]
    return X, np.where(random.random(count) < X["age"] / 80, "stays", "leaves")


def with_copies(tickets, n_copies):
    X, y = tickets(200)
    rows = np.r_[np.arange(200), np.zeros(n_copies, int)]
    return X.iloc[rows], y[rows].astype(object)


@pytest.mark.parametrize("family", ["auto", "bayes"])
@pytest.mark.parametrize("has_identifier", [False, True])
def test_other_customers_with_the_same_values_change_no_label(family, has_identifier):
    (X, y), (new, labels) = (customers(1000, seed, has_identifier) for seed in (0, 1))
    model = AutoClassifier(family).fit(X, y)
    update = model.update(new, labels)
    assert (update.rows, update.corrected) == (1000, 0)
    assert model.summary_.class_rows == np.unique([*y, *labels], return_counts=True)[1].tolist()


def test_one_row_is_added_unless_it_is_said_to_correct_its_copies(tickets):
    X, y = with_copies(tickets, 29)
    added, corrected = (AutoClassifier().fit(X, y) for _ in range(2))
    update = added.update(X[:1], ["spam"])
    assert (update.rows, update.corrected, added.summary_.class_rows[-1]) == (1, 0, 1)
    assert "--correct" in update.notes[0]
    update = corrected.update(X[:1], ["spam"], correct=True)
    assert (update.rows, update.corrected, corrected.summary_.class_rows[-1]) == (0, 30, 30)


def test_a_correction_can_be_taken_back_and_adds_what_it_does_not_find(tickets):
    X, y = tickets(160)
    model, moved = AutoClassifier().fit(X[:150], y[:150]), np.flatnonzero(y[:150] == "login")
    before = model.predict_proba(X)
    for label in "access", "login":
        update = model.update(X.iloc[moved], [label] * len(moved), correct=True)
        assert (update.rows, update.corrected, update.new_classes) == (0, len(moved), [label])
    np.testing.assert_array_equal(model.predict_proba(X), before)
    update = model.update(X, y, correct=True)
    assert (update.rows, update.corrected, update.seen) == (10, 0, 150)


@pytest.mark.parametrize("n_new", [0, 5, 300])
def test_the_file_that_is_sent_again_is_refused_or_corrects_one_row(tickets, n_new):
    (X, y), (new, labels) = with_copies(tickets, 3), tickets(300, seed=1)
    model, y = AutoClassifier().fit(X, y), np.r_[y[:-1], ["spam"], labels[:n_new]]
    X = pd.concat([X, new[:n_new]])
    with pytest.raises(InputError, match=r"--correct.*--repeat"):
        model.update(X, y)
    update = model.update(X, y, correct=True)
    assert (update.rows, update.corrected, model.summary_.rows) == (n_new, 1, 203 + n_new)
    np.testing.assert_array_equal(
        model.predict_proba(new), AutoClassifier().fit(X, y).predict_proba(new)
    )


@pytest.mark.parametrize("family", ["auto", "bayes"])
@pytest.mark.parametrize("count", [8, 400, 70_000])
@pytest.mark.parametrize("n_values", [3, 10**9])
def test_a_file_with_one_label_changed_is_never_counted_twice(family, count, n_values):
    X = np.random.default_rng(0).integers(n_values, size=(count, 2)) + 0.5
    y = np.arange(count) % 2
    model = AutoClassifier("knn" if family == "auto" else family).fit(X, y)
    assert model.update(X[::-1], y[::-1]).rows == 0
    with pytest.raises(InputError, match=r"--correct.*--repeat"):
        model.update(X, np.r_[1, y[1:]])
    assert model.summary_.rows == count


def test_many_copies_are_matched_as_one_set(tickets):
    """Pairing each given copy with each held one would take 144 million steps."""
    X, y = with_copies(tickets, 12_000)
    model = AutoClassifier().fit(X, y)
    y[-1] = "spam"
    assert model.update(X, y, correct=True).corrected == 1


def test_equal_rows_with_two_new_labels_are_refused(tickets):
    X, y = with_copies(tickets, 4)
    model = AutoClassifier().fit(X, y)
    with pytest.raises(InputError, match="cannot tell which"):
        model.update(X[-2:], ["a", "b"], correct=True)
    with pytest.raises(InputError, match="not both"):
        model.update(X[-1:], ["a"], correct=True, repeat=True)


def test_a_correction_finds_only_the_customer_that_it_names():
    X, y = customers(2000, 0)
    model = AutoClassifier().fit(X, y)
    assert model.update(X[:1], ["moved"], correct=True).corrected == 1
    assert model.forget(X[1:2]).rows == 1


@pytest.mark.parametrize("has_identifier", [False, True])
def test_forgetting_customers_that_were_never_trained_on_removes_nobody(has_identifier):
    model = AutoClassifier().fit(*customers(1000, 0, has_identifier))
    with pytest.raises(InputError, match="othing was forgotten"):
        model.forget(customers(100, 1, has_identifier)[0])
    assert model.summary_.rows == 1000


@pytest.mark.parametrize("has_tags", [False, True])
def test_absent_columns_keep_their_values(tickets, has_tags):
    X, y = tickets(120)
    X, y = X.assign(ticket=np.arange(120)), [[one] if has_tags else one for one in y.tolist()]
    make, other = (AutoTagger, ["spam"]) if has_tags else (AutoClassifier, "spam")
    model = make().fit(X, y, ids="ticket", groups=np.arange(120) // 3)
    assert model.update([{"ticket": 5}], [other]).corrected == 1
    assert model.update(None, [other], ids=[6]).corrected == 1
    assert model.update([{"ticket": 7, "amount": 3.5}], y[7:8]).corrected == 1
    with pytest.raises(InputError, match=r"ids '500'.* without 'message'"):
        model.update([{"ticket": 500}], [other], groups=[1])
    X.loc[7, "amount"], y[5:7] = 3.5, [other] * 2
    fresh = make().fit(X, y, ids="ticket", groups=np.arange(120) // 3)
    np.testing.assert_array_equal(model.predict_proba(X), fresh.predict_proba(X))


def test_a_label_for_an_id_reaches_all_its_rows_and_a_blank_one_changes_none(tickets):
    X, y = tickets(60)
    model = AutoClassifier().fit(X, y, ids=["x", "x", *range(58)])
    assert model.update(None, ["spam", None], ids=["x", 3]).corrected == 2
    assert (model.summary_.rows, model.summary_.class_rows[-1]) == (60, 2)


@pytest.mark.parametrize(
    "option", [{"costs": {"login": 9}}, {"positive": "login", "precision": 0.3}]
)
def test_an_option_outlives_the_rows_of_its_class(tickets, tmp_path, option):
    X, y = tickets(400)
    order = np.argsort(y == "login", kind="stable")
    X, y = X.iloc[order], y[order]
    model, fresh = (AutoClassifier(**option).fit(X, y) for _ in range(2))
    assert "keeps those options" in model.forget(X[y == "login"]).notes[-1]
    model.save(tmp_path / "model.nbm")
    model = load(tmp_path / "model.nbm")
    assert model.evaluate(X[:50], y[:50]).rows == len(model.reasons(X[:50]).toward) == 50
    model.update(X[y == "login"], y[y == "login"])
    assert model.summary_.to_dict() == fresh.summary_.to_dict()
    assert model.predict(X).tolist() == fresh.predict(X).tolist()


def test_a_new_column_becomes_a_feature(tickets):
    (X, y), (new, labels) = tickets(100), tickets(200, seed=1)
    new = new.assign(team=labels, wait=np.arange(200) % 7 / 2)
    model = AutoClassifier().fit(X, y)
    assert "'team', 'wait'" in model.update(new, labels).notes[0]
    fresh = AutoClassifier().fit(pd.concat([X, new]), [*y, *labels])
    assert model.schema_ == fresh.schema_
    np.testing.assert_array_equal(model.predict_proba(new), fresh.predict_proba(new))


def test_columns_that_are_left_out_are_not_held(tickets, tmp_path):
    X, y = tickets(100)
    X = X.assign(name="Quokka", email=[f"wombat{row}@example.org" for row in range(100)])
    X = X.assign(birth_date=pd.date_range("1950-03-04", periods=100, freq="97D"))
    model = AutoClassifier(ignore=["name"]).fit(X[:80], y[:80])
    model.update(X[80:], y[80:])
    model.save(tmp_path / "model.nbm")
    content = (tmp_path / "model.nbm").read_bytes()
    days = (X["birth_date"][3] - pd.Timestamp(0)).days
    assert [
        one for one in (b"Quokka", b"wombat", np.float64(days).tobytes()) if one in content
    ] == []


def separable(count, seed, noise=0.0, gap=4):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=count)
    X = random.normal(size=(count, 2)) + gap * y[:, None] / 2**0.5
    return X, np.where(random.random(count) < noise, 1 - y, y)


@pytest.mark.parametrize("family", ["auto", "bayes"])
@pytest.mark.parametrize("harder", [{"gap": 0.8}, {"noise": 0.3}, {"noise": 1.0}])
@pytest.mark.parametrize("sizes", [[1000], [50] * 8])
def test_a_guarantee_is_checked_on_harder_rows(family, harder, sizes):
    model = AutoClassifier(family, max_error=0.03).fit(*separable(2000, 0))
    for seed, size in enumerate(sizes, 1):
        assert model.update(*separable(size, seed, **harder)).picked == 0
    parts = separable(20_000, 50), separable(10 * sum(sizes), 51, **harder)
    X, y = map(np.concatenate, zip(*parts, strict=True))
    found = model.decide(X)
    assert np.sum((found.predictions != y) & ~found.withheld) <= 0.03 * np.sum(~found.withheld)


def test_a_model_of_counts_refuses_what_it_cannot_do_exactly(tickets):
    X, y = tickets(200)
    X = X.assign(ticket=np.arange(200))
    model = AutoClassifier("bayes").fit(X[:150], y[:150], ids="ticket")
    before = model.predict_proba(X)
    for refused in (
        lambda: model.forget(X[:5], y[:5]),
        lambda: model.forget(ids=[1]),
        lambda: model.update(X[:1], ["spam"], correct=True),
        lambda: model.update(X[150:151].assign(ticket=3), y[:1]),
    ):
        with pytest.raises(InputError, match="Train it again"):
            refused()
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert model.update(X[150:], y[150:]).rows == 50
    with pytest.raises(InputError, match="has counted the ids '160'"):
        model.update(X[160:161], ["spam"])


@pytest.mark.parametrize(("labels", "picked"), [([0, 2], False), ([0, 1], True)])
def test_a_model_of_counts_refuses_rows_that_it_cannot_check_its_guarantee_on(labels, picked):
    model = AutoClassifier("bayes", max_error=0.1).fit(*separable(500, 0))
    with pytest.raises(InputError, match="cannot keep --max-error"):
        model.update(separable(2, 1)[0], labels, picked=picked)


def test_empty_and_constant_columns_come_into_use_with_new_values():
    old = {
        "e": [None] * 12,
        "x": np.arange(12) / 2,
        "n": [2.5] * 12,
        "c": ["a"] * 12,
        "k": [1] * 12,
    }
    new = {"e": ["u", "v"], "x": [1.25, 2.25], "n": ["3", "4"], "c": ["b", "a"], "k": [1, 1]}
    model = AutoClassifier().fit(old, [0, 1] * 6)
    model.update(new, [0, 1])
    schema, batch = model.schema_, model._model.examples.batch
    assert schema.values(batch, 1) == {"e": None, "x": 0.5, "n": 2.5, "c": "a"}
    assert schema.values(batch, 12) == {"e": "u", "x": 1.25, "n": 3, "c": "b"}
    assert schema.notes == ["Left out 'k': the same in every row."]
