"""The command that removes rows from a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearbayes.auto.incremental.counted import refuse_change
from nearbayes.auto.rows.ids import among, as_ids
from nearbayes.cells.spellings import counted, find_name, listed
from nearbayes.cli.paths import check_outputs, is_tagger, open_model
from nearbayes.cli.results import say_saved
from nearbayes.cli.terminal import progress, say, say_notes, show, show_json
from nearbayes.errors import InputError
from nearbayes.features.columns.cells import Cells
from nearbayes.storage.atomic import locked

if TYPE_CHECKING:
    from nearbayes.cli.inputs import DataFile
    from nearbayes.cli.paths import Estimator
    from nearbayes.io.table import Table


def forget(
    path: str,
    data: DataFile | None,
    ids: Sequence[str],
    groups: Sequence[str],
    output: str | None,
    as_json: bool,
    embed: str | None,
) -> None:
    if data is None and not ids and not groups:
        raise InputError("Say what to forget: DATA with the rows or their ids, --id or --group.")
    output = output or path
    check_outputs({"a model": output}, data.paths if data else [])
    with progress(), locked(output):
        model = open_model(path, embed)
        if not model.holds_rows_:  # before a large file is read
            raise refuse_change("forget")
        X, y, listed_ids = _read(model, data) if data else (None, None, [])
        outcome = model.forget(X, y, ids=[*ids, *listed_ids] or None, groups=groups or None)
        model.save(output)
    if as_json:
        show_json(outcome.to_dict())
    else:
        lost, labels = outcome.lost_classes, "Tags" if is_tagger(model) else "Classes"
        gone = f" {labels} that are gone: {listed(lost)}." if lost else ""
        show(f"Forgot {counted(outcome.rows, 'row')}; {model.summary_.rows:,} are left.{gone}")
    say_notes(data.notes if data else [], outcome.notes)
    say_saved(model, output)
    if not Path(output).samefile(path):
        say(f"{path} is unchanged, and still has those rows.")


def _read(model: Estimator, data: DataFile) -> tuple[Any, Any, list[str]]:
    """The file as X and y, with rows that have no label; or else as a list of ids."""
    if data.labelling.labels is not None:
        (table,) = data.tables_with_label(model, whole=True)
        return table.features, data.labels_of(table, model), []
    (table,) = data.tables(model, whole=True)
    if ids := _id_list(model, table):
        return None, None, ids
    if data.labelling.label is not None:
        table = replace(table, label=table.column(data.labelling.label))
    return table.features, data.labels_of(table, model) if table.label else None, []


def _id_list(model: Estimator, table: Table) -> list[str]:
    """The cells of a file whose one column holds ids of the model, under any header or none."""
    held = model._fitted().held
    if table.frame.width > 1 or held is None or held.metadata.ids is None:
        return []
    header = table.frame.columns[0]
    ids = as_ids(Cells([header, *table.frame.to_series().to_list()]))
    known = among(ids, held.metadata.ids)
    is_input = find_name(header, list(model.schema_.inputs.kinds))  # as plain lines are, too
    if not known.any() or (is_input and (table.named or 2 * known.sum() < len(table))):
        return []  # values, even if some equal an id
    return [one for one in (ids if known[0] else ids[1:]) if one]
