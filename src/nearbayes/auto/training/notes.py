"""What the user should know about a trained model."""

from collections.abc import Iterator

import numpy as np

from nearbayes.auto.results.summary import Summary
from nearbayes.auto.rows.counted import NO_IDS
from nearbayes.auto.rows.examples import TrainingSet
from nearbayes.auto.rows.ids import id_notes
from nearbayes.auto.validation.task import Task
from nearbayes.cells.spellings import listed

_FEW_ROWS = 30
MANY_NEAR_COPIES = 0.1


def training_notes(task: Task, rows: TrainingSet, summary: Summary) -> list[str]:
    """Those that do not depend on the estimate."""
    notes = [*task.schema.notes, *_notes_on_rows(task, summary), *row_notes(rows)]
    notes += [
        f"Column {column!r} gives the label away. If it will not be known when you predict, "
        "ignore it (--ignore, ignore=)."
        for column in summary.give_aways
    ]
    return list(dict.fromkeys(notes))


def row_notes(rows: TrainingSet) -> Iterator[str]:
    """On the rows' ids, and on those that were picked for being hard."""
    examples = rows.examples
    if rows.metadata is not None and rows.metadata.ids is not None:
        yield from id_notes(rows.metadata.ids[examples.positions]) if rows.held else [NO_IDS]
    if examples.picked is not None and (count := np.count_nonzero(examples.picked)):
        effect = "the estimate rests on the other rows, and tends to be low"
        if examples.ordinary.all():
            effect = "too few others are left, so the estimate is for hard rows and will be low"
        yield f"Rows that were picked for being hard: {count:,}. They train, but {effect}."


def _notes_on_rows(task: Task, summary: Summary) -> Iterator[str]:
    if task.is_for_next_period:
        return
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
    if not task.is_ordinary.any():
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
