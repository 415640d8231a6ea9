"""Probabilities for the training rows that were beyond the validation sample."""

from collections.abc import Iterator

import numpy as np

from nearbayes.auto.fit import CLASSES, fit_rows
from nearbayes.auto.options import Options
from nearbayes.auto.rows.examples import Examples, TrainingSet
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.auto.validation import task as tasks
from nearbayes.features.hashing import combined
from nearbayes.insight.scored_data import ScoredData
from nearbayes.progress import announce

_ROWS_A_CLASS = 50  # to train on, where classes are so many that the usual sample has fewer
_BLOCK_SCORES = 2_000_000  # rows x classes


def score_unseen(data: ScoredData, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of rows with their probabilities. `wanted` is a mask of the task's rows.

    Each is scored by a model of a sample of other units, so neither a copy of the row nor its
    group has a say. A row whose class no other unit has is left out.
    """
    task = data.task
    wanted = wanted & ~task.single_unit_classes[task.labels]
    size = max(tasks.MAX_VALIDATION_ROWS, _ROWS_A_CLASS * task.n_classes)
    others = ~np.isin(task.unit_hashes, task.unit_hashes[wanted])
    has_classes = np.isin(task.labels[wanted], task.labels[others]).all()
    if has_classes and others.sum() >= min(size, len(wanted)) / 2:
        parts = [wanted]
    else:  # too few units remain, so each half is scored from the other
        parts = [wanted & half for half in _halves(task)]
    for part in filter(np.any, parts):
        announce("Checking the other labels")
        apart = np.flatnonzero(~np.isin(task.unit_hashes, task.unit_hashes[part]))
        keys = combined(task.row_hashes, task.unit_hashes, task.labels)[apart]
        chosen, factors = stratified_sample(keys, task.labels[apart], size)
        sample = apart[chosen]
        yield from _scores(data, sample, task.weights[sample] * factors, np.flatnonzero(part))


def _halves(task: tasks.Task) -> tuple[np.ndarray, np.ndarray]:
    """Two masks that part the units, and as far as possible those of each class."""
    _, units = np.unique(task.unit_hashes, return_inverse=True)
    sizes = np.bincount(task.labels)
    rarest = np.full(units.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(rarest, units, sizes[task.labels] * task.n_classes + task.labels)
    second = (np.argsort(np.argsort(rarest, kind="stable")) % 2 == 1)[units]
    return ~second, second


def _scores(
    data: ScoredData, sample: np.ndarray, weights: np.ndarray, scored: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    sample, scored = data.task.first_examples[sample], data.task.first_examples[scored]
    classes, labels = np.unique(data.labels[sample], return_inverse=True)
    if len(classes) < 2:
        return
    no_rule = dict.fromkeys(("positive", "precision", "costs", "max_error"))
    options = Options.checked(data.model.get_params() | no_rule)
    groups = None if data.groups is None else data.groups[sample]
    examples = Examples.of(data.batch.take(sample), classes, labels, weights, groups=groups)
    model, _ = fit_rows(CLASSES, options, TrainingSet(data.model.schema_, examples))
    scored, step = scored[np.isin(data.labels[scored], classes)], _BLOCK_SCORES // len(data.classes)
    for start in range(0, len(scored), step):
        rows = scored[start : start + step]
        probabilities = np.zeros((len(rows), len(data.classes)))
        probabilities[:, classes] = np.exp(model.log_probabilities(data.batch.take(rows)))
        yield rows, probabilities
