"""Bytes as blocks of whole lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.io import streams
from nearbayes.io.limits import MAX_BLANK_LINES, MAX_ROW_BYTES

# By their first bytes, files that people take for data.
_NOT_READ = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}|.{4}ftyp(hei|avi)": (
        "an image. Images are not read: give their embeddings, as a .npy or Parquet file"
    ),
    rb"RIFF.{4}(WAVE|AVI )|ID3[\x02-\x04]|OggS\0|fLaC[\0\x80]|\0.{3}ftyp": (
        "sound or video, which is not read. Give transcripts or embeddings"
    ),
    rb"%PDF-\d|\{\\rtf1": "a formatted document, which is not read. Save it as plain text",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|PK\x03\x04|.{257}ustar[\0 ]": (
        "an archive. Unpack it first"
    ),
}
_CONTROL_CHARACTER = re.compile("[\x01-\x08\x0e-\x1a]")


def read_blocks(
    stream: Any, name: str, encoding: str | None, fallback: str | None = None
) -> Iterator[str]:
    """Blocks of text that each end a line. Every kind of line end becomes a line feed.

    Without an `encoding` the text is UTF-8, or else in the `fallback` encoding.
    """
    _refuse_binary(stream.peek(1024)[:1024], name, encoding or fallback)
    blank_lines, rest = 0, ""
    for lines_before, text in _decoded(stream, name, encoding, fallback):
        end = text.rfind("\n") + 1
        first_line = rest + (text[: text.index("\n")] if end else text)
        if len(first_line) > MAX_ROW_BYTES / 4 and len(first_line.encode()) > MAX_ROW_BYTES:
            raise too_long(f"{name}, line {lines_before + 1}")
        if not end:
            rest = first_line
            continue
        text, rest = rest + text[:end], text[end:]
        filled = len(text.rstrip()) if text[-99:].isspace() else len(text)
        blank_lines = text.count("\n", filled) + (0 if filled else blank_lines)
        if blank_lines > MAX_BLANK_LINES:
            raise InputError(
                f"{name} has over a million empty lines in a row, which real data does not. "
                "Check the export."
            )
        yield text


def _decoded(
    stream: Any, name: str, encoding: str | None, fallback: str | None
) -> Iterator[tuple[int, str]]:
    """Pieces of the text, each with the number of lines before it. The last piece ends a line."""
    decoder, newlines = _decoder(encoding), io.IncrementalNewlineDecoder(None, translate=True)
    lines, start, last, ending = 0, True, False, "\n"
    while not last:
        data = stream.read(streams.BLOCK_BYTES)
        last = len(data) < streams.BLOCK_BYTES
        if fallback and not encoding and (b"\0" in data[:200] or not data.isascii()):
            encoding = "UTF-8" if _is_utf8(data, last) else fallback
            decoder = _decoder(encoding)
        try:
            text = newlines.decode(decoder.decode(data, last), last)
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            raise _wrong_encoding(name, lines + before.count(b"\n") + 1, encoding) from error
        if start:
            text, start = text.removeprefix("\ufeff"), False
            if _is_utf16(text):
                raise _wrong_encoding(name, 1, encoding)
        ending = text[-1:] or ending
        yield lines, text + "\n" if last and ending != "\n" else text
        lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _decoder(encoding: str | None) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding or "utf-8")  # refuses codecs that are not for text, such as zip
        return codecs.getincrementaldecoder(encoding or "utf-8")()
    except LookupError as error:
        raise InputError(f"{encoding!r} is no encoding. Try cp1252, latin-1 or utf-16.") from error


def _is_utf8(data: bytes, last: bool) -> bool:
    try:
        return not _is_utf16(_decoder(None).decode(data, last))
    except UnicodeError:
        return False


def _is_utf16(text: str) -> bool:
    """Whether this was UTF-16, decoded as something else: about half of it is then NUL."""
    return text.count("\0", 0, 200) > min(len(text), 200) / 4


def _refuse_binary(start: bytes, name: str, encoding: str | None) -> None:
    """Name what a file is, since an encoding such as latin-1 would accept any bytes."""
    for magic, what in _NOT_READ.items():
        if re.match(magic, start, re.DOTALL):
            raise InputError(f"{name} is {what}.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return
    decoder = _decoder(encoding)
    decoder.errors = "replace"
    with suppress(UnicodeError):  # UTF-16 without its mark, which is reported when it is read
        if len(set(_CONTROL_CHARACTER.findall(decoder.decode(start)))) > 3:
            raise InputError(
                f"{name} is binary data, in no format that is read. Export it as CSV or Parquet."
            )


def too_long(location: str) -> InputError:
    return InputError(
        f"{location} runs past the limit of {MAX_ROW_BYTES // 2**20} MB for one row. "
        "Look for a quote that is never closed, or shorten the text."
    )


def _wrong_encoding(name: str, line: int, encoding: str | None) -> InputError:
    return InputError(
        f"{name}, line {line} is not {encoding or 'UTF-8'} text. Name the file's encoding, as in "
        "--encoding cp1252 (Windows and Excel), --encoding latin-1 or --encoding utf-16."
    )
