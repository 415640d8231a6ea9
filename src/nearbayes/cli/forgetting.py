"""The command that removes rows from a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearbayes.auto.rows.ids import among, as_ids
from nearbayes.cells.spellings import as_written, find_name, listed
from nearbayes.cli.learning import say_saved
from nearbayes.cli.paths import check_outputs, open_model
from nearbayes.cli.terminal import progress, say, say_notes, show, show_json
from nearbayes.errors import InputError
from nearbayes.features.columns.cells import Cells
from nearbayes.storage.atomic import locked

if TYPE_CHECKING:
    from nearbayes.auto.base import BaseAutoClassifier
    from nearbayes.cli.inputs import DataFile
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
        X, y, listed_ids = _read(model, data) if data else (None, None, [])
        outcome = model.forget(X, y, ids=[*ids, *listed_ids] or None, groups=groups or None)
        model.save(output)
    if as_json:
        show_json(outcome.to_dict())
    else:
        lost = outcome.lost_classes
        gone = f" Classes that are gone: {listed(lost)}." if lost else ""
        rows = f"{outcome.rows:,} row{'s' * (outcome.rows != 1)}"
        show(f"Forgot {rows}; {model.summary_.rows:,} are left.{gone}")
    say_notes(data.notes if data else [], outcome.notes)
    say_saved(model, output)
    if not Path(output).samefile(path):
        say(f"{path} is unchanged, and still has those rows.")


def _read(model: BaseAutoClassifier, data: DataFile) -> tuple[Any, Any, list[str]]:
    """The file as X and y, with rows that have no label; or else as a list of ids."""
    if data.labelling.labels is not None:
        ((table, y),) = data.labelled(model, whole=True)
        return table.features, y, []
    (table,) = data.tables(model, whole=True)
    if ids := _id_list(model, table):
        return None, None, ids
    if data.labelling.label is not None:
        table = replace(table, label=table.column(data.labelling.label))
    labels = table.label and list(map(as_written, table.frame[table.label].to_list()))
    return table.features, labels, []


def _id_list(model: BaseAutoClassifier, table: Table) -> list[str]:
    """The cells of a file whose one column holds ids of the model, under any header or none."""
    rows = model._fitted().held
    if table.frame.width > 1 or rows is None or (held := rows.metadata.ids) is None:
        return []
    name = table.frame.columns[0]
    ids = as_ids(Cells([name, *table.frame.to_series().to_list()]))
    known = among(ids, held)
    is_input = find_name(name, list(model.schema_.inputs.kinds))  # as plain lines are, too
    if is_input and (table.named or 2 * known.sum() < len(table)):
        return []  # values, even if some equal an id
    if not known.any() and not find_name(model.id_column_ or "id", [name]):
        return []
    ids = ids if known[0] else ids[1:]
    is_header = np.array([bool(find_name(model.id_column_ or "id", [one])) for one in ids[:1]])
    return [one for one in ids[int(is_header.any()) :].tolist() if one]
