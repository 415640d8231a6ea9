"""What the checks share: the rows, their left-out scores, and a sample to experiment on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.analysis.plain_features import PlainFeatures
from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.metrics.evaluator import Evaluator
from nearbayes.auto.options import Options
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.reading import LabelledBatch, read_labelled
from nearbayes.auto.validation.task import Task, make_task
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.features.hashing import combined
from nearbayes.features.inputs import require_fitted
from nearbayes.features.labels import group_codes
from nearbayes.insight.sample import ExperimentSample
from nearbayes.runtime.forks import cached_property

MIN_ROWS = 20  # with fewer, no experiment could tell a fault from chance
_MAX_VALUES = 4_000_000  # letters and numbers in the sample
_MAX_SCORES = 10_000_000


@dataclass(frozen=True, eq=False)
class ScoredData:
    model: BaseAutoClassifier
    batch: Batch
    labels: np.ndarray  # indices into the model's classes
    groups: np.ndarray | None
    scores: LeftOut  # from a model that has not seen the row; its `rows` index `batch`
    trained_on: bool  # whether these are the model's training rows

    @classmethod
    def of_training(cls, model: BaseAutoClassifier, X: Any, y: Any, groups: Any = None) -> Self:
        require_fitted(model, "_model")
        if not hasattr(model, "left_out_"):
            raise InputError(
                "A model file keeps no left-out scores. Fit the model on these rows again, "
                "or give rows that it has not seen as test=(X, y) to write_report."
            )
        read, scores = read_labelled(model.schema_, model.classes_, X, y), model.left_out_
        batch, labels, rows = _with_known_labels(model, read)
        scored = rows.searchsorted(scores.rows)
        if not np.isin(scores.rows, rows).all() or (labels[scored] != scores.labels).any():
            raise InputError("The model was fitted on other rows. Give the X and y of its fit.")
        groups = None if groups is None else group_codes(groups, read.n_given)[rows]
        return cls(model, batch, labels, groups, replace(scores, rows=scored), True)

    @classmethod
    def of_test(cls, model: BaseAutoClassifier, read: LabelledBatch) -> Self | None:
        """The test rows whose label the model knows, or None if there are none."""
        batch, labels, _ = _with_known_labels(model, read)
        if not len(batch):
            return None
        size = min(len(batch), _MAX_SCORES // len(model.classes_))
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
        examples = Examples.of(self.batch, self.model.classes_, self.labels, groups=self.groups)
        return make_task(Options(), self.model.schema_, examples)

    @property
    def large_enough(self) -> bool:
        return min(len(self.task.validation_rows), len(self.scores.rows)) >= MIN_ROWS

    @cached_property
    def evaluation(self) -> Evaluation:
        probabilities = self.scores.probabilities
        return self.evaluate(probabilities, self.model._fitted().choose_classes(probabilities))

    def evaluate(self, probabilities: np.ndarray, predictions: Any = None) -> Evaluation:
        """Evaluate other probabilities for the scored rows."""
        labels, weights = self.scores.labels, self.scores.weights
        positive = self.model.summary_.positive
        evaluator = Evaluator(
            self.classes, 0.0, None if positive is None else self.classes.index(positive)
        )
        return evaluator.add(labels, probabilities, predictions, weights).evaluation()

    @cached_property
    def sample(self) -> ExperimentSample:
        """A uniform sample, unlike the validation rows, which may favour rare classes."""
        task = self.task
        size = min(max(int(_MAX_VALUES / task.batch.row_size), 500), len(task.validation_rows))
        # Sorting by hash shuffles the rows independently of their order in the file.
        order = np.argsort(combined(task.row_hashes, task.unit_hashes, task.labels))
        rows = order[~task.single_unit_classes[task.labels[order]]][:size]
        units = None if task.units is None else np.unique(task.units[rows], return_inverse=True)[1]
        features = PlainFeatures(task.schema, task.batch.take(rows))
        return ExperimentSample(features, task.labels[rows], task.n_classes, units)


def _with_known_labels(
    model: BaseAutoClassifier, read: LabelledBatch
) -> tuple[Batch, np.ndarray, np.ndarray]:
    """The rows whose label is one of the model's classes, those classes, and their indices in X."""
    labels = Evaluator(model.classes_).encode(read.classes[read.labels], len(read.batch))
    known = labels >= 0
    return read.batch if known.all() else read.batch.take(known), labels[known], read.rows[known]
