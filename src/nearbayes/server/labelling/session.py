"""What the page shows and changes: the next row, the counts, the estimates and the suspects."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, filterfalse, islice
from typing import Any

import polars as pl

from nearbayes.auto.rows.examples import MIN_ORDINARY_ROWS
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.server.labelling.advice import Advice, Guess
from nearbayes.server.labelling.picked import PickedRecord
from nearbayes.server.labelling.random_order import is_random_turn, random_order, sampled_rows
from nearbayes.server.labelling.store import LabelStore
from nearbayes.server.labelling.training import TrainingProcess

_QUEUE = 40  # rows from one round of training, which must last until the next round ends
_RANDOM_GUESSES = 10  # for the random rows that come between those
_MAX_LISTED = 50
_MAX_POINTS = 120
_MAX_LETTERS, _MAX_LISTED_LETTERS, _MAX_COLUMNS = 20_000, 300, 200
_POLL_SECONDS = 0.1


class Session:
    """No method waits for training: each uses what the last round found."""

    def __init__(self, store: LabelStore, parameters: dict[str, Any]) -> None:
        self.store, table = store, store.table()
        schema = Schema.infer(table, parameters["kinds"], parameters["use"], parameters["ignore"])
        self._texts = [column.name for column in schema.texts]
        self._process = TrainingProcess(table, parameters)
        self._n_trained = len(table)
        joined = pl.concat_str(pl.all(), separator="\n", ignore_nulls=True).str.to_lowercase()
        self._searched = table.frame.select(joined).to_series()
        blank = (self._searched == "").to_list()  # these come last, since nobody can label them
        self._order = sorted(random_order(store.keys[: store.n_input]), key=blank.__getitem__)
        self._picked = PickedRecord(store)
        self._queue: list[int] = []
        self._guesses: dict[int, Guess] = {}
        self._asked: int | None = None  # a row on show that has no guess yet
        self._suspects: dict[int, tuple[str, Guess]] = {}
        self._trained_version, self._training_problem = -1, ""
        self._unchecked = "The model is still training."
        skips = {row: entry["skipped"] for row, entry in store.notes("skipped")}
        self._skipped = {row for row in skips if skips[row] and row is not None}
        self._reviewed = {row: entry["reviewed"] for row, entry in store.notes("reviewed")}
        self._points: list[list[float]] = []
        for _, entry in store.notes("estimate"):
            self._add_point(entry["estimate"])

    @contextmanager
    def training(self) -> Iterator[None]:
        """Train again whenever the labels have changed."""
        ended = threading.Event()

        def keep_training() -> None:
            while not ended.wait(_POLL_SECONDS):
                if self._trained_version != self.store.version:
                    self._train()
                if (row := self._asked) is not None:
                    self._asked = None
                    with suppress(InputError):  # `_train` has reported it
                        self._guesses |= self._process.call("guess", [row])

        thread = threading.Thread(target=keep_training, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            self._process.close()
            thread.join()

    def state(self) -> dict[str, Any]:
        store = self.store
        with store.lock:
            n_sampled, n_picked = len(self._extend_sample()), len(self._picked.rows())
            queue = [] if is_random_turn(n_sampled, n_picked, store.counts.total()) else self._queue
            row = next(filterfalse(self._is_answered, chain(queue, self._order)), None)
            suspects = self._open_suspects()
            step = len(self._points) // _MAX_POINTS + 1
            return {
                "file": store.path.name,
                "texts": self._texts,
                "rows": len(store.rows),
                "labelled": store.counts.total(),
                "skipped": sum(not store.labels[row] for row in self._skipped),
                "classes": list(store.counts.items()),
                "estimates": self._points[::-step][::-1],
                "training": self._trained_version != store.version,
                "problem": store.problem or self._training_problem,
                "unchecked": self._unchecked,
                "random_labels_needed": MIN_ORDINARY_ROWS - (store.counts.total() - n_picked),
                "suspects": len(suspects),
                "next": None if row is None else self.row(row),
                "next_suspect": self.row(suspects[0]) if suspects else None,
            }

    def row(self, row: int, letters: int = _MAX_LETTERS) -> dict[str, Any]:
        store = self.store
        cells = dict(zip(store.columns, store.rows[self._checked(row)], strict=True))
        shown = dict.fromkeys([*self._texts, *store.columns[:_MAX_COLUMNS]])
        label, guess = self._suspects.get(row, (None, None))
        return {
            "row": row,
            "id": cells[store.id_column] if store.id_column else None,
            "cells": [
                (name, cells[name][: letters + 1]) for name in shown if name != store.id_column
            ],
            "label": store.labels[row],
            "guess": guess if label == store.labels[row] else self._guesses.get(row),
        }

    def ask_for_guess(self, row: int) -> None:
        if self._checked(row) < self._n_trained and row not in self._guesses:
            self._asked = row

    def label(self, row: int, label: str, previous: str) -> str | None:
        with self.store.lock:
            # This is on disk before the label, so that no kill can leave a picked row ordinary.
            if not self.store.labels[self._checked(row)] and not previous:
                self._picked.mark(row, True)
        return self.store.set_label(row, label, previous)

    def skip(self, row: int, skipped: bool) -> None:
        with self.store.lock:
            self.store.note({"skipped": skipped}, self._checked(row))
            (self._skipped.add if skipped else self._skipped.discard)(row)

    def offer_skipped(self) -> None:
        for row in list(self._skipped):
            self.skip(row, False)

    def review(self, row: int, label: str) -> None:
        """Record that a person found this label right, so that it is no longer listed."""
        with self.store.lock:
            self.store.note({"reviewed": label}, self._checked(row))
            self._reviewed[row] = label

    def suspects(self) -> dict[str, Any]:
        with self.store.lock:
            return self._listed(self._open_suspects())

    def search(self, words: str, label: str | None) -> dict[str, Any]:
        """The rows that hold all the words, in any case, and have the label if one is given."""
        found = pl.repeat(True, len(self._searched), eager=True)
        for word in words.lower().split():
            found &= self._searched.str.contains(word, literal=True)
        rows, labels = found.arg_true().to_list(), self.store.labels
        return self._listed(rows if label is None else [r for r in rows if labels[r] == label])

    def _listed(self, rows: list[int]) -> dict[str, Any]:
        listed = [self.row(row, _MAX_LISTED_LETTERS) for row in islice(rows, _MAX_LISTED)]
        return {"count": len(rows), "rows": listed}

    def _is_answered(self, row: int) -> bool:
        return bool(self.store.labels[row]) or row in self._skipped

    def _extend_sample(self) -> list[int]:
        """The labelled rows that the random order has reached, which become ordinary."""
        rows = [r for r in sampled_rows(self._order, self._is_answered) if self.store.labels[r]]
        with suppress(InputError):  # a full disk is reported when a label is given
            for row in self._picked.rows().intersection(rows):
                self._picked.mark(row, False)
        return rows

    def _open_suspects(self) -> list[int]:
        return [
            row
            for row, (label, _) in self._suspects.items()
            if self.store.labels[row] == label != self._reviewed.get(row)
        ]

    def _checked(self, row: int) -> int:
        if not 0 <= row < len(self.store.rows):
            raise InputError(f"There is no row {row}. Reload the page.")
        return row

    def _train(self) -> None:
        store, end = self.store, self._n_trained
        with store.lock:
            self._extend_sample()
            version = store.version
            labels = {row: label for row, label in enumerate(store.labels[:end]) if label}
            picked = self._picked.rows()
            next_random = list(islice(filterfalse(self._is_answered, self._order), _RANDOM_GUESSES))
            # Rows that only the output file has are not offered.
            skipped = [*(row for row in self._skipped if row < end), *range(store.n_input, end)]
        try:
            advice: Advice = self._process.call("advise", labels, picked, skipped, _QUEUE)
            guesses = advice.guesses | self._process.call("guess", next_random)
        except InputError as error:
            self._training_problem = f"There is no model, so rows come in random order. {error}"
            self._unchecked, self._trained_version = "There is no model.", version
            return
        with store.lock:
            self._queue, self._guesses = advice.rows, guesses
            self._suspects, self._training_problem = advice.suspects, advice.problem
            self._unchecked = advice.unchecked
            if advice.estimate:
                self._add_point(point := [len(labels), *advice.estimate])
                with suppress(InputError):  # a full disk is reported when a label is given
                    store.note({"estimate": point})
            else:
                self._points = []
            self._trained_version = version

    def _add_point(self, point: list[float]) -> None:
        """A point replaces those that had as many labels or more."""
        while self._points and self._points[-1][0] >= point[0]:
            self._points.pop()
        self._points.append(point)
