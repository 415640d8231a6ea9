"""The names that users give their rows and groups.

A name is a string, and "" where a row has none. Two names are the same if they are written the
same, apart from the spaces around them.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearbayes.cells.spellings import MISSING, key_of, listed
from nearbayes.errors import InputError
from nearbayes.features.columns import Column, Schema, matching
from nearbayes.features.columns.cells import Cells, as_cells
from nearbayes.features.columns.inference import resolve_names
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.hashing import hash_names

NO_GROUPS = "This model was trained with groups, so new rows need theirs too. Pass groups=."
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0{1,2})?")


def as_ids(cells: Cells) -> np.ndarray:
    """The cells as they are written, without the spaces around them.

    >>> as_ids(Cells(["007", 17.0, " A-1 ", None, "NA"])).tolist()
    ['007', '17', 'A-1', '', '']
    """
    texts = map(str.strip, cells.texts())
    return np.array(["" if text.lower() in MISSING else text for text in texts], object)


def read_ids(X: Any, ids: Any) -> tuple[str | None, np.ndarray]:
    """The column of X that holds the ids, if one does, and each row's id.

    `ids` is a column's name or position, or has an id for each row.
    """
    source = as_source(X).flattened()
    if isinstance(ids, str | int | np.integer):
        (name,) = resolve_names([ids], source)
        if source.table is not None and name == source.table.label:
            raise InputError(f"{name!r} cannot be the id, since it is the label.")
        return name, as_ids(source.cells(source.names.index(name)))
    if not hasattr(ids, "__len__") or len(getattr(ids, "shape", "1")) != 1:
        raise InputError("ids must be a column's name, or hold one id for each row.")
    if len(ids) != source.rows:
        raise InputError(f"There are {len(ids):,} ids for {source.rows:,} rows. Give one for each.")
    given = as_ids(as_cells(ids))
    return _column_with(source, given), given


def find_ids(schema: Schema, column: str | None, X: Any) -> np.ndarray | None:
    """The ids in a model's id column, or None if X lacks that column."""
    if column is None:
        return None
    source = as_source(X, schema.inputs.kinds).flattened()
    if source.named:
        index = matching.by_name(source, [column, *schema.kinds]).get(column)
    else:
        has_label = source.table is not None and source.table.label is not None
        names = [one.name for one in schema.columns if has_label or one.kind != "label"]
        index = names.index(column) if column in names and len(names) == len(source.names) else None
    return None if index is None else as_ids(source.cells(index))


def read_groups(groups: Any, count: int) -> np.ndarray:
    """(rows, 2): a hash of each row's group, and one that ignores case. A blank group has zeros.

    Groups are found by the first. They are left out by the second, which can only make an estimate
    more cautious. A row that has only the second is found by that.
    """
    if (shape := np.shape(groups)) != (count,):
        raise InputError(f"groups has shape {shape}. Give one group per row.")
    spellings, indices = as_cells(groups).distinct()
    names = [spelling.strip() for spelling in spellings]
    hashes = np.column_stack([hash_names(names), hash_names(list(map(key_of, names)))])
    hashes[[not name for name in names]] = 0
    return hashes[indices]


def in_groups(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mask of the rows that are in any of the groups. Both are from `read_groups`."""
    by_name, by_key = (np.isin(rows[:, at], groups[:, at]) for at in (0, 1))
    return np.where(rows[:, 0] != 0, by_name, by_key & (rows[:, 1] != 0))


def identifier_of(columns: Iterable[Column]) -> str | None:
    """The first column that is left out for looking like an identifier."""
    return next((column.name for column in columns if column.reason == "identifier"), None)


def read_checksums(cells: Cells) -> np.ndarray:
    """16 bits of each cell of an identifier: enough to tell two rows with equal values apart, and
    too few to tell who they are."""
    return hash_names(list(map(without_zeros, as_ids(cells).tolist()))).astype(np.uint16)


def without_zeros(name: str) -> str:
    """What is left of an id once a spreadsheet has read it as a number.

    >>> [without_zeros(name) for name in ("007", "17.0", "A-01")]
    ['7', '17', 'A-01']
    """
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(name)) else name


def as_names(values: Any) -> np.ndarray:
    """One id or group, or several, as strings."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        values = [] if values is None else [values]
    return np.array([text.strip() for text in as_cells(values).texts()], object)


def among(ids: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of the ids that are among the others. A blank one never is."""
    present = set(others.tolist()) - {""}
    return np.fromiter(map(present.__contains__, ids.tolist()), bool, len(ids))


def id_notes(ids: np.ndarray) -> list[str]:
    counts, notes = Counter(ids.tolist()), []
    if blank := counts.pop("", 0):
        notes.append(f"Rows with no id were trained on, and go by their row numbers: {blank:,}.")
    if repeated := [one for one, count in counts.items() if count > 1]:
        notes.append(
            f"Ids that name several rows: {listed(repeated, 3)}. All the rows were trained on. "
            "Updating or forgetting such an id takes all of its rows."
        )
    return notes


def _column_with(source: Source, ids: np.ndarray) -> str | None:
    """A column that holds these very ids, and so must not become a feature."""
    first = np.arange(min(len(ids), 3))
    for index, name in enumerate(source.names if source.named else ()):
        cells = source.cells(index)
        if bytes in cells.take(first).types() or (source.table and name == source.table.label):
            continue
        if (as_ids(cells.take(first)) == ids[first]).all() and (as_ids(cells) == ids).all():
            return name
    return None
