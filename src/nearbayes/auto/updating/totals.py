"""What one update adds, corrects and has seen before, over all its batches."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.results.update import Update
from nearbayes.auto.row_checks import skipped_update
from nearbayes.auto.rows.cache import UpdateBatch
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import digest
from nearbayes.errors import InputError
from nearbayes.io.spelling import listed

STALE = "Rows were added since training. The settings and the estimates date from training."
NO_ROWS = "There are no labelled rows to add. Give at least one."
_MIN_REPEAT = 20  # rows
_MAX_DIGESTS = 10_000
MIN_CLASS_ROWS = 50  # a class with fewer needs every row that it can get


class UpdateTotals:
    """Counts the rows of one update, and how many of them the model has seen."""

    def __init__(self, model: Model) -> None:
        self.model, self.rows, self.digest = model, 0, 0
        self.checked = self.found = 0  # a sketch can check only some of the rows
        self.corrected = self.unchanged = self.picked = 0
        self.unused: set[str] = set()  # columns that vary now, and did not in training

    def add(self, update: UpdateBatch) -> None:
        sketch, hashes = self.model.sketch, update.hashes
        self.rows, self.digest = self.rows + len(hashes), (self.digest + digest(hashes)) % 2**64
        self.checked += int(np.count_nonzero(hashes <= sketch.coverage * 2.0**64))
        self.found += int(np.count_nonzero(sketch.find(hashes) >= 0))

    def is_repeat(self) -> bool:
        """Whether these rows were given before. Where rows recur anyway, only an exact repeat of
        a whole earlier set counts, and only if it is too large to be a coincidence."""
        if not self.rows:
            raise InputError(NO_ROWS)
        if self.model.expects_repeats:
            return self.rows >= _MIN_REPEAT and self.digest in self.model.update_digests
        all_seen = self.found == self.checked >= min(self.rows, _MIN_REPEAT)
        return all_seen or self.digest in self.model.update_digests

    def recorded(self, grown: Model) -> Model:
        digests = [*self.model.update_digests, self.digest][-_MAX_DIGESTS:]
        return replace(grown, update_digests=digests)

    def skipped(self, by_id: bool = False) -> Update:
        note = f"The model holds these {self.rows:,} rows under their ids, and is unchanged."
        return Update(0, self.rows, [], False, [note]) if by_id else skipped_update(self.rows)

    def added(self, grown: Model, n_added: int | None = None) -> Update:
        old, coverage, corrected = self.model, self.model.sketch.coverage, self.corrected
        retuned, seen = (
            isinstance(old.training, Examples),
            min(round(self.found / coverage), self.rows),
        )
        notes = [] if retuned else [STALE]
        if self.unused:
            notes.append(
                f"Left out {listed(sorted(self.unused))}: empty or constant in training. A Naive "
                "Bayes model keeps no rows, so train it again to use the values that came since."
            )
        if seen > self.unchanged:
            about = "" if coverage == 1 else "about "
            notes.append(
                f"Rows that the model has already seen: {about}{seen:,} of {self.rows:,}. "
                "They count as copies."
            )
        if corrected and coverage < 1:
            notes.append(
                f"About {min(round(corrected / coverage), self.rows):,} of these rows were counted "
                "before with another label. This model has counted too many rows to tell which, so "
                "both labels count. To correct them, forget the rows with their old labels."
            )
            corrected = 0
        if self.picked:
            notes.append(
                f"Rows that were taken to be picked for being hard: {self.picked:,}. In a class of "
                f"{MIN_CLASS_ROWS} rows or more, they may count as a quarter of a row. To count "
                "them in full, give --ordinary (picked=False)."
            )
        if lost := np.setdiff1d(old.classes, grown.classes).tolist():
            notes.append(f"Classes that have no row left, and are gone: {listed(lost)}.")
        new_classes = np.setdiff1d(grown.classes, old.classes).tolist()
        n_added = self.rows - corrected - self.unchanged if n_added is None else n_added
        return Update(n_added, seen, new_classes, retuned, notes, corrected, self.picked)
