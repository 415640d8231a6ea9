"""An append-only file of JSON lines, which makes a change durable in one small write."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from nearbayes.errors import InputError

Entry = dict[str, Any]


def beside(path: Path, suffix: str) -> Path:
    """A hidden file that belongs to this one."""
    target = path.resolve()
    return target.with_name(f".{os.fsencode(target.name)[:200].decode(errors='ignore')}.{suffix}")


def read_entries(content: bytes) -> list[Entry]:
    entries = []
    for line in content.splitlines():
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries


class Journal:
    """Only its owner can read it. The caller keeps other writers out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        flags = getattr(os, "O_NOFOLLOW", 0)
        self._file = open(  # noqa: SIM115 - see `close`
            path, "a+b", buffering=0, opener=lambda name, mode: os.open(name, mode | flags, 0o600)
        )
        self._file.seek(0)
        content = self._file.read()
        self._size = content.rfind(b"\n") + 1  # a kill may have cut the last line short
        self.entries = read_entries(content[: self._size])

    def append(self, entry: Entry) -> None:
        """When this returns, the entry is on disk. If it fails, the entry is not in the file."""
        line = json.dumps(entry).encode() + b"\n"
        try:
            self._file.truncate(self._size)
            rest = memoryview(line)
            while rest:
                rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self._size)
            raise InputError(
                f"Not saved: cannot write to {self.path.parent} ({error.strerror}). Make room "
                "there, and try again."
            ) from error
        self._size += len(line)
        self.entries.append(entry)

    def clear(self) -> None:
        self._file.truncate(0)
        self._size, self.entries = 0, []

    def close(self) -> None:
        self._file.close()
        if not self._size:
            self.path.unlink(missing_ok=True)
