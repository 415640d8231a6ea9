"""What the user, or a model, knows about a file before it is read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

# Given cells such as '=x, a mask of those whose apostrophe is part of the value.
OwnApostrophes = Callable[[list[str]], Iterable[bool]]


@dataclass(frozen=True)
class TrainingFile:
    """How a model's training file was read. This settles only what a new file leaves open."""

    columns: tuple[str, ...] = ()  # all but the label, in order
    vector_width: int = 0  # if the model reads one vector and nothing else
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    first_index: int | None = None  # of a LIBSVM file's features: 0 or 1
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)  # by column
    own_apostrophes: OwnApostrophes | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Dialect:
    """How to read a file. An option that is None is decided from the file."""

    encoding: str | None = None  # UTF-8
    header: bool | None = True
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    lines: bool = False  # one text on each line
    expected: tuple[str, ...] = ()  # names that mark the header among the rows above the data
    only_text: str | None = None  # the column that a file of plain lines would stand for
    header_confirmed: bool = False  # by the user, so it stands even if it looks like data
    training: TrainingFile = TrainingFile()
    keeps_written: bool = False  # whether a whole table also gets its cells as they were written
