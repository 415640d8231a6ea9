"""The command line: parse the arguments, call the library, print the result."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from nearbayes.cli.process import clean_up_on_signals, silence_native_stderr
from nearbayes.errors import InputError, MissingExtraError


def start() -> NoReturn:
    """The entry point of the process: `main`, with settings that only a whole process may make."""
    # Nearly all objects belong to modules and live to the end. Searching them for cycles, during
    # imports and at exit, would take a fifth of a short run.
    gc.set_threshold(200_000)
    if os.name == "posix":
        clean_up_on_signals()
    if sys.stderr and not sys.flags.dev_mode:
        silence_native_stderr()
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command. Bad input ends with one message and status 2."""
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
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # each Rust library has its own such class
            raise
        say(f"Error: the data cannot be read ({str(error)[:200]}). Export it again, as CSV.")
    sys.exit(2)
