import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, InputError, load
from nearbayes.auto.rows.sketch import HashSketch

SECRETS = [b"zanzibar", b"quokka", b"xylo", b"pigeon", b"vipclass", b"invoiced"]
TEXTBOOK = {"model": "bayes", "calibration": "none", "alpha": 1}


def with_secrets(tickets, count=8):
    """120 tickets, and then some with words, a value and a class of their own."""
    (X, y), (own, _) = tickets(120), tickets(count, seed=3)
    own = own.assign(message=own["message"] + " Zanzibar quokkas xylo invoiced", channel="pigeon")
    return pd.concat([X, own], ignore_index=True), np.r_[y, np.resize(["vipclass", "login"], count)]


def left_in_file(model, path, secrets=SECRETS):
    model.save(path)
    assert load(path).classes_.tolist() == model.classes_.tolist()
    content = path.read_bytes().lower().replace(b"\0", b"")
    return [secret for secret in secrets if secret in content]


@pytest.mark.parametrize("by", ["ids", "groups", "rows", "labelled rows"])
def test_forgetting_equals_training_without_the_rows(tickets, tmp_path, by):
    X, y = with_secrets(tickets)
    rows = np.arange(128)
    given = {
        "sample_weight": 1 + rows % 3,
        "groups": rows // 4,
        "ids": np.char.add("no", rows.astype(str)),
    }
    model = AutoClassifier(costs={"vipclass": 2}).fit(X, y, **given)
    assert left_in_file(model, tmp_path / "m.nbm") == SECRETS
    asked = {"ids": {"ids": given["ids"][120:]}, "groups": {"groups": ["30", 31.0]}}
    asked |= {"rows": {"X": X[120:]}, "labelled rows": {"X": X[120:], "y": y[120:]}}
    result = model.forget(**asked[by])
    assert (result.rows, result.lost_classes) == (8, ["vipclass"])
    fresh = AutoClassifier().fit(X[:120], y[:120], **{k: v[:120] for k, v in given.items()})
    assert model.predict_proba(X[:120]) == pytest.approx(fresh.predict_proba(X[:120]), abs=1e-9)
    assert left_in_file(model, tmp_path / "m.nbm", [*SECRETS, b"no120"]) == []


def test_columns_and_stray_words_that_only_they_filled_go_too(tickets, tmp_path):
    X, y = tickets(150)
    X = X.assign(flag="plain", amount=X["amount"].astype(object))
    X.loc[0, ["flag", "amount"]], X.loc[1, "amount"] = ["pigeon", "quokka"], "pending"
    model = AutoClassifier().fit(X, y, ids=np.arange(150))
    model.forget(ids=0)
    assert left_in_file(model, tmp_path / "m.nbm") == []
    fresh = AutoClassifier().fit(X[1:], y[1:])
    assert model.schema_.columns == fresh.schema_.columns
    assert model.predict_proba(X[1:]) == pytest.approx(fresh.predict_proba(X[1:]), abs=1e-9)


def test_each_of_many_near_copies_keeps_its_own_text(tickets, tmp_path):
    X, y = tickets(100)
    letter = (
        "dear team your parcel has left our northern depot and will reach the given address soon"
    )
    texts, y = [*X["message"], *(f"{letter} ref{n}x" for n in range(30))], [*y, *["delivery"] * 30]
    model = AutoClassifier().fit(texts, y, ids=range(130))
    assert model._model.training.merged_rows is not None
    model.forget(ids=range(101, 130))
    references = [f"ref{n}x".encode() for n in range(30)]
    assert left_in_file(model, tmp_path / "m.nbm", references) == references[:1]


def test_unlabelled_rows_are_forgotten_too(tickets, tmp_path):
    X, y = with_secrets(tickets, 2)
    model = AutoClassifier().fit(X, [*y[:40], *[None] * 82], ids=range(122))
    assert b"zanzibar" in left_in_file(model, tmp_path / "m.nbm")
    assert (model.forget(ids=120).rows, model.forget(X[121:]).rows) == (1, 1)
    assert left_in_file(model, tmp_path / "m.nbm") == []


def test_times_are_kept(tickets):
    X, y = tickets(120)
    model = AutoClassifier("knn").fit(X[["amount"]], y, times=np.arange(120), ids=range(120))
    model.forget(ids=range(110, 120))
    fresh = AutoClassifier("knn").fit(X[["amount"]][:110], y[:110], times=np.arange(110))
    assert model.summary_.forward == fresh.summary_.forward


def test_what_is_not_found_is_reported_and_row_numbers_are_not_used_again(tickets):
    X, y = tickets(61)
    model = AutoClassifier().fit(X[:60], y[:60])
    for asked in {}, {"ids": 3}, {"groups": 3}, {"X": X[60:]}, {"X": X[:60]}:
        with pytest.raises(InputError):
            model.forget(**asked)
    result = model.forget(X[58:])
    assert (result.rows, result.unknown_rows) == (2, 1)
    model.update(X[60:], y[60:])
    assert model.similar(X.iloc[[57, 60]], 1).names.tolist() == [[58], [61]]


@pytest.mark.parametrize("labelled", [False, True])
def test_counts_lose_the_words_values_and_classes_of_the_rows(tickets, tmp_path, labelled):
    X, y = with_secrets(tickets)
    model = AutoClassifier("bayes").fit(X, y)
    assert left_in_file(model, tmp_path / "m.nbm") == SECRETS
    model = load(tmp_path / "m.nbm")
    with pytest.raises(InputError, match="needs the rows themselves"):
        model.forget(ids=[1])
    assert model.forget(X[120:], y[120:] if labelled else None).rows == 8
    assert left_in_file(model, tmp_path / "m.nbm") == []
    with pytest.raises(InputError, match="nothing was forgotten"):
        model.forget(X[120:], y[120:])
    shown = str(
        [one.to_dict() for one in (model.drift(X[:120]), model.overview(), *model.explain(X[:1]))]
    )
    assert [secret for secret in SECRETS if secret.decode() in shown] == []
    assert model.update(X[120:], y[120:]).rows == 8


@pytest.mark.parametrize(
    ("column", "variant"),
    [
        ("message", "multinomial"),
        ("message", "bernoulli"),
        ("amount", "gaussian"),
        ("channel", "categorical"),
    ],
)
def test_subtracted_counts_equal_those_of_the_other_rows(tickets, column, variant):
    X, y = with_secrets(tickets)
    X, weights = X[[column]], np.ones(128) if column == "channel" else 1.0 + np.arange(128) % 3
    model, fresh = (AutoClassifier(**TEXTBOOK, variant=variant) for _ in range(2))
    model.fit(X, y, weights).forget(X[120:], y[120:])
    expected = fresh.fit(X[:120], y[:120], weights[:120]).predict_proba(X[:120])
    assert model.predict_proba(X[:120]) == pytest.approx(expected, abs=1e-5)


def test_forgetting_undoes_an_update_of_tuned_counts(tickets):
    X, y = with_secrets(tickets)
    model = AutoClassifier("bayes").fit(X[:120], y[:120])
    before = model.predict_proba(X[:120])
    model.update(X[120:], y[120:])
    model.forget(X[120:])
    assert model.predict_proba(X[:120]) == pytest.approx(before, abs=1e-4)


def test_a_row_beyond_the_sketch_is_not_subtracted_twice():
    hashes = np.arange(1, 11, dtype=np.uint64) * np.uint64(2**60 + 1)
    sketch = HashSketch.of(hashes, size=5).minus(hashes[[1, 8]], np.ones(2, int))
    assert np.flatnonzero(~sketch.may_hold(hashes)).tolist() == [1, 8]
    assert sketch.plus(hashes[8:9], size=5).may_hold(hashes[8:9]).all()


@pytest.mark.parametrize(("family", "padded"), [("auto", 0), ("auto", 1), ("bayes", 1)])
def test_spaces_and_line_ends_that_a_file_drops_do_not_hide_a_row(tickets, family, padded):
    X, y = tickets(60)
    spellings = [[f"{text}\nno{row}" for row, text in enumerate(X["message"])]] * 2
    spellings[padded] = [f" {text} ".replace("\n", "\r\n") for text in spellings[0]]
    model = AutoClassifier(family).fit(spellings[0], y)
    assert model.forget(spellings[1][:3]).rows == 3
    if family == "auto":
        result = model.update(spellings[1][3:5], ["other"] * 2)
        assert (result.rows, result.corrected) == (0, 2)


def test_an_id_replaces_its_unlabelled_row(tickets, tmp_path):
    X, y = with_secrets(tickets, 2)
    model = AutoClassifier().fit(X, [*y[:40], *[None] * 82], ids=range(122))
    model.update(X[50:52], y[50:52], ids=["0120", "121"])
    assert left_in_file(model, tmp_path / "m.nbm") == []
    assert model.forget(ids=[120, 121]).rows == 2


def test_the_estimate_stays_corrected_for_rows_that_were_labelled_for_being_hard():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y, X = np.where(X[:, 0] > 0, "a", "b").astype(object), X + 0.15 * np.sin(99 * X[:, ::-1])
    X = X[order := np.argsort(np.abs(X[:, 0]) * (np.arange(600) >= 10))]
    y = np.where(np.arange(600) < 90, y[order], None)
    model = AutoClassifier().fit(X, y, ids=range(600))
    fresh = AutoClassifier().fit(X[1:], y[1:])
    assert "is corrected for that" in fresh.summary_.notes[-1]
    model.forget(ids=0)
    assert model.summary_.accuracy == pytest.approx(fresh.summary_.accuracy)
    model.update(X[:1], y[:1], ids=[0])
    assert model.summary_.accuracy == pytest.approx(fresh.summary_.accuracy, abs=0.03)


def test_counts_do_not_keep_a_forgotten_number_as_the_end_of_a_range(tickets, tmp_path):
    X, y = tickets(120)
    ends = X["amount"].min() - 0.123, X["amount"].max() + 0.456
    X.loc[[0, 1], "amount"] = ends
    model, path = AutoClassifier("bayes").fit(X, y), tmp_path / "m.nbm"
    for is_kept in True, False:
        model.save(path)
        assert [np.float64(end).tobytes() in path.read_bytes() for end in ends] == [is_kept] * 2
        if is_kept:
            model.forget(X[:2])
    low, high = model._model.screen.limits[:, 0]
    assert 0 < min(ends[0] - low, high - ends[1]) < (ends[1] - ends[0]) / 10
