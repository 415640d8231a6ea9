"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234, with currency or per cent."""

from typing import cast

import polars as pl

from nearbayes.io.spelling import NO_NUMBER

_POWER = r"([eE][+-]?\d+)?$"
_WITH_POINT = rf"^[+-]?([1-9]\d{{0,2}}([, ']\d{{3}})+|\d\d?(,\d\d)+,\d{{3}}|\d*)(\.\d*)?{_POWER}"
_WITH_COMMA = rf"^[+-]?([1-9]\d{{0,2}}([. ']\d{{3}})+|\d*)(,\d+)?{_POWER}"
_NO_LETTERS = r"^[^A-DF-Za-df-z]*[0-9０-９][^A-DF-Za-df-z]*$"  # but for the e of an exponent


def is_blank(cells: pl.Series) -> pl.Series:
    """Which cells say that there is no number or date."""
    return cells.str.strip_chars().str.to_lowercase().is_in(NO_NUMBER).fill_null(True)


def parse_numbers(cells: pl.Series, decimal: str | None) -> tuple[pl.Series, int | None]:
    """The cells' values (null where there is none), and the first cell that reads two ways.

    Only a cell such as 1,234 needs a decimal mark. The rest of its column settles it if it can,
    and otherwise `decimal`, the file's mark.
    """
    plain = cells.cast(pl.Float64, strict=False)
    if decimal == "." and plain.null_count() == cells.null_count():
        return plain, None
    plain = cells.str.strip_chars().cast(pl.Float64, strict=False).fill_nan(None)
    if decimal == "." and not cells.filter(plain.is_null()).str.contains(_NO_LETTERS).any():
        return plain, None
    point, comma = _both_readings(cells)
    with_point, with_comma = _count_proofs(point, comma)
    if bool(with_point) != bool(with_comma):
        decimal = "." if with_point else ","
    first, second = (comma, point) if decimal == "," else (point, comma)
    unsettled = (point != comma).arg_true().min() if decimal is None else None
    return first.fill_null(second).fill_null(plain), cast(int | None, unsettled)


def decimal_mark(frame: pl.DataFrame, separator: str) -> str | None:
    """The mark that a file's first rows show, or else the one its separator allows."""
    sample = frame.head(max(50_000 // max(frame.width, 1), 20))
    cells = pl.concat(sample.get_columns())
    cells = cells.filter((cells.str.len_bytes() < 40) & cells.str.contains("[.,]"))
    point, comma = _both_readings(cells)
    with_point, with_comma = _count_proofs(point, comma)
    if with_comma > max(with_point, 0 if separator == ";" else sample.height // 50):
        return ","
    if with_point or separator == ",":
        return "."
    return None if separator == ";" or (comma < point).any() else "."


def _both_readings(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    cell = pl.col("cell")
    tidy = (
        cell.str.normalize("NFKC")  # no-break spaces and full-width digits
        .str.replace_many(["’", "−", "–"], ["'", "-", "-"])
        .str.replace(r"\s*\p{Sc}\s*", "")
        .str.strip_chars()
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-$1$2")  # as accountants write negatives
    )
    bare = cell.str.strip_suffix("%").str.strip_chars_end()
    unit = pl.when(cell.str.ends_with("%")).then(100.0).otherwise(1.0)
    point = bare.str.replace_many([",", " ", "'"], [""])
    comma = bare.str.replace_many([".", " ", "'", ","], ["", "", "", "."])
    readings = (
        cells.to_frame("cell")
        .select(tidy)
        .select(
            (
                pl.when(bare.str.contains(form)).then(digits).cast(pl.Float64, strict=False) / unit
            ).alias(mark)
            for mark, form, digits in ((".", _WITH_POINT, point), (",", _WITH_COMMA, comma))
        )
    )
    return readings["."], readings[","]


def _count_proofs(point: pl.Series, comma: pl.Series) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and only with a decimal comma."""
    either = len(point) - point.fill_null(comma).null_count()
    return either - comma.count(), either - point.count()
