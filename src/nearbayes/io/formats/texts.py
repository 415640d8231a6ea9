"""Texts without a table around them: plain lines, fastText files and folders."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from nearbayes.io.dialect import Dialect
from nearbayes.io.lines import read_blocks
from nearbayes.io.streams import BLOCK_BYTES, open_bytes
from nearbayes.io.table import Chunk

_FASTTEXT_LINE = re.compile(r'\s*(?:[^\n]*[^\S\n])?__label__[^\s,;"]+\s')
_FASTTEXT_LABEL = r"(?:^|\s)__label__\S+"


def lines_of(block: str) -> pl.Series:
    """A block's lines, without the spaces around them."""
    return pl.Series("line", [block[:-1]]).str.split("\n")[0].str.strip_chars()


def label_column(lists: pl.Series) -> pl.Series:
    """Each row's one label. If a row has several they stay lists, and train a tagger."""
    lists = lists.alias("label").list.unique(maintain_order=True)
    return lists if (lists.list.len() > 1).any() else lists.list.first()


def read_lines(blocks: Iterable[str], column: str) -> Iterator[Chunk]:
    for block in blocks:
        yield Chunk(lines_of(block).to_frame(column), named=False)


def is_fasttext(start: str) -> bool:
    return _FASTTEXT_LINE.match(start) is not None


def read_fasttext(blocks: Iterable[str], column: str) -> Iterator[Chunk]:
    """Each line is a text. Its label is a word, anywhere in it, that starts with __label__."""
    for lines in map(lines_of, blocks):
        words = lines.str.extract_all(_FASTTEXT_LABEL)
        labels = words.list.eval(pl.element().str.strip_chars().str.strip_prefix("__label__"))
        texts = lines.str.replace_all(_FASTTEXT_LABEL, "").str.strip_chars()
        yield Chunk(pl.DataFrame([texts.alias(column), label_column(labels)]), label="label")


def read_folder(folder: Path, dialect: Dialect) -> Iterator[Chunk]:
    """A text for each file. Its label is the name of the top folder that holds it."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    paths = [path for path in paths if not any(map(_is_system_file, path.parts))]
    columns = dict.fromkeys(("file", dialect.only_text or "text", "label"), pl.String)
    rows, size = [], 0
    for path in paths:
        name = str(folder / path)
        with open_bytes(name) as stream:
            text = "".join(read_blocks(stream, name, dialect.encoding, dialect.training.encoding))
        parts = [part.encode(errors="replace").decode() for part in path.parts]
        rows.append(("/".join(parts), text.strip(), parts[0] if len(parts) > 1 else None))
        size += len(text)
        if size > BLOCK_BYTES or path is paths[-1]:
            yield Chunk(pl.DataFrame(rows, columns, orient="row"), aside=("file",), label="label")
            rows, size = [], 0


def _is_system_file(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")
