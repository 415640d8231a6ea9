"""KNN candidates for texts: on a bag of terms, or on an encoder's vectors."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.validation.folds import Split
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.neighbours.metrics import TermGains
from nearbayes.auto.views.neighbours.view import NeighboursView
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag
from nearbayes.auto.views.sources.embeddings import Embeddings, embeddings_of
from nearbayes.auto.views.sources.information import information_gains
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.features.matrices import presence
from nearbayes.neighbors import LabelledIndex, NeighbourLabels
from nearbayes.runtime.threads import map_threads

_MAX_K = 30
_GAIN_POWER = 0.3
# An encoder is far slower than any other view, but the user asked for it, so it pays no penalty.
_ENCODER_COST = 1.0


def term_neighbours(
    task: Task, bag: TrainingBag, search: VoteSearch, *, learns_gains: bool
) -> Candidate:
    """With `learns_gains`, terms that identify a class count for more in the distance."""
    matrix, metric, search = (
        bag.matrix,
        task.options.metric or "cosine",
        replace(search, max_k=_MAX_K),
    )
    present = presence(matrix) if learns_gains else None

    def fit(weights: np.ndarray) -> tuple[TermGains | None, LabelledIndex]:
        gains = None
        if learns_gains:
            gains = TermGains(information_gains(task, present, weights, _GAIN_POWER))
        return gains, search.index(task, gains(matrix) if gains else matrix, metric, weights)

    def held_out(split: Split) -> NeighbourLabels:
        _, index = fit(task.weights * ~split.held_out[task.folds.of_row])
        queries = index.searcher.rows[task.validation_rows[split.positions]]
        return index.query(queries, search.depth(task))

    whole = None
    if learns_gains and (splits := task.folds.refit_splits()):
        order = np.argsort(np.concatenate([split.positions for split in splits]))
        neighbours = NeighbourLabels.join(map_threads(held_out, splits))
        neighbours = replace(neighbours, prior=task.prior).take(order)
    else:
        whole = fit(task.weights)
        neighbours = search.left_out(task, whole[1], task.validation_rows)
    source, familiarity = TermSource.fit([bag])
    return search.candidate(
        task,
        f"nearest by {bag.name}",
        neighbours,
        lambda voting: NeighboursView(source, *(whole or fit(task.weights)), voting),
        {"metric": metric},
        cost=bag.cost * (3 + len(task.labels) / 5000),
        familiarity=familiarity,
    )


def embedding_neighbours(task: Task, names: list[str], search: VoteSearch) -> list[Candidate]:
    """One candidate for each of these text columns."""
    metric = task.options.metric or "cosine"

    def candidate(source: Embeddings) -> Candidate:
        vectors = task.features.get(source.transform)
        index = search.index(task, vectors, metric)
        return search.candidate(
            task,
            "nearest by meaning" + f" of {source.column}" * (len(task.schema.kinds) > 1),
            search.left_out(task, index, task.validation_rows),
            lambda voting: NeighboursView(source, None, index, voting),
            {"metric": metric, "encoder": source.encoder.name},
            cost=_ENCODER_COST,
            familiarity=task.features.get(source.familiarity)[task.validation_rows],
            default_weight=3.0,
        )

    return [candidate(source) for source in embeddings_of(task) if source.column in names]
