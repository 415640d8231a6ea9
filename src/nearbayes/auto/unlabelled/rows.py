"""The sample of unlabelled rows that a model learns from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.reading import LabelledBatch
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.source import as_source
from nearbayes.io.values import label_notes
from nearbayes.storage.stored import Stored, require

MAX_LABELLED = 2000  # with more labels, or more for each class, unlabelled rows add little
_MAX_LABELLED_PER_CLASS = 100
_MIN_ROWS = 30
_MAX_ROWS, _MAX_SIZE = 5000, 5_000_000  # the size is in numbers and letters


@dataclass(frozen=True, eq=False)
class UnlabelledRows(Stored, tag="unlabelled_rows"):
    """Rows without labels. A category that no labelled row has is blank."""

    batch: Batch
    groups: np.ndarray | None  # hashes of the groups' names
    ids: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Self:
        groups, ids = (None if one is None else one[rows] for one in (self.groups, self.ids))
        return type(self)(self.batch.take(rows), groups, ids)

    def sample(self, schema: Schema, labelled_hashes: np.ndarray) -> Self:
        """The distinct rows with the lowest hashes, without copies of labelled rows."""
        hashes, rows = np.unique(hash_rows(schema, self.batch), return_index=True)
        rows = rows[~np.isin(hashes, labelled_hashes)][:_MAX_ROWS]
        return self.take(rows[: int(_MAX_SIZE / self.batch.take(rows).row_size)])

    def updated(self, schema: Schema, X: Any, category_codes: list[np.ndarray]) -> Self:
        """The same rows under what `schema` becomes in an update with X."""
        return replace(self, batch=schema.revived(X, self.batch)[1].recoded(category_codes))

    def _loaded(self) -> None:
        require(isinstance(self.batch, Batch), "the unlabelled rows")
        require(self.groups is None or self.groups.shape == (len(self.batch),), "their groups")
        require(self.ids is None or list(map(type, self.ids)) == [str] * len(self.batch), "ids")


def could_help(options: Options, n_labelled: int, n_classes: int, n_unlabelled: int) -> bool:
    """Whether labels are few, unlabelled rows are many, and the views are left to tuning."""
    few = n_labelled <= min(MAX_LABELLED, _MAX_LABELLED_PER_CLASS * n_classes)
    fixed = options.variant, options.alpha, options.term_weights, options.scale
    tuned = options.model == "auto" and options.calibrates and fixed == (None,) * 4
    return few and tuned and n_unlabelled >= max(_MIN_ROWS, n_labelled // 2)


def read_unlabelled(
    options: Options,
    schema: Schema,
    X: Any,
    labelled: LabelledBatch,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    ids: np.ndarray | None = None,
) -> tuple[Schema, UnlabelledRows | None]:
    """The other rows of X if they could help, and the schema with notes to match.

    `weights`, `groups` and `ids` are those of all the rows of X.
    """
    count = labelled.n_given - len(labelled.rows)
    if not could_help(options, len(labelled.rows), len(labelled.classes), count):
        return schema, None
    if schema.time is not None and schema.time.asked:  # later rows must not teach earlier periods
        return schema, None
    wanted = np.ones(labelled.n_given, bool) if weights is None else weights > 0
    wanted[labelled.rows] = False
    if not len(rows := np.flatnonzero(wanted)):
        return schema, None
    try:
        batch = schema.read(as_source(X).take(rows))
    except InputError as error:  # the labelled rows still make a model
        note = f"The rows that have no label could not be read, so they taught nothing: {error}"
        return replace(schema, notes=[*schema.notes, note]), None
    batch = replace(batch, categories=np.maximum(batch.categories, -1))
    notes = [note for note in schema.notes if note not in label_notes(count, "")]
    found = UnlabelledRows(batch, *(None if one is None else one[rows] for one in (groups, ids)))
    return replace(schema, notes=notes), found
