import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, InputError, diagnose, load, write_report


def with_ids(X, start=0):
    return X.assign(ticket=[f"{start + row:04}" for row in range(len(X))])


@pytest.fixture(scope="module")
def saved(tickets, tmp_path_factory):
    X, y = tickets(150)
    path = tmp_path_factory.mktemp("ids") / "model.nbm"
    AutoClassifier().fit(with_ids(X), y, ids="ticket").save(path)
    return path, with_ids(X), y


@pytest.mark.parametrize("as_array", [False, True])
def test_the_id_is_never_a_feature(tickets, as_array):
    X, y = tickets(60)
    X["key"] = [f"{label} {row % 2}" for row, label in enumerate(y)]
    model = AutoClassifier("bayes").fit(X, y, ids=X["key"].tolist() if as_array else "key")
    assert (model.id_column_, list(model.schema_.kinds)) == ("key", list(X)[:-1])


def test_similar_rows_equal_a_scan_beyond_k_and_list_each_copy():
    points = np.random.default_rng(0).normal(size=(40, 2))
    X, y = np.vstack([points, points[:3]]), np.arange(43) % 40 % 2
    model = AutoClassifier("knn", k=1, scale="none").fit(X, y, ids=[f"r{n}" for n in range(43)])
    found, distances = model.similar(X[:20], 9), np.linalg.norm(X[:20, None] - X, axis=2)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :9]
    assert found.names.tolist() == [[f"r{n}" for n in row] for row in nearest]
    assert found.distances == pytest.approx(np.sort(distances)[:, :9], abs=1e-6)
    assert (found.labels == y[nearest]).all()
    assert model.similar(X[:2], 99).names.shape == (2, 43)
    neighbours = model.explain(X[5:6], neighbours=4)[0].neighbours
    assert [(n.id, n.vote) for n in neighbours[:1]] == [("r5", 1)]
    assert [n.vote for n in neighbours[1:]] == [0, 0, 0]


def test_similar_rows_of_unknown_words_and_of_a_model_without_rows(tickets):
    X, y = tickets(60)
    found = AutoClassifier().fit(X["message"], y).similar(["zzz", ""], 3)
    assert (found.names.tolist(), found.distances.min()) == ([[1, 2, 3]] * 2, 1)
    with pytest.raises(InputError, match="keeps counts and no rows"):
        AutoClassifier("bayes").fit(X, y).similar(X, 3)


def test_a_known_id_replaces_its_row(saved, tickets):
    path, X, y = saved
    model, (new, labels) = load(path), tickets(4, seed=2)
    update = model.update(new.assign(ticket=["0007", "0017", " 0021 ", "new"]), labels)
    assert (update.rows, update.corrected) == (1, 3)
    expected, y = (
        pd.concat([X, new[3:].assign(ticket="new")], ignore_index=True),
        np.r_[y, labels[3:]],
    )
    for column in new:
        expected.loc[[7, 17, 21], column] = new[column][:3].to_numpy()
    y[[7, 17, 21]] = labels[:3]
    fresh = AutoClassifier().fit(expected, y, ids="ticket")
    assert model.predict_proba(X) == pytest.approx(fresh.predict_proba(X), abs=1e-6)
    assert model.similar(new, 1).names[:, 0].tolist() == ["0007", "0017", "0021", "new"]
    assert model.update(expected, y, repeat=True).seen == 151


def test_a_new_id_is_a_new_row_and_no_row_is_lost_for_its_id(saved):
    path, X, y = saved
    model = load(path)
    update = model.update(X[:3].assign(ticket=["a", "b", None]), ["other", y[1], y[2]])
    assert (update.rows, update.corrected, model.summary_.rows) == (3, 0, 153)
    assert "row 153" in model.similar(X[2:3], 2).names
    twice = AutoClassifier().fit(X[:60], y[:60], ids=["x", "x", "", *range(57)])
    assert twice.summary_.rows == 60
    assert sum("several rows" in n or "no id" in n for n in twice.summary_.notes) == 2
    assert twice.forget(ids="x").rows == 2


def test_an_id_that_has_lost_its_zeros_is_never_taken_in_silence(saved, tickets):
    path, X, y = saved
    model = load(path)
    with pytest.raises(InputError, match="'7' is new, but the model has the same row as '0007'"):
        model.update(X[7:8].assign(ticket=7), ["spam"])
    with pytest.raises(InputError, match="only '0007'"):
        model.forget(ids=7)
    update = model.update(tickets(1, seed=2)[0].assign(ticket=7), y[:1])
    assert (update.rows, update.corrected) == (1, 0)
    assert "only in zeros" in update.notes[0]


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_where_repeats_are_the_population_nothing_is_corrected(family):
    X = np.arange(200)[:, None] % 5
    model = AutoClassifier(family).fit(X, X[:, 0] > 2)
    update = model.update(X[:3], [True] * 3)
    assert (update.rows, update.corrected) == (3, 0)


def test_suspects_and_the_report_name_rows_by_id(tmp_path):
    y = np.arange(90) % 2
    X = pd.DataFrame({"x": 9 * y + np.sin(np.arange(90)), "key": [f"<K{n}>" for n in range(90)]})
    y[40] = 1
    model = AutoClassifier().fit(X, y, ids="key")
    diagnosis = diagnose(X, y, model=model)
    assert (diagnosis.suspects[0].id, diagnosis.suspect_ids[0]) == ("<K40>", "<K40>")
    write_report(tmp_path / "page.html", model, X, y)
    assert "&lt;K40&gt;" in (tmp_path / "page.html").read_text()
