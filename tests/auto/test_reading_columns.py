"""The labels settle a doubtful column, and a table is one model however it is held or saved."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from nearbayes import AutoClassifier
from nearbayes.auto.options import Options
from nearbayes.auto.rows.held import Dataset
from nearbayes.auto.rows.labels import ClassLabels
from nearbayes.auto.rows.reading import read_training
from nearbayes.io.tables import read_table

ROWS = 2000
SORTED_LABELS = np.arange(ROWS) // (ROWS // 2)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def kind_of(name, cells, y, groups=None, times=1):
    X = {name: list(cells) * times, "noise": [*np.random.default_rng(1).random(len(y))] * times}
    data = Dataset.of(ClassLabels, X, np.tile(y, times), groups=groups)
    return read_training(Options(), data).schema.columns[0].kind


def noisy(random, truth):
    return truth ^ (random.random(len(truth)) < 0.05)


@pytest.mark.parametrize("name", ["salary", "x7"])
def test_a_measurement_that_the_file_is_sorted_by_is_kept(random, name):
    values = np.sort(random.choice(np.arange(20_000, 120_000), ROWS, replace=False))
    assert kind_of(name, values, noisy(random, values > 60_000)) == "number"


@pytest.mark.parametrize("name", ["lifetime_value", "time_on_site"])
def test_a_quantity_in_the_range_of_dates_is_kept(random, name):
    values = random.uniform(37_000, 50_000, ROWS)
    assert kind_of(name, values, noisy(random, values > 44_000)) == "number"


TIMES = [datetime(2020, 3, 3) + timedelta(seconds=4567 * row) for row in range(ROWS)]
SERIALS = {
    "row": range(ROWS),
    "gaps": np.cumsum(np.random.default_rng(2).integers(1, 90, ROWS)),
    "time": np.linspace(43_000, 44_000, ROWS),
    "tweeted": [time.strftime("%a %b %d %H:%M:%S +0000 %Y") for time in TIMES],
    "envoyé": [time.strftime("le %d mars %Y à %H:%M:%S") for time in TIMES],
    "falling": -np.cumsum(np.random.default_rng(2).integers(1, 90, ROWS)),
    "count": range(ROWS),
    "t": [time.timestamp() + 0.5 for time in TIMES],
    "clock": [str(timedelta(seconds=30_000 + 7 * row)) for row in range(ROWS)],
    "jour": [
        f"{time.day} {['mars', 'avril', 'mai', 'juin'][time.month - 3]} 2020" for time in TIMES
    ],
    "case": [f"Case {row}" for row in range(ROWS)],
    "title": [f"Customer support case number {row}" for row in range(ROWS)],
}


@pytest.mark.parametrize("name", SERIALS)
def test_nothing_that_counts_the_rows_of_a_sorted_file_is_used(name):
    assert kind_of(name, SERIALS[name], SORTED_LABELS) == "ignored"


def test_whole_numbers_are_codes_only_if_their_order_means_nothing(random):
    values, risky = random.integers(100, 200, ROWS), random.random(200) < 0.5
    assert kind_of("branch", values, noisy(random, risky[values])) == "category"
    assert kind_of("branch", values, noisy(random, values > 150)) == "number"
    assert kind_of("branch", values, random.integers(2, size=ROWS)) == "number"


def test_groups_and_copies_do_not_make_a_number_look_like_a_code(random):
    values, risky = random.integers(100, 200, ROWS), random.random(200) < 0.5
    assert kind_of("pulse", values, risky[values], groups=values) == "number"
    assert kind_of("pulse", values[:200], random.integers(2, size=200), times=10) == "number"


def test_short_requests_among_stock_phrases_are_text_in_any_order(random):
    y = random.integers(2, size=ROWS)
    topics = [["refund", "invoice"], ["crash", "login"]]
    words = ["".join(letters) for letters in random.choice(list("abcdefgh"), (ROWS, 4))]
    cells = np.array([f"{random.choice(topics[c])} {w}" for c, w in zip(y, words, strict=True)])
    cells[random.random(ROWS) < 0.6] = "Help"
    for order in (np.arange(ROWS), np.argsort(y), np.argsort(cells)):
        assert kind_of("subject", cells[order], y[order]) == "text"


def test_names_of_several_words_stay_a_category(random):
    towns = random.integers(64, size=ROWS)
    cells = [f"{'abcdefgh'[town // 8]}ville {'abcdefgh'[town % 8]}ton" for town in towns]
    assert kind_of("town", cells, (random.random(64) < 0.5)[towns]) == "category"


@pytest.mark.parametrize("before", [None, "no"])
def test_an_update_uses_a_column_that_training_left_out(random, before):
    y = random.integers(2, size=500)
    X = pd.DataFrame({"x": random.random(500), "flag": np.array(["no", "yes"])[y]})
    model = AutoClassifier().fit(X[:40].assign(flag=before), y[:40])
    model.update(X[40:400], y[40:400])
    assert model.score(X[400:], y[400:]) == 1


def make_table(n_rows):
    random = np.random.default_rng(3)
    y = random.integers(2, size=n_rows)

    def some(values):
        return [None if random.random() < 0.05 else value for value in values]

    def choose(*values):
        return some(values[i] for i in (y + random.integers(2, size=n_rows)) % len(values))

    columns = {
        "size": some((y + random.integers(0, 16, n_rows) / 8).tolist()),
        "visits": some((y + random.integers(0, 5, n_rows)).tolist()),
        "price": some(f"${n:,}" for n in 300 * y + random.integers(500, 1500, n_rows)),
        "wait": some(f"0:{n}:30" for n in 5 * y + random.integers(10, 50, n_rows)),
        "paid": choose(True, False, False),
        "town": choose("Oslo", "Bern", "Graz"),
        "message": choose("my parcel is late", "please call me back", "you charged me twice"),
    }
    return pl.DataFrame(columns), y


def through_file(name, write, read=read_table):
    def convert(frame, folder):
        write(frame, folder / name)
        return read(folder / name)

    return convert


def write_workbook(frame, path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(row, 0, cells)


def write_padded(frame, path):
    frame.select((" " + pl.all().cast(pl.String)).name.keep()).write_csv(path)


FORMS = {
    "dicts": lambda frame, _: frame.to_dicts(),
    "dict of dicts": lambda frame, _: frame.to_pandas().to_dict(),
    "named tuples": lambda frame, _: list(frame.to_pandas().itertuples(index=False)),
    "reversed columns": lambda frame, _: frame.select(frame.columns[::-1]),
    "strings": lambda frame, _: frame.cast(pl.String),
    "narrow types": lambda frame, _: frame.cast({"size": pl.Float32, "town": pl.Categorical}),
    "pandas": lambda frame, _: frame.to_pandas().astype({"town": "category"}),
    "nullable pandas": lambda frame, _: frame.to_pandas().convert_dtypes(),
    "Arrow pandas": lambda frame, _: frame.to_pandas(use_pyarrow_extension_array=True),
    "Arrow": lambda frame, _: pa.table(frame.to_dict(as_series=False)),
    "CSV": through_file("rows.csv", pl.DataFrame.write_csv),
    "read_csv": through_file("rows.csv", pl.DataFrame.write_csv, pd.read_csv),
    "padded CSV": through_file("rows.csv", write_padded),
    "JSON Lines": through_file("rows.jsonl", pl.DataFrame.write_ndjson),
    "Parquet": through_file("rows.parquet", pl.DataFrame.write_parquet),
    "workbook": through_file("rows.xlsx", write_workbook),
}


@pytest.fixture(scope="module")
def reference():
    frame, y = make_table(5000)
    model = AutoClassifier().fit(frame[:250], y[:250])
    return frame, y, model, model.predict_proba(frame)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_answers(reference, form, tmp_path):
    frame, y, model, expected = reference
    twin = AutoClassifier().fit(FORMS[form](frame[:250], tmp_path), y[:250])
    assert twin.schema_.kinds == model.schema_.kinds
    assert twin.predict_proba(frame[:300]) == pytest.approx(expected[:300], abs=1e-4)
    for size in (1, 10, 11, 199, 200, 5000):
        rows = FORMS[form](frame[:size], tmp_path)
        np.testing.assert_allclose(model.predict_proba(rows), expected[:size], atol=1e-6)


@pytest.mark.parametrize("spelling", ["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y-W%W", "%b-%y", "%d %b"])
def test_times_do_not_give_away_the_labels_of_a_sorted_file(spelling):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2020-03-01") + pd.to_timedelta(rng.integers(1, 40_000, 400).cumsum(), "s")
    X = pd.DataFrame({"created": times.strftime(spelling), "z": rng.normal(size=400)})
    X["order_no"] = rng.integers(1, 500, 400).cumsum()
    model = AutoClassifier("bayes").fit(X, np.repeat(["a", "b"], 200))
    assert list(model.schema_.kinds) == ["z"]


def test_none_in_a_file_is_the_blank_that_pandas_made_of_it():
    symptoms = np.random.default_rng(0).choice(["None", "Mild", "Severe"], 200)
    X = pd.DataFrame({"symptom": symptoms})
    model = AutoClassifier("bayes").fit(X.mask(X == "None"), symptoms == "None")
    assert model.score(X, symptoms == "None") == 1
