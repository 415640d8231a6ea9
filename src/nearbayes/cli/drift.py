"""The drift command."""

from __future__ import annotations

from itertools import groupby, islice
from typing import TYPE_CHECKING

from nearbayes.cells.spellings import counted
from nearbayes.cli.paths import is_tagger, open_model
from nearbayes.cli.results import percent
from nearbayes.cli.terminal import progress, say_notes, show, show_json, show_table

if TYPE_CHECKING:
    from nearbayes.auto.results.drift import Drift
    from nearbayes.cli.inputs import DataFile

_MAX_LINES = 10  # of each kind


def drift(path: str, data: DataFile, as_json: bool, embed: str | None) -> None:
    model = open_model(path, embed)
    with progress():
        found = model.drift_batches(table.features for table in data.tables(model))
    if as_json:
        show_json(found.to_dict())
    else:
        _show_drift(found, data.name, is_tagger(model))
    say_notes(data.notes, found.notes)


def _show_drift(found: Drift, name: str, of_tags: bool) -> None:
    changes = found.changes()
    if of_tags:
        changes = [("tag", *one[1:]) if one[0] == "class" else one for one in changes]
    by_kind = groupby(changes, key=lambda change: change[0])
    shown = [change for _, some in by_kind for change in islice(some, _MAX_LINES)]
    show_table(
        "What has changed",
        ("Kind", "Share of rows", ">Training", ">Now"),
        ((kind, what, percent(usual), percent(share)) for kind, what, usual, share in shown),
        caption="--json lists the others." * (len(shown) < len(changes)),
    )
    show(f"Compared {counted(found.rows, 'row')} of {name}. {found.verdict}", "bold")
    accuracy = "Rows expected to get exactly the right tags" if of_tags else "Expected accuracy"
    for figure, share, usual in (
        ("Unfamiliar rows", found.unfamiliar, found.usual_unfamiliar),
        (accuracy, found.expected_accuracy, found.usual_accuracy),
    ):
        if share is not None:
            then = f", against {percent(usual)} in training" * (usual is not None)
            show(f"{figure}: {percent(share)}{then}.")
