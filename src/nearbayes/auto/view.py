"""What the pool asks of a view, and what a view is given to learn from.

A view is one classifier of one family on one representation of some columns. It speaks in
*evidence*: log P(class | row) - log prior(class), up to a constant in each row, so that zeros mean
"no opinion" and the evidence of several views adds. The pool computes

    softmax(log prior + bias + sum over views of weight x familiarity x evidence)

`auto.texts` and `auto.tables` each export `candidates(task) -> Iterable[Candidate]`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

import numpy as np

from nearbayes.files.stored import Stored

if TYPE_CHECKING:
    from nearbayes.features.columns import Batch, Schema
    from nearbayes.neighbors import Voters

Family = Literal["knn", "bayes"]
Shared = TypeVar("Shared")

VETO = -750.0  # stands for log 0, since evidence must be finite; its exponential is exactly 0


@dataclass(frozen=True)
class Settings:
    """What the user has fixed. None leaves the choice to tuning."""

    model: str = "auto"  # auto, knn, bayes
    k: int | None = None
    votes: str | None = None  # uniform, distance, exponential
    metric: str | None = None  # euclidean, manhattan, cosine
    scale: str | None = None  # standard, minmax, rank, none
    variant: str | None = None  # multinomial, bernoulli, complement, gaussian, categorical
    alpha: float | None = None
    term_weights: str | None = None  # counts, presence, tfidf, bm25
    stop_words: bool | str | list[str] | None = None  # True: the list of `language`
    language: str | None = None
    recall: float | None = None
    embed: str | None = None
    # One family and no calibration: offer a single view that computes the textbook formula, on
    # single words or plain columns, with no learned weights and no floor under the votes.
    textbook: bool = False

    def wants(self, family: Family) -> bool:
        return self.model in ("auto", family)


@dataclass(frozen=True)
class Task:
    """The training rows. Every class has at least one, and every weight is positive."""

    schema: Schema
    batch: Batch
    labels: np.ndarray  # int64, from 0 to classes - 1
    classes: int
    weights: np.ndarray  # float64, about 1 for an ordinary row
    # Rows with the same unit (copies, or a group) are left out together. The units are int64,
    # numbered from 0 without gaps; None means that each row is left out alone.
    units: np.ndarray | None
    # The rows to tune on, int64 and ascending. Their classes survive when they are left out.
    # On tiny data there may be none: candidates then take their default settings.
    sample: np.ndarray
    # A uint64 hash of each row's unit. Draw folds and subsamples from it, never from row
    # numbers, so that the order of the rows does not matter.
    keys: np.ndarray
    hashes: np.ndarray  # uint64, of each row's values
    settings: Settings = field(default_factory=Settings)
    notes: list[str] = field(default_factory=list)  # append sentences for the user

    @cached_property
    def prior(self) -> np.ndarray:
        totals = np.bincount(self.labels, self.weights, self.classes)
        return totals / totals.sum()


@dataclass(frozen=True)
class Curve(Stored):
    """Left-out error and log loss along one setting, the others held at their best."""

    view: str
    setting: str  # "k" or "alpha"
    values: list[float]
    error: list[float]
    log_loss: list[float]
    chosen: float


@dataclass(frozen=True)
class Candidate:
    """A tuned view on offer to the pool.

    Its evidence on a row must owe nothing to the labels of that row's unit. Whatever is learned
    from labels (projections, column or term weights) is fitted out of fold or on other rows;
    the few numbers that are tuned on the sample itself are counted in `tuned`.
    """

    family: Family
    name: str  # for people, and unique: "word pairs", "standardised columns, Manhattan"
    settings: dict[str, Any]  # plain JSON values: {"k": 9, "width": 0.1}
    cost: float  # rough microseconds to score one row, featurising included
    evidence: np.ndarray  # left out, float32, (len(task.sample), classes), finite
    build: Callable[[], View]  # called only if the pool keeps this candidate
    familiarity: np.ndarray | None = None  # left out, (len(task.sample),); None means 1
    curves: tuple[Curve, ...] = ()
    tuned: int = 1
    # With too little data to tell, the pool's weights are `trust` / (the sum of all trusts).
    # Give 0 to a view that must earn its place.
    trust: float = 1.0
    # The left-out nearest row of each sampled row (-1 if none) and its distance, from KNN views.
    nearest: tuple[np.ndarray, np.ndarray] | None = None
    # The share of the sample whose nearest row is a near-copy of it, where the view can tell.
    near_copies: float = 0.0
    # Left-out evidence from single columns, as accuracy by column name, where it comes free.
    column_accuracy: dict[str, float] = field(default_factory=dict)


class Reading:
    """A batch, and whatever the views have computed from it so far."""

    __slots__ = ("_known", "batch")

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._known: dict[Hashable, Any] = {}

    def shared(self, compute: Callable[[Self], Shared]) -> Shared:
        """`compute(self)`, run once however many views ask. Pass a bound method of a part that
        the views share, such as a tokeniser; equal methods of the same object are one key."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        return self._known[compute]


class Lesson(Reading):
    """More rows for views that count. Shared parts grow once, through `shared`."""

    __slots__ = ("category_places", "class_places", "classes", "labels", "schema", "weights")

    def __init__(
        self,
        batch: Batch,
        labels: np.ndarray,
        weights: np.ndarray,
        classes: int,
        class_places: np.ndarray,
        category_places: list[np.ndarray],
        schema: Schema,
    ) -> None:
        super().__init__(batch)
        self.labels = labels  # in the new numbering
        self.weights = weights
        self.classes = classes  # how many there are now
        self.class_places = class_places  # the new number of each old class
        self.category_places = category_places  # per column, the new code of each old code
        self.schema = schema  # with the new categories


@dataclass(frozen=True)
class Clue:
    """A word or a value, and its evidence for each class."""

    column: str  # "" if it belongs to no one column
    value: str  # as people write it: "arrived", "37", "30 to 40"
    evidence: np.ndarray  # (classes,)


class View(Stored):
    """A kept view. It stores no raw texts or rows of its own: the classifier holds those."""

    family: ClassVar[Family]
    has_own_threads: ClassVar[bool] = False

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        """Evidence (rows, classes) and familiarity (rows,) or None. The caller changes neither.

        Familiarity is 1 for a row like the training rows. It falls toward 0 as less of a text
        is known, or as a row lies farther from all of them.
        """
        raise NotImplementedError

    def clues(self, reading: Reading) -> list[Clue]:
        """For a reading of one row, parts whose evidence adds up to that of `weigh`.

        Clues of different views merge when column and value agree. A view that votes has none.
        """
        return []

    def voters(self, reading: Reading) -> Voters | None:
        """For a reading of one row, who voted: rows of `Task.batch`."""
        return None

    def telling(self, count: int) -> list[list[Clue]]:
        """For each class, up to `count` words or values that best mark it out, best first."""
        return []

    @property
    def tells(self) -> bool:
        return type(self).telling is not View.telling

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        """After loading, `require` that the view fits the model's columns, classes and rows."""

    def add(self, lesson: Lesson) -> None:
        """Count more rows, words, categories and classes, and keep the settings. Bayes only."""
        raise NotImplementedError
