"""Decide which of a fit's cells a model must hold in order to be fitted again."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.rows.held import Dataset, HeldRows
from nearbayes.auto.rows.held_cells import HeldCells, is_numeric
from nearbayes.auto.rows.ids import identifier_of, read_checksums
from nearbayes.auto.rows.times import dates_in_play
from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.features.columns.cells import ArrayCells, Cells
from nearbayes.features.columns.column import UNUSED, UNVARYING
from nearbayes.features.columns.inference import Inference


def hold_rows(
    data: Dataset, inference: Inference, schema: Schema, batch: Batch, times: np.ndarray | None
) -> HeldRows:
    """`batch` has the labelled rows, and `times` are those of all the rows."""
    source, dates, time = data.source, dates_in_play(inference), schema.time
    columns = [_as_held(column, inference, dates) for column in schema.columns]
    wanted = {c.name for c in columns if c.kind not in UNUSED or c.reason in UNVARYING}
    wanted -= {name for name, one in inference.settled.items() if one.kind in UNUSED}
    cells: dict[str, Cells]
    if inference.is_one_vector:
        cells = {columns[0].name: ArrayCells(source.matrix)}
    else:
        cells = {n: source.cells(at) for at, n in enumerate(source.names) if n in wanted}
    parsed: dict[str, Any] = {}
    numbers = None
    if len(batch) == source.rows:  # then nothing is parsed twice, and the numbers are not copied
        names = [column.name for column in schema.numbers]
        parsed = dict(zip(names, batch.numbers.T, strict=True)) | batch.texts | batch.vectors
        parsed |= {name: days for name, (_, days) in dates.items()}
        held_names = [c.name for c in columns if is_numeric(c)]
        numbers = batch.numbers if held_names == names else None
    held_cells = replace(HeldCells.of(columns, cells, source, parsed, numbers), named=schema.named)

    metadata = data.metadata
    if metadata.checksums is None and (name := identifier_of(columns)):
        checksums = read_checksums(source.cells(source.names.index(name)))
        metadata = replace(metadata, checksums=checksums)
    if time is None or not time.asked:
        return HeldRows(held_cells, data.labels, metadata, None)
    metadata = replace(metadata, times=None if time.in_rows else times)
    return HeldRows(held_cells, data.labels, metadata, time.column)


def _as_held(
    column: Column, inference: Inference, dates: dict[str, tuple[Column, np.ndarray]]
) -> Column:
    """How a column's cells are parsed, without the values that the cells would show."""
    if column.name in dates:
        return replace(dates[column.name][0], reason="timestamp", values=[])
    if column.name in inference.settled:
        return inference.settled[column.name]
    return replace(column, values=[]) if column.values else column
