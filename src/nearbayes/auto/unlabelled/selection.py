"""Keep the self-trained views only if they improve the labelled rows' left-out scores."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.pooling.selection import Selection, select_views
from nearbayes.auto.unlabelled.rows import UnlabelledRows, could_help
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.protocol import Candidate
from nearbayes.io.values import label_notes
from nearbayes.progress import announce

_DEFAULT_RATIO = 3.0  # of the self-trained views' default weight to that of all the others
_MIN_GAIN = 0.5  # nats of log loss, summed over the validation rows


def select_with_unlabelled(
    task: Task,
    classes: np.ndarray,
    groups: list[list[Candidate]],
    supervised: Selection,
    unlabelled: UnlabelledRows | None,
) -> tuple[Selection, UnlabelledRows | None, list[str]]:
    """The better of the pools with and without self-training, the rows it tried, and notes."""
    if unlabelled is None:
        return supervised, None, []
    sample, before = unlabelled.sample(task.schema, task.example_hashes), supervised.fit.estimate
    count = len(sample.batch)
    if before is None or not could_help(task.options, len(task.examples), task.n_classes, count):
        return supervised, None, label_notes(len(unlabelled.batch), "")
    rows = f"{count:,} distinct rows that have no label"
    held = "The model holds these rows, to use them in updates."
    selection = _self_trained(task, classes, groups, sample)
    after = selection.fit.estimate if selection and not selection.fit.at_chance else None
    gain = (before.log_loss - after.log_loss) * len(task.validation_rows) if after else 0.0
    if selection and after and gain > _MIN_GAIN:
        losses = f"from {before.log_loss:.3f} to {after.log_loss:.3f}"
        note = f"Learned from {rows}, which took the left-out log loss {losses}. {held}"
        return selection, sample, [note]
    return supervised, sample, [f"Tried {rows}, but they brought no gain. {held}"]


def _self_trained(
    task: Task, classes: np.ndarray, groups: list[list[Candidate]], sample: UnlabelledRows
) -> Selection | None:
    """The pool that has self-trained views too, unless they get no weight."""
    # Imported here, because predicting needs none of the code that tunes views.
    from nearbayes.auto.unlabelled.candidates import self_trained_candidates

    announce("Learning from the unlabelled rows")
    if not (found := list(self_trained_candidates(task, sample))):
        return None
    total = sum(one.default_weight for group in groups for one in group)
    found = [replace(one, default_weight=_DEFAULT_RATIO * total / len(found)) for one in found]
    selection = select_views(task, classes, [*groups, found], averages=True)
    return selection if selection.fit.weights[-len(found) :].any() else None
