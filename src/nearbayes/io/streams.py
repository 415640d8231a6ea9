"""A path or stdin as unpacked bytes."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from nearbayes.errors import InputError
from nearbayes.io.limits import MAX_COMPRESSION_RATIO

BLOCK_BYTES = 4 * 2**20  # so that a streamed batch, and all that is made from it, stays small
STDIN = "-"

Origin = str | IO[bytes]  # a path, STDIN, or an open file to read from its start

_COMPRESSIONS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9]1AY&SY": ("bzip2", bz2.open),
    rb"\xfd7zXZ\0": ("xz", lzma.open),
}


def display_name(path: str) -> str:
    return "stdin" if path == STDIN else path


class _Metered(io.RawIOBase):
    """Counts the bytes that are read from a stream, and shows each new total to `check`."""

    def __init__(self, stream: Any, check: Callable[[int], None] | None = None) -> None:
        self.stream, self.check, self.total = stream, check, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.stream.readinto(buffer)
        self.total += count
        if self.check:
            self.check(self.total)
        return count


@contextmanager
def open_bytes(origin: Origin, name: str | None = None) -> Iterator[Any]:
    """The unpacked bytes, as a stream with `peek`. Only a plain file's stream is seekable.

    Faults of the disk or of the compression become an `InputError`.
    """
    name, compression = name or display_name(str(origin)), None
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if origin == STDIN else origin
            if isinstance(stream, str):
                stream = stack.enter_context(Path(stream).open("rb"))
            elif origin != STDIN:
                stream.seek(0)
            if not (isinstance(stream, io.BufferedReader) and stream.seekable()):
                stream = io.BufferedReader(_Metered(stream))  # a pipe's own peek may come short
            for magic, (kind, unpack) in _COMPRESSIONS.items():
                if not compression and re.match(magic, stream.peek(10)):
                    stream, compression = _unpacked(stream, unpack, name), kind
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if compression and not getattr(error, "errno", None):
            raise InputError(
                f"{name} is a damaged {compression} file ({error}). Copy it again."
            ) from error
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {cause}. Check the path.") from error


def _unpacked(stream: Any, unpack: Callable[[Any], Any], name: str) -> io.BufferedReader:
    packed = _Metered(stream)

    def check_ratio(total: int) -> None:
        if total > MAX_COMPRESSION_RATIO * packed.total + 2**24:
            raise InputError(
                f"{name} unpacks to over {MAX_COMPRESSION_RATIO} times its size, which real data "
                "does not. If it is sound, unpack it first."
            )

    return io.BufferedReader(_Metered(unpack(packed), check_ratio))
