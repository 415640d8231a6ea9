"""The labels of a table's rows, kept in a CSV file that has every row.

A change is first synced to a journal beside the file, and then the file is replaced whole. The file
is the record, and may be edited. The journal only adds the changes that a kill kept from it.
"""

import os
import re
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from nearbayes.cells.spellings import as_written, find_name, key_of, listed, visible
from nearbayes.cells.values import commonest_spellings, value_key
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect, TrainingFile
from nearbayes.io.guards import guarded
from nearbayes.io.table import Table
from nearbayes.io.tables import read_table
from nearbayes.server.labelling.journal import Entry, Journal, beside
from nearbayes.server.labelling.matching import Row, match_rows
from nearbayes.storage.atomic import replacing

_MAX_LABEL_LENGTH = 200
_QUICK_BYTES = 2_000_000  # a file that is this small is written before a change is confirmed
_RETRY_SECONDS, _SETTLE_SECONDS = 2, 0.3
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]')


class LabelStore:
    """Threads may share it. A row is a position in `rows`, and "" stands for no label.

    The input's rows come first. They are followed by any rows that only the file has.
    """

    def __init__(
        self, table: Table, path: Path, journal: Journal, id_column: str | None, dialect: Dialect
    ) -> None:
        assert table.label is not None
        self.path, self.label_column, self.id_column = path, table.label, id_column
        self.columns = [name for name in table.frame.columns if name != table.label]
        self.n_input = len(table)
        self.rows: list[Row] = []
        self.keys: list[str] = []  # see `_keys_of`
        self.labels: list[str] = []
        self.counts: Counter[str] = Counter()  # of the classes, in the order that they appeared
        self.version = 0  # grows with each change of a label
        self.problem = ""  # why the file is out of date
        self.lock = threading.RLock()
        self._table, self._journal, self._dialect = table, journal, dialect
        self._separator = ";" if table.decimal == "," else ","
        self._cells: list[bytes] = []  # each row as the file has it, up to its label
        self._lines: list[bytes] = []
        self._occurrences: Counter[bytes] = Counter()
        self._positions: dict[str, int] = {}  # by key
        self._status: tuple[int, ...] | None = None  # of the file, when it was last read or written
        self._written, self._size = -1, 0
        self._writing, self._changed = threading.Lock(), threading.Event()
        self._add_rows(rows_of(table, self.columns))
        self._set_labels(dict(enumerate(label for (label,) in rows_of(table, [table.label]))))

    def table(self) -> Table:
        """The rows as text and without their labels, as training will read them from the file."""
        frame = pl.DataFrame(self.rows, dict.fromkeys(self.columns, pl.String), orient="row")
        numbers = pl.int_range(1, len(frame) + 1, eager=True).to_numpy()
        frame = frame.select(pl.all().replace("", None))
        return replace(self._table, frame=frame, rows=numbers, label=None, named=True)

    def set_label(self, row: int, label: str, previous: str) -> str | None:
        """Make a change durable, and return the label as its class is spelt.

        If the row's label is no longer `previous`, change nothing and return None.
        """
        with self.lock:
            if self.labels[row] != previous:
                return None
            label = label and self._class_of(label)
            self._journal.append({"row": self.keys[row], "from": previous, "to": label})
            self._put(row, label)
        if self._size < _QUICK_BYTES:
            self.try_to_write()
        self._changed.set()
        return label

    def note(self, entry: Entry, row: int | None = None) -> None:
        """Keep something in the journal for the next session, such as that a row was skipped."""
        with self.lock:
            self._journal.append(entry if row is None else entry | {"row": self.keys[row]})

    def notes(self, kind: str) -> Iterator[tuple[int | None, Entry]]:
        """The entries that have this field, each with its row if that is still here."""
        for entry in self._journal.entries:
            if kind in entry:
                yield self._positions.get(entry.get("row", "")), entry

    def write(self) -> None:
        """Bring the file up to date, after taking in any edits that were made to it."""
        with self._writing:
            if _status_of(self.path) != self._status:
                self._read()
            with self.lock:
                if self._written == self.version:
                    return
                version, lines = self.version, self._lines.copy()
                n_entries = len(self._journal.entries)
            header = self._joined([*self.columns, self.label_column]) + b"\n"
            with replacing(self.path, private=True) as stream:
                size = stream.write(header) + stream.write(b"".join(lines))
                if _status_of(self.path) != self._status:
                    raise InputError("Another program is writing it.")
            self._status = _status_of(self.path)
            _sync_folder(self.path.resolve().parent)
            self.note({"written": n_entries})
            self._written, self._size = version, size

    def try_to_write(self) -> None:
        try:
            self.write()
            self.problem = ""
        except (InputError, OSError) as error:
            self.problem = f"Your labels are safe, but {self.path} is out of date. {error}"

    @contextmanager
    def writing_in_background(self) -> Iterator[None]:
        ended = threading.Event()

        def keep_writing() -> None:
            while not ended.is_set():
                self._changed.wait(_RETRY_SECONDS)
                self._changed.clear()
                self.try_to_write()

        thread = threading.Thread(target=keep_writing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            self._changed.set()
            thread.join()
            self.try_to_write()

    def _read(self) -> None:
        """Take the file's labels and extra rows, then the journal's changes that it lacks."""
        status = self._status or _status_of(self.path)
        while status != (latest := _status_of(self.path)):  # an editor may be halfway through it
            status = latest
            time.sleep(_SETTLE_SECONDS)
        has_rows = status and self.path.stat().st_size
        saved, columns = self._read_saved() if has_rows else (None, [])
        with self.lock:
            if saved is not None:
                self._merge(saved, columns)
            start = max((entry["written"] for _, entry in self.notes("written")), default=0)
            for entry in self._journal.entries[start:]:
                row = self._positions.get(entry["row"]) if "to" in entry else None
                if row is not None and self.labels[row] == entry["from"]:
                    self._put(row, entry["to"])
            self._status, self._written = status, -1

    def _read_saved(self) -> tuple[Table, list[str]]:
        """The file, and which of our columns it has. The input may have gained others."""
        try:
            saved = read_table(self.path, self._dialect)
        except InputError as error:
            raise self._unrelated(str(error).rstrip(".")) from error
        names = saved.frame.columns
        if not (label := find_name(self.label_column, names)):
            raise self._unrelated(f"it has no column {self.label_column!r}")
        found = {name: find_name(name, self.columns) for name in names if name != label}
        if extra := [name for name in found if found[name] is None]:
            raise self._unrelated(f"it has other columns: {listed(extra)}")
        if not found:
            raise self._unrelated("it has only labels")
        ours = {name: own for name, own in found.items() if own} | {label: self.label_column}
        saved = replace(saved, frame=saved.frame.rename(ours))
        return saved, [name for name in self.columns if name in ours.values()]

    def _merge(self, saved: Table, columns: list[str]) -> None:
        indices = [self.columns.index(name) for name in columns]
        theirs, ours = rows_of(saved, columns), self.rows
        if columns != self.columns:
            ours = [tuple(row[index] for index in indices) for row in ours]
        id_at = columns.index(self.id_column) if self.id_column in columns else None
        matches = match_rows(theirs, ours, id_at)
        if 2 * len(matches) < min(len(theirs), len(ours)):
            raise self._unrelated("most of its rows are others")
        extra = [at for at in range(len(theirs)) if at not in matches]
        matches |= {at: len(self.rows) + number for number, at in enumerate(extra)}
        named = (dict(zip(columns, theirs[at], strict=True)) for at in extra)
        self._add_rows([tuple(row.get(name, "") for name in self.columns) for row in named])
        if theirs != self.rows[: len(theirs)]:  # the journal knows the rows as they were saved
            keys = _keys_of(map(self._joined, theirs), Counter())
            self._positions |= {key: matches[at] for at, key in enumerate(keys)}
        labels = rows_of(saved, [self.label_column])
        self._set_labels({matches[at]: label for at, (label,) in enumerate(labels)})

    def _unrelated(self, cause: str) -> InputError:
        return InputError(
            f"{self.path} exists, but does not hold labels for {self._table.source}: {cause}. "
            "It was left as it is. Mend it, or choose another name."
        )

    def _add_rows(self, rows: list[Row]) -> None:
        joined = list(map(self._joined, rows))
        keys = _keys_of(joined, self._occurrences)
        self._positions |= {key: len(self.rows) + number for number, key in enumerate(keys)}
        cells = [row + self._separator.encode() for row in joined]
        self.keys += keys
        self._cells += cells
        self._lines += [row + b"\n" for row in cells]
        self.labels += [""] * len(rows)
        self.rows += rows

    def _set_labels(self, labels: dict[int, str]) -> None:
        """A blank erases no label: it may come from a copy that was opened before that label."""
        labels = {row: label for row, label in labels.items() if key_of(label)}
        counts = Counter(labels.values())
        spellings = commonest_spellings(counts)[0] | {value_key(c): c for c in self.counts}
        classes = {label: spellings[value_key(label)] for label in counts}
        for row, label in labels.items():
            if self.labels[row] != classes[label]:
                self._put(row, classes[label])

    def _put(self, row: int, label: str) -> None:
        if old := self.labels[row]:
            self.counts[old] -= 1
            if not self.counts[old]:
                del self.counts[old]
        if label:
            self.counts[label] += 1
        self.labels[row] = label
        self._lines[row] = self._cells[row] + self._joined([label]) + b"\n"
        self.version += 1

    def _class_of(self, label: str) -> str:
        """The class that training would take this spelling for, or else a new one."""
        if label in self.counts:
            return label
        label = " ".join(label.split())
        if not key_of(label) or len(label) > _MAX_LABEL_LENGTH or visible(label) != label:
            raise InputError(
                f"A class needs a name of 1 to {_MAX_LABEL_LENGTH} visible characters."
            )
        key = value_key(label)
        return next((known for known in self.counts if value_key(known) == key), label)

    def _joined(self, cells: Iterable[str]) -> bytes:
        return self._separator.join(map(_csv_cell, cells)).encode()


@contextmanager
def open_store(
    table: Table, path: Path, id_column: str | None = None, encoding: str | None = None
) -> Iterator[LabelStore]:
    """Create or resume the file. `table.label` names its label column, which `table` has too."""
    lock = FileLock(beside(path, "labelling"), blocking=False, thread_local=False)
    names = tuple(table.frame.columns)
    dialect = Dialect(
        expected=names, header_confirmed=True, training=TrainingFile(encoding=encoding)
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except Timeout as error:
            raise InputError(
                f"Another `nearbayes label` is writing {path}. Use its page, or stop it first."
            ) from error
        stack.callback(_remove, Path(lock.lock_file))
        journal = Journal(beside(path, "journal"))
        stack.callback(journal.close)
        if not path.exists():  # the user has deleted it to start again
            journal.clear()
        store = LabelStore(table, path, journal, id_column, dialect)
        store.write()
        stack.enter_context(store.writing_in_background())
        yield store


def rows_of(table: Table, names: list[str]) -> list[Row]:
    """The cells as reading the file will give them back."""
    decimal, columns = table.decimal or ".", []
    for column in table.frame[names]:
        if column.dtype != pl.String:
            point = decimal if column.dtype.is_numeric() else "."
            column = pl.Series([as_written(c).replace(".", point) for c in column.to_list()])
        column = column.fill_null("").str.replace_all("\0", "").str.replace_all("\r\n?", "\n")
        columns.append(column.str.strip_chars().to_list())
    return list(zip(*columns, strict=True))


def _csv_cell(text: str) -> str:
    text = guarded(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _keys_of(rows: Iterable[bytes], occurrences: Counter[bytes]) -> list[str]:
    """A name for each row that does not depend on its position. Equal rows are numbered."""
    keys = []
    for row in rows:
        occurrences[digest := blake2b(row, digest_size=12).digest()] += 1
        keys.append(f"{digest.hex()}-{occurrences[digest]}")
    return keys


def _status_of(path: Path) -> tuple[int, ...]:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def _sync_folder(folder: Path) -> None:
    """Make a rename or a new file durable. Some systems cannot open or sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
