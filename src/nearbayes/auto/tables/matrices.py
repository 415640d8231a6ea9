"""A vector column as it stands, and Naive Bayes on it. Sparse counts are read like words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from nearbayes.auto.folds import Folds
from nearbayes.auto.judging import TUNING_ROWS, centred, tempered_loss
from nearbayes.auto.tables.plain import VARIANCE_SMOOTHING, VARIANTS, term_parts
from nearbayes.auto.term_weights import TermWeights
from nearbayes.auto.view import VETO, Candidate, Clue, Family, Lesson, Reading, Task, View
from nearbayes.bayes import Absence
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.matrices import frequencies
from nearbayes.files.stored import Stored, require

_ALPHAS = (0.1, 0.3, 1.0, 0.03, 0.01, 0.003)  # with nothing to judge by, the first is taken


@dataclass(frozen=True, eq=False)
class Matrix(Stored):
    """Sparse whole numbers from 0 up are counts, and get term weights. All else is left alone."""

    name: str
    width: int
    weights: TermWeights | None

    @classmethod
    def fit(cls, task: Task, name: str) -> "Matrix":
        vectors, scheme = task.batch.vectors[name], task.settings.term_weights
        if not sparse.issparse(vectors) or vectors.data.min(initial=0) < 0:
            return cls(name, vectors.shape[1], None)
        if scheme is None and not task.settings.textbook and not (vectors.data % 1).any():
            scheme = "tfidf"
        weights = TermWeights.fit(scheme, vectors, frequencies(vectors)) if scheme else None
        return cls(name, vectors.shape[1], weights)

    def points(self, reading: Reading) -> Any:
        vectors = reading.batch.vectors[self.name]
        if self.weights is None:
            return vectors
        weighted = sparse.csr_array(vectors, dtype=np.float32, copy=True)
        weighted.eliminate_zeros()
        self.weights.apply(weighted)
        return weighted

    def familiarity(self, reading: Reading) -> np.ndarray | None:
        """A row of zeros says nothing."""
        vectors = reading.batch.vectors[self.name]
        return np.diff(vectors.indptr).clip(max=1.0) if sparse.issparse(vectors) else None

    def check(self, schema: Schema) -> None:
        found = [column for column in schema.vectors if column.name == self.name]
        require([column.width for column in found] == [self.width], "the views' columns")
        if self.weights is not None:
            require(found[0].sparse and len(self.weights.idf) == self.width, "the term weights")


@dataclass(eq=False)
class MatrixBayes(View):
    family: ClassVar[Family] = "bayes"

    matrix: Matrix
    variant: str
    smoothing: float
    likelihood: Any

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        return self._scorer(self._rows(reading)), self.matrix.familiarity(reading)

    def clues(self, reading: Reading) -> list[Clue]:
        row, name = self._rows(reading), self.matrix.name
        if not sparse.issparse(row):
            return [Clue(name, f"{self.matrix.width} numbers", self._scorer(row)[0])]
        parts = term_parts(self._scorer, self.variant, row.indices, row.data)
        clues = [
            Clue(name, f"column {at}", part) for at, part in zip(row.indices, parts, strict=True)
        ]
        rest = self._scorer(row)[0] - parts.sum(axis=0)
        return [*clues, Clue(name, "zeros", rest)] if self.variant == "bernoulli" else clues

    def telling(self, count: int) -> list[list[Clue]]:
        if self.variant == "gaussian":
            return []
        totals = self.likelihood.term_totals
        terms = np.argsort(-totals, kind="stable")[:5000]
        evidence = self._scorer.weights(terms)
        evidence = evidence - evidence.mean(axis=1, keepdims=True)
        merits = evidence.T * np.sqrt(totals[terms])
        return [
            [Clue(self.matrix.name, f"column {terms[at]}", evidence[at]) for at in best]
            for best in np.argsort(-merits, axis=1)[:, :count]
        ]

    def add(self, lesson: Lesson) -> None:
        known = self.likelihood.placed(lesson.class_places, lesson.classes)
        more = known.count(self._rows(lesson), lesson.labels, lesson.classes, lesson.weights)
        self.likelihood = known + more
        vars(self).pop("_scorer", None)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        self.matrix.check(schema)
        require(type(self.likelihood) is VARIANTS.get(self.variant), "the variant")
        shape = len(self.likelihood.class_count), self.likelihood.width
        require(shape == (classes, self.matrix.width), "the shape of a view")

    def _rows(self, reading: Reading) -> Any:
        return _suited(reading.shared(self.matrix.points), self.variant)

    @cached_property
    def _scorer(self) -> Any:
        return self.likelihood.scorer(self.smoothing)


def matrix_candidates(task: Task, folds: Folds, matrix: Matrix, rows: Any) -> Iterator[Candidate]:
    settings = task.settings
    if settings.variant == "categorical" or (
        settings.variant == "gaussian" and sparse.issparse(rows)
    ):
        raise InputError(
            f"The {settings.variant} variant does not suit the vectors in {matrix.name!r}. "
            "Name another, or give the values as dense columns of numbers."
        )
    if settings.variant or not sparse.issparse(rows):
        variants = [settings.variant or "gaussian"]
    elif rows.data.min(initial=0) < 0:
        variants = ["bernoulli"]
    else:
        variants = ["multinomial"] if settings.textbook else ["multinomial", "complement"]
    for variant in variants:
        yield _candidate(task, folds, matrix, _suited(rows, variant), variant)


def _candidate(task: Task, folds: Folds, matrix: Matrix, rows: Any, variant: str) -> Candidate:
    likelihood = VARIANTS[variant].count(rows, task.labels, task.classes, task.weights)

    def left_out(places: np.ndarray, alphas: list[float]) -> np.ndarray:
        if not len(places):
            return np.zeros((len(alphas), 0, task.classes), np.float32)
        absence = Absence.of(task.labels, task.weights, task.units, task.sample[places])
        return np.maximum(centred(likelihood.left_out(rows, absence, alphas)), VETO)

    if variant == "gaussian":
        alpha = VARIANCE_SMOOTHING
    elif task.settings.alpha is not None or task.settings.textbook:
        alpha = 1.0 if task.settings.alpha is None else task.settings.alpha
    else:
        some = np.sort(folds.some_places(TUNING_ROWS))
        losses = [tempered_loss(task, some, scores) for scores in left_out(some, list(_ALPHAS))]
        alpha = _ALPHAS[int(np.argmin(losses))]
    return Candidate(
        "bayes",
        f"{matrix.name}, {variant}",
        {"variant": variant} | ({} if variant == "gaussian" else {"alpha": alpha}),
        cost=1.0,
        evidence=left_out(np.arange(len(task.sample)), [alpha])[0],
        build=lambda: MatrixBayes(matrix, variant, float(alpha), likelihood),
    )


def _suited(rows: Any, variant: str) -> Any:
    """For Bernoulli a stored value of either sign is present."""
    return abs(rows) if variant == "bernoulli" and sparse.issparse(rows) else rows
