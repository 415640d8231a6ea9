"""A path or stdin as bytes, and bytes as blocks of whole lines."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nearbayes.errors import InputError
from nearbayes.io.limits import MAX_COMPRESSION_RATIO, MAX_ROW_BYTES

BLOCK_BYTES = 4 * 2**20  # bytes; a streamed batch and all that is made from it stay small
STDIN = "-"


def display_name(path: str) -> str:
    return "stdin" if path == STDIN else path


@contextmanager
def open_bytes(path: str) -> Iterator[Any]:
    """The unpacked bytes, with `peek`. Faults of the disk or the packing become messages."""
    name = display_name(path)
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == STDIN else Path(path).open("rb")  # noqa: SIM115
            if path != STDIN:
                stack.enter_context(stream)
            if not hasattr(stream, "peek"):
                stream = io.BufferedReader(stream)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(
            f"Cannot read {name}: {error.strerror or error}. Check the path."
        ) from error


def read_blocks(stream: Any, name: str, encoding: str | None) -> Iterator[str]:
    """Blocks of text that each end a line. Every kind of line end becomes a line feed."""
    try:
        "".encode(encoding or "utf-8")
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    except LookupError as error:
        raise InputError(f"{encoding!r} is no encoding. Try cp1252, latin-1 or utf-16.") from error
    decoder = io.IncrementalNewlineDecoder(decoder, translate=True)  # type: ignore[assignment]
    lines, rest, start = 0, "", True
    while True:
        data = stream.read(BLOCK_BYTES)
        _check_ratio(stream, name)
        last = len(data) < BLOCK_BYTES
        try:
            text = rest + decoder.decode(data, last)
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            raise _not_text(name, lines + before.count(b"\n") + 1, encoding) from error
        if start:
            text, start = text.removeprefix("\ufeff"), False
            if text.count("\0", 0, 200) > min(len(text), 200) / 4:
                raise _not_text(name, 1, encoding)
        if last and text and not text.endswith("\n"):
            text += "\n"
        end = text.rfind("\n") + 1
        text, rest = text[:end], text[end:]
        lines += text.count("\n")
        if len(rest) > MAX_ROW_BYTES:
            raise too_long(f"{name}, line {lines + 1}")
        if text:
            yield text
        if last:
            return


def too_long(location: str) -> InputError:
    return InputError(
        f"{location} runs past the limit of {MAX_ROW_BYTES // 2**20} MB for one row. "
        "Look for a quote that is never closed, or shorten the text."
    )


def _not_text(name: str, line: int, encoding: str | None) -> InputError:
    return InputError(
        f"{name}, line {line} is not {encoding or 'UTF-8'} text. Name the file's encoding, as in "
        "--encoding cp1252 (Windows and Excel), --encoding latin-1 or --encoding utf-16."
    )


def _check_ratio(stream: Any, name: str) -> None:
    packed: Any = stream.fileobj if isinstance(stream, gzip.GzipFile) else None
    if (
        packed
        and packed.seekable()
        and stream.tell() > MAX_COMPRESSION_RATIO * packed.tell() + 2**24
    ):
        raise InputError(
            f"{name} unpacks to over {MAX_COMPRESSION_RATIO} times its size, which real data does "
            "not. If it is sound, unpack it first."
        )
