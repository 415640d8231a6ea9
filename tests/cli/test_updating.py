"""Updates, corrections and forgetting from files, for classes and for tags."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearbayes import load

WORDS = {"ham": "lunch meeting notes mum today", "spam": "free win prize cash claim"}


@pytest.fixture(params=["", "--tags ;"], ids=["classes", "tags"])
def train(request, run):
    def train(frame, options=""):
        frame.write_csv("train.csv")
        return run(f"train train.csv {request.param} {options}")

    return train


@pytest.fixture
def update(run):
    def update(frame, options="", status=0):
        frame.write_csv("new.csv")
        return run(f"update model.nbm new.csv {options}", status=status)

    return update


@pytest.fixture
def rows():
    random, labels = np.random.default_rng(0), ["ham", "spam"] * 60
    texts = [
        " ".join([*random.choice(WORDS[label].split(), 3), f"w{row % 7}", f"v{row % 19}"])
        for row, label in enumerate(labels)
    ]
    return pl.DataFrame(
        {
            "key": [f"k{row}" for row in range(120)],
            "text": texts,
            "size": random.normal(np.arange(120) % 2).round(2),
            "user": [f"u{row // 5}" for row in range(120)],
            "label": labels,
        }
    )


def assert_same_model(rows, path="model.nbm", other="whole.nbm"):
    model, expected = load(path), load(other)
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), atol=1e-9)
    assert model.summary_.to_dict() == expected.summary_.to_dict()


def changed(rows, column, row, value):
    return rows.with_columns(rows[column].clone().scatter(row, value))


@pytest.mark.parametrize("options", ["", "--id key --group user"])
def test_an_update_equals_training_on_both_files(train, update, rows, options):
    rows = changed(rows, "label", [3, 70, 71, 100], None)
    rows = changed(rows, "label", list(range(41, 120, 2)), "SPAM")  # commoner only in the end
    rows = changed(rows, "user", [5, 6, 90], None)
    train(rows, f"{options} -o whole.nbm")
    train(rows[:40], options)
    update(rows[40:70])
    update(rows[70:71])  # has no label at all
    update(rows[71:])
    assert_same_model(rows)


@pytest.mark.parametrize("columns", [["key", "label"], ["label", "size", "key"]])
def test_absent_columns_keep_their_cells(train, update, rows, columns):
    mended = changed(rows, "label", 4, "spam")
    mended = changed(mended, "size", 4, 1.5) if "size" in columns else mended
    train(mended, "--id key --group user -o whole.nbm")
    train(rows, "--id key --group user")
    assert "Added 0 rows. Corrected 1 stored row." in update(mended[3:6].select(columns)).out
    assert_same_model(rows)


def test_a_model_of_one_text_column_takes_ids_and_labels(train, update, rows):
    rows = rows.select("key", "text", "label")
    train(mended := changed(rows, "label", 4, "spam"), "--id key -o whole.nbm")
    train(rows, "--id key")
    update(mended[4:5].drop("text"))
    assert_same_model(rows)


def test_labels_change_by_value_only_when_asked(train, update, rows):
    rows = changed(rows.select("text", "label"), "text", [0, 2, 4], "call you later")
    train(mended := changed(rows, "label", [0, 2, 4], "spam"), "-o whole.nbm")
    train(rows)
    added = update(mended[:1], "-o other.nbm --json").json
    assert (added["rows"], added["corrected"]) == (1, 0)
    refusal = update(mended, status=2).err
    assert "--correct" in refusal and "--repeat" in refusal
    assert "Added 0 rows. Corrected 3 stored rows." in update(mended[:1], "--correct").out
    assert_same_model(rows)
    assert "Corrected 0 stored rows." in update(mended[:1], "--correct").out


def test_rows_are_picked_only_when_declared(train, update, rows):
    train(rows[:100])
    for option, count in (("", 0), ("--ordinary", 0), ("--picked", 20)):
        assert update(rows[100:], f"{option} -o other.nbm --json").json["picked"] == count
    train(rows[:100], "--picked")
    assert load("model.nbm")._fitted().held.metadata.picked.all()


def test_groups_and_a_reviews_columns_never_become_features(train, update, rows):
    train(rows[:60].select("text", "label"))
    more = rows.drop("key").with_columns(suggested_label="label", suspicion=pl.int_range(120) % 2)
    assert "other rows: 'size'." in update(more[60:80], "--group 3").err
    assert "New columns" not in update(more[80:100]).err
    teams = more[100:].with_columns(team=pl.int_range(20) % 4)
    assert "New columns" not in update(teams, "--group team").err
    assert set(load("model.nbm").schema_.kinds) == {"text", "size"}


def test_ids_that_an_update_first_names_never_become_a_feature(train, update, rows):
    rows = rows.select("key", "text", "label")
    train(rows[:60].drop("key"))
    assert "New columns" not in update(rows[60:90], "--id key").err
    assert "New columns" not in update(rows[90:]).err
    assert list(load("model.nbm").schema_.kinds) == ["text"]


def test_ids_and_groups_match_as_written(run, train, rows):
    rows = changed(rows, "key", [0, 1], ["7", "007"])
    train(changed(rows, "user", [2, 3, 4], ["aB3x", "Ab3X", None]), "--id key --group user")
    for option, value in (("--id", "7"), ("--group", "aB3x")):
        assert "Forgot 1 row;" in run(f"forget model.nbm {option} {value}").out
        run(f"forget model.nbm {option} {value}", status=2)
    run("forget model.nbm --group", "", status=2)
    Path("ids.csv").write_text("key\n007\n")
    assert "Forgot 1 row; 117 are left." in run("forget model.nbm ids.csv").out


def test_forgetting_rows_equals_training_without_them(run, train, rows):
    rows = rows.select("text", "size", "label")
    train(rows[:100], "-o whole.nbm")
    train(rows)
    rows[100:].write_csv("gone.csv")
    assert "Forgot 20 rows;" in run("forget model.nbm gone.csv").out
    assert_same_model(rows)


def test_counts_skip_rows_without_a_label(run, update, rows):
    rows[:100].write_csv("train.csv")
    run("train train.csv --model bayes --use text")
    done = update(changed(rows[100:], "label", [0, 1], None), "--json")
    assert done.json["rows"] == 18
    assert "Skipped 2 rows" in done.err


def test_a_file_of_ids_and_one_column_keeps_the_labels(train, update, rows):
    train(changed(rows, "size", 3, 9.0), "--id key -o whole.nbm")
    train(rows, "--id key")
    update(pl.DataFrame({"key": ["k3"], "size": [9.0]}))
    assert_same_model(rows)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"key": ["k3", "K4"], "label": ["ham", "ham"]}, "not have the ids 'K4'"),
        ({"key": ["k3", "K4"], "size": [1.0, 2.0]}, "not have the ids 'K4'"),
        ({"key": ["k3"], "verdict": ["ham"]}, "has no column 'label'"),
    ],
)
def test_a_part_of_a_row_needs_a_known_id_and_known_columns(train, update, rows, cells, cause):
    train(rows, "--id key")
    before = Path("model.nbm").read_bytes()
    assert cause in update(pl.DataFrame(cells), status=2).err
    assert Path("model.nbm").read_bytes() == before


def test_a_bad_time_is_named_by_its_row_in_the_update(train, update, rows):
    days = [f"2024-{1 + row // 28:02}-{1 + row % 28:02}" for row in range(120)]
    dated = rows.with_columns(day=pl.Series(days))
    train(dated[:117], "--time day --id key")
    error = update(changed(dated[117:], "day", 1, "soon"), status=2).err
    assert "'soon'" in error and "row 2" in error
