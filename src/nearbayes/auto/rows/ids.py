"""The names that users give their rows. An id is a string, and "" where a row has none."""

import re
from collections import Counter
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.columns import Schema, matching
from nearbayes.features.columns.cells import Cells, as_cells
from nearbayes.features.columns.inference import resolve_names
from nearbayes.features.columns.source import Source, as_source
from nearbayes.io.spelling import MISSING, listed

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


def respelt(given: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The given ids, each spelt as the known one that it means.

    Programs drop and add the zeros around a whole number. Those count only where they tell two
    known or two given ids apart. Case always counts.

    >>> respelt(np.array(["7", "17.0", "1", "a"]), np.array(["007", "17", "01", "001", "A"]))
    array(['007', '17', '1', 'a'], dtype=object)
    """
    wanted, present = set(given.tolist()), set(known.tolist())
    numbers = {one: match[1] for one in wanted - present if (match := _WHOLE_NUMBER.fullmatch(one))}
    spellings: dict[str, list[str]] = {number: [] for number in numbers.values()}
    for one in present if numbers else ():
        if (match := _WHOLE_NUMBER.fullmatch(one)) and match[1] in spellings:
            spellings[match[1]].append(one)
    meant = {
        one: found[0]
        for one, number in numbers.items()
        if len(found := spellings[number]) == 1 and found[0] not in wanted
    }
    return np.array([meant.get(one, one) for one in given.tolist()], object)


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
