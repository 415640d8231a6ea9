"""A model's columns as training would have read them without some rows."""

from collections import Counter
from dataclasses import replace

import numpy as np

from nearbayes.auto.history import History
from nearbayes.auto.options import Options
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.unlabelled.rows import UnlabelledRows
from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.fitting import with_values
from nearbayes.features.columns.guessing import guess_kind
from nearbayes.features.columns.inference import column_for, left_out_notes
from nearbayes.features.columns.source import as_source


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
