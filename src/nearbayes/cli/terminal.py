"""Printing to the terminal. Text from the user's data is never read as markup or escapes."""

import json
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from nearbayes.cells.spellings import visible
from nearbayes.errors import DataWarning
from nearbayes.progress import listening

QUIET_SECONDS = 2  # work that ends sooner leaves no progress lines in a log


def say(message: str) -> None:
    """Print a message to stderr."""
    print(visible(message), file=sys.stderr, flush=True)


def say_notes(*notes: Iterable[str]) -> None:
    for note in dict.fromkeys(note for some in notes for note in some):
        say(f"Note: {note}")


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show each `DataWarning` once, as a note at the end. Other warnings are for programmers."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", DataWarning)
        yield
    say_notes(
        str(warning.message) for warning in caught if issubclass(warning.category, DataWarning)
    )


def discard_output() -> None:
    """Point a failed stdout at the null device, or the flush at exit would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def show(text: str = "", style: str = "", indent: int = 0) -> None:
    """Print a wrapped paragraph of results to stdout."""
    from rich.text import Text

    console = _console()
    for line in Text(visible(text)).wrap(console, console.width - indent):
        line.rstrip()
        console.print(Text(" " * indent + line.plain, style), soft_wrap=True)


def show_table(
    title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], caption: str = ""
) -> None:
    """A heading that starts with > has its column aligned to the right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        right = heading.startswith(">")
        side: Any = "right" if right else "left"
        table.add_column(heading.removeprefix(">"), justify=side, no_wrap=right, overflow="fold")
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    if not table.row_count:
        return
    if title:
        show(title, "bold")
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().split("\n")[:-1]), sep="\n")
    print(f"{caption}\n" if caption else "")


def _console() -> Any:
    from rich.console import Console

    return Console(highlight=False, width=None if sys.stdout.isatty() else 120)


@contextmanager
def progress(spinner: bool = True) -> Iterator[None]:
    """Show the steps that the library announces: on a spinner, or in a log once work is long."""
    if spinner and sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with (
            Console(stderr=True).status("Starting") as status,
            listening(lambda step: status.update(Text(visible(step)))),
        ):
            yield
        return
    said: set[str] = set()
    last = time.monotonic()

    def log(step: str) -> None:
        nonlocal last
        if step not in said and time.monotonic() - last > QUIET_SECONDS:
            said.add(step)
            last = time.monotonic()
            say(f"{step}...")

    with listening(log):
        yield
