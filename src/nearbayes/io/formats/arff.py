"""Weka's ARFF files, dense or sparse.

SciPy's reader lacks strings and sparse rows, and liac-arff lacks dates. Neither streams.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from nearbayes.cells.spellings import find_name
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.formats.libsvm import MAX_TABLE_WIDTH, sparse_matrix
from nearbayes.io.formats.texts import lines_of
from nearbayes.io.header import column_names
from nearbayes.io.table import Chunk

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_QUOTED}|[^\s,{{}}]+"
_COMMENT = rf"""^((?:{_QUOTED}|[^%'"])*)%.*"""
_WEIGHT = r",\s*\{\s*[0-9.eE+-]+\s*\}$"
_START = re.compile(r"(?i)(?:\s*%.*\n)*+\s*@relation\s")
_DATA = re.compile(r"(?im)^[ \t]*@data\b.*\n")
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_VALUE})\s*(?:\{{\s*({_VALUE})?|(\w+))")
_ESCAPES = {r"\\": "\\", r"\'": "'", r"\"": '"', r"\%": "%", r"\n": "\n", r"\r": "\n", r"\t": "\t"}
_NUMERIC = ("numeric", "real", "integer")


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str  # "nominal", "string", "date", or one of _NUMERIC
    default: str | None  # what a sparse row leaves out


def is_arff(start: str) -> bool:
    return _START.match(start) is not None


def read_arff(blocks: Iterator[str], name: str, dialect: Dialect) -> Iterator[Chunk]:
    header = ""
    for block in blocks:
        if data := _DATA.search(block):
            header, rest = header + block[: data.end()], block[data.end() :]
            break
        header += block
    else:
        raise InputError(f"{name} has no line @data. Give a whole ARFF file.")
    attributes, lines_before = _attributes(header, name, dialect), header.count("\n")
    numeric = np.array([attribute.kind in _NUMERIC for attribute in attributes])
    label, as_vector = _label(attributes, dialect), None
    categories = tuple(attribute.name for attribute in attributes if attribute.kind == "nominal")
    for block in chain([rest], blocks):
        lines = lines_of(block)
        if "%" in block:
            lines = lines.str.replace(_COMMENT, "$1").str.strip_chars()
        weighted = "{" in block and lines.str.contains(_WEIGHT).any()
        lines = lines.str.replace(_WEIGHT, "") if weighted else lines
        numbers = (lines != "").arg_true() + lines_before + 1
        lines_before, lines = lines_before + len(lines), lines.filter(lines != "")
        if not len(lines):
            continue
        if as_vector is None:
            as_vector = _is_vector(numeric, lines[0], dialect)
        rows, columns, values = _entries(lines, len(attributes), name, numbers)
        vectors = None
        if as_vector:
            kept = numeric[columns]
            floats = values.filter(kept).cast(pl.Float64).fill_null(0).to_numpy()
            features = (np.cumsum(numeric) - 1)[columns[kept]]
            vectors = sparse_matrix(floats, rows[kept], features, (len(lines), int(numeric.sum())))
        order = np.argsort(columns, kind="stable")
        ends = columns[order].searchsorted(np.arange(len(attributes) + 1))
        cells = []
        for index in np.flatnonzero(~numeric | (not as_vector)):
            attribute, given = attributes[index], order[ends[index] : ends[index + 1]]
            column = values.gather(given)
            if len(given) < len(lines):
                defaults = pl.repeat(attribute.default, len(lines), dtype=pl.String, eager=True)
                column = defaults.scatter(rows[given], column)
            cells.append(column.alias(attribute.name))
        frame = pl.DataFrame(cells or [pl.Series(label, [None] * len(lines), pl.String)])
        notes = (f"The row weights in {name} are not used.",) * weighted
        yield Chunk(frame, notes=notes, label=label, categories=categories, vectors=vectors)


def _attributes(header: str, name: str, dialect: Dialect) -> list[_Attribute]:
    declared = _ATTRIBUTE.findall(header)
    if not declared:
        raise InputError(f"{name} has no line @attribute. Give a whole ARFF file.")
    written, first_values, kinds = zip(*declared, strict=True)
    names = _unquoted(pl.Series(written)).fill_null("?").to_list()
    names = column_names(names, dialect.training.columns, [])
    attributes = []
    for column, first, kind in zip(names, _unquoted(pl.Series(first_values)), kinds, strict=True):
        kind = kind.lower() or "nominal"
        if kind not in (*_NUMERIC, "nominal", "string", "date"):
            raise InputError(
                f"{name}: {column!r} is of the type {kind!r}, which is not read. "
                "Give one flat row for each example."
            )
        attributes.append(_Attribute(column, kind, "0" if kind in _NUMERIC else first or None))
    return attributes


def _label(attributes: list[_Attribute], dialect: Dialect) -> str:
    """The nominal attribute that is named as a label, or else the last, as in Weka."""
    nominal = [attribute.name for attribute in attributes if attribute.kind == "nominal"]
    wanted = [name for name in dialect.expected if name not in dialect.training.columns]
    named = next(filter(None, (find_name(name, nominal) for name in wanted)), None)
    only = nominal[0] if len(nominal) == 1 and attributes[-1].kind != "nominal" else None
    return named or only or attributes[-1].name


def _is_vector(numeric: np.ndarray, first_row: str, dialect: Dialect) -> bool:
    """Whether the numeric attributes are one vector, as a sparse bag of words is."""
    if dialect.training.columns:
        return numeric.sum() == dialect.training.vector_width > 0
    return first_row[0] == "{" and numeric.sum() > MAX_TABLE_WIDTH and (~numeric).sum() == 1


def _entries(
    lines: pl.Series, width: int, name: str, numbers: pl.Series
) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """The row, column and value of each cell that is written. `numbers` are the lines' own."""

    def refuse(rows: np.ndarray) -> None:
        for row in rows[:1].tolist():
            raise InputError(
                f"{name}, line {numbers[row]} does not fit the {width} attributes: "
                f"{lines[row][:60]!r}. Put quotes around values that hold spaces or commas."
            )

    words, sparse = lines.str.extract_all(_VALUE), lines.str.starts_with("{").to_numpy()
    counts = words.list.len().to_numpy().astype(np.int64)
    refuse(np.flatnonzero(np.where(sparse, counts % 2, counts != width)))
    words, rows = words.explode().drop_nulls(), np.repeat(np.arange(len(lines)), counts)
    columns = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    is_index = sparse[rows] & (columns % 2 == 0)  # a sparse row alternates indices and values
    indices = words.filter(is_index).cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    refuse(rows[is_index][(indices < 0) | (indices >= width)])
    columns[np.flatnonzero(is_index) + 1] = indices
    return rows[~is_index], columns[~is_index], _unquoted(words.filter(~is_index))


def _unquoted(words: pl.Series) -> pl.Series:
    """The values that the words stand for. Only an unquoted question mark is missing."""
    word = pl.col("word")
    inner = word.str.slice(1).str.head(-1).str.replace_many(_ESCAPES).str.strip_chars()
    quoted = word.str.starts_with("'") | word.str.starts_with('"')
    value = pl.when(quoted).then(inner).when(word != "?").then(word)
    return words.to_frame("word").select(value).to_series()
