"""Untuned KNN and Naive Bayes, which the head-to-head table shows beside the tuned views."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.metrics.evaluator import MIN_PROBABILITY
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.estimates import as_line
from nearbayes.auto.results.summary import ModelScore
from nearbayes.auto.rows.sampling import MANY_CLASSES
from nearbayes.auto.validation.task import Task
from nearbayes.calibration.scores import log_softmax

_BASELINE_ROWS, _BASELINE_K = 1000, 5
_MIN_ROWS, _MAX_VALUES = 200, 2_000_000  # the latter are rows x columns, or rows x classes
_MAX_STATISTICS = 1 << 22  # classes x (numbers + levels) of the Naive Bayes baseline


def baselines(task: Task) -> list[ModelScore]:
    """Left-out scores of textbook KNN and Naive Bayes, on up to 1,000 of the validation rows."""
    # Imported here, because predicting needs none of the code that tunes views.
    from nearbayes.auto.views.recipes.textbook import for_tables, for_texts

    width = len(task.schema.used) + sum(c.width for c in task.schema.vectors if not c.sparse)
    count = int(np.clip(_MAX_VALUES // max(width, task.n_classes), _MIN_ROWS, _BASELINE_ROWS))
    positions, given = np.sort(task.random_positions(count)), task.options
    rows = task.validation_rows[positions[task.is_ordinary[positions]]]
    if not len(rows) or given.is_textbook:
        return []
    if not (affordable := _bayes_is_affordable(task)) and not given.wants("knn"):
        return []
    options = Options(
        given.model if affordable else "knn", k=_BASELINE_K, alpha=1.0, language=given.language
    )
    task, scores = replace(task, options=options, validation_rows=rows), []
    candidates, targets = [*for_texts(task), *for_tables(task)], task.targets(rows)
    for family, name, settings in ("knn", "KNN", {"k": _BASELINE_K}), ("bayes", "Naive Bayes", {}):
        if parts := [one.evidence for one in candidates if one.family == family]:
            logs = log_softmax(sum(parts) + targets.log_prior)
            evidence = np.maximum(logs, np.log(MIN_PROBABILITY)) - targets.log_prior
            figures = None, None, settings | {"scored_rows": len(rows)}
            score = ModelScore(f"textbook {family}", f"textbook {name}", *figures)
            scores.append(as_line(score, evidence, given, task.examples.classes, targets))
    return scores


def _bayes_is_affordable(task: Task) -> bool:
    """Its statistics of a table are dense, so very many classes would fill the memory."""
    schema = task.schema
    cells = len(schema.numbers) + sum(len(column.values) for column in schema.categories)
    cells += sum(column.width for column in schema.vectors if not column.sparse)
    return task.n_classes <= MANY_CLASSES or cells * task.n_classes <= _MAX_STATISTICS
