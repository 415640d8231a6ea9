"""Which of an update's rows are ones that the model already holds, by id or by their values."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.ids import among
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.hashing import combined, mix_numbers
from nearbayes.io.spelling import listed


@dataclass(frozen=True)
class Corrected:
    examples: Examples  # the old rows as they now are, and then the added ones
    old_rows: np.ndarray  # the indices of those old rows
    added: np.ndarray  # the indices of the added rows among the new ones
    is_copy: np.ndarray  # a mask of the added rows that have an old row's values and label
    n_corrected: int
    n_unchanged: int  # new rows that are held already, just as they are
    notes: list[str]

    def without_added(self) -> "Corrected":
        """Count the added rows as unchanged ones instead."""
        return replace(
            self,
            examples=self.examples.take(np.arange(len(self.old_rows))),
            added=self.added[:0],
            is_copy=self.is_copy[:0],
            n_unchanged=self.n_unchanged + len(self.added),
        )


def correct(schema: Schema, old: Examples, new: Examples, *, expects_repeats: bool) -> Corrected:
    """A new row replaces the old one with its id. Where either has none, a row with the same
    values, group and time and another label corrects that label, unless repeats are expected."""
    both = old.followed_by(new)
    is_new, keys = np.arange(len(both)) >= len(old), _keys(schema, both)
    labelled = combined(keys, both.labels)
    ids = np.full(len(both), "", object) if both.ids is None else both.ids
    sources, kept = np.arange(len(both)), np.ones(len(both), bool)  # of each row of the result
    free, n_corrected, n_unchanged, superseded = is_new.copy(), 0, 0, []

    for name, (held, given) in _by_key(ids, among(ids, ids[is_new]), is_new).items():
        if len(held) <= 1 < len(given):
            superseded += [name] * (len(set(labelled[given])) > 1)
            kept[given[:-1]], free[given[:-1]], given = False, False, given[-1:]
        if held and sorted(labelled[held]) == sorted(labelled[given]):
            n_unchanged += len(given)
            kept[given] = free[given] = False
        elif held:
            pairs = min(len(held), len(given))
            sources[held[:pairs]], n_corrected = given[:pairs], n_corrected + pairs
            kept[held[pairs:]] = kept[given[:pairs]] = free[given] = False

    labels, ids = both.labels.copy(), ids.copy()
    untouched = ~is_new & kept & (sources == np.arange(len(both)))
    shared = np.isin(keys, np.intersect1d(keys[untouched], keys[free])) & (untouched | free)
    for held, given in _by_key(keys, shared & (not expects_repeats), is_new).values():
        named = all(ids[given])  # two ids are two rows, whatever their values
        stale = [r for r in held if labels[r] not in labels[given] and not (named and ids[r])]
        fresh = [r for r in given if labels[r] not in labels[held]] or given
        for at, row in enumerate(stale):
            labels[row] = labels[fresh[min(at, len(fresh) - 1)]]
            if at < len(fresh):
                ids[row] = ids[row] or ids[fresh[at]]
                kept[fresh[at]], n_corrected = False, n_corrected + 1

    rows = np.flatnonzero(kept)
    both = replace(both, labels=labels, ids=None if both.ids is None else ids)
    places = both.take(rows)  # a replaced row keeps its number, its weight and its role
    examples = places if (sources == np.arange(len(both))).all() else both.take(sources[rows])
    names = "row_numbers", "weights", "picked"
    examples = replace(examples, **{name: getattr(places, name) for name in names})
    examples = examples.unmerged(replace(examples.batch, origins=places.row_numbers))
    added = rows[is_new[rows]]
    is_copy = np.isin(labelled[added], labelled[~is_new])
    notes = [f"Ids that the update repeats: {listed(superseded, 3)}. The last row of each counts."]
    counts = n_corrected, n_unchanged, notes if superseded else []
    return Corrected(examples, rows[~is_new[rows]], added - len(old), is_copy, *counts)


def held_ids(model: Model) -> np.ndarray | None:
    """The ids of the labelled rows and then of the unlabelled ones, if the model has ids."""
    held, unlabelled = model.training, model.unlabelled
    if not isinstance(held, Examples) or held.ids is None:
        return None
    more = unlabelled.ids if unlabelled else None
    return held.ids if more is None else np.append(held.ids, more)


def trimmed(batch: Batch) -> Batch:
    """The rows as a file gives them: with line feeds, and no spaces around their texts."""
    texts = {
        name: [text.strip().replace("\r\n", "\n").replace("\r", "\n") for text in cells]
        for name, cells in batch.texts.items()
    }
    return replace(batch, texts=texts)


def _keys(schema: Schema, examples: Examples) -> np.ndarray:
    """The same values in another group, or at another time, are another row."""
    keys = hash_rows(schema, trimmed(examples.batch))
    if examples.times is not None and schema.time is not None and schema.time.asked:
        mix_numbers(examples.times[:, None], keys)
    return keys if examples.groups is None else combined(keys, examples.groups)


def _by_key(
    keys: np.ndarray, mask: np.ndarray, is_new: np.ndarray
) -> dict[object, tuple[list[int], list[int]]]:
    """For each key of the masked rows, its old rows and its new ones."""
    found: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    rows = np.flatnonzero(mask)
    for row, key, side in zip(*(a.tolist() for a in (rows, keys[rows], is_new[rows])), strict=True):
        found[key][side].append(row)
    return found
