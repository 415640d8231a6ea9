"""Keep the self-trained views only if they improve the labelled rows' left-out scores."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.rows.examples import UnlabelledRows
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.training.selection import Selection, select_views
from nearbayes.auto.validation.task import Task
from nearbayes.cells.values import label_notes
from nearbayes.progress import announce

_MAX_LABELLED = 2000  # with more labels, or more for each class, unlabelled rows add little
_MAX_LABELLED_PER_CLASS = 100
_MIN_ROWS = 30
_MAX_ROWS, _MAX_SIZE = 5000, 5_000_000  # the size is in numbers and letters
_DEFAULT_RATIO = 3.0  # of the self-trained views' default weight to that of all the others
_MIN_GAIN = 0.5  # nats of log loss, summed over the validation rows


def select_with_unlabelled(
    supervised: Selection, unlabelled: UnlabelledRows | None
) -> tuple[Selection, list[str]]:
    """The better of the pools with and without self-training, and notes."""
    if unlabelled is None:
        return supervised, []
    task, targets = supervised.task, supervised.scores.targets
    skipped = supervised, label_notes(len(unlabelled.batch), "")
    if task.is_for_next_period:  # later rows must not teach the scores of earlier periods
        return skipped
    if not len(targets) or not _could_help(task.options, len(task.examples), task.n_classes):
        return skipped
    sample = _sample(task, unlabelled)
    if len(sample.batch) < max(_MIN_ROWS, len(task.examples) // 2):
        return skipped

    rows = f"{len(sample.batch):,} distinct rows that have no label"
    if (selection := _self_trained(supervised, sample)) is not None:
        before, after = supervised.scores.log_loss, selection.scores.log_loss
        if (before - after) * len(targets) > _MIN_GAIN and not selection.scores.pool_fit.at_chance:
            losses = f"from {before:.3f} to {after:.3f}"
            return selection, [f"Learned from {rows}, which took the left-out log loss {losses}."]
    return supervised, [f"Tried {rows}, but they brought no gain."]


def _could_help(options: Options, n_labelled: int, n_classes: int) -> bool:
    """Whether labels are few, and the views are left to tuning."""
    few = n_labelled <= min(_MAX_LABELLED, _MAX_LABELLED_PER_CLASS * n_classes)
    fixed = options.variant, options.alpha, options.term_weights, options.scale
    return few and options.model == "auto" and options.calibrates and fixed == (None,) * 4


def _sample(task: Task, unlabelled: UnlabelledRows) -> UnlabelledRows:
    """The distinct rows with the lowest hashes, without copies of labelled rows.

    A category that no labelled row has is blank in them.
    """
    hashes, rows = np.unique(hash_rows(task.schema, unlabelled.batch), return_index=True)
    rows = rows[~np.isin(hashes, task.example_hashes)][:_MAX_ROWS]
    sample = unlabelled.take(rows[: int(_MAX_SIZE / unlabelled.batch.take(rows).row_size)])
    categories = np.maximum(sample.batch.categories, -1)
    return replace(sample, batch=replace(sample.batch, categories=categories))


def _self_trained(supervised: Selection, sample: UnlabelledRows) -> Selection | None:
    """The pool that has self-trained views too, unless they get no weight."""
    # Imported here, because predicting needs none of the code that tunes views.
    from nearbayes.auto.unlabelled.candidates import self_trained_candidates

    announce("Learning from the unlabelled rows")
    task, groups = supervised.task, supervised.by_input
    if not (found := list(self_trained_candidates(task, sample))):
        return None
    total = sum(one.default_weight for group in groups for one in group)
    found = [replace(one, default_weight=_DEFAULT_RATIO * total / len(found)) for one in found]
    selection = select_views(task, [*groups, found], averages=True)
    return selection if selection.scores.pool_fit.weights[-len(found) :].any() else None
