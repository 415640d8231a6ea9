import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, InputError, load

SECRETS = [b"zanzibar", b"quokka", b"xylo", b"pigeon", b"vipclass", b"invoiced"]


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
    model = AutoClassifier().fit(X, y, **given)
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
    assert model._model.indexed_rows.max() < 110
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


@pytest.mark.parametrize("padded", [0, 1])
def test_spaces_and_line_ends_that_a_file_drops_do_not_hide_a_row(tickets, padded):
    X, y = tickets(60)
    spellings = [[f"{text}\nno{row}" for row, text in enumerate(X["message"])]] * 2
    spellings[padded] = [f" {text} ".replace("\n", "\r\n") for text in spellings[0]]
    model = AutoClassifier().fit(spellings[0], y)
    assert model.forget(spellings[1][:3]).rows == 3
    result = model.update(spellings[1][3:5], ["other"] * 2, correct=True)
    assert (result.rows, result.corrected) == (0, 2)


def test_ids_and_groups_are_matched_as_they_are_written(tickets):
    X, y = tickets(60)
    ids, groups = ["7", "007", "7.0", *range(100, 157)], ["aB3x", "Ab3X", *range(58)]
    model = AutoClassifier().fit(X, y, ids=ids, groups=groups[::-1])
    for asked in {"ids": 7}, {"groups": "aB3x"}:
        assert model.forget(**asked).rows == 1
        with pytest.raises(InputError, match="nothing was forgotten"):
            model.forget(**asked)
    assert model.forget(ids=["007", "7.0"], groups="Ab3X").rows == 3


def test_a_given_label_must_agree(tickets):
    X, y = tickets(60)
    model = AutoClassifier().fit(X, y)
    with pytest.raises(InputError, match="nothing was forgotten"):
        model.forget(X[:1], ["another"])
    with pytest.raises(InputError, match=r"Nothing was forgotten.*only one class"):
        model.forget(X[y != "login"])


def test_an_id_replaces_its_unlabelled_row(tickets, tmp_path):
    X, y = with_secrets(tickets, 2)
    model = AutoClassifier().fit(X, [*y[:40], *[None] * 82], ids=range(122))
    model.update(X[50:52], y[50:52], ids=[120, "121"])
    assert left_in_file(model, tmp_path / "m.nbm") == []
    assert model.forget(ids=[120, 121]).rows == 2
