"""Numbers, quantities and durations are read as people write them."""

from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from cells.reading import HOLDERS, NAN, assert_read_as, read_one_column
from hypothesis import given
from hypothesis import strategies as st

from nearbayes import InputError
from nearbayes.features.columns import Schema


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


def test_booleans_are_ones_and_zeros_in_a_column_of_numbers():
    assert_read_as(Schema.infer({"x": [0, 1]}), ["true", "FALSE"], [1, 0])
