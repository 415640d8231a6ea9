"""Every format but CSV and workbooks, as sheets of a bounded size where that can be."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.streams import BLOCK_BYTES, open_bytes, read_blocks
from nearbayes.io.table import Chunk

Content = Path | bytes  # bytes where there is no file to seek in


def read_lines(blocks: Iterable[str], column: str) -> Iterator[Chunk]:
    for block in blocks:
        yield Chunk(pl.DataFrame({column: block.split("\n")[:-1]}), named=False)


def read_json_lines(blocks: Iterable[str], name: str, dialect: Dialect) -> Iterator[Chunk]:
    lines = 0
    seen: dict[str, None] = {}
    for block in blocks:
        if block.strip():
            try:
                frame = _flat(pl.read_ndjson(block.encode(), infer_schema_length=None))
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
                frame = _from_objects(_parse_lines(block, name, lines))
            seen |= dict.fromkeys(frame.columns)  # an object may leave out what it lacks
            absent = [key for key in seen if key not in frame.columns]
            empty = [pl.Series(key, [None] * frame.height) for key in absent]
            yield Chunk(frame.hstack(empty), dialect.decimal or ".")
        lines += block.count("\n")


def read_json(text: str, name: str, dialect: Dialect) -> Iterator[Chunk]:
    try:
        objects = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}). Mend it there.") from error
    if not isinstance(objects, list) or not all(isinstance(row, dict) for row in objects):
        raise InputError(f"{name} is not a list of JSON objects. Give one object for each row.")
    yield Chunk(_from_objects(objects), dialect.decimal or ".")


def _parse_lines(block: str, name: str, before: int) -> list[dict[str, Any]]:
    objects = []
    for number, line in enumerate(block.split("\n"), before + 1):
        try:
            if line.strip():
                objects.append({**json.loads(line)})
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{name}, line {number} is not a JSON object: {line[:60]!r}. "
                "Give one whole object on each line."
            ) from error
    return objects


def _from_objects(objects: list[dict[str, Any]]) -> pl.DataFrame:
    return _flat(pl.DataFrame(objects, infer_schema_length=None, strict=False))


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested objects become columns such as user.age."""
    while nested := [column.name for column in frame if column.dtype == pl.Struct]:
        frame = frame.unnest(pl.selectors.by_name(nested), separator=".")
    return frame


def read_parquet(content: Content, whole: bool) -> Iterator[Chunk]:
    scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
    if whole:
        yield Chunk(_flat(scan.collect()))
        return
    head = scan.head(100).collect()
    rows = max(int(4 * BLOCK_BYTES * head.height / (head.estimated_size() + 1)), 1)
    for frame in scan.collect_batches(chunk_size=min(rows, 100_000)) if head.height else [head]:
        yield Chunk(_flat(frame))


def read_npy(content: Content, name: str, whole: bool) -> Iterator[Chunk]:
    try:
        if isinstance(content, bytes):
            matrix = np.load(io.BytesIO(content))
        else:
            matrix = np.load(content, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is cut short or holds objects. Save numbers again.") from error
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
        raise InputError(
            f"{name} holds {matrix.dtype} of shape {matrix.shape}. Give numbers, rows by columns."
        )
    dtype = np.float32 if matrix.itemsize <= 2 or matrix.dtype == np.float32 else np.float64
    step = len(matrix) if whole else max(4 * BLOCK_BYTES // matrix[0].nbytes, 1)
    for start in range(0, len(matrix), step):
        if isinstance(content, Path):  # pages count as ours for as long as one map lives
            matrix = np.load(content, mmap_mode="r")
        rows = np.ascontiguousarray(matrix[start : start + step], dtype)
        yield Chunk(pl.Series("vector", rows).to_frame(), named=False)


def read_folder(folder: Path, dialect: Dialect) -> Iterator[Chunk]:
    """A text for each file. Its label is the name of the top folder that holds it."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    paths = [path for path in paths if not any(map(_is_system_file, path.parts))]
    columns = dict.fromkeys(("file", dialect.only_text or "text", "label"), pl.String)
    rows, size = [], 0
    for path in paths:
        with open_bytes(str(folder / path)) as stream:
            text = "".join(read_blocks(stream, str(folder / path), dialect.encoding)).rstrip("\n")
        parts = [part.encode(errors="replace").decode() for part in path.parts]
        rows.append(("/".join(parts), text, parts[0] if len(parts) > 1 else None))
        size += len(text)
        if size > BLOCK_BYTES or path is paths[-1]:
            yield Chunk(pl.DataFrame(rows, columns, orient="row"), aside=("file",))
            rows, size = [], 0


def _is_system_file(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")
