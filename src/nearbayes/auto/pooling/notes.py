"""What the user should know about a trained model."""

from collections.abc import Iterator

import numpy as np

from nearbayes.auto.results.summary import Summary
from nearbayes.auto.validation.task import Task
from nearbayes.io.spelling import listed

_FEW_ROWS = 30
MANY_NEAR_COPIES = 0.1
AT_CHANCE = (
    "The model is not clearly better than chance, so the estimate is that of guessing. "
    "It needs more rows, or columns that say more about the label."
)


def training_notes(task: Task, summary: Summary, at_chance: bool) -> list[str]:
    notes = [*task.schema.notes, *_notes_on_rows(task, summary)]
    notes += [
        f"Column {column!r} gives the label away. If it will not be known when you predict, "
        "ignore it (--ignore, ignore=)."
        for column in summary.give_aways
    ]
    notes += guarantee_notes(summary)
    if at_chance:
        notes.append(AT_CHANCE)
    return list(dict.fromkeys(notes))


def guarantee_notes(summary: Summary) -> list[str]:
    if summary.guarantee is None or summary.guarantee.coverage:
        return []
    return [
        f"The rows no longer vouch for an error under {summary.guarantee.max_error:g}, so every "
        "prediction is withheld. Add more rows, or set a confidence yourself (--min-confidence, "
        "min_confidence=)."
    ]


def _notes_on_rows(task: Task, summary: Summary) -> Iterator[str]:
    if task.schema.time is not None and task.schema.time.asked:
        return  # the estimate is a forward one
    if summary.left_out_by == "copies":
        found = [f"Rows that repeat another row: {summary.copies:,}."] * bool(summary.copies)
        found += [f"{summary.near_copies:.0%} of the rows have a near-copy."] * bool(
            summary.near_copies
        )
        yield (
            f"{' '.join(found)} Each row was left out together with its copies, so the estimate "
            "is for rows unlike any here."
        )
    elif summary.left_out_by == "row" and summary.copies:
        yield (
            f"There are only {summary.rows - summary.copies:,} distinct rows, each many times. "
            "The estimate assumes that new rows will repeat them too."
        )
    if summary.accuracy is None:
        unit = "group" if summary.left_out_by == "group" else "distinct row"
        yield (
            f"Too little is known to estimate accuracy: no class has more than one {unit}. "
            "The model uses default settings, and its probabilities are rough."
        )
        return
    if task.single_unit_classes.any():
        names = listed(
            [str(summary.classes[index]) for index in np.flatnonzero(task.single_unit_classes)]
        )
        unit = "group" if summary.left_out_by == "group" else "row"
        yield (
            f"Little is known of a class with only one {unit}: {names}. It can be predicted, "
            "but took no part in tuning, and counts as an error in the estimate."
        )
    if len(task.validation_rows) < _FEW_ROWS:
        yield (
            f"Little is known from {len(task.validation_rows)} distinct rows: settings stay near "
            "their defaults, and the estimate is rough."
        )
