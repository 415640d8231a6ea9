"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nearbayes.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, sync, then rename: a kill or a full disk leaves the old file whole.

    A private file is readable by its owner only, from its first byte.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as stream:  # a rename would destroy a pipe or a device
                yield stream
            return
        target = Path(path).resolve()
        draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
        kept = target.stat().st_mode & 0o777 if target.exists() else 0o666
        mode = 0o600 if private else kept
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error
