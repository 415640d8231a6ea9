"""Parquet and NumPy files."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from nearbayes.errors import InputError
from nearbayes.io.streams import BLOCK_BYTES
from nearbayes.io.table import Chunk

Content = Path | bytes  # bytes where there is no file to seek in


def unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with each nested object as columns such as user.age."""
    while nested := [column.name for column in frame if column.dtype == pl.Struct]:
        frame = frame.unnest(pl.selectors.by_name(nested), separator=".")
    return frame


def read_parquet(content: Content, whole: bool) -> Iterator[Chunk]:
    # Without this switch Polars panics on a time zone such as +05:30, which Parquet allows.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
    frame = scan.collect() if whole else scan.head(100).collect()
    frames: Iterable[pl.DataFrame] = [frame]
    if frame.height and not whole:
        rows = int(4 * BLOCK_BYTES * frame.height / (frame.estimated_size() + 1))
        frames = scan.collect_batches(chunk_size=min(max(rows, 1), 100_000))
    in_utc = pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
    for frame in map(unnested, frames):
        pandas_index = tuple(name for name in frame.columns if name.startswith("__index_level_"))
        yield Chunk(frame.with_columns(in_utc), aside=pandas_index)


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
        if isinstance(content, Path):  # map it afresh, so that the pages read so far are freed
            matrix = np.load(content, mmap_mode="r")
        rows = np.ascontiguousarray(matrix[start : start + step], dtype)
        yield Chunk(pl.Series("vector", rows).to_frame(), named=False)
