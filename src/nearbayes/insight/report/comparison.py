"""The head-to-head table, with each model's test scores, speed and size."""

import json
from copy import copy
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.metrics.evaluator import MIN_PROBABILITY
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.summary import ModelScore
from nearbayes.features.columns import Batch
from nearbayes.storage.codec import Encoder

_TIMED_ROWS = 500


@dataclass(frozen=True)
class ComparisonLine:
    score: ModelScore
    test_accuracy: float | None = None
    test_log_loss: float | None = None
    rows_a_second: float | None = None
    size: int | None = None  # of its model file, in bytes
    test: Evaluation | None = None


def compare(
    model: BaseAutoClassifier, rows: Batch, y: Any, test: Evaluation | None
) -> list[ComparisonLine]:
    """`test` is the model's evaluation on `rows` and `y`, if they are not its training rows.

    Every line answers every row, so that all of them decide by one rule.
    """
    model = copy(model).set_params(min_confidence=0.0)
    test = model.evaluate(rows, y) if test and test.answered else test

    def line(score: ModelScore) -> ComparisonLine:
        if score.family == "majority" and test:
            return ComparisonLine(score, *_majority_scores(model, score, test))
        if score.family not in ("knn", "bayes", "pool"):  # textbook models are scored, not kept
            return ComparisonLine(score)
        alone = model if score.family == "pool" else model.alone(score.family)
        scored = test if alone is model or test is None else alone.evaluate(rows, y)
        accuracy, loss = (scored.accuracy, scored.log_loss) if scored else (None, None)
        return ComparisonLine(score, accuracy, loss, _speed(alone, rows), _file_size(alone), scored)

    return list(map(line, model.summary_.comparison))


def _majority_scores(
    model: BaseAutoClassifier, line: ModelScore, test: Evaluation
) -> tuple[float, float]:
    prior = np.array(model.summary_.class_rows) / model.summary_.rows
    counts = np.array([score.rows for score in test.classes])
    loss = counts @ np.log(prior) + (test.rows - counts.sum()) * np.log(MIN_PROBABILITY)
    return counts[
        model.summary_.classes.index(line.settings["class"])
    ] / test.rows, -loss / test.rows


def _speed(model: BaseAutoClassifier, rows: Batch) -> float:
    some, times = rows.take(slice(0, None, len(rows) // _TIMED_ROWS + 1)), []
    for _ in range(2):  # the first pass may build an index
        start = perf_counter()
        model.predict_proba(some)
        times.append(perf_counter() - start)
    return len(some) / min(times)


def _file_size(model: BaseAutoClassifier) -> int:
    """The size of the model's file, without the archive's headers. Nothing is written."""
    encoder = Encoder()
    text = json.dumps(encoder.encode(model), ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace")) + sum(array.nbytes for array in encoder.arrays)
