"""Whatever the model can be fitted on can be diagnosed and reported on."""

import json
import warnings

import numpy as np
import pytest
from scipy import sparse

from nearbayes import AutoClassifier, InputError, load
from nearbayes.features.columns import Schema
from nearbayes.insight import diagnose, write_report

RANDOM = np.random.default_rng(0)
Y = np.arange(60) % 3
X = RANDOM.normal(size=(60, 4)) + Y[:, None]
EMBEDDINGS = (RANDOM.normal(size=(60, 300)) + 0.3 * Y[:, None]).astype(np.float32)
BITS = RANDOM.integers(2, size=(200, 2))
TICKETS = [
    {"text": f"my {['ash', 'elm', 'fir'][y]} order {row} is late", "age": x[0], "shop": f"s{y % 2}"}
    for row, (x, y) in enumerate(zip(X, Y, strict=True))
]
CASES = {
    "two rows": (["I love this movie.", "I hate this phone."], ["Positive", "Negative"], {}),
    "a class of one row": (X, np.append(Y[1:], 9), {}),
    "one column": (X[:, :1], Y, {}),
    "missing values": (np.where(RANDOM.random(X.shape) < 0.4, np.nan, X)[:, :2], Y, {}),
    "huge values": (X * [1e300, 1, 1e-300, 1], Y, {}),
    "identical rows": (np.ones((60, 2)), Y, {}),
    "few distinct rows": (BITS, BITS[:, 0] ^ BITS[:, 1], {}),
    "empty texts": (["", "yes"] * 30, Y, {}),
    "embeddings": (EMBEDDINGS, Y, {}),
    "a sparse matrix": (sparse.csr_array(np.rint(np.abs(X))), Y, {}),
    "texts and columns": (TICKETS, Y, {}),
    "many classes": (X, np.arange(60) % 15, {}),
    "only KNN": (X, Y, {"model": "knn", "k": 3, "calibration": "none"}),
    "only Bayes": (X, Y, {"model": "bayes", "balanced": True}),
    "a threshold": (X, Y > 1, {"positive": True, "precision": 0.7}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_figure_is_a_number(case, tmp_path):
    X, y, settings = CASES[case]
    model = AutoClassifier(**settings).fit(X, y)
    with warnings.catch_warnings(action="error"):
        diagnosis = diagnose(X, y, model=model).to_dict()
        write_report(tmp_path / "page.html", model, X, y)
    assert diagnosis["rows"] == len(y)
    for text in (json.dumps(diagnosis, allow_nan=False), (tmp_path / "page.html").read_text()):
        assert not any(word in text for word in ("nan%", "inf%", " nan ", " inf ", ">nan<"))


def test_too_few_rows_are_said_to_be_so():
    assert "at least 20" in diagnose(X[:9], Y[:9]).notes[0]


def test_the_order_of_rows_changes_no_figure():
    order = RANDOM.permutation(60)
    one, other = diagnose(X, Y), diagnose(X[order], Y[order])
    assert [check.figure for check in one.passed] == [check.figure for check in other.passed]
    assert one.suspect_rows == [order[row - 1] + 1 for row in other.suspect_rows]


def test_a_model_must_match_the_rows(tmp_path):
    model = AutoClassifier().fit(X, Y)
    with pytest.raises(InputError, match="fitted on other rows"):
        diagnose(X, np.roll(Y, 1), model=model)
    with pytest.raises(InputError, match="needs rows"):
        write_report(tmp_path / "page.html", model)
    model.save(tmp_path / "model.nbm")
    with pytest.raises(InputError, match="keeps no left-out scores"):
        diagnose(X, Y, model=load(tmp_path / "model.nbm"))


def test_an_unfitted_model_lends_only_its_settings():
    model = AutoClassifier(k=7)
    (check,) = [c for c in diagnose(X, Y, model=model).passed if c.kind == "k"]
    assert check.measures["k"] == 7
    assert not hasattr(model, "classes_")


def test_a_warning_about_the_rows_becomes_a_note(monkeypatch, tmp_path):
    read = Schema.read

    def warn_and_read(schema, rows):
        warnings.warn("These rows are odd.", stacklevel=1)
        warnings.warn("overflow", RuntimeWarning, stacklevel=1)
        return read(schema, rows)

    model = AutoClassifier().fit(X, Y)
    monkeypatch.setattr(Schema, "read", warn_and_read)
    with warnings.catch_warnings(action="error"):
        assert diagnose(X, Y).notes == ["These rows are odd."]
        write_report(tmp_path / "page.html", model, test=(X, Y))
    assert (tmp_path / "page.html").read_text().count("These rows are odd.") == 1


def test_rows_that_training_skipped_do_not_shift_the_others(tmp_path):
    rows, labels = X + 9 * Y[:, None], np.array(["ash", "elm", "fir"])[Y]
    labels[:6], labels[40] = "", "ash"
    groups = np.arange(60) // 2
    model = AutoClassifier().fit(rows, labels, 1.0 * (labels != ""), groups=groups)
    diagnosis = diagnose(rows, labels, groups=groups, model=model)
    assert (diagnosis.rows, diagnosis.suspect_rows) == (54, [41])
    write_report(tmp_path / "page.html", model, rows, labels, groups=groups)
    assert (tmp_path / "page.html").read_text().count("Row 41<") == 2  # suspect, and mistake
