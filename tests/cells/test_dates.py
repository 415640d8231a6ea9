"""Dates are read in any format and type."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from cells.reading import assert_read_as, read_one_column
from hypothesis import given
from hypothesis import strategies as st

from nearbayes import InputError
from nearbayes.features.columns import Schema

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
