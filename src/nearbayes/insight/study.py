"""What the checks share: the rows, their honest scores, and a sample to experiment on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.decisions import choose_classes
from nearbayes.auto.options import Options
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.evaluator import Evaluator
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.validation.examples import Examples
from nearbayes.auto.validation.task import Task, make_task
from nearbayes.bayes import LeaveOutPlan
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.features.hashing import combined
from nearbayes.features.inputs import require_fitted
from nearbayes.features.labels import group_codes, label_codes
from nearbayes.insight.links import linked_columns
from nearbayes.insight.points import Points
from nearbayes.neighbors import LabelledIndex, NeighbourLabels, VotingRule

FEWEST_ROWS = 20  # with fewer, no experiment could tell a fault from chance
USUAL_K = 5
QUERIES = 2000  # enough to measure an error to about a point
_MOST_VALUES = 4_000_000  # letters and numbers in the sample
_MOST_SCORES = 10_000_000


@dataclass(frozen=True, eq=False)
class Study:
    model: BaseAutoClassifier
    batch: Batch
    labels: np.ndarray  # places in the model's classes
    groups: np.ndarray | None
    scores: LeftOut  # from a model that has not seen the row
    trained_on: bool  # whether these are the model's training rows

    @classmethod
    def of_training(cls, model: BaseAutoClassifier, X: Any, y: Any, groups: Any = None) -> Self:
        require_fitted(model, "_model")
        if not hasattr(model, "left_out_"):
            raise InputError(
                "A model file keeps no left-out scores. Fit the model on these rows again, "
                "or give rows that it has not seen as test=(X, y) to write_report."
            )
        batch, scores = model.schema_.read(X), model.left_out_
        labels = label_codes(model.classes_, y, len(batch))
        if (
            scores.rows.max(initial=0) >= len(labels)
            or (labels[scores.rows] != scores.labels).any()
        ):
            raise InputError("The model was fitted on other rows. Give the X and y of its fit.")
        return cls(model, batch, labels, group_codes(groups, len(batch)), scores, True)

    @classmethod
    def of_test(cls, model: BaseAutoClassifier, batch: Batch, labels: np.ndarray) -> Self:
        """Rows that the model has not seen, all with labels that it knows."""
        size = min(len(batch), _MOST_SCORES // len(model.classes_))
        rows = np.sort(np.random.default_rng(0).permutation(len(batch))[:size])
        some = batch.take(rows)
        probabilities, raw = model.predict_proba(some), model.uncalibrated_proba(some)
        scores = LeftOut(rows, labels[rows], np.ones(size), probabilities, raw, {}, None)
        return cls(model, batch, labels, None, scores, False)

    @cached_property
    def classes(self) -> list[Any]:
        return self.model.classes_.tolist()

    @cached_property
    def task(self) -> Task:
        examples = Examples.of(self.batch, self.labels, None, self.groups)
        return make_task(Options(), self.model.schema_, examples, len(self.classes))

    @property
    def large_enough(self) -> bool:
        return min(len(self.task.validation_rows), len(self.scores.rows)) >= FEWEST_ROWS

    @cached_property
    def evaluation(self) -> Evaluation:
        probabilities, threshold = self.scores.probabilities, self.model.summary_.threshold
        return self.judged(
            probabilities, choose_classes(probabilities, self.model.classes_, threshold)
        )

    def judged(self, probabilities: np.ndarray, predictions: Any = None) -> Evaluation:
        """The figures of some probabilities for the scored rows."""
        labels, weights = self.scores.labels, self.scores.weights
        return Evaluator(self.classes).add(labels, probabilities, predictions, weights).evaluation()

    @cached_property
    def sample(self) -> "Sample":
        task = self.task
        size = max(int(_MOST_VALUES / task.batch.row_size), 500)
        # Hashes shuffle the rows in a way that owes nothing to their order in the file.
        order = np.argsort(
            combined(task.row_hashes, task.unit_hashes, task.labels)[task.validation_rows]
        )
        rows = task.validation_rows[order[:size]]
        units = None if task.units is None else np.unique(task.units[rows], return_inverse=True)[1]
        points = Points(task.schema, task.batch.take(rows))
        return Sample(points, task.labels[rows], task.n_classes, units)


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in random order. The first are the queries, and each is left out with its unit."""

    points: Points
    labels: np.ndarray
    classes: int
    units: np.ndarray | None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def queries(self) -> np.ndarray:
        return np.arange(min(len(self), QUERIES))

    def poll(self, rows: Any, k: int, queries: np.ndarray) -> NeighbourLabels:
        metric = "cosine" if sparse.issparse(rows) else "euclidean"
        rows = rows if sparse.issparse(rows) else np.ascontiguousarray(rows)
        labelled_index = LabelledIndex.fit(rows, self.labels, self.classes, None, metric, k=k)
        return labelled_index.left_out(k, queries, "row" if self.units is None else self.units)

    def misses(self, poll: NeighbourLabels, k: int, queries: np.ndarray) -> np.ndarray:
        """Which queries an equal vote of k neighbours gets wrong."""
        return VotingRule(k).probabilities(poll).argmax(axis=1) != self.labels[queries]

    def knn_misses(self, rows: Any) -> np.ndarray:
        """Which queries the usual KNN gets wrong, if the sample is given as `rows`."""
        return self.misses(self.poll(rows, USUAL_K, self.queries), USUAL_K, self.queries)

    def bayes_scores(self, likelihood: Any, rows: Any, alphas: Sequence[float]) -> np.ndarray:
        """Plain Naive Bayes' log-probabilities, as (alphas, queries, classes)."""
        counts = likelihood.count(rows, self.labels, self.classes)
        absence = LeaveOutPlan.of(self.labels, None, self.units, self.queries)
        prior = np.log(np.maximum(absence.remaining(counts.class_count), 1e-9))
        return log_softmax(counts.left_out(rows, absence, alphas) + prior, axis=2)

    @cached_property
    def table_misses(self) -> np.ndarray:
        return self.knn_misses(self.points.table)

    @cached_property
    def linked(self) -> np.ndarray:
        return linked_columns(self.points, self.labels)

    @cached_property
    def linked_misses(self) -> np.ndarray:
        return self.knn_misses(self.points.table[:, self.linked[self.points.owners]])


def sure_gain(before: np.ndarray, after: np.ndarray) -> float:
    """The fall in error between two sets of misses; 0 if it is under a point or within chance."""
    changes = before.astype(float) - after
    gain = float(changes.mean())
    return gain if gain >= max(0.01, 2.5 * changes.std() / len(changes) ** 0.5) else 0.0
