"""Signals and file descriptors, which only the owner of a whole process may change."""

import os
import signal
import sys
import threading

from nearbayes.storage.atomic import remove_temporary_files


def clean_up_on_signals() -> None:
    """On SIGTERM or SIGHUP, remove drafts and lock files and exit at once.

    A thread does it, since a Python handler would wait for a kernel or a read from a pipe to end.
    """
    endings = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL  # nohup ignores SIGHUP
    ]
    received, sent = os.pipe()

    def watch() -> None:
        while (number := os.read(received, 1)[0]) not in endings:
            pass
        remove_temporary_files()
        os._exit(128 + number)

    os.set_blocking(sent, False)
    signal.set_wakeup_fd(sent)
    threading.Thread(target=watch, daemon=True).start()
    for number in endings:
        signal.signal(number, lambda *_: None)


def silence_native_stderr() -> None:
    """Rust prints a panic before Python can catch it, so keep only Python's own stderr open."""
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
