"""Run rows of every sort through a model, so that no request waits for a kernel, an import or the
fading curves. Kernels are chosen by a batch's size and by its unknown cells."""

from contextvars import ContextVar
from typing import Any

import numpy as np

from nearbayes.features.columns import Batch
from nearbayes.server.service.bodies import Description, InputColumn
from nearbayes.server.service.predictor import Predictor

is_warming = ContextVar("is_warming", default=False)  # warnings about these rows are of no use

_BATCH_ROWS, _MAX_SIZE = (2, 20, 300), 2_000_000  # the size counts letters and numbers
_TEXTS = "A plain text, with 2 words.", "Ünï ﬁ ЖУК ماء हिन्दी 中文 ไทย 🙂 a@b.org $5 " * 40


def warm(predictor: Predictor, description: Description) -> None:
    token = is_warming.set(True)
    try:
        rows = _rows(predictor, description)
        for row in rows:
            predictor.explain([row])
        batches = [predictor.read([row]) for row in rows]
        for some in predictor.read(rows[:1]), predictor.read(rows), Batch.join(batches):
            for count in _BATCH_ROWS:
                count = max(min(count, predictor.block_rows, int(_MAX_SIZE / some.row_size)), 2)
                predictor.answer(some.take(np.arange(count) % len(some)))
    finally:
        is_warming.reset(token)


def _rows(predictor: Predictor, description: Description) -> list[dict[str, Any]]:
    """Ordinary rows first, then an odd one, a blank one and partly blank ones."""
    columns, widths = description.columns, {c.name: c.width for c in predictor.schema.vectors}
    plain, odd = ({c.name: _cell(c, widths, odd) for c in columns} for odd in (False, True))
    # A model without its rows still knows some words, and unknown words take shorter paths.
    parts = [part for one in predictor.model.overview(2).classes[:10] for part in one.parts]
    for part in parts:
        if part.kind == "word" and part.column in plain:
            plain[part.column] += f" {part.name}"
    names = list(plain)
    blanked = [plain | dict.fromkeys(some) for some in (names, names[::2], names[1::2], names[:1])]
    return [*description.examples[:2], plain, odd, *blanked]


def _cell(column: InputColumn, widths: dict[str, int], odd: bool) -> Any:
    match column.kind:
        case "text":
            return _TEXTS[odd]
        case "category":
            return "\N{SNOWMAN}" if odd or not column.values else column.values[0]
        case "vector":
            return [1e6 if odd else 0.5, *[0.0] * (widths[column.name] - 1)]
        case "date":
            return "2024-01-31" if odd or not column.range else column.range[0]
    return "999999999" if odd else (column.range or [1])[0]
