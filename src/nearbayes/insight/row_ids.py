"""The ids of the rows that a diagnosis or a report names."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.rows.ids import find_ids, read_ids
from nearbayes.features.columns.source import as_source
from nearbayes.insight.findings import Diagnosis


def ids_by_row(
    model: BaseAutoClassifier, X: Any, ids: Any = None, *, trained_on: bool
) -> dict[int, str]:
    """By row number, the ids that are given, or in the model's id column, or held by the model."""
    fitted, source = model._fitted(), as_source(X)
    found = (
        find_ids(fitted.schema, model.id_column_, source)
        if ids is None
        else read_ids(source, ids)[1]
    )
    numbers = np.arange(1, source.rows + 1) if source.row_numbers is None else source.row_numbers
    if found is None and trained_on and fitted.held is not None:
        found, numbers = fitted.held.metadata.ids, fitted.held.metadata.numbers
    pairs = () if found is None else zip(numbers.tolist(), found.tolist(), strict=True)
    return {number: name for number, name in pairs if name}


def with_ids(diagnosis: Diagnosis, ids: dict[int, str]) -> Diagnosis:
    """The diagnosis with its suspects' ids."""
    if not ids:
        return diagnosis
    suspects = [replace(suspect, id=ids.get(suspect.row)) for suspect in diagnosis.suspects]
    suspect_ids = list(map(ids.get, diagnosis.suspect_rows))
    return replace(diagnosis, suspects=suspects, suspect_ids=suspect_ids)
