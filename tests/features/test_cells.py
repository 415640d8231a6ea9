"""A cell is read as its owner means it, whatever holds it and whichever cells are beside it."""

import subprocess
import sys
from collections import namedtuple
from dataclasses import make_dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearbayes import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.labels import group_codes

NAN = float("nan")
HOLDERS = {"list": list, "pandas": pd.Series, "Polars": pl.Series, "NumPy": np.array}


def read_one_column(schema, cells):
    batch = schema.read({"x": cells})
    return (batch.numbers if schema.numbers else batch.categories)[:, 0]


def assert_read_as(schema, cells, expected, holders=HOLDERS):
    """Alone, and in small and large batches of every container."""
    alone = [read_one_column(schema, [cell])[0] for cell in cells]
    np.testing.assert_allclose(alone, expected, rtol=1e-12)
    for holder in holders:
        for times in (1, 200):
            together = read_one_column(schema, HOLDERS[holder](cells * times))
            np.testing.assert_allclose(together, alone * times, rtol=1e-15, err_msg=holder)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5", " 2 ", "NA", "-", "1e3", "#NAME?"], [1.5, 2, NAN, NAN, 1000, NAN]),
        (["1,234", "0,5", "1.234"], [1.234, 0.5, 1234]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "1.5", "1\u00a0234", "12,34,567"], [1234, 1.5, 1234, 1234567]),
        (["−3", "(4)", "4-", "１２.５", "٣٫٥"], [-3, -4, -4, 12.5, 3.5]),
        (
            ["$56.7M", "$1.1k", "USD 12.50", "-$3", "($4)", "2 bn $"],
            [56.7e6, 1100, 12.5, -3, -4, 2e9],
        ),
        (["R$ 12,50", "R$ 1.200", "3 BRL"], [12.5, 1200, 3]),
        (["7%", "12.5 %", "0.5"], [0.07, 0.125, 0.5]),
        (["12 months", "1 month", "6 Months", "2 years"], [12, 1, 6, 24]),
        (["5 kg", "7kg", "500 g", "2"], [5, 7, 0.5, 2]),
        (["5 m", "7 m", "2 km"], [5, 7, 2000]),
        (["5k", "2m", "3m", "900"], [5e3, 2e6, 3e6, 900]),
        (["46,-", "12,50"], [46, 12.5]),
        (["1st class", "2nd class"], [1, 2]),
        (["3 rooms", "1 room"], [3, 1]),
        (["85 m²", "60 m2"], [85, 60]),
        (["5'6\"", "6'0\"", "5 ft 3 in"], [5.5, 6, 5.25]),
        (["10+ years", "< 1 year", "3 years"], [10, 1, 3]),
        (["77,770+", "<5", *map(str, range(10))], [77770, 5, *range(10)]),
        (["17:16:56", "09:00:00.5", "100:00:00"], [62216, 32400.5, 360000]),
        (["38:53", "05:10"], [2333, 310]),
        (["58:10", "1:02:10"], [3490, 3730]),
        (["17:16", "9:30"], [62160, 34200]),
        (["12:30 AM", "12:30 pm", "5 PM"], [1800, 45000, 61200]),
        (["1 days 02:00:00", "2 days, 0:00:01", "-1 days +23:00:00"], [93600, 172801, -3600]),
        (["1h 30m", "2h", "PT45M", "P1DT2H"], [1.5, 2, 0.75, 26]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    schema = Schema.infer({"x": cells})
    assert schema.kinds == {"x": "number"}
    assert_read_as(schema, cells, numbers)


@given(
    st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "{} €", "EUR {}", "{} kg", " {} "]),
)
def test_a_formatted_number_is_read_back_exactly(numbers, marks, form):
    cells = [form.format(f"{n:,.2f}".translate(str.maketrans(",.", marks))) for n in numbers]
    read = read_one_column(Schema.infer({"x": cells}, "number"), cells)
    assert read.tolist() == list(map(float, numbers))


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_long_column_of_distinct_cells_is_read_as_a_short_one(holder):
    cells = [f"${n:,}.50" if n % 50 else "NA" for n in range(3000)]
    read = read_one_column(Schema.infer({"x": cells}), HOLDERS[holder](cells))
    np.testing.assert_array_equal(read, [n + 0.5 if n % 50 else NAN for n in range(3000)])


def test_durations_of_every_type_are_seconds():
    cells = [timedelta(minutes=90), timedelta(days=2, seconds=1.5), -timedelta(seconds=5), None]
    seconds = [5400, 172801.5, -5, NAN]
    for holder in ("list", "pandas", "Polars"):
        schema = Schema.infer({"x": HOLDERS[holder](cells)})
        assert_read_as(schema, cells, seconds, ["list", "pandas", "Polars"])
    assert_read_as(schema, [time(1, 30), None], [5400, NAN], ["list", "pandas", "Polars"])
    assert schema.read(pd.DataFrame({"x": cells})).numbers[0, 0] == 5400
    assert_read_as(schema, [np.timedelta64(90, "m")], [5400], ["list", "NumPy"])


def test_the_decimal_mark_of_training_holds_in_any_batch():
    point, comma = (Schema.infer({"x": [cell, "3"]}) for cell in ("1.5", "1,5"))
    assert_read_as(point, ["1,234", "0,5", "1.234"], [1234, 0.5, 1.234])
    assert_read_as(comma, ["1,234", "0.5", "1.234"], [1.234, 0.5, 1234])
    assert_read_as(comma, [1.234, "1,5", Decimal("2.345"), True], [1.234, 1.5, 2.345, 1], ["list"])


@pytest.mark.parametrize("units", [("$", "€"), ("kg", "km"), ("apples", "pears")])
def test_units_that_cannot_be_compared_get_a_message(units):
    cells = [f"{n} {units[n % 2]}" for n in range(60)] * 3
    schema = Schema.infer({"x": cells, "y": [0.5, 1] * 90})
    assert schema.kinds["x"] == "category"
    assert "units cannot be compared" in schema.notes[0]
    with pytest.raises(InputError, match=r"X\[1\], column 'x'.*cannot be compared"):
        Schema.infer({"x": cells[::2]}).read({"x": cells})


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n}{letter}" for n in range(30) for letter in "ABC"],
        ["18-24", "25-34", "35-44"],
        ["2019_01", "2019_02", "2020_01"],
        ["1.2.3", "1.10.0", "2.0.1"],
        ["16:9", "4:3"],
        ["(0, 10]", "(10, 20]"],
        ["[0, 10]", "[11, 20]"],
        ["192.168.100.101", "192.168.100.102"],
        ["2", "3", "4", "5more"],
        ["2019-20", "2020-21"],
    ],
)
def test_codes_with_digits_are_no_numbers(cells):
    assert Schema.infer({"x": cells * 10, "y": [0.5, 1] * 5 * len(cells)}).kinds["x"] == "category"


FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%f%z",
    "%Y%m%dT%H%M%S",
    "%Y%m%d%H%M%S",
    "%a %b %d %H:%M:%S %z %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%d/%b/%Y:%H:%M:%S %z",
    "%A, %B %d, %Y at %I:%M:%S %p",
    "%d.%m.%Y, %H:%M:%S",
    "%d/%m/%y %H:%M:%S",
    "%Y年%m月%d日 %H:%M:%S",
]


@given(st.datetimes(datetime(1970, 1, 2), datetime(2060, 1, 1)), st.sampled_from(FORMATS))
def test_a_formatted_time_is_read_back(moment, form):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    local = moment.astimezone(timezone(-timedelta(hours=3.5))) if "%z" in form else moment
    cells = [local.strftime(form)]
    days = read_one_column(Schema.infer({"x": cells}, "date-dmy"), cells)
    assert days[0] * 86400 == pytest.approx(moment.timestamp(), abs=1e-3, rel=0)


@pytest.mark.parametrize(
    "cell",
    [
        *("20240101", 20240101, 45292, 1704067200, "1704067200000", "1st Jan 2024", "Jan 2024"),
        2024,
        *("Sun Dec 31 16:00:00 PST 2023", date(2024, 1, 1), datetime(2024, 1, 1)),
        datetime(2024, 1, 1, 5, 30, tzinfo=timezone(timedelta(hours=5.5))),
    ],
    ids=str,
)
def test_a_date_is_the_same_in_any_type_and_batch(cell):
    assert_read_as(Schema.infer({"x": ["2020-05-06"]}, "date"), [cell], [19723])


@pytest.mark.parametrize("cell", [20241399, "20241399", "2024-02-30", "soon"])
def test_an_impossible_date_is_named(cell):
    with pytest.raises(InputError, match=r"X\[1\].*not a date"):
        Schema.infer({"x": ["2020-05-06"]}, "date").read({"x": [None, cell]})


def test_other_cells_never_overrule_the_order_of_day_and_month():
    schema = Schema.infer({"x": ["01/02/2024"]}, "date-dmy")
    with pytest.raises(InputError, match=r"X\[1\].*'12/31/2024'.*date-dmy"):
        schema.read({"x": ["01/02/2024", "12/31/2024"]})
    with pytest.raises(InputError, match=r"X\[0\].*day or the month first"):
        Schema.infer({"x": ["2024-02-01"]}, "date").read({"x": ["01/02/2024", "12/31/2024"]})


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ([False, True], [0, 1]),
        ([False, True], ["0.0", "TRUE"]),
        (["no", "yes"], [False, True]),
        (["0", "1"], [False, True]),
        (["02134", "10001"], [2134, 10001]),
        (["0.10", "0.30"], list(np.float32([0.1, 0.3]))),
        (np.float32([0.1, 0.3]), [0.1, 0.3]),
        (np.float32([0.1, 0.3]), ["0.10000000149011612", "0,3"]),
        ([2**60, 2**60 + 1], [2**60, 2**60 + 1]),
        (["2024-01-01", "2024-01-02"], [datetime(2024, 1, 1), datetime(2024, 1, 2)]),
        (["in_stock", "sold"], ["In stock", " sold."]),
    ],
)
def test_a_category_is_the_same_in_any_type(trained, given):
    assert_read_as(Schema.infer({"x": trained}, "category"), given, [0, 1])


def test_values_that_training_told_apart_stay_apart():
    schema = Schema.infer({"x": ["007", "07", "1.1", "1.10", "A", "a"]}, "category")
    assert_read_as(schema, ["07", "7", "1.10", "a", "", "new"], [1, -2, 3, 5, -1, -2])


def test_booleans_are_ones_and_zeros_in_a_column_of_numbers():
    assert_read_as(Schema.infer({"x": [0, 1]}), ["true", "FALSE"], [1, 0])


@pytest.mark.parametrize(
    "form",
    [
        "[{}, {}, {}, {}]",
        "[{} {}\n {} {}]",
        "{{{},{},{},{}}}",
        "{};{};{};{}",
        "array([{},{},{},{}])",
    ],
)
def test_a_vector_may_be_written_in_a_cell(form):
    matrix = np.random.default_rng(0).normal(size=(20, 4))
    X = {"x": [form.format(*row) for row in matrix] + [""]}
    assert Schema.infer(X).read(X).vectors["x"].tolist() == [*matrix.tolist(), [0] * 4]


def test_a_vector_that_was_cut_short_is_refused():
    with pytest.raises(InputError, match="cut short"):
        Schema.infer({"x": [f"[0.{n} 0.2 ... 0.4]" for n in range(20)]})


def test_no_first_cell_decides_what_a_list_is():
    schema = Schema.infer(["good film", "bad film"])
    assert schema.read([404, "good"]).texts["text"] == ["404", "good"]
    assert schema.read([404]).texts["text"] == ["404"]
    assert schema.read(pd.Series([pd.NA, "good"], dtype="string")).texts["text"] == ["", "good"]
    assert schema.read(np.array([NAN, b"good"], object)).texts["text"] == ["", "good"]


def test_padding_is_no_part_of_a_text():
    schema = Schema.infer(["good film", "bad film"])
    assert schema.read([" good film\n", "N/A"]).texts["text"] == ["good film", ""]


def test_bytes_that_are_not_utf8_are_refused():
    schema = Schema.infer(["good film", "bad film"])
    for read in (schema.read, lambda X: Schema.infer(X).read(X)):
        with pytest.raises(InputError, match=r"X\[1\].*caf.*not UTF-8"):
            read([b"tea", b"caf\xe9"])


def test_every_row_with_names_is_read_by_them():
    schema = Schema.infer({"a": [1.5, 2], "b": [3.5, 4]})
    frame = pd.DataFrame({"b": [3.0, 4.0], "a": [1.0, 2.0]}, index=["p", "q"])
    for X in (
        frame.to_dict(),
        frame.to_dict("series"),
        frame.to_records(),
        frame.itertuples(),
        [row for _, row in frame.iterrows()],
        [make_dataclass("Row", "ba")(*row) for row in frame.to_numpy()],
        {"a": {0: 1, 1: 2}, "b": {1: 4, 0: 3}},
    ):
        assert schema.read(X).numbers.tolist() == [[1, 3], [2, 4]]
    for row in (frame.iloc[0], namedtuple("Row", "b a")(3, 1)):
        assert schema.read(row).numbers.tolist() == [[1, 3]]


def test_nested_values_are_columns():
    rows = [{"user": {"age": 40, "home": {"town": "Oslo"}}}, {"user": None}]
    rows.append({"user": {"age": 7, "home": {"town": "Bern"}}})
    for X in (rows, pl.DataFrame(rows), pd.DataFrame(rows), pd.json_normalize(rows)):
        schema = Schema.infer(X)
        assert schema.kinds == {"user.age": "number", "user.home.town": "category"}
        np.testing.assert_array_equal(schema.read(rows).numbers[:, 0], [40, NAN, 7])
    assert [schema.read(row).categories[0, 0] for row in rows] == [1, -1, 0]


def test_optional_columns_may_be_absent_or_unreadable():
    X = {"n": [1.5, 2], "body": ["my parcel is late", "you charged me twice"], "c": ["x", ""]}
    schema = replace(Schema.infer(X | {"v": [[1.0, 2], [3.0, 4]]}), optional=("n", "c", "v"))
    for rows in (["help"], [{"Body": "help"}], [{"body": "help", "n": "tall", "v": "?!"}]):
        batch = schema.read(rows)
        assert (batch.texts, batch.categories.tolist()) == ({"body": ["help"]}, [[-1]])
        assert np.isnan(batch.numbers).all() and not batch.vectors["v"].any()
        assert schema.extended(rows)[0] == schema
    numbers = schema.read({"body": ["a"] * 3, "n": ["tall", 2, np.inf]}).numbers
    np.testing.assert_array_equal(numbers[:, 0], [NAN, 2, NAN])
    with pytest.raises(InputError, match="no column 'body'"):
        schema.read([{"n": 1}])


def test_empty_and_constant_columns_are_revived_by_new_values():
    old = {
        "e": [None] * 12,
        "x": np.arange(12) / 2,
        "n": [2.5] * 12,
        "c": ["a"] * 12,
        "k": [1] * 12,
    }
    new = {"e": ["u", "v"], "x": [1, 2], "n": ["3", "4"], "c": ["b", "a"], "k": [1, 1]}
    schema = Schema.infer(old)
    grown, batch = schema.revived(new, schema.read(old))
    assert grown.values(batch, 1) == {"e": None, "x": 0.5, "n": 2.5, "c": "a"}
    assert grown.values(grown.read(new), 0) == {"e": "u", "x": 1, "n": 3, "c": "b"}
    assert grown.notes == ["Left out 'k': the same in every row."]


def test_a_group_is_the_same_in_any_type():
    assert group_codes([7, "7", 7.0, "Ann", " ann", None, NAN], 7).tolist() == [0, 0, 0, 1, 1, 2, 3]


READ_THEN_FORK = """
import os, signal, sys
from nearbayes.auto.rows.reading import Options, read_training
from nearbayes.features.columns import Schema

n = 3000
X = {"price": [f"${i % 997},50" for i in range(n)], "n": ["NA", "1.5", "2"] * (n // 3),
     "day": ["31/12/2024", ""] * (n // 2), "town": ["a", None, "b"] * (n // 3)}
y = ["p", "q"] * (n // 2)
def read(X, y):
    read_training(Options(kinds={"day": "date"}), X, y)
read(X, y)
read_training(Options(), ["good film", "bad film"], y[:2])
assert not {"polars", "pandas"} & sys.modules.keys()

import pandas as pd, polars as pl
frames = (X, y), (pd.DataFrame(X), pd.Series(y)), (pl.DataFrame(X), pl.Series([None, *y[1:]]))
frames[2][0].group_by("town").len()
for child in (False, True):
    if child and os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    signal.alarm(60)
    for frame in frames:
        read(*frame)
os._exit(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_reading_imports_no_frame_library_and_works_after_a_fork():
    subprocess.run([sys.executable, "-c", READ_THEN_FORK], check=True)
