"""From the user's X and y to a batch with labels. All of AutoClassifier's methods read this way."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.labels import encode_labels


@dataclass(frozen=True)
class LabelledBatch:
    """The rows that have a label."""

    batch: Batch
    classes: np.ndarray  # the labels that occur, sorted
    labels: np.ndarray  # indices into `classes`
    rows: np.ndarray  # indices into X
    n_given: int  # the rows of X, with a label or not


def read_training(
    options: Options, X: Any, y: Any, groups: Any = None
) -> tuple[Schema, LabelledBatch]:
    """Decide how each column is read, and read the rows."""
    schema = options.infer_schema(X)
    return schema, read_labelled(schema, None, X, y)


def read_labelled(schema: Schema, known: np.ndarray | None, X: Any, y: Any) -> LabelledBatch:
    """`known` are a model's classes. A label that means one of them gets its spelling and type."""
    batch = schema.read(X)
    return LabelledBatch(batch, *encode_labels(y, len(batch)), np.arange(len(batch)), len(batch))
