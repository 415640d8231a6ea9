"""What the user, or a model, knows about a file before it is read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """None leaves the matter to the file."""

    encoding: str | None = None  # UTF-8
    header: bool | None = True
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    lines: bool = False  # one text on each line
    expected: tuple[str, ...] = ()  # names that mark the header among the rows above the data
    only_text: str | None = None  # the column that a file of plain lines would stand for
    header_confirmed: bool = False  # by the user, so it stands even if it looks like data
