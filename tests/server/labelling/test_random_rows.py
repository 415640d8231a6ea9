import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearbayes import AutoClassifier
from nearbayes.cli.inputs import DataFile
from nearbayes.cli.labelling import FileToLabel
from nearbayes.cli.options import FileOptions
from nearbayes.insight import suspects
from nearbayes.server.labelling import session as sessions
from nearbayes.server.labelling.learner import Learner
from nearbayes.server.labelling.picked import picked_rows
from nearbayes.server.labelling.store import open_store

OUT, JOURNAL = Path("out.csv"), Path(".out.csv.journal")


class InProcess(Learner):
    def call(self, method, *arguments):
        return getattr(self, method)(*arguments)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sessions, "TrainingProcess", InProcess)


def write_rows(count=400, n_labelled=0):
    """Rows near x = 0 are hard. Gives the true labels."""
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, count)).round(4)
    y = np.where(random.logistic(size=count) < 5 * x, "yes", "no").tolist()
    ids, known = [f"row{n}" for n in range(count)], y[:n_labelled] + [None] * (count - n_labelled)
    pl.DataFrame({"id": ids, "x": x, "z": z, "label": known}).write_csv("in.csv")
    return y


@contextmanager
def opened(id_column=None):
    with open_store(FileToLabel("in.csv", FileOptions()).table(), OUT, id_column) as store:
        yield sessions.Session(store, {"kinds": None, "use": None, "ignore": ["id"]})


def answer(session, y, count):
    for step in range(count):
        if step % 20 == 0:
            session._train()
        row = session.state()["next"]["row"]
        session.label(row, y[row], "")
    session._train()


def saved():
    """The output as `train` reads it, and the mask."""
    data = DataFile(str(OUT), FileOptions())
    (table,) = data.tables_with_label(whole=True)
    return table, data.labels_of(table), picked_rows(OUT, table)


def picked_ids():
    table, _, picked = saved()
    return set() if picked is None else set(table.frame["id"].filter(picked))


def test_one_row_in_five_is_random_and_training_gives_the_pages_estimate():
    y = write_rows(2000)
    with opened() as session:
        answer(session, y, 24)
        assert not session.state()["estimates"] and not session.state()["unchecked"]
        answer(session, y, 16)
        assert session.state()["estimates"]
    with opened() as session:
        answer(session, y, 160)
        count, *estimate = session.state()["estimates"][-1]
    table, labels, picked = saved()
    assert (count, picked.sum()) == (200, pytest.approx(160, abs=2))
    given = table.frame["label"].is_not_null().to_numpy()
    model = AutoClassifier(ignore=["id"]).fit(
        table.take(given), labels[given], picked=picked[given]
    )
    assert estimate == pytest.approx([model.summary_.accuracy, *model.summary_.interval], abs=0.01)


def test_ordinary_rows_are_a_sample_of_all_rows_and_not_of_those_left_over():
    y = write_rows()
    hard = pl.read_csv("in.csv")["x"].abs().to_numpy() < 0.67  # half of them
    with opened() as session:
        for row in np.flatnonzero(hard).tolist():
            session.label(row, y[row], "")
        for _ in range(40):
            row = session.state()["next"]["row"]
            session.label(row, y[row], "")
        session.state()
    table, _, picked = saved()
    ordinary = table.frame["label"].is_not_null().to_numpy() & ~picked
    assert hard[ordinary].mean() == pytest.approx(0.5, abs=0.15)


def test_given_labels_are_ordinary_and_searched_rows_are_picked_until_undone():
    y = write_rows(n_labelled=30)
    with opened() as session:
        session.label(0, "other", y[0])
        assert session.label(1, "other", "") is None
        assert saved()[2] is None
        session.label(100, "yes", "")
        session.label(101, "yes", "")
        session.label(101, "no", "yes")
        assert picked_ids() == {"row100", "row101"}
        session.label(100, "", "yes")
        assert picked_ids() == {"row101"}
        row = session.state()["next"]["row"]
        for change in ("yes", ""), ("", "yes"), ("no", ""):
            assert change[1] or session.state()["next"]["row"] == row
            session.label(row, *change)
            session.state()
    assert picked_ids() == {"row101"}
    assert "row101" not in JOURNAL.read_text()


def test_the_record_follows_rows_through_a_spreadsheet_and_a_changed_input():
    y = write_rows()
    with opened() as session:
        answer(session, y, 50)
    before, frame = picked_ids(), pl.read_csv(OUT)
    assert len(before) > 20
    edited = frame.sort("x").select("label", "z", "x", "id")
    edited = edited.with_columns(pl.col("label").replace("yes", "sure"))
    edited.write_csv(OUT, separator=";", decimal_comma=True, float_precision=6)
    assert picked_ids() == before
    pl.read_csv("in.csv").reverse().with_columns(town=pl.lit("Oslo")).write_csv("in.csv")
    for _ in range(2):
        with opened() as session:
            assert session.state()["random_labels_needed"] == len(before) - 30
        assert picked_ids() == before
    part = saved()[0].take(slice(100, 200))
    assert picked_rows(OUT, part).tolist() == saved()[2][100:200].tolist()


def test_an_id_keeps_an_edited_row_picked():
    write_rows(n_labelled=30)
    with opened("id") as session:
        session.label(100, "yes", "")
    pl.read_csv(OUT).with_columns(pl.col("x") + 1).write_csv(OUT)
    assert picked_ids() == {"row100"}


def test_rows_that_were_labelled_on_the_page_without_a_record_become_picked():
    write_rows(n_labelled=30)
    with open_store(FileToLabel("in.csv", FileOptions()).table(), OUT) as store:
        store.set_label(100, "yes", "")
    with opened():
        assert picked_ids() == {"row100"}


def test_a_picked_row_can_be_a_suspect_without_another_fit(monkeypatch):
    def score_unseen(data, wanted):
        assert not wanted.any()
        return []

    monkeypatch.setattr(suspects, "score_unseen", score_unseen)
    write_rows(n_labelled=150)
    row = 150 + pl.read_csv("in.csv")["x"][150:].arg_max()
    with opened() as session:
        session.label(row, "no", "")
        session._train()
        assert row in [one["row"] for one in session.suspects()["rows"]]
    assert picked_ids() == {f"row{row}"}


def test_reading_the_record_needs_no_server():
    code = (
        "import sys; from nearbayes.server.labelling.picked import picked_rows\n"
        "assert picked_rows('none.csv', None) is None\n"
        "assert not {'fastapi', 'uvicorn', 'pydantic', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("model", ["auto", "bayes"])
def test_train_and_update_read_the_record(model):
    def run(*arguments):
        command = [sys.executable, "-m", "nearbayes", *arguments, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    y = write_rows(2000)
    with opened() as session:
        answer(session, y, 140)
    n_picked, train = saved()[2].sum(), ["train", str(OUT), "--model", model]
    assert n_picked > 90
    assert run(*train)["scored_rows"] == 140 - n_picked

    Path("first.csv").write_text("id,x,z,label\n" + "".join(
        f"old{n},{n / 10 - 2},{n % 7 / 7},{'yes' if n > 20 else 'no'}\n" for n in range(40)
    ))  # fmt: skip
    run("train", "first.csv", "--model", model)
    update = ["update", "model.nbm", str(OUT), "-o", "new.nbm"]
    assert run(*update)["picked"] == n_picked
    assert run(*update, "--ordinary")["picked"] == 0
