"""The journal's record of which labelled rows were picked. It needs no `serve` extra.

A row is known by a hash of its id, or else of its cells as a spreadsheet would leave them. So the
record holds no text, and follows a row through sorting, a new label and a new column.
"""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path

import numpy as np

from nearbayes.cells.spellings import find_name
from nearbayes.io.table import Table
from nearbayes.server.labelling.journal import Entry, beside, read_entries
from nearbayes.server.labelling.matching import loose_cell
from nearbayes.server.labelling.store import LabelStore, rows_of


def picked_rows(path: str | Path, table: Table) -> np.ndarray | None:
    """A mask of the rows that `nearbayes label` picked, or None if the file has no such record.

    `table` has any rows of the file at `path`, in any order.
    """
    if not (journal := beside(Path(path), "journal")).is_file():
        return None
    recorded, hashes = _read_record(read_entries(journal.read_bytes()))
    columns = [name for one in recorded if (name := find_name(one, table.frame.columns))]
    if not hashes or len(columns) < len(recorded):
        return None
    mask = np.ones(len(table), bool)
    if table.label is not None:
        mask &= table.frame[table.label].is_not_null().to_numpy()
    mask[mask] = [_hash(row) in hashes for row in rows_of(table.take(mask), columns)]
    return mask


class PickedRecord:
    """The caller holds the store's lock. Equal rows are all picked or all ordinary."""

    def __init__(self, store: LabelStore) -> None:
        self._store = store
        columns, self._hashes = _read_record(entry for _, entry in store.notes("picked"))
        is_new = not columns or not set(columns) <= set(store.columns)
        if is_new:
            columns = _identifying_columns(store)
            store.note({"picked": None, "columns": columns})
        self._indices = [store.columns.index(name) for name in columns]
        labelled = (row for row, label in enumerate(store.labels) if label and self._hashes)
        self._rows = {row: key for row in labelled if (key := self._hash_of(row)) in self._hashes}
        if is_new:  # nothing shows that the page drew its earlier rows at random
            for row, entry in list(store.notes("from")):
                if row is not None and not entry["from"]:
                    self.mark(row, True)

    def rows(self) -> set[int]:
        """The picked rows that have a label now."""
        labels = self._store.labels
        return {row for row, key in self._rows.items() if labels[row] and key in self._hashes}

    def mark(self, row: int, picked: bool) -> None:
        key = self._rows[row] = self._hash_of(row)
        if (key in self._hashes) != picked:
            self._store.note({"picked": picked, "hash": key})
            self._hashes ^= {key}

    def _hash_of(self, row: int) -> str:
        return _hash(self._store.rows[row][at] for at in self._indices)


def _read_record(entries: Iterable[Entry]) -> tuple[list[str], set[str]]:
    """The columns that the hashes are made from, and the hashes of the picked rows."""
    columns, picked = [], {}
    for entry in entries:
        if "columns" in entry:
            columns = entry["columns"]
        elif "picked" in entry:
            picked[entry["hash"]] = entry["picked"]
    return columns, {key for key in picked if picked[key]}


def _identifying_columns(store: LabelStore) -> list[str]:
    if store.id_column is not None:
        at = store.columns.index(store.id_column)
        if len({loose_cell(row[at]) for row in store.rows}) == len(store.rows):
            return [store.id_column]
    return store.columns


def _hash(cells: Iterable[str]) -> str:
    return blake2b(ascii([*map(loose_cell, cells)]).encode(), digest_size=12).hexdigest()
