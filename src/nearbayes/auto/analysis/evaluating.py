"""Score a model on labelled rows, alone or against another, one batch at a time."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.metrics.comparer import Comparer
from nearbayes.auto.metrics.evaluator import Evaluator
from nearbayes.auto.model import Model
from nearbayes.auto.pooling.decisions import class_costs, find_class
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.rows.reading import LabelledBatch, read_labelled
from nearbayes.auto.streaming.parts import Batches
from nearbayes.errors import InputError
from nearbayes.io.table import Table


class ModelEvaluator:
    """A model with its running totals."""

    def __init__(self, model: Model, min_confidence: float | None, positive: Any) -> None:
        self.model = model
        positive = model.summary.positive if positive is None else positive
        index = None if positive is None else find_class(model.classes, positive, "positive")
        self.totals = Evaluator(model.classes, min_confidence or 0.0, index, model.summary.costs)

    def add(self, X: Any, y: Any) -> tuple[LabelledBatch, tuple[np.ndarray, np.ndarray]]:
        """Returns the labelled rows, their predictions (-1 if withheld) and which were right."""
        model, totals = self.model, self.totals
        read = read_labelled(model.schema, model.classes, X, y)
        batch = model.read(read.batch)
        labels = totals.encode(read.classes[read.labels], len(batch))
        totals.trained_on += model.count_seen(batch, labels)
        predictions, start = np.empty(len(batch), np.int64), 0
        for block in map(np.exp, map(model.score_block, model.blocks(batch))):
            rows, chosen = slice(start, start + len(block)), model.choose_classes(block)
            totals.add(labels[rows], block, chosen)
            withheld = block[np.arange(len(block)), chosen] < totals.min_confidence
            predictions[rows], start = np.where(withheld, -1, chosen), rows.stop
        return read, (predictions, (predictions == labels) & (labels >= 0))


def _costs_by_label(model: Model) -> dict[Any, float] | None:
    """The costs that the model decides by. Balancing is scaled to give the balanced error."""
    classes, summary = model.classes, model.summary
    costs = class_costs(classes, summary.costs, summary.balanced, model.pool.log_prior)
    if costs is None:
        return None
    costs /= len(classes) if summary.balanced else 1
    return dict(zip(classes.tolist(), costs.tolist(), strict=True))


def evaluate(ours: ModelEvaluator, other: ModelEvaluator | None, batches: Batches) -> Evaluation:
    batches = (batch for batch in batches if len(batch[1]))
    if other is None:
        for X, y in batches:
            ours.add(X, y)
        return ours.totals.evaluation()
    costs = _costs_by_label(ours.model) or _costs_by_label(other.model)
    comparer, rows_before = Comparer(ours.model.classes, other.model.classes, costs), 0
    for X, y in batches:
        read, outcomes = ours.add(X, y)
        try:
            _, other_outcomes = other.add(X, y)
        except InputError as error:
            raise InputError(f"The other model (--against, against=): {error}") from error
        numbers = (X.rows if isinstance(X, Table) else rows_before + 1 + np.arange(len(y)))[
            read.rows
        ]
        comparer.add(numbers, read.classes[read.labels], outcomes, other_outcomes)
        rows_before += len(y)
    evaluation = ours.totals.evaluation()
    notes = [f"The other model: {note}" for note in other.totals.notes()]
    return replace(evaluation, against=comparer.comparison(), notes=evaluation.notes + notes)
