"""The command line: parse, call the library, print."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

from nearbayes.errors import InputError, MissingExtraError


def start() -> NoReturn:
    """The process's entry. Nearly all of its objects are modules' and live to the end, so
    searching them for cycles, during imports and at exit, would take a fifth of a short run."""
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    from nearbayes.cli.commands import app
    from nearbayes.cli.terminal import discard_output, say

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a label must not stop a run in an ASCII locale
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="nearbayes")
    except (InputError, MissingExtraError) as error:
        say(f"Error: {error}")
    except MemoryError:
        say("Error: out of memory. Use fewer rows, or train with --model bayes, which streams.")
    except OSError as error:
        say(f"Error: {error}")
        discard_output()
    sys.exit(2)
