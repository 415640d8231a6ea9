"""Train again on the rows that a model holds, once some have been added, changed or removed."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearbayes.auto.active.estimates import with_corrected_estimate
from nearbayes.auto.decisions import find_class
from nearbayes.auto.fitting import fit_examples, with_history, with_present_classes
from nearbayes.auto.history import History
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.reading import LabelledBatch
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.unlabelled.rows import UnlabelledRows
from nearbayes.auto.updating.hidden_gains import with_hidden_gains
from nearbayes.auto.validation.examples import Examples
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.fitting import with_values
from nearbayes.features.columns.guessing import guess_kind
from nearbayes.features.columns.inference import column_for, left_out_notes
from nearbayes.features.columns.source import as_source


def refit(
    options: Options,
    schema: Schema,
    classes: np.ndarray,
    examples: Examples,
    unlabelled: UnlabelledRows | None,
    history: History,
) -> tuple[Model, LeftOut]:
    """The examples are unmerged. A class that has none is dropped."""
    present, examples = with_present_classes(classes, examples)
    check_classes_left(len(present))
    options = replace(options, **without_classes(vars(options), classes, present))
    options, rows = replace(options, refuses_few_rows=False), np.arange(len(examples))
    model, left_out = fit_examples(options, schema, present, examples, rows, unlabelled)
    return with_history(model, history, examples, left_out, rows), left_out


def with_fair_estimate(
    model: Model, options: Options, left_out: LeftOut, unlabelled: UnlabelledRows | None
) -> Model:
    """A refitted model, with its estimate corrected for rows that were picked for being hard:
    those of updates, and those of training if the unlabelled rows show it."""
    model = with_hidden_gains(model, options, left_out)
    if unlabelled is None or not isinstance(model.training, Examples):
        return model
    held = model.training.unmerged()
    batch = Batch.join([held.batch, unlabelled.batch])
    read = LabelledBatch(held.batch, model.classes, held.labels, np.arange(len(held)), len(batch))
    supervised = partial(refit, options, model.schema, model.classes, held, None, model.history)
    return with_corrected_estimate((model, left_out), batch, read, supervised)[0]


def check_classes_left(count: int) -> None:
    if count < 2:
        raise InputError(
            f"That would leave {'only one class' if count else 'no rows'}, and a model needs two "
            "classes. It is unchanged: delete it instead, or add other rows first."
        )


def without_classes(parameters: dict[str, Any], old: np.ndarray, new: np.ndarray) -> dict[str, Any]:
    """New values for those of a model's parameters that name a class which is gone."""
    if not (gone := ~np.isin(old, new)).any():
        return {}
    changes: dict[str, Any] = {}

    def is_gone(label: Any) -> bool:
        return bool(gone[find_class(old, label, "positive or costs")])

    if parameters["positive"] is not None and is_gone(parameters["positive"]):
        changes |= {"positive": None, "precision": None}
    if any(map(is_gone, costs := parameters["costs"] or {})):
        changes["costs"] = {label: c for label, c in costs.items() if not is_gone(label)} or None
    return changes


def without_traces(
    options: Options,
    schema: Schema,
    history: History,
    gone: Batch,
    examples: Examples,
    unlabelled: UnlabelledRows | None,
) -> tuple[Schema, History, Examples, UnlabelledRows | None]:
    """Read the examples as training would have without the rows that are `gone`.

    A category loses the values that only those had, and a column that only they filled or varied
    is left out. The notes go too, since they quote cells.
    """
    batches = [examples.batch, *([unlabelled.batch] if unlabelled else [])]
    changed, new_codes = {}, []
    for column, codes in zip(schema.categories, examples.batch.categories.T, strict=True):
        spellings, counts = [*column.values, ""], Counter[str]()
        for spelling, count in zip(spellings, np.bincount(codes % len(spellings)), strict=False):
            counts[spelling] += int(count)
        if column in schema.columns:  # and not a weekday
            column = changed[column.name] = with_values(replace(column, values=[]), +counts)[0]
        new_codes.append(np.maximum([column.code(spelling) for spelling in spellings], -1))
    for index, batch in enumerate(batches):
        categories = np.empty_like(batch.categories)
        for at, codes in enumerate(new_codes):
            categories[:, at] = codes[batch.categories[:, at]]
        batches[index] = replace(batch, categories=categories)
    history, columns = without_strays(schema, history, gone)
    schema = with_columns(schema, changed | columns)

    unused = _no_longer_varying(options, schema, batches[0])
    if 0 < len(unused) < len(schema.used):
        narrowed = [schema.without(unused, "empty", batch) for batch in batches]
        schema, batches = with_columns(narrowed[0][0], unused), [batch for _, batch in narrowed]
    unlabelled = unlabelled and replace(unlabelled, batch=batches[1])
    return schema, history, replace(examples, batch=batches[0]), unlabelled


def with_columns(schema: Schema, changed: dict[str, Column]) -> Schema:
    """With these columns in place of its own, and only the notes that quote no cell."""
    columns = tuple(changed.get(column.name, column) for column in schema.columns)
    return replace(schema, columns=columns, notes=left_out_notes(columns))


def without_strays(
    schema: Schema, history: History, gone: Batch
) -> tuple[History, dict[str, Column]]:
    """The number columns without the stray words that only these rows may have had."""
    strays, changed = dict(history.strays), {}
    for column, numbers in zip(schema.numbers, gone.numbers.T, strict=True):
        if column.values and len(blank := gone.row_numbers[np.isnan(numbers)]):
            left = {w: np.setdiff1d(r, blank) for w, r in strays.get(column.name, {}).items()}
            strays[column.name] = {word: rows for word, rows in left.items() if len(rows)}
            changed[column.name] = replace(column, values=sorted(strays[column.name]))
    return replace(history, strays=strays), changed


def _no_longer_varying(options: Options, schema: Schema, batch: Batch) -> dict[str, Column]:
    """The columns that training would leave out as empty or constant, as it would record them."""
    if options.use is not None or isinstance(options.kinds, str):
        return {}
    tables = zip(schema.numbers, batch.numbers.T, strict=True)
    cells = {c.name: values.tolist() for c, values in tables if len(np.unique(values)) <= 2}
    for column, codes in zip(schema.categories, batch.categories.T, strict=True):
        if len(column.values) <= 2:
            cells[column.name] = np.array([*column.values, ""], object)[codes].tolist()
    cells |= {name: texts for name, texts in batch.texts.items() if len(set(texts)) <= 2}
    unused = {}
    for name in cells.keys() & {c.name for c in schema.columns} - set(options.kinds or ()):
        own, source = Cells(cells[name]), as_source({name: cells[name]})
        if (guess := guess_kind(name, own, source, alone=False)).reason in ("empty", "constant"):
            unused[name] = column_for(name, guess, own, source)[0]
    return unused
