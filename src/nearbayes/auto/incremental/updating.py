"""The rows that a model holds once an update has added, replaced and relabelled some."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.incremental.arrivals import Arrivals
from nearbayes.auto.incremental.repeats import Overlap, chance_of_match
from nearbayes.auto.results.update import Update
from nearbayes.auto.rows.hashes import digest
from nearbayes.auto.rows.held import Dataset
from nearbayes.auto.rows.held_cells import blank_cells, join_cells
from nearbayes.auto.rows.ids import NO_GROUPS, among, without_zeros
from nearbayes.auto.rows.labels import Labels, check_label_count
from nearbayes.auto.rows.units import made_distinct
from nearbayes.cells.spellings import listed
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.source import Source
from nearbayes.features.hashing import combined


@dataclass
class _Edit:
    """Where each row of the result comes from. The held rows are numbered first, then the new."""

    cells: np.ndarray  # for each held row: itself, or the new row that replaces it
    labels: np.ndarray  # likewise for its label
    kept: np.ndarray  # a mask of the held rows
    added: np.ndarray  # a mask of the new rows


def updated_rows(
    new: Arrivals, y: Any, schema: Schema, *, correct: bool, repeat: bool
) -> tuple[Dataset | None, Update]:
    """The rows to fit, or None if nothing has changed."""
    held, n_held = new.held, len(new.held.cells)
    labels, hashes = _all_labels(new, y)
    edit = _Edit(
        np.arange(n_held), np.arange(n_held), np.ones(n_held, bool), np.ones(len(new), bool)
    )

    notes = _replace_by_id(edit, new, hashes, schema) + _check_new_ids(edit, new, repeat)
    if edit.added.any():
        _check_replacing(new, schema, edit.added, has_labels=y is not None)
    # Two ids are two rows, whatever their values.
    nameless = edit.added & ((new.ids == "") | (held.metadata.ids is None))
    if correct and nameless.any():
        new.require(schema.inputs.used)
        _relabel_by_value(edit, new, hashes, nameless)
    n_corrected, n_unchanged = _count_changes(edit, new, hashes)
    if edit.added.any():
        _check_added(new, schema)
        overlap = _overlap(new, hashes, nameless & edit.added)
        if not (repeat or correct) and overlap.is_repeat() and nameless.all():
            return None, overlap.skipped()
        notes += overlap.notes() + _notes_on_added(new, schema, edit.added)
        n_unchanged += overlap.same_labels
    elif not n_corrected:
        note = f"The model already holds these {len(new):,} rows as they are, and is unchanged."
        return None, Update(0, n_unchanged, [], False, [*notes, note])

    if new.new_columns:
        notes.append(f"New columns, which are blank in the other rows: {listed(new.new_columns)}.")
    picked, labelled = new.metadata.picked, edit.added & (hashes[n_held:] != 0)
    if n_unlabelled := np.count_nonzero(edit.added & ~labelled):
        notes.append(f"Rows with no label, which the model holds too: {n_unlabelled:,}.")
    return _apply(edit, new, labels), Update(
        rows=int(labelled.sum()),
        seen=n_unchanged,
        new_classes=[],
        retuned=True,
        notes=notes,
        corrected=n_corrected,
        picked=0 if picked is None else int(picked[labelled].sum()),
    )


def _all_labels(new: Arrivals, y: Any) -> tuple[Labels, np.ndarray]:
    """Those of the held rows and then of the new ones, and their hashes, which are 0 for none."""
    held = new.held.labels
    if y is None:  # no row will take these labels, so the first row's stand in
        labels = held.take(np.pad(np.arange(len(held)), (0, len(new))))
        return labels, np.pad(labels.hashes[: len(held)], (0, len(new)))
    labels = held.followed_by(y)
    check_label_count(len(new), len(labels) - len(held))
    return labels, labels.hashes


def _check_replacing(new: Arrivals, schema: Schema, added: np.ndarray, *, has_labels: bool) -> None:
    """Rows that lack their labels or some columns can only change rows that the model has."""
    lacking = listed(new.lacking(schema.inputs.required)) if has_labels else "their labels"
    unknown = [] if new.held.metadata.ids is None else new.ids[added & (new.ids != "")].tolist()
    if lacking and unknown:
        raise InputError(
            f"The model does not have the ids {listed(unknown, 3)}, and cannot add those rows "
            f"without {lacking}. Write the ids as the model has them, or give the whole rows."
        )
    if not has_labels:
        raise InputError("Give the rows' labels. Only rows whose ids are known can do without.")


def _replace_by_id(edit: _Edit, new: Arrivals, labels: np.ndarray, schema: Schema) -> list[str]:
    """The rows that are given under an id take the place of those that are held under it.

    A blank label leaves the old one. A row that lacks columns changes only the others.
    """
    n_held, held_ids, superseded = len(edit.cells), new.held.metadata.ids, []
    held_rows = {} if held_ids is None else _rows_by_key(held_ids, among(held_ids, new.ids))
    is_partial = bool(new.lacking(schema.inputs.required))
    for name, given in _rows_by_key(new.ids, new.ids != "").items():
        held = held_rows.get(name, [])
        if len(given) > 1 and (len(held) <= 1 or is_partial):
            superseded.append(name)
            edit.added[given[:-1]], given = False, given[-1:]
        if is_partial:
            given = given * len(held)
        for old_row, new_row in zip(held, given, strict=False):
            edit.cells[old_row], edit.added[new_row] = n_held + new_row, False
            if labels[n_held + new_row]:
                edit.labels[old_row] = n_held + new_row
        if len(held) > len(given):
            edit.kept[held[len(given) :]] = False
    if not superseded:
        return []
    return [f"Ids that the update repeats: {listed(superseded, 3)}. The last row of each counts."]


def _check_new_ids(edit: _Edit, new: Arrivals, repeat: bool) -> list[str]:
    """Spreadsheets turn the id 007 into 7, which is another id."""
    held_ids, (held_keys, keys) = new.held.metadata.ids, new.keys
    if held_ids is None or not len(rows := np.flatnonzero(edit.added & (new.ids != ""))):
        return []
    by_number = {without_zeros(name): row for row, name in enumerate(held_ids.tolist())}
    pairs = [(row, by_number.get(without_zeros(new.ids[row]))) for row in rows.tolist()]
    pairs = [(row, old) for row, old in pairs if old is not None and held_ids[old] != new.ids[row]]
    for row, old in pairs:
        if keys[row] == held_keys[old] and not repeat:
            raise InputError(
                f"The id {new.ids[row]!r} is new, but the model has the same row as "
                f"{held_ids[old]!r}. Write the ids as the model has them. To add such rows, give "
                "--repeat (repeat=True)."
            )
    if not pairs:
        return []
    row, old = pairs[0]
    return [
        f"New ids that differ from a known one only in zeros, as {new.ids[row]!r} does from "
        f"{held_ids[old]!r}: {len(pairs):,}. They were added as other rows."
    ]


def _relabel_by_value(edit: _Edit, new: Arrivals, labels: np.ndarray, mask: np.ndarray) -> None:
    """Every held row with a given row's values gets its label.

    Where equal rows are given with several labels, each stands for one held row.
    """
    n_held, (held_keys, keys) = len(edit.cells), new.keys
    free = edit.kept & (edit.cells < n_held)
    held_rows = _rows_by_key(held_keys, free & np.isin(held_keys, keys[mask]))
    for key, rows in _rows_by_key(keys, mask & np.isin(keys, held_keys[free])).items():
        edit.added[rows] = False
        held, given = np.array(held_rows[key]), n_held + np.array(rows)
        if not len(given := given[labels[given] != 0]):
            continue
        if (labels[given] == labels[given[0]]).all():
            edit.labels[held] = given[0]
            continue
        old, wanted = made_distinct(labels[held]), made_distinct(labels[given])
        stale, fresh = held[~np.isin(old, wanted)], given[~np.isin(wanted, old)]
        if len(fresh) and len(fresh) != len(stale):
            raise InputError(
                f"Row {new.metadata.numbers[fresh[0] - n_held]} is given again with another label, "
                f"and the model has {len(held):,} with those values, so it cannot tell which to "
                "change. Give them one label, or a row for each."
            )
        edit.labels[stale[: len(fresh)]] = fresh


def _count_changes(edit: _Edit, new: Arrivals, labels: np.ndarray) -> tuple[int, int]:
    """How many held rows have changed, and how many of the given rows changed nothing."""
    n_held, keys = len(edit.cells), np.concatenate(new.keys)
    changed = (keys[edit.cells] != keys[:n_held]) | (labels[edit.labels] != labels[:n_held])
    if new.new_columns or (new.metadata.groups is not None and new.held.metadata.groups is None):
        changed |= edit.cells >= n_held
    changing = np.union1d(edit.cells[changed], edit.labels[changed])
    n_unchanged = np.count_nonzero(~edit.added) - np.count_nonzero(changing >= n_held)
    return int(np.count_nonzero(changed | ~edit.kept)), int(n_unchanged)


def _check_added(new: Arrivals, schema: Schema) -> None:
    held = new.held
    new.require(schema.inputs.required)
    if held.metadata.groups is not None and new.metadata.groups is None:
        raise InputError(NO_GROUPS)
    if held.time is not None and held.metadata.times is None:
        new.require((held.time,))
    elif held.time is not None and new.metadata.times is None:
        raise InputError(
            "This model was trained with times, so new rows need theirs too. Pass times=."
        )


def _overlap(new: Arrivals, labels: np.ndarray, mask: np.ndarray) -> Overlap:
    """A row that gets its first label repeats nothing. Each held row can match one given row."""
    n_held = len(new.held.cells)
    keys = np.concatenate(new.keys)
    if labels[n_held:].any():
        keys = combined(keys, labels != 0)
    held, given = keys[:n_held], keys[n_held:][mask]
    with_labels = combined(keys, labels)
    same_labels = _count_pairs(with_labels[n_held:][mask], with_labels[:n_held])
    return Overlap(
        rows=len(given),
        model_rows=n_held,
        same_values=_count_pairs(given, held),
        same_labels=same_labels,
        chance=chance_of_match(held),
        is_earlier_file=digest(given) in (digest(held[: len(given)]), digest(held[-len(given) :])),
        is_known=same_labels == len(given),
    )


def _count_pairs(keys: np.ndarray, others: np.ndarray) -> int:
    return int(np.count_nonzero(np.isin(made_distinct(keys), made_distinct(others))))


def _notes_on_added(new: Arrivals, schema: Schema, added: np.ndarray) -> list[str]:
    notes, held = [], new.held
    if lacking := new.lacking(schema.inputs.used):
        notes.append(f"The added rows lack {listed(lacking)}, and so are blank there.")
    if held.metadata.ids is not None and (count := np.count_nonzero(new.ids[added] == "")):
        column = f" in {held.id_column!r}" if held.id_column else " (ids=)"
        notes.append(f"Rows with no id{column} were added, and go by their row numbers: {count:,}.")
    return notes


def _apply(edit: _Edit, new: Arrivals, labels: Labels) -> Dataset:
    """A replaced row keeps its place, its number and its weight, and whatever the new row lacks."""
    held, n_held = new.held, len(edit.cells)
    added = n_held + np.flatnonzero(edit.added)
    places, cell_rows, label_rows = (
        np.append(rows[edit.kept], added) for rows in (np.arange(n_held), edit.cells, edit.labels)
    )
    both = held.metadata.followed_by(new.metadata)
    metadata = both.take(places)
    for name in "groups", "times", "checksums":
        if getattr(new.metadata, name) is not None:
            metadata = replace(metadata, **{name: getattr(both, name)[cell_rows]})
    if both.picked is not None:  # a row is chosen when it first gets a label
        rows = np.where(labels.hashes[places] == 0, label_rows, places)
        metadata = replace(metadata, picked=both.picked[rows])

    names = [*(column.name for column in held.cells.columns), *new.new_columns]

    def cells_at(index: int) -> Cells:
        old, given = held.cells.cells(names[index]), new.column(names[index])
        if given is None:
            return join_cells(old, blank_cells(len(new))).take(places)
        return join_cells(old, given).take(cell_rows)

    source = Source(
        len(places),
        names,
        cells_at,
        held.cells.named,
        kept_rows=metadata.numbers - 1,
        own_decimal=new.source.decimal,
    )
    times = held.times_of(metadata)
    return Dataset(source, labels.take(label_rows), metadata, times, held.cells.settled)


def _rows_by_key(keys: np.ndarray, mask: np.ndarray) -> dict[Any, list[int]]:
    found, rows = defaultdict(list), np.flatnonzero(mask)
    for row, key in zip(rows.tolist(), keys[rows].tolist(), strict=True):
        found[key].append(row)
    return found
