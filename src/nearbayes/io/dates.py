"""Dates and times as people write them, as days since 1970."""

import polars as pl

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(z|utc|gmt|[+-]\d\d:?(\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH},?[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = rf"(?i)^\s*(?:[a-z]{{3,9}}, )?(?<day>{_DAY})(?:(?:t|,? +)(?<clock>{_CLOCK}))?\s*$"
# Two-digit years come first, since %Y would read 24 as the year 24.
_NAMED = ("%d %b %y", "%d %B %Y", "%B %d %Y")
_ORDERS = {"dmy": ("%d %m %y", "%d %m %Y"), "mdy": ("%m %d %y", "%m %d %Y")}
_CLOCKS = ("%H:%M:%S%.f%#z", "%H:%M%#z", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
MICROSECONDS_A_DAY = 86_400e6


def look_like_dates(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_DATE)


def parse_dates(cells: pl.Series) -> dict[str, pl.Series]:
    """The days since 1970 in UTC, null where there is no date, read as "dmy" and as "mdy"."""
    parts = cells.str.extract_groups(_DATE).struct.unnest()
    day = parts["day"].str.replace_all(r"[-/., ]+", " ")
    clock = parts["clock"].str.to_uppercase().str.replace_all(r" |UTC|GMT|Z", "")
    clock = "1970-01-01 " + clock.str.replace(",", ".").fill_null("00:00")
    time = _first_fit(clock, [f"%Y-%m-%d {form}" for form in _CLOCKS])
    iso = _first_fit(day, ["%Y %m %d"]).set(~day.str.contains(r"^\d{4}").fill_null(False), None)
    known = iso.fill_null(_first_fit(day, list(_NAMED)))
    return {
        order: known.fill_null(_first_fit(day, list(forms))) + time
        for order, forms in _ORDERS.items()
    }


def _first_fit(cells: pl.Series, forms: list[str]) -> pl.Series:
    tries = [pl.first().str.to_datetime(form, strict=False).dt.epoch("us") for form in forms]
    return cells.to_frame().select(pl.coalesce(tries)).to_series() / MICROSECONDS_A_DAY
