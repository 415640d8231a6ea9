"""The loss and error of every k, vote decay and floor, from one search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.voting import Decay, VotingRule, beats, distance_weights, end_of_tie
from nearbayes.runtime.compile import kernel
from nearbayes.runtime.threads import map_blocks
from nearbayes.storage.stored import Stored

FLOORS = (0.003, 0.03, 0.3, 1.0)
_BLOCK = 1 << 16  # queries x ks at a time, so that the logarithms work in the cache


@dataclass(frozen=True, eq=False)
class TuningGrid(Stored, tag="voting_grid"):
    """The left-out figures of every voting rule that was tried.

    Attributes
    ----------
    decays : list
        How votes fall with distance: the names of vote weights, or kernel widths.
    ks : ndarray
        The numbers of neighbours.
    floors : ndarray
        The numbers of votes that are cast as the prior.
    log_loss : ndarray of shape (n_decays, n_ks, n_floors)
        The log loss of each rule.
    error : ndarray of shape (n_decays, n_ks)
        The share of rows that it gets wrong.
    """

    decays: list[Decay]
    ks: np.ndarray
    floors: np.ndarray
    log_loss: np.ndarray
    error: np.ndarray

    def best(self, penalty: np.ndarray | float = 0.0) -> VotingRule:
        """The rule of least log loss plus penalty; of near-equal rules, the first."""
        loss = self.log_loss + penalty
        decay, k, floor = np.argwhere(loss <= loss.min() + 1e-10)[0]
        return VotingRule(int(self.ks[k]), self.decays[decay], float(self.floors[floor]))


def score_rules(
    neighbours: NeighbourLabels,
    truth: np.ndarray,
    ks: Sequence[int] | np.ndarray,
    decays: Sequence[Decay] = ("uniform",),
    floors: Sequence[float] | np.ndarray = FLOORS,
    weights: np.ndarray | None = None,
) -> TuningGrid:
    """Score each `VotingRule(k, decay, floor)` on queries whose labels are `truth`.

    Each query needs at least max(ks) neighbours. The results are means under `weights`. The error
    ignores the floor.
    """
    sizes, floors = np.unique(np.asarray(ks, dtype=np.int64)), np.asarray(floors, dtype=np.float64)
    truth = truth.astype(np.int64)
    importance = np.ones(len(neighbours)) if weights is None else weights
    importance = importance / (importance.sum() or 1)

    def score(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        part = neighbours.block(start, stop)
        labels, shares = truth[start:stop], importance[start:stop]
        prior = np.maximum(neighbours.prior[labels, None], 1e-15)
        loss = np.empty((len(decays), len(sizes), len(floors)))
        error = np.empty(loss.shape[:2])
        right, total, wrong = outcome = np.empty((3, len(part), len(sizes)))
        for d, decay in enumerate(decays):
            votes = part.weights * distance_weights(part, decay, int(sizes[-1]))
            entries = part.starts, part.labels, part.distances, part.counts, votes
            _sweep_k(entries, neighbours.prior, labels, sizes, outcome)
            error[d] = np.einsum("q,qk", shares, wrong)
            for f, floor in enumerate(np.maximum(floors, 1e-15)):
                odds = (total + floor) / (right + floor * prior)
                loss[d, :, f] = np.einsum("q,qk", shares, np.log(odds, out=odds))
        return loss, error

    cost = len(decays) * (20 * sizes[-1] + 5 * len(sizes) * len(floors))
    parts = map_blocks(score, len(neighbours), cost, _BLOCK // len(sizes) + 1)
    losses, errors = zip(*parts, strict=True)
    return TuningGrid(list(decays), sizes, floors, np.sum(losses, axis=0), np.sum(errors, axis=0))


def kernel_widths(
    neighbours: NeighbourLabels, factors: Sequence[float] = (2, 1, 0.5, 0.25, 0.12, 0.06)
) -> list:
    """Widths worth trying: multiples of the usual gap from the nearest to the farthest voter."""
    voting = neighbours.nearest < np.inf
    gaps = neighbours.distances[neighbours.starts[1:][voting] - 1] - neighbours.nearest[voting]
    gaps = gaps[(gaps > 0) & (gaps < np.inf)]
    usual = float(np.median(gaps)) if len(gaps) else 1.0
    return [usual * factor for factor in factors]


@kernel
def _sweep_k(
    entries: Any, prior: np.ndarray, truth: np.ndarray, ks: np.ndarray, outcome: Any
) -> None:
    """For each query and k: the true class's votes, all votes, and whether another class wins.

    Votes only grow with k, so only a class in the newest tie can overtake the leader.
    """
    starts, labels, distances, counts, votes = entries
    tables, touched = np.zeros((3, len(prior))), np.empty(len(prior), np.int64)
    class_votes, nearness, pending = tables[0], tables[1], tables[2]
    right, totals, wrong = outcome[0], outcome[1], outcome[2]
    commonest = prior.argmax()
    for query in range(len(starts) - 1):
        entry, stop, true = starts[query], starts[query + 1], truth[query]
        leader, filled, total, position = (0.0, 0.0, prior[commonest], commonest), 0.0, 0.0, 0
        while position < len(ks):
            untied = entry + 1 == stop or (entry < stop and distances[entry + 1] > distances[entry])
            if untied and filled + counts[entry] <= ks[position] and votes[entry] > 0:
                # The usual case: no k splits this entry, so its whole vote counts.
                label, vote = labels[entry], votes[entry]
                class_votes[label] += vote
                nearness[label] -= vote * distances[entry]
                candidate = (class_votes[label], nearness[label], prior[label], label)
                if label == leader[3] or beats(candidate, leader):
                    leader = candidate
                entry, filled, total = entry + 1, filled + counts[entry], total + vote
                if filled == ks[position]:
                    right[query, position], totals[query, position] = class_votes[true], total
                    wrong[query, position] = leader[3] != true
                    position += 1
                continue
            end, tie_size, distance = stop, np.inf, 0.0  # past the last entry, no votes are added
            if entry < stop:
                end, tie_size = end_of_tie(distances, counts, entry, stop)
                distance = distances[entry]
            classes, tie_votes = 0, 0.0
            for tied in range(entry, end):
                if votes[tied] > 0:
                    if pending[labels[tied]] == 0:
                        touched[classes] = labels[tied]
                        classes += 1
                    pending[labels[tied]] += votes[tied]
                    tie_votes += votes[tied]
            while True:  # each k that cuts this tie, and then the whole of it
                cuts = position < len(ks) and ks[position] <= filled + tie_size
                share = (ks[position] - filled) / tie_size if cuts else 1.0
                best = leader
                for slot in range(classes):
                    label, gain = touched[slot], share * pending[touched[slot]]
                    near = nearness[label] - gain * distance
                    candidate = (class_votes[label] + gain, near, prior[label], label)
                    if label == best[3] or beats(candidate, best):
                        best = candidate
                    if not cuts:
                        class_votes[label], nearness[label] = candidate[0], near
                        pending[label] = 0.0
                if not cuts:
                    break
                right[query, position] = class_votes[true] + share * pending[true]
                totals[query, position] = total + share * tie_votes
                wrong[query, position] = best[3] != true
                position += 1
            leader, entry, filled, total = best, end, filled + tie_size, total + tie_votes
        for tied in range(starts[query], entry):
            class_votes[labels[tied]] = nearness[labels[tied]] = 0.0
