"""What a client or the page needs to know of a model: its columns, classes and some rows."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearbayes.auto.rows.examples import Examples
from nearbayes.server.service.bodies import Description, InputColumn
from nearbayes.server.service.predictor import Predictor

_MAX_VALUES = 1000  # of a category
_MAX_EXAMPLES, _EXAMPLES_SIZE = 20, 100_000  # the size counts letters and numbers


def describe(predictor: Predictor, name: str, loaded: str) -> Description:
    schema, fitted = predictor.schema, predictor.model._fitted()
    limits = [] if fitted.screen is None else fitted.screen.limits.T.tolist()
    ranges = {
        column.name: [column.shown(end) for end in ends]
        for column, ends in zip(schema.numbers, limits, strict=False)
        if np.isfinite(ends).all()
    }
    columns = [
        InputColumn(
            name=column.name,
            kind=column.kind.partition("-")[0],
            required=column.name not in schema.inputs.optional,
            detail="" if column.kind.startswith("date") else column.detail,
            values=[v for v in column.values[:_MAX_VALUES] if v and column.kind == "category"],
            range=ranges.get(column.name),
            decimal=column.decimal or ".",
        )
        for column in schema.inputs.used
    ]
    held = fitted.examples
    return Description(
        name=name,
        loaded=loaded,
        label=schema.label,
        classes=predictor.classes,
        tagger=predictor.is_tagger,
        rows=predictor.model.summary_.rows,
        columns=columns,
        examples=_examples(predictor, held) if held is not None else [],
    )


def _examples(predictor: Predictor, held: Examples) -> list[dict[str, Any]]:
    schema, batch = predictor.schema, held.batch
    size = batch.row_size + sum(column.width for column in schema.vectors)
    order = np.random.default_rng(0).permutation(len(batch))
    batch, examples = batch.take(order[: min(_MAX_EXAMPLES, int(_EXAMPLES_SIZE / size))]), []
    vectors = {name: m.toarray() if issparse(m) else m for name, m in batch.vectors.items()}
    for row in range(len(batch)):
        values = schema.values(batch, row) | {name: m[row].tolist() for name, m in vectors.items()}
        examples.append({name: values.get(name) for name in schema.inputs.kinds})
    return examples
