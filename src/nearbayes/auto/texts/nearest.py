"""KNN on one bag. Terms that mark a class out count for more in the distance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.folds import Folds, Round
from nearbayes.auto.judging import rounds
from nearbayes.auto.term_weights import emphasised
from nearbayes.auto.texts.bags import WORDS, Filled
from nearbayes.auto.texts.terms import TermView, usual_known
from nearbayes.auto.view import Candidate, Reading, Task
from nearbayes.auto.voting import depth, evidence_of, voters_of, voting_candidate
from nearbayes.bayes import Multinomial
from nearbayes.features.columns import Schema
from nearbayes.features.matrices import presence, with_values
from nearbayes.files.stored import require
from nearbayes.neighbors import Electorate, Poll, Voters, Voting
from nearbayes.simd.threads import map_threads

_DEEPEST = 30
_PRIOR_TEXTS, _LEAST_INFORMATION, _POWER = 2.0, 0.02, 0.3
# Independent texts of many words are never this close. Short ones often are.
_NEAR_COPY, _MANY_WORDS = 0.3, 30


@dataclass(eq=False)
class NearestTexts(TermView):
    family = "knn"

    gains: np.ndarray | None
    electorate: Electorate
    voting: Voting

    def evidence(self, matrices: Sequence[Any]) -> np.ndarray:
        return evidence_of(self.voting, self._poll(matrices[0]))

    def voters(self, reading: Reading) -> Voters:
        poll = self._poll(reading.shared(self.bags[0].read).matrix)
        return voters_of(self.voting, poll, self.electorate.ballots)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        super().check(schema, classes, rows)
        (size,), gains = [len(bag.vocabulary) for bag in self.bags], self.gains
        require(self.electorate.searcher.rows.shape == (rows, size), "the stored texts' terms")
        require(self.electorate.ballots.classes == classes, "the stored texts' labels")
        require(gains is None or (gains.shape, gains.dtype) == ((size,), np.float32), "term gains")

    def _poll(self, matrix: Any) -> Poll:
        queries = matrix if self.gains is None else emphasised(matrix, self.gains)
        return self.electorate.poll(queries, self.voting.k)


def nearest_candidate(task: Task, folds: Folds, filled: Filled) -> Candidate:
    settings, matrix, k = task.settings, filled.matrix, depth(task, _DEEPEST)
    metric = settings.metric or "cosine"
    learns = metric == "cosine" and not settings.textbook and not settings.term_weights
    held = presence(matrix) if learns else None

    def index(weights: np.ndarray) -> tuple[np.ndarray | None, Electorate]:
        gains = _gains(task, held, weights) if learns else None
        rows = matrix if gains is None else emphasised(matrix, gains)
        return gains, Electorate.fit(rows, task.labels, task.classes, weights, metric, k=k)

    def held_out(turn: Round) -> Poll:
        _, electorate = index(task.weights * ~turn.held_out[folds.of_row])
        return electorate.poll(electorate.searcher.rows[task.sample[turn.places]], k)

    whole = None
    if learns and (turns := rounds(task, folds)):
        places = np.concatenate([turn.places for turn in turns])
        poll = replace(Poll.join(map_threads(held_out, turns)), prior=task.prior)
        poll = poll.take(np.argsort(places))
    else:
        whole = index(task.weights)
        poll = whole[1].left_out(k, task.sample, "row" if task.units is None else task.units)
    enough, familiarity = usual_known([filled])
    long = np.diff(matrix.indptr)[task.sample] >= _MANY_WORDS
    near_copies = long & (poll.nearest < _NEAR_COPY) & (metric == "cosine")
    return voting_candidate(
        task,
        f"nearest by {filled.name}",
        poll,
        lambda voting: NearestTexts([filled.bag], enough, *(whole or index(task.weights)), voting),
        most=_DEEPEST,
        settings={"metric": metric},
        cost=filled.cost * (3 + len(task.labels) / 5000),
        familiarity=familiarity,
        near_copies=near_copies.sum() / max(len(long), 1) if filled.bag.kind == WORDS else 0.0,
    )


def _gains(task: Task, held: Any, weights: np.ndarray) -> np.ndarray:
    """A power of how far each term moves the classes' shares from the prior, in nats.

    The shares are smoothed as (texts with the term + 2 prior) / (all such texts + 2).
    """
    model = Multinomial.count(held, task.labels, task.classes, weights)
    counts, total = model.counts, model.term_totals + _PRIOR_TEXTS
    prior = task.prior[counts.indices]
    # With s the smoothed count, the sum of s log(s / 2 prior) needs only the classes that occur.
    smoothed = counts.data + _PRIOR_TEXTS * prior
    cells = with_values(counts, smoothed * np.log(smoothed / (_PRIOR_TEXTS * prior)))
    information = cells @ np.ones(task.classes) / total + np.log(_PRIOR_TEXTS / total)
    return ((np.maximum(information, 0) + _LEAST_INFORMATION) ** _POWER).astype(np.float32)
