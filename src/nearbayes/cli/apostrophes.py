"""Whether a leading apostrophe in a new file is part of a value, or only guards a formula."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.hashes import hash_groups
from nearbayes.io.spelling import key_of


def own_apostrophes(estimator: Any, cells: Sequence[str]) -> np.ndarray:
    """A mask of the cells, each an apostrophe and a formula, that stay as they are written.

    Those are the ones that the classifier or tagger has so. A classifier of format 1 or 2 read
    every cell as written, and still does, unless it has the value without the apostrophe.
    """
    model = estimator._fitted()
    as_written, bare = _known(model, [*cells, *(cell[1:] for cell in cells)]).reshape(2, -1)
    return as_written | (~bare & (isinstance(model, Model) and model.history.outcomes is None))


def _known(model: Any, cells: list[str]) -> np.ndarray:
    """A mask of the cells that are a class, tag, category, text, id or group of the model."""
    if isinstance(model, Model):
        labels, held = model.classes, [model.training, model.unlabelled]
    else:
        labels, held = model.tags, [model.examples]
    columns = [labels, *(column.values for column in model.schema.categories)]
    found = np.zeros(len(cells), bool)
    rows: Any
    for rows in filter(None, held) if isinstance(held[0], Examples) else ():
        columns += [*rows.batch.texts.values(), [] if rows.ids is None else rows.ids]
        if rows.groups is not None:
            hashes: Any = hash_groups(cells, len(cells))
            found |= np.isin(hashes, rows.groups)
    starts = tuple({cell[0] for cell in cells})  # spares nearly every text its key
    keys = {key_of(one) for one in map(str, chain(*columns)) if one.lstrip().startswith(starts)}
    return found | [key_of(cell) in keys for cell in cells]
