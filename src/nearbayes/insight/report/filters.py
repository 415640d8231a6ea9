"""How the page writes figures, and text that came from the user."""

import re
from typing import Any

from markupsafe import Markup

from nearbayes.cells.spellings import clipped, visible

NONE = "–"
_WRAP_POINTS = re.compile(r"(?<=[_/])")  # where a long name may wrap
_QUOTED = re.compile(r"""((?<!\w)'[^']*'|"[^"]*")""")


def printable(value: Any) -> Any:
    """Applied to all that the template prints, before Jinja escapes it."""
    return value if isinstance(value, Markup) else visible(str(value), keep="\t\n\r")


def name(value: Any, limit: int = 80) -> Markup:
    """A label, a column or a cell, whose direction of writing leaves its neighbours alone."""
    pieces = _WRAP_POINTS.split(printable(clipped(str(value), limit)))
    return Markup("<bdi>{}</bdi>").format(Markup("<wbr>").join(pieces))


def sentence(text: str) -> Markup:
    """Our sentence, in which the user's names stand in quotes."""
    pieces = enumerate(_QUOTED.split(printable(text)))
    return Markup().join(name(piece, len(piece)) if index % 2 else piece for index, piece in pieces)


def percent(share: float | None) -> str:
    if share is None:
        return NONE
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def decimal(value: float | None) -> str:
    return NONE if value is None else f"{value:.3f}"


def rounded(value: float | None) -> str:
    """
    >>> rounded(123456.0), rounded(0.01234)
    ('120,000', '0.012')
    """
    return NONE if value is None else f"{float(f'{value:.2g}'):,.10g}"


def size(count: int | None) -> str:
    if count is None:
        return NONE
    scale, unit = (1e9, "GB") if count >= 1e9 else (1e6, "MB") if count >= 1e6 else (1e3, "kB")
    return f"{rounded(count / scale)} {unit}"


def setting(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def commas(count: int) -> str:
    return f"{count:,}"


FILTERS = name, sentence, percent, decimal, rounded, size, setting, cell, commas
