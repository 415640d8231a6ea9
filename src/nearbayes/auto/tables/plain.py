"""Naive Bayes as the textbook has it, for a user who names the variant or wants no calibration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from nearbayes.auto.judging import centred
from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.view import VETO, Candidate, Clue, Family, Lesson, Reading, Task, View
from nearbayes.bayes import TERM_VARIANTS, Absence, Categorical, Gaussian
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.files.stored import require

VARIANTS: dict[str, Any] = TERM_VARIANTS | {"gaussian": Gaussian, "categorical": Categorical}
VARIANCE_SMOOTHING = 1e-9


def term_parts(scorer: Any, variant: str, terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The evidence of each of one row's terms."""
    return (values > 0 if variant == "bernoulli" else values)[:, None] * scorer.weights(terms)


@dataclass(eq=False)
class PlainBayes(View):
    """One likelihood over some columns of the table."""

    family: ClassVar[Family] = "bayes"

    levels: Levels
    columns: np.ndarray
    variant: str
    smoothing: float
    likelihood: Any = None

    def inputs(self, reading: Reading) -> Any:
        if self.variant == "categorical":
            return reading.shared(self.levels.read)[:, self.columns] - 1
        numbers = reading.batch.numbers
        if self.variant == "gaussian":
            return numbers
        if self.variant != "bernoulli" and (numbers < 0).any():
            name = self.levels.names[np.argwhere(numbers < 0)[0, 1]]
            raise InputError(
                f"The {self.variant} variant needs counts, but column {name!r} has a negative "
                "number. Use the gaussian variant, or name none."
            )
        return sparse.csr_array(np.fmax(numbers, 0))

    def count(self, inputs: Any, labels: np.ndarray, classes: int, weights: np.ndarray) -> Any:
        if self.variant == "categorical":
            sizes = self.levels.sizes[self.columns] - 1
            return Categorical.count(inputs, labels, classes, weights, sizes)
        return VARIANTS[self.variant].count(inputs, labels, classes, weights)

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        return self._scorer(self.inputs(reading)), reading.shared(self.levels.familiarity)

    def clues(self, reading: Reading) -> list[Clue]:
        inputs = self.inputs(reading)
        if sparse.issparse(inputs):
            parts = term_parts(self._scorer, self.variant, self.columns, inputs.toarray()[0])
            parts += self._scorer.bias / len(parts)
        else:
            parts = self._scorer.by_column(inputs)[0]
        return self.levels.clues(reading.batch, self.columns, parts)

    def add(self, lesson: Lesson) -> None:
        lesson.shared(self.levels.grow)
        more = self.count(self.inputs(lesson), lesson.labels, lesson.classes, lesson.weights)
        self.likelihood = self.likelihood.placed(lesson.class_places, lesson.classes) + more
        vars(self).pop("_scorer", None)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        self.levels.check(schema)
        require(type(self.likelihood) is VARIANTS.get(self.variant), "the variant")
        shape = len(self.likelihood.class_count), self.likelihood.width
        require(shape == (classes, len(self.columns)), "the shape of a view")
        require(np.isin(self.columns, range(len(self.levels.sizes))).all(), "the views' columns")
        require(
            self.variant == "categorical" or len(self.columns) == self.levels.numbers, "columns"
        )

    @cached_property
    def _scorer(self) -> Any:
        return self.likelihood.scorer(self.smoothing)


def plain_candidates(task: Task, levels: Levels, reading: Reading) -> Iterator[Candidate]:
    """Numbers follow the variant. Categories are always categorical."""
    variant = task.settings.variant or "gaussian"
    alpha = 1.0 if task.settings.alpha is None else task.settings.alpha
    split = 0 if variant == "categorical" else levels.numbers
    numbers, categories = np.split(np.arange(len(levels.sizes)), [split])
    absence = Absence.of(task.labels, task.weights, task.units, task.sample)
    for columns, kind in (numbers, variant), (categories, "categorical"):
        if len(columns):
            smoothing = VARIANCE_SMOOTHING if kind == "gaussian" else alpha
            yield _candidate(task, PlainBayes(levels, columns, kind, smoothing), reading, absence)


def _candidate(task: Task, blank: PlainBayes, reading: Reading, absence: Absence) -> Candidate:
    inputs = blank.inputs(reading)
    view = replace(blank, likelihood=blank.count(inputs, task.labels, task.classes, task.weights))
    evidence = np.zeros((0, task.classes))
    if len(task.sample):
        evidence = view.likelihood.left_out(inputs, absence, [view.smoothing])[0]
    evidence = np.maximum(centred(evidence), VETO)
    return Candidate(
        "bayes",
        f"{view.variant} columns",
        {} if view.variant == "gaussian" else {"alpha": view.smoothing},
        cost=0.01 * len(view.columns),
        evidence=evidence,
        build=lambda: view,
        tuned=0,
    )
