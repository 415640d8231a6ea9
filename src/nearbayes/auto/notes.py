"""What the user should know about a trained model."""

from collections.abc import Iterator

import numpy as np

from nearbayes.auto.results.summary import Summary
from nearbayes.auto.task import Setup
from nearbayes.files.spelling import listed

_FEW_ROWS = 30
MANY_NEAR_COPIES = 0.1


def training_notes(setup: Setup, summary: Summary, at_chance: bool) -> list[str]:
    notes = [*setup.task.schema.notes, *setup.task.notes, *_on_rows(setup, summary)]
    notes += [
        f"Column {column!r} gives the label away. If it will not be known when you predict, "
        "ignore it (--ignore, ignore=)."
        for column in summary.give_aways
    ]
    if at_chance:
        notes.append(
            "The model is not clearly better than chance, so the estimate is that of guessing. "
            "It needs more rows, or columns that say more about the label."
        )
    return list(dict.fromkeys(notes))


def _on_rows(setup: Setup, summary: Summary) -> Iterator[str]:
    if summary.left_out_by == "copies":
        yield (
            f"Rows that repeat another row: {summary.copies:,}. Each row was left out together "
            "with its copies, so the estimate is for rows unlike any here."
        )
    elif summary.left_out_by == "row" and summary.copies:
        yield (
            f"There are only {summary.rows - summary.copies:,} distinct rows, each many times. "
            "The estimate assumes that new rows will repeat them too."
        )
    if summary.near_copies >= MANY_NEAR_COPIES and summary.left_out_by != "group":
        yield (
            f"{summary.near_copies:.0%} of the rows have a near-copy, so the estimate is "
            "optimistic for unrelated rows. If rows come in groups, such as threads or patients, "
            "name the group column (--group, groups=)."
        )
    if summary.accuracy is None:
        unit = "group" if summary.left_out_by == "group" else "distinct row"
        yield (
            f"Too little is known to estimate accuracy: no class has more than one {unit}. "
            "The model uses default settings, and its probabilities are rough."
        )
        return
    if setup.unscorable.any():
        names = listed([str(summary.classes[place]) for place in np.flatnonzero(setup.unscorable)])
        unit = "group" if summary.left_out_by == "group" else "row"
        yield (
            f"Little is known of a class with only one {unit}: {names}. It can be predicted, "
            "but took no part in tuning, and counts as an error in the estimate."
        )
    if len(setup.task.sample) < _FEW_ROWS:
        yield (
            f"Little is known from {len(setup.task.sample)} distinct rows: settings stay near "
            "their defaults, and the estimate is rough."
        )
