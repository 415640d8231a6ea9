"""KNN candidates for texts: on a bag of terms, or on an encoder's vectors."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.validation.folds import Split
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.cache import FeatureCache
from nearbayes.auto.views.neighbours.metrics import TermGains
from nearbayes.auto.views.neighbours.view import NeighboursView
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag
from nearbayes.auto.views.sources.embeddings import Embeddings
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.bayes import Multinomial
from nearbayes.features.encoder import SentenceEncoder
from nearbayes.features.matrices import presence, with_values
from nearbayes.neighbors import LabelledIndex, NeighbourLabels
from nearbayes.runtime.threads import map_threads

_MAX_K = 30
_PRIOR_TEXTS, _MIN_INFORMATION, _GAIN_POWER = 2.0, 0.02, 0.3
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
        gains = TermGains(_information_gains(task, present, weights)) if learns_gains else None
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
    encoder, metric = SentenceEncoder(str(task.options.embed)), task.options.metric or "cosine"

    def candidate(name: str) -> Candidate:
        source = Embeddings(name, encoder)
        index = search.index(task, source.transform(FeatureCache(task.batch)), metric)
        return search.candidate(
            task,
            "nearest by meaning" + f" of {name}" * (len(task.schema.kinds) > 1),
            search.left_out(task, index, task.validation_rows),
            lambda voting: NeighboursView(source, None, index, voting),
            {"metric": metric, "encoder": encoder.name},
            cost=_ENCODER_COST,
            default_weight=3.0,
        )

    return list(map(candidate, names))


def _information_gains(task: Task, present: Any, weights: np.ndarray) -> np.ndarray:
    """A power of the KL divergence, in nats, of each term's class shares from the prior.

    The shares are smoothed as (the class's texts with the term + 2 prior) / (all such texts + 2).
    """
    model = Multinomial.count(present, task.labels, task.n_classes, weights)
    counts, total = model.counts, model.term_totals + _PRIOR_TEXTS
    prior = task.prior[counts.indices]
    # With s the smoothed count, the sum of s log(s / 2 prior) needs only the classes that occur.
    smoothed = counts.data + _PRIOR_TEXTS * prior
    terms = with_values(counts, smoothed * np.log(smoothed / (_PRIOR_TEXTS * prior)))
    information = terms @ np.ones(task.n_classes) / total + np.log(_PRIOR_TEXTS / total)
    return ((np.maximum(information, 0) + _MIN_INFORMATION) ** _GAIN_POWER).astype(np.float32)
