"""The page's sections on reasons and drift."""

from typing import Any

import numpy as np

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.results.explanation import times_likelier
from nearbayes.features.columns import Batch

_ROWS = 5


def reasons_and_drift(
    model: BaseAutoClassifier, batch: Batch | None, tested: bool
) -> dict[str, Any]:
    """The variables of reasons.html. The rows are the test rows, or else the training rows."""
    listed = []
    if batch is not None and len(batch):
        some = batch.take(np.unique(np.linspace(0, len(batch) - 1, _ROWS, dtype=int)))
        found = model.reasons(some)
        parts = [
            [(phrase, times_likelier(odds)) for phrase, odds in zip(*row, strict=True) if phrase]
            for row in zip(found.phrases(), found.log_odds, strict=True)
        ]
        listed = list(zip(some.row_numbers, found.toward, found.against, parts, strict=True))
    drift = model.drift(batch) if tested and listed else None
    return {"importances": model.overview(1).columns, "reasons": listed, "drift": drift}
