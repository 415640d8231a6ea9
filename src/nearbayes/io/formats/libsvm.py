"""LIBSVM and SVMlight files: a label, then index:value for each feature that is not zero.

scikit-learn's loader needs a label on every line, names no faulty line, and is slow to import.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nearbayes.errors import InputError
from nearbayes.io.dialect import TrainingFile
from nearbayes.io.formats.texts import label_column, lines_of
from nearbayes.io.limits import MAX_SPARSE_FEATURES
from nearbayes.io.table import Chunk

MAX_TABLE_WIDTH = 255  # a sparse file with more features is one vector, not separate columns
_LABEL = r"[^\s:]+(?:\s+|$)"
_PAIR = r"[0-9]{1,18}:(?:[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan))"
_QUERY = r"(?:qid:[0-9]+(?:\s+|$))?"
_FIRST_LINE = re.compile(rf"(?:[-+.,\d]+(?:\s+|$))?{_QUERY}(?:{_PAIR}(?:\s+|$))*+")


@dataclass(frozen=True)
class _Entries:
    """The labels of a block's rows, and the row, index and value of each of its features."""

    labels: pl.Series
    rows: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def is_libsvm(start: str, training: TrainingFile) -> bool:
    """Lone pairs such as 12:30 could be anything, so only a model of many features takes them."""
    lines = [line.partition("#")[0].strip() for line in start.split("\n", 20)[:20]]
    min_words = 1 if training.vector_width or len(training.columns) > 1 else 2
    has_pairs = any(":" in line and len(line.split()) >= min_words for line in lines)
    return has_pairs and all(map(_FIRST_LINE.fullmatch, lines))


def read_libsvm(blocks: Iterable[str], name: str, training: TrainingFile) -> Iterator[Chunk]:
    """The rows, with as many features as the model has, or else as the whole file has."""
    parsed: Iterable[_Entries] = _parse(blocks, name)
    first, width = training.first_index, training.vector_width or len(training.columns)
    names, sparse = list(training.columns), True
    if first is None or not width:
        parsed = list(parsed)
        indices = np.concatenate([entries.indices for entries in parsed])
        first = int(indices.min(initial=1))
        if not width:
            width = int(indices.max(initial=1)) + 1 - first
            sparse = len(indices) < 0.5 * width * sum(len(entries.labels) for entries in parsed)
            names = [f"feature_{index + first}" for index in range(min(width, MAX_TABLE_WIDTH))]
    if width > MAX_SPARSE_FEATURES:
        raise InputError(
            f"{name} has a feature {width:,}; the limit is {MAX_SPARSE_FEATURES:,}. "
            "Number the features from 1, or hash them."
        )
    note = f"Left out features of {name} outside {first} to {width + first - 1}, the model's range."
    for entries in parsed:
        columns, labels = entries.indices - first, entries.labels.to_frame()
        known = (columns >= 0) & (columns < width)
        shape = len(labels), width
        matrix = sparse_matrix(entries.values[known], entries.rows[known], columns[known], shape)
        common: dict[str, Any] = {"label": "label", "first_index": first}
        common["notes"] = () if known.all() else (note,)
        if training.vector_width or len(names) < width:
            yield Chunk(labels, vectors=matrix if sparse else matrix.toarray(), **common)
            continue
        step = max(4_000_000 // width, 1)
        for start in range(0, len(labels), step):
            frame = pl.DataFrame(matrix[start : start + step].toarray(), names, orient="row")
            yield Chunk(frame.hstack(labels[start : start + step]), **common)


def sparse_matrix(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)


def _parse(blocks: Iterable[str], name: str) -> Iterator[_Entries]:
    lines_before, labelled = 0, False
    for written in map(lines_of, blocks):
        lines = written.str.replace(r"\s*#.*", "")
        valid = lines.str.contains(rf"^(?:{_LABEL})?{_QUERY}(?:{_PAIR}(?:\s+|$))*$")
        for line in (~valid).arg_true().head(1):
            raise InputError(
                f"{name}, line {lines_before + line + 1} is not a label and index:value pairs: "
                f"{written[line][:60]!r}. Mend or remove it."
            )
        lines_before += len(lines)
        labels = lines.str.extract(r"^([^\s:]+)(?:\s|$)")
        labelled = labelled or labels.count() > 0
        # Without labels, an empty line is a row whose features are all zero.
        is_row = lines != "" if labelled else ~written.str.starts_with("#")
        pairs = lines.filter(is_row).str.extract_all(r"[0-9]+:\S+")
        rows = np.repeat(np.arange(len(pairs)), pairs.list.len().to_numpy())
        indices, values = pairs.explode().drop_nulls().str.split_exact(":", 1).struct.unnest()
        labels = labels.filter(is_row).str.strip_prefix("+").str.split(",")
        numbers = indices.cast(pl.Int64).to_numpy(), values.cast(pl.Float64).to_numpy()
        yield _Entries(label_column(labels), rows, *numbers)
