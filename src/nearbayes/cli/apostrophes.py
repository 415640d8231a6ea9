"""Whether a leading apostrophe in a new file is part of a value, or only guards a formula."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from nearbayes.auto.base_model import BaseModel
from nearbayes.auto.rows.ids import read_groups
from nearbayes.cells.spellings import key_of


def own_apostrophes(estimator: Any, cells: Sequence[str]) -> np.ndarray:
    """A mask of the cells, each an apostrophe and a formula, that stay as they are written.

    Those are the ones that the model has so. A model whose settings say that apostrophes are kept
    reads every cell as written, unless it has the value without the apostrophe.
    """
    both = [*cells, *(cell[1:] for cell in cells)]
    as_written, bare = _known(estimator._fitted(), both).reshape(2, -1)
    return as_written | (~bare & (estimator.file_settings_.get("apostrophes") == "kept"))


def _known(model: BaseModel, cells: list[str]) -> np.ndarray:
    """A mask of the cells that are a class, tag, category, text, id or group of the model."""
    columns: list[Any] = [model.classes, *(column.values for column in model.schema.categories)]
    found = np.zeros(len(cells), bool)
    if (held := model.held) is not None:
        ids, groups = held.metadata.ids, held.metadata.groups
        columns += [*held.cells.texts.values(), [] if ids is None else ids]
        if groups is not None:
            found |= np.isin(read_groups(cells, len(cells))[:, 1], groups[:, 1])
    starts = tuple({cell[0] for cell in cells})  # spares nearly every text its key
    keys = {key_of(one) for one in map(str, chain(*columns)) if one.lstrip().startswith(starts)}
    return found | [key_of(cell) in keys for cell in cells]
