"""Find the training rows that are nearest to new ones, whether or not they vote."""

import numpy as np

from nearbayes.auto.base_model import BaseModel
from nearbayes.auto.options import check_count
from nearbayes.auto.results.explanation import Neighbour
from nearbayes.auto.results.similar import Similar
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch


def find_similar(model: BaseModel, batch: Batch, count: int) -> Similar:
    check_count(count, 1)
    search, examples, held = model.search, model.examples, model.held
    if search is None or examples is None or held is None:
        raise InputError(
            "A Naive Bayes model keeps counts and no rows, so it cannot find similar ones. "
            "Train with --model auto or knn (model=)."
        )
    size = min(int(count), len(examples))
    blocks = [(np.zeros((0, size)), np.zeros((0, size), int))]
    blocks += [search.nearest(model.features(block), size) for block in model.blocks(batch)]
    distances, found = map(np.concatenate, zip(*blocks, strict=True))
    rows, metadata = examples.positions[found], held.metadata
    return Similar(metadata.names[rows], metadata.numbers[rows], model.labels_of(found), distances)


def as_neighbour(
    model: BaseModel, query: FeatureCache, example: int, distance: float, vote: float
) -> Neighbour:
    """An example as an explanation of one row shows it."""
    examples, held = model.examples, model.held
    assert examples is not None and held is not None
    row, ids = examples.positions[example], held.metadata.ids
    values = model.schema.values(examples.batch, example)
    own = model.schema.values(query.original or query.batch, 0)
    return Neighbour(
        int(held.metadata.numbers[row]),
        values,
        model.labels_of(np.array([example])).tolist()[0],
        float(distance),
        float(vote),
        {name: value for name, value in values.items() if value != own[name]},
        None if ids is None else ids[row] or None,
    )
