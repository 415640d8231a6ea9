"""From format 3, which held rows as its schema had read them, to format 4, which holds cells."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from nearbayes.storage.archive import require

Fields = dict[str, Any]
Build = Callable[..., Any]

_GONE = ("batch", "examples", "history", "unlabelled_rows")
_UNVARYING = ("empty", "constant")


def upgrade(tag: str, fields: Fields, build: Build) -> Any:
    if tag in _GONE:
        return SimpleNamespace(**fields)
    if tag == "hash_sketch":
        fields = {name: fields[name] for name in ("hashes", "coverage")}
    elif tag == "duplicate_votes":
        fields["linkage"] = None
    elif tag == "cell_screen":
        low, high = fields["limits"] / 2  # a zero that lay over a width out was read as blank
        fields["codes"] = np.where([low > high - low, -high > high - low], 0.0, np.nan)
    elif tag == "model":
        fields = _model(fields, build)
    elif tag == "tag_model":
        fields = _tag_model(fields, build)
    return build(tag, **fields)


def _model(old: Fields, build: Build) -> Fields:
    history, training, summary = old.pop("history"), old["training"], old["summary"]
    unlabelled, digests, row_weight = map(old.pop, ("unlabelled", "update_digests", "row_weight"))
    by_group = summary.left_out_by == "group" and summary.copies > 0.75 * summary.rows
    old["expects_repeats"] = by_group or (summary.left_out_by == "row" and summary.copies > 0)
    old |= {"kept_scores": None, "absent_classes": [], "indexed_rows": None}
    if not isinstance(training, SimpleNamespace):
        counted = {"row_weight": row_weight, "digests": digests, "id_column": history.id_column}
        return old | {"training": build("counted_rows", sketch=training, id_hashes=None, **counted)}
    n_unlabelled = len(unlabelled.batch.numbers) if unlabelled else 0
    codes = np.append(training.labels, np.full(n_unlabelled, -1))
    labels = build("class_labels", written=old["classes"], codes=codes)
    held = _held_rows(old["schema"], training, labels, history, unlabelled, build)
    screen = _with_codes(old["screen"], training.batch.numbers)
    return old | {"training": held, "indexed_rows": training.batch_rows, "screen": screen}


def _with_codes(screen: Any, numbers: np.ndarray) -> Any:
    """Training blanked the numbers beyond the limits. A repeated one stays a placeholder."""
    if screen is None:
        return None
    codes = screen.codes.copy()
    for side, beyond in enumerate((numbers < screen.limits[0], numbers > screen.limits[1])):
        for column in np.flatnonzero(beyond.any(axis=0)):
            values, counts = np.unique(numbers[beyond[:, column], column], return_counts=True)
            if counts.max() > 2:
                codes[side, column] = values[counts.argmax()]
    return replace(screen, codes=codes)


def _tag_model(old: Fields, build: Build) -> Fields:
    examples, tags = old.pop("examples"), old.pop("tags")
    matrix, form, written, owners = old.pop("tag_matrix"), old.pop("form"), None, None
    if form in ("list", "objects"):
        owners, columns = matrix.nonzero()
        names, codes = np.unique(tags[columns], return_inverse=True)
        written = build("class_labels", written=names, codes=codes)
    as_written = {"merged": "", "written": written, "owners": owners}
    labels = build("tag_sets", tags=tags, matrix=matrix, form=form, **as_written)
    history = SimpleNamespace(id_column=None, last_row=0, strays={})
    held = _held_rows(old["schema"], examples, labels, history, None, build)
    views = {name: old.pop(name) for name in ("linear", "mean_scores", "neighbours", "base_rates")}
    hashes = held.cells.hashes(old["schema"].kinds) if old["left_out_by"] == "row" else []
    return old | {
        "training": held,
        "expects_repeats": len(np.unique(hashes)) < len(hashes),
        "screen": _with_codes(old["screen"], examples.batch.numbers),
        "reference": None,
        "classes": tags,
        "scorer": build("tag_views", **views),
        "forward": None,
        "notes": old["schema"].notes,
    }


def _held_rows(
    schema: Any, examples: Any, labels: Any, history: Any, unlabelled: Any, build: Build
) -> Any:
    """The examples, each with its own values, and then the unlabelled rows."""
    batches, rows, numbers = [examples.batch], examples.batch_rows, examples.row_numbers
    if (merged := examples.merged_rows) is not None:
        is_merged = np.isin(numbers, merged.origins)
        rows = np.where(is_merged, len(examples.batch.numbers) + is_merged.cumsum() - 1, rows)
        batches.append(merged)
    if unlabelled is not None:
        start, count = sum(len(batch.numbers) for batch in batches), len(unlabelled.batch.numbers)
        rows = np.append(rows, start + np.arange(count))
        numbers = np.append(numbers, unlabelled.batch.origins)
        batches.append(unlabelled.batch)

    def by_row(name: str, blank: Any) -> Any:
        if (values := getattr(examples, name)) is None:
            return None
        more = getattr(unlabelled, name, None)
        blanks = np.full(len(rows) - len(values), blank, values.dtype)
        return np.append(values, blanks if more is None else more)

    time, times, keys = schema.time, by_row("times", np.nan), by_row("groups", 0)
    cells = _held_cells(schema, _contents(schema, batches, rows), numbers, times, history, build)
    asked = time is not None and time.asked
    metadata = build(
        "row_metadata",
        numbers=numbers,
        weights=by_row("weights", np.median(examples.weights)),
        groups=None if keys is None else np.column_stack([0 * keys, keys]),  # case was ignored
        ids=by_row("ids", ""),
        picked=by_row("picked", False),
        times=times if asked and not time.in_rows else None,
        checksums=None,
        id_column=history.id_column,
        last_number=max(history.last_row, int(numbers.max())),
    )
    time_column = time.column if asked else None
    return build("held_rows", cells=cells, labels=labels, metadata=metadata, time=time_column)


def _contents(schema: Any, batches: list[Any], rows: np.ndarray) -> dict[str, Any]:
    """By name, each column in use at these rows of the batches."""
    from scipy import sparse

    contents: dict[str, Any] = {}
    for field in "numbers", "categories":
        matrix = np.concatenate([getattr(batch, field) for batch in batches])[rows]
        contents |= dict(zip((c.name for c in getattr(schema, field)), matrix.T, strict=True))
    for name in batches[0].texts:
        texts = [text for batch in batches for text in batch.texts[name]]
        contents[name] = [texts[row] for row in rows.tolist()]
    for name, matrix in batches[0].vectors.items():
        if len(batches) > 1 or not np.array_equal(rows, np.arange(matrix.shape[0])):
            parts = [batch.vectors[name] for batch in batches]
            matrix = (sparse.vstack(parts, "csr") if sparse.issparse(matrix) else np.vstack(parts))[
                rows
            ]
        contents[name] = matrix
    return contents


def _held_cells(
    schema: Any,
    contents: dict[str, Any],
    numbers: np.ndarray,
    times: Any,
    history: Any,
    build: Build,
) -> Any:
    """Dates come back from the times and the days before them. Other columns that were left out
    stay so, unless their one value is known."""
    dates, time = {}, schema.time
    if time is not None and time.in_rows and time.column.name not in contents:
        dates[time.column.name], contents[time.column.name] = time.column, times
        for date in time.dates:
            days = contents.get(f"days from {date.name} to {time.column.name}", np.nan)
            dates[date.name], contents[date.name] = date, times - days
    columns, arrays, spellings, codes = [], [], {}, []
    for column in schema.columns:
        name = column.name
        if name == history.id_column:
            column = replace(column, reason="unwanted")
        elif name in dates:
            column = replace(dates[name], reason="timestamp")
        if column.kind.startswith(("number", "date")):
            arrays.append(contents[name])
            if column.values:
                spellings[name] = ["", *column.values]
                codes.append(_stray_codes(column, contents[name], numbers, history))
        elif column.kind == "category":
            require(contents[name].min() >= -1, "stored categories")
            spellings[name] = ["", *column.values]
            codes.append(contents[name] + 1)
        elif column.reason == "empty" or (column.reason in _UNVARYING and column.values):
            spellings[name] = column.values[:1] or [""]
            codes.append(np.zeros(len(numbers), int))
        columns.append(replace(column, values=[]))
    return build(
        "held_cells",
        columns=tuple(columns),
        named=schema.named,
        numbers=np.column_stack([np.empty((len(numbers), 0)), *arrays]),
        spellings=spellings,
        codes=np.column_stack([np.empty((len(numbers), 0), int), *codes]).astype(np.uint32),
        texts={column.name: contents[column.name] for column in schema.texts},
        vectors={column.name: contents[column.name] for column in schema.vectors},
    )


def _stray_codes(column: Any, values: np.ndarray, numbers: np.ndarray, history: Any) -> np.ndarray:
    """Where it is not known which row had which word, the blank rows get them in turn."""
    codes = np.zeros(len(values), int)
    if column.name in history.strays:
        for code, word in enumerate(column.values, 1):
            codes[np.isin(numbers, history.strays[column.name].get(word, ()))] = code
    else:
        blank = np.isnan(values)
        codes[blank] = np.arange(np.count_nonzero(blank)) % len(column.values) + 1
    return codes
