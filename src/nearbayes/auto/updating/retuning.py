"""Update a model that holds its rows: correct them, add the new ones, and tune again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearbayes.auto.history import History
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.results.update import Update
from nearbayes.auto.rows.cache import UpdateBatch
from nearbayes.auto.rows.examples import MIN_ORDINARY_ROWS, Examples
from nearbayes.auto.rows.ids import among, find_ids, read_ids, respelt
from nearbayes.auto.rows.reading import read_labelled
from nearbayes.auto.rows.times import read_times
from nearbayes.auto.updating.columns import without_traces
from nearbayes.auto.updating.corrections import Corrected, correct, held_ids
from nearbayes.auto.updating.hidden_gains import MAX_PROBES, with_gap
from nearbayes.auto.updating.picked_rows import do_harm, judge, score_outcomes, with_light_picks
from nearbayes.auto.updating.refitting import refit, with_fair_estimate
from nearbayes.auto.updating.totals import NO_ROWS, UpdateTotals
from nearbayes.auto.updating.updates import checked_groups, read_update
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch

_PICKED = (
    "These rows lack the easy ones that ordinary rows have, so they were taken to be picked for "
    "being hard. They train, but do not lower the estimate. If all new rows are like them, give "
    "--ordinary (picked=False) with the next update, or train again."
)
_LIGHT = "At full weight, picked rows made the model worse, so each weighs a quarter of a row."


def retune(
    model: Model,
    held: Examples,
    options: Options,
    X: Any,
    y: Any,
    groups: Any,
    *,
    times: Any,
    ids: Any,
    repeat: bool,
    picked: bool | None,
) -> tuple[Model, LeftOut | None, Update]:
    """If only the new rows have groups, each of the old ones is its own group."""
    if times is not None and held.times is None:
        raise InputError("This model was trained without times, so drop times=, or train again.")
    groups, totals = checked_groups(model, groups, len(y)), UpdateTotals(model)
    if not len(y):
        raise InputError(NO_ROWS)
    schema, old_rows = model.schema.revived(X, held.every_row())
    totals.add(update := read_update(replace(model, schema=schema), X, y))
    is_repeat = totals.is_repeat()
    old = held.unmerged(old_rows.recoded(update.category_codes))
    old = replace(old, labels=update.old_classes[held.labels])
    if groups is not None and old.groups is None:
        old = replace(old, groups=np.arange(len(old), dtype=np.uint64))
    if held.times is not None:
        times = read_times(model.schema, X, times, len(y))
    history, ids = _read_ids(model, X, ids)
    history, new = _new_examples(history, old, update, groups, times, ids)

    changes = correct(update.schema, old, new, expects_repeats=model.expects_repeats)
    has_id = np.zeros(len(new), bool) if new.ids is None else new.ids != ""
    if held.ids is not None and has_id[changes.added].any():
        is_repeat = False  # a new id is a new row
    elif changes.n_corrected and not (repeat or model.expects_repeats) and changes.is_copy.all():
        changes = changes.without_added()  # the old file again, with some labels changed
    added = changes.added
    if not changes.n_corrected and (not len(added) or (is_repeat and not repeat)):
        return model, None, totals.skipped(by_id=not len(added))

    examples, batch = changes.examples, read_labelled(model.schema, model.classes, X, y).batch
    margins = None
    if len(added):
        if history.outcomes is None and picked is not False:  # a file of format 1 or 2
            unchanged = model.schema, model.classes, held.unmerged(), model.unlabelled, history
            history = refit(options, *unchanged)[0].history
        history, examples, margins = _with_picked(model, history, update, changes, batch, picked)
    schema = update.schema
    unlabelled = model.unlabelled and model.unlabelled.updated(
        model.schema, X, update.category_codes
    )
    if unlabelled and unlabelled.ids is not None and new.ids is not None:  # these have a label now
        left = np.flatnonzero(~among(unlabelled.ids, new.ids))
        unlabelled = unlabelled.take(left) if len(left) else None
    if changes.n_corrected and old.ids is not None:
        gone = old.batch.take(among(old.ids, old.ids[:0] if new.ids is None else new.ids))
        parts = without_traces(options, schema, history, gone, examples, unlabelled)
        schema, history, examples, unlabelled = parts
    fit = partial(refit, options, schema, update.classes, unlabelled=unlabelled)
    grown, left_out = _refit_with_picks(fit, examples, history, margins, len(added))
    grown = with_fair_estimate(grown, options, left_out, unlabelled)

    n_picked = 0 if examples.picked is None else examples.picked[len(changes.old_rows) :].sum()
    notes = changes.notes + [_PICKED] * bool(n_picked and picked is None)
    notes += [_LIGHT] * bool(n_picked and grown.history.light_picks)
    if held.ids is not None and (blank := np.count_nonzero(~has_id[added])):
        column = f" in {history.id_column!r}" if history.id_column else " (ids=)"
        notes.append(f"Rows with no id{column} were added, and go by their row numbers: {blank:,}.")
    totals.found = int(np.count_nonzero(changes.is_copy & ~has_id[added]))
    totals.corrected = changes.n_corrected
    result = totals.added(grown, len(added))
    changed: dict[str, Any] = {"seen": result.seen + changes.n_unchanged, "picked": int(n_picked)}
    return (
        totals.recorded(grown),
        left_out,
        replace(result, notes=result.notes + notes, **changed),
    )


def _refit_with_picks(
    fit: Callable[..., tuple[Model, LeftOut]],
    examples: Examples,
    history: History,
    margins: np.ndarray | None,
    n_added: int,
) -> tuple[Model, LeftOut]:
    """Fit, and again with lighter picked rows if they do harm. `margins` are from before."""
    if history.light_picks and examples.picked is not None and not examples.picked.all():
        examples = with_light_picks(examples)
    model, left_out = fit(examples, history=history)
    if margins is None:
        return model, left_out
    after = model.history.outcomes
    assert after is not None and examples.probed is not None
    if not history.light_picks and do_harm(margins, after[:, 1], examples.probed):
        history = replace(history, light_picks=True)
        model, left_out = fit(with_light_picks(examples), history=history)
    return with_gap(model, margins, examples.row_numbers[-n_added:]), left_out


def _read_ids(model: Model, X: Any, ids: Any) -> tuple[History, np.ndarray | None]:
    """The history, which remembers the first id column that it is told of, and the rows' ids."""
    history = model.history
    if ids is None:
        ids = find_ids(model.schema, history.id_column, X)
    else:
        is_name, (column, ids) = isinstance(ids, str | int | np.integer), read_ids(X, ids)
        if column in model.schema.kinds and is_name:
            raise InputError(
                f"{column!r} cannot be the id, since this model learned from it. "
                "Train again with --id (ids=)."
            )
        if column not in model.schema.kinds:
            history = replace(history, id_column=history.id_column or column)
    known = held_ids(model)
    return history, ids if ids is None or known is None else respelt(ids, known)


def _new_examples(
    history: History, old: Examples, update: UpdateBatch, *columns: np.ndarray | None
) -> tuple[History, Examples]:
    """`columns` are the groups, times and ids of all of X. Row numbers go on from the last one."""
    groups, times, ids = (None if one is None else one[update.rows] for one in columns)
    numbers = update.batch.row_numbers
    numbers = numbers if numbers.min() > history.last_row else numbers + history.last_row
    ordinary = old.weights if old.picked is None or old.picked.all() else old.weights[~old.picked]
    weights = np.full(len(numbers), np.median(ordinary))
    new = Examples.of(replace(update.batch, origins=numbers), update.labels, weights, groups, times)
    if not any(history.undecided):
        history = replace(history, undecided_from=int(numbers.min()))
    return replace(history, last_row=int(numbers.max())), replace(new, ids=ids)


def _with_picked(
    model: Model,
    history: History,
    update: UpdateBatch,
    changes: Corrected,
    batch: Batch,
    picked: bool | None,
) -> tuple[History, Examples, np.ndarray | None]:
    """Mark the added rows if they were picked. `batch` has the new rows as `model` reads them.

    No model could have got a new class right, so its rows are ordinary. Copies say nothing.
    If some rows are to be probed, the result also has each example's margin under `model`.
    """
    examples, n_old = changes.examples, len(changes.old_rows)
    old_labels = np.full(update.n_classes, -1)
    old_labels[update.old_classes] = np.arange(len(model.classes))
    labels = old_labels[update.labels[changes.added]]
    judged = np.flatnonzero((labels >= 0) & (~changes.is_copy | model.expects_repeats))
    outcomes = np.zeros((0, 2), np.float32)
    if picked is not False:
        outcomes = score_outcomes(model, batch.take(changes.added[judged]), labels[judged])
    rows = np.arange(len(examples)) >= n_old
    if picked is None:
        in_time = model.schema.time is not None and model.schema.time.asked
        rows = examples.row_numbers >= history.undecided_from
        picked, history = judge(history, outcomes, in_time=in_time)
    else:
        history = history.decided()
    if not picked and examples.picked is None:
        return history, examples, None

    rows &= np.isin(examples.labels, examples.labels[~rows])
    mask = np.where(rows, picked, False if examples.picked is None else examples.picked)
    weights = np.where(rows, examples.weights[-1], examples.weights)  # as before any lightening
    examples = replace(
        examples, picked=mask, weights=weights if history.light_picks else examples.weights
    )
    chosen = np.flatnonzero(mask[n_old + judged]) if picked else judged[:0]
    if not len(chosen) or examples.times is not None or history.outcomes is None:
        return history, examples, None
    chosen = chosen[:: len(chosen) // MAX_PROBES + 1]
    margins, probed = np.full(len(examples), np.nan), np.zeros(len(examples), bool)
    margins[:n_old] = history.outcomes[changes.old_rows, 1]
    margins[n_old + judged[chosen]], probed[n_old + judged[chosen]] = outcomes[chosen, 1], True
    if np.count_nonzero(~mask) < MIN_ORDINARY_ROWS:  # then all the rows validate anyway
        return history, examples, None
    return history, replace(examples, probed=probed), margins
