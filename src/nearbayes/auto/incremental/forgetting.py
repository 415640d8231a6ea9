"""The rows that a model holds once some are forgotten."""

from typing import Any

import numpy as np

from nearbayes.auto.base_model import BaseModel
from nearbayes.auto.incremental.arrivals import Arrivals
from nearbayes.auto.incremental.repeats import chance_of_match, is_beyond_chance
from nearbayes.auto.results.update import Forgotten
from nearbayes.auto.rows.held import Dataset, HeldRows
from nearbayes.auto.rows.ids import among, as_names, in_groups, read_groups, without_zeros
from nearbayes.auto.rows.labels import check_label_count
from nearbayes.auto.rows.units import made_distinct
from nearbayes.cells.spellings import listed
from nearbayes.errors import InputError
from nearbayes.features.hashing import combined


def remaining_rows(
    model: BaseModel, held: HeldRows, X: Any, y: Any, ids: Any, groups: Any
) -> tuple[Dataset, Forgotten]:
    if X is None and (y is not None or (ids is None and groups is None)):
        raise InputError("Say what to forget: the rows themselves, or their ids or groups.")
    ids, groups = as_names(ids), as_names(groups)
    gone, unknown_rows, notes = np.zeros(len(held.cells), bool), 0, list[str]()
    if X is not None:
        given = Arrivals.of(held, model.schema, X)
        by_id = (given.ids != "") & (held.metadata.ids is not None)
        ids = np.append(ids, given.ids[by_id])
        if (by_value := ~by_id).any() and (given.cells.held or not by_id.any()):
            gone, unknown_rows, notes = _find_values(model, given, y, by_value)
    with_ids, unknown_ids = _find_ids(held, ids)
    with_groups, unknown_groups = _find_groups(held, groups)
    gone |= with_ids | with_groups

    lacking = _lacking(held, unknown_ids, unknown_groups, unknown_rows)
    if not gone.any():
        raise InputError(f"{lacking or 'No row was given'}, so nothing was forgotten.")
    if gone.all():
        raise InputError("That would leave no rows. The model is unchanged: delete it instead.")
    return held.dataset().take(np.flatnonzero(~gone)), Forgotten(
        rows=int(gone.sum()),
        unknown_ids=unknown_ids,
        unknown_groups=unknown_groups,
        unknown_rows=unknown_rows,
        lost_classes=[],
        retuned=True,
        notes=[f"{lacking}.", *notes] if lacking else notes,
    )


def _find_ids(held: HeldRows, ids: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A mask of the rows that have these ids, and the ids that none has."""
    if (own := held.metadata.ids) is None:
        if len(ids):
            raise InputError(
                "This model was trained without ids (--id, ids=). Give the rows themselves instead."
            )
        return np.zeros(len(held.cells), bool), []
    return among(own, ids), list(dict.fromkeys(ids[~among(ids, own)].tolist()))


def _find_groups(held: HeldRows, names: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A mask of the rows that are in these groups, and the groups that none is in."""
    if not len(names):
        return np.zeros(len(held.cells), bool), []
    if (own := held.metadata.groups) is None:
        raise InputError(
            "This model was trained without groups (--group, groups=). Give the rows instead."
        )
    groups = read_groups(names, len(names))
    rows = in_groups(own, groups)
    keys_alone = own[rows & (own[:, 0] == 0), 1]
    found = np.isin(groups[:, 0], own[rows & (own[:, 0] != 0), 0]) | np.isin(
        groups[:, 1], keys_alone
    )
    return rows, list(dict.fromkeys(names[~found].tolist()))


def _find_values(
    model: BaseModel, given: Arrivals, y: Any, mask: np.ndarray
) -> tuple[np.ndarray, int, list[str]]:
    """A mask of the held rows with these values, how many were not found, and notes.

    Where both rows have a label, that must agree too.
    """
    given.require(model.schema.inputs.used)
    held_keys, keys = given.keys
    n_held, labels = len(held_keys), np.zeros(len(held_keys) + len(keys), np.uint64)
    if y is not None:
        labels = given.held.labels.followed_by(y).hashes
        check_label_count(len(given), len(labels) - n_held)
    held_labels, keys, labels = labels[:n_held], keys[mask], labels[n_held:][mask]
    unlabelled = np.isin(keys, held_keys[held_labels == 0])
    labelled = np.isin(combined(keys, labels), combined(held_keys, held_labels))
    labels = np.where(unlabelled & ~labelled, np.uint64(0), labels)

    gone, n_found = np.zeros(n_held, bool), 0
    for has_label in True, False:
        rows, asked = np.flatnonzero(~gone), (labels != 0) == has_label
        own = combined(held_keys[rows], held_labels[rows] * has_label)
        wanted = combined(keys[asked], labels[asked])
        if model.expects_repeats:  # equal rows are different people, so one goes for each given
            own, wanted = made_distinct(own), made_distinct(wanted)
        gone[rows[np.isin(own, wanted)]] = True
        n_found += int(np.count_nonzero(np.isin(wanted, own)))
    if 0 < n_found < len(keys) and not is_beyond_chance(
        n_found, len(keys), chance_of_match(held_keys)
    ):
        raise InputError(
            f"The model has only {n_found:,} of these {len(keys):,} rows, and so many could have "
            "the values of other rows by chance. Nothing was forgotten. Give only rows that it was "
            "trained on, or train with --id (ids=)."
        )
    notes = []
    if (extra := int(gone.sum()) - n_found) > 0:
        notes.append(f"Copies of the given rows were forgotten with them: {extra:,}.")
    return gone, len(keys) - n_found, notes


def _lacking(held: HeldRows, ids: list[str], groups: list[str], n_rows: int) -> str:
    """What was asked for and not found, as the start of a sentence, or ""."""
    parts = []
    if ids:
        numbers, own = set(map(without_zeros, ids)), held.metadata.ids
        alike = [] if own is None else [name for name in own if without_zeros(name) in numbers]
        only = f" (only {listed(alike, 3)})" if alike else ""
        parts.append(f"the {'ids' if len(ids) > 1 else 'id'} {listed(ids)}{only}")
    if groups:
        parts.append(f"the {'groups' if len(groups) > 1 else 'group'} {listed(groups)}")
    if n_rows:
        parts.append(f"{n_rows:,} of the given rows")
    return f"The model does not have {' or '.join(parts)}" if parts else ""
