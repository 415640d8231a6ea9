"""Naive Bayes as the textbook has it, for a user who names the variant or wants no calibration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from nearbayes.auto.tables.levels import Levels
from nearbayes.auto.view import Candidate, Clue, Family, Lesson, Reading, Task, View
from nearbayes.bayes import Absence, Bernoulli, Categorical, Complement, Gaussian, Multinomial
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.files.stored import require

TERM_VARIANTS = {"multinomial": Multinomial, "bernoulli": Bernoulli, "complement": Complement}
_VARIANCE_SMOOTHING = 1e-9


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
        kind: Any = TERM_VARIANTS.get(self.variant, Gaussian)
        return kind.count(inputs, labels, classes, weights)

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        return self._scorer(self.inputs(reading)), reading.shared(self.levels.familiarity)

    def clues(self, reading: Reading) -> list[Clue]:
        inputs = self.inputs(reading)
        if self.variant in TERM_VARIANTS:
            values = (inputs > 0 if self.variant == "bernoulli" else inputs).toarray().T
            parts = values * self._scorer.weights() + self._scorer.bias / len(values)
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
        likelihood, numbers = self.likelihood, self.levels.numbers
        kinds = TERM_VARIANTS | {"gaussian": Gaussian, "categorical": Categorical}
        require(type(likelihood) is kinds.get(self.variant), "the variant")
        require(len(likelihood.class_count) == classes, "the classes of a view")
        if self.variant == "categorical":
            require(self.columns.shape == (len(likelihood.values),), "the views' columns")
            require(np.isin(self.columns, range(len(self.levels.sizes))).all(), "columns")
        else:
            width = likelihood.means.shape[1] if self.variant == "gaussian" else likelihood.n_terms
            require(width == numbers == len(self.columns), "the views' columns")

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
            smoothing = _VARIANCE_SMOOTHING if kind == "gaussian" else alpha
            yield _candidate(task, PlainBayes(levels, columns, kind, smoothing), reading, absence)


def _candidate(task: Task, blank: PlainBayes, reading: Reading, absence: Absence) -> Candidate:
    inputs = blank.inputs(reading)
    view = replace(blank, likelihood=blank.count(inputs, task.labels, task.classes, task.weights))
    evidence = np.zeros((0, task.classes))
    if len(task.sample):
        evidence = view.likelihood.left_out(inputs, absence, [view.smoothing])[0]
    evidence = np.maximum(evidence - evidence.max(axis=1, keepdims=True), -750)
    return Candidate(
        "bayes",
        f"{view.variant} columns",
        {} if view.variant == "gaussian" else {"alpha": view.smoothing},
        cost=0.01 * len(view.columns),
        evidence=evidence.astype(np.float32),
        build=lambda: view,
        tuned=0,
    )
