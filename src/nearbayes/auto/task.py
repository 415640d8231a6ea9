"""From the user's rows to a task: which rows are copies, what is left out together, the sample."""

from dataclasses import dataclass, replace

import numpy as np

from nearbayes.auto.fingerprints import Fingerprints, mixed, total_size
from nearbayes.auto.view import Settings, Task
from nearbayes.features.columns import Batch, Schema
from nearbayes.files.stored import Stored, require

MOST_SAMPLE_ROWS = 20_000
MOST_SAMPLE_CELLS = 2_000_000  # rows x classes, which each candidate holds in float32
_MOST_COPIED_VALUES = 20_000_000  # larger vectors are not copied just to drop repeated rows


@dataclass(frozen=True)
class Examples(Stored):
    """Labelled rows. `batch` may hold repeated ones just once."""

    batch: Batch
    places: np.ndarray  # each row's place in `batch`
    origins: np.ndarray  # its number as the user knows it
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # hashes, so that no group's name is stored

    @classmethod
    def of(
        cls,
        batch: Batch,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> "Examples":
        weights = np.ones(len(batch)) if weights is None else weights
        return cls(batch, np.arange(len(batch)), batch.row_numbers, labels, weights, groups)

    def every_row(self) -> Batch:
        if len(self.batch) == len(self.places):
            return self.batch
        return replace(self.batch.take(self.places), origins=self.origins)

    def _loaded(self) -> None:
        columns = self.places, self.origins, self.labels, self.weights, self.groups
        require(all(c is None or c.shape == (len(self.places),) for c in columns), "row counts")
        require(
            np.array_equal(np.unique(self.places), np.arange(len(self.batch)))
            and self.places.dtype.kind == self.labels.dtype.kind == "i"
            and self.labels.min() >= 0,
            "the stored rows' labels",
        )


@dataclass(frozen=True)
class Setup:
    task: Task
    examples: Examples  # over `task.batch`
    rows: np.ndarray  # for each row of the task, its first place among the examples
    left_out_by: str
    copies: int
    row_weight: float  # how many of the user's ordinary rows weigh 1 in the task
    unscorable: np.ndarray  # classes that vanish when one of their units is left out


def make_task(
    schema: Schema,
    batch: Batch,
    labels: np.ndarray,
    classes: int,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    settings: Settings | None = None,
) -> Setup:
    """Weights are positive, and `groups` are whole numbers or hashes."""
    settings = settings or Settings()
    examples = Examples.of(batch, labels, weights, groups)
    hashes = Fingerprints(schema)(batch)
    counts = np.unique(hashes, return_counts=True)[1]
    copies = len(batch) - len(counts)
    if groups is not None:
        left_out_by, keys = "group", mixed(np.zeros_like(hashes), groups)
    elif copies and not _repeats_are_the_population(counts):
        left_out_by, keys = "copies", hashes
    else:
        left_out_by, keys = "row", _told_apart(mixed(hashes, labels)) if copies else hashes

    rows, weights = np.arange(len(batch)), examples.weights
    cheap = not batch.vectors or total_size(batch) < _MOST_COPIED_VALUES
    if copies and left_out_by != "row" and cheap and not settings.textbook:
        rows, places = _first_copies(mixed(hashes, labels, keys))
        batch, labels, hashes, keys = batch.take(rows), labels[rows], hashes[rows], keys[rows]
        weights, examples = (
            np.bincount(places, weights),
            replace(examples, batch=batch, places=places),
        )

    units = np.unique(keys, return_inverse=True)[1] if left_out_by != "row" else rows
    # An ordinary row weighs 1, so that writing every row twice changes nothing.
    repeats = 1.0 if cheap or left_out_by != "copies" else float(np.median(counts))
    row_weight = 1.0 if settings.textbook else float(np.median(weights)) * repeats
    unscorable = _unscorable(labels, units, classes)
    task = Task(
        schema,
        batch,
        labels,
        classes,
        weights / row_weight,
        units if units.max() + 1 < len(units) else None,
        _sample(keys if groups is None else mixed(hashes, keys), ~unscorable[labels], classes),
        keys,
        hashes,
        settings,
    )
    row_weight /= float(np.median(examples.weights))
    return Setup(task, examples, rows, left_out_by, copies, row_weight, unscorable)


def _repeats_are_the_population(counts: np.ndarray) -> bool:
    """Whether new rows will repeat these, given how often each distinct row occurs.

    By Good and Turing, the share of rows seen once is the chance that the next one is new. A file
    that was pasted several times has no such rows either, but its counts share a factor.
    """
    rows, distinct = counts.sum(), len(counts)
    if rows < 4 * distinct or np.count_nonzero(counts == 1) > 0.05 * rows:
        return False
    return bool(distinct**2 <= 2 * rows or rows >= 3 * distinct * np.gcd.reduce(counts))


def _told_apart(hashes: np.ndarray) -> np.ndarray:
    """Equal hashes, each mixed with how many came before it."""
    order = np.argsort(hashes, kind="stable")
    ordered, before = hashes[order], np.empty(len(hashes), np.int64)
    before[order] = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    return mixed(hashes, before)


def _first_copies(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each hash, ascending, and each row's place among those."""
    _, first, places = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[places]


def _unscorable(labels: np.ndarray, units: np.ndarray, classes: int) -> np.ndarray:
    some_unit = np.zeros(classes, np.int64)
    some_unit[labels] = units
    return np.bincount(labels[units != some_unit[labels]], minlength=classes) == 0


def sample_size(classes: int) -> int:
    return max(min(MOST_SAMPLE_ROWS, MOST_SAMPLE_CELLS // classes), 500)


def _sample(keys: np.ndarray, eligible: np.ndarray, classes: int) -> np.ndarray:
    rows = np.flatnonzero(eligible)
    size = sample_size(classes)
    return rows if len(rows) <= size else np.sort(rows[np.argpartition(keys[rows], size)[:size]])
