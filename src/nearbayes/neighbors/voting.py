"""From labelled neighbours to class probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.calibration.scores import LOG_ZERO
from nearbayes.errors import InputError
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.runtime.compile import inline, kernel
from nearbayes.search.ranking import TIE
from nearbayes.storage.stored import Stored, require

Decay = str | float | Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Voters:
    """Who voted on one query, nearest first. `votes` sum to 1.

    A row stands for its copies with that label too, and row -1 for all the rows that have
    nothing in common with the query.
    """

    rows: np.ndarray
    distances: np.ndarray
    labels: np.ndarray
    votes: np.ndarray


@dataclass(frozen=True)
class VotingRule(Stored, tag="voting_rule"):
    """The k nearest rows vote. Those tied at the k-th distance share what is left of k.

    `decay` is how a vote weakens with distance d: "uniform", "distance" (1 / d), a number T for
    exp(-(d - d_nearest) / T), or a function of a queries x k matrix of distances. `floor` is a
    number of votes cast as the prior:

        P(c) = (votes(c) + floor * prior(c)) / (all votes + floor)
    """

    k: int
    decay: Decay = "uniform"
    floor: float = 0.0

    def votes(self, neighbours: NeighbourLabels) -> np.ndarray:
        """The vote of each entry."""
        votes = np.zeros(len(neighbours.rows))
        entries = neighbours.distances, neighbours.counts, neighbours.weights
        _share_k(neighbours.starts, entries, float(self.k), votes)
        if self.decay != "uniform":
            votes *= distance_weights(neighbours, self.decay, self.k)
        return votes

    def probabilities(self, neighbours: NeighbourLabels) -> np.ndarray:
        """Queries x classes. The winner of a tied vote gains one ulp, so argmax finds it."""
        shares = np.zeros((len(neighbours), len(neighbours.prior)))
        entries = neighbours.starts, neighbours.labels, neighbours.distances, self.votes(neighbours)
        _sum_votes(entries, neighbours.prior, float(self.floor), shares)
        return shares

    def voters(self, neighbours: NeighbourLabels, query: int = 0) -> Voters:
        """The rows that voted on one query."""
        own = neighbours.block(query, query + 1)
        votes = self.votes(own)
        voted = np.flatnonzero(votes)
        shares = votes[voted] / votes.sum()
        return Voters(own.rows[voted], own.distances[voted], own.labels[voted], shares)

    def _loaded(self) -> None:
        require(isinstance(self.k, int) and self.k >= 1 and self.floor >= 0, "voting rule")
        named = self.decay in ("uniform", "distance")
        require(named or (isinstance(self.decay, int | float) and self.decay > 0), "vote weights")


def log_shares(shares: np.ndarray, prior: np.ndarray | float = 1.0) -> np.ndarray:
    """log(shares / prior), kept finite, in which the winner of a tied vote still leads.

    The logarithm would round away the one ulp by which `VotingRule.probabilities` breaks a tie.
    """
    logs = np.log(shares / prior, out=np.full_like(shares, LOG_ZERO), where=shares > 0)
    logs[np.arange(len(shares)), shares.argmax(axis=1)] += 1e-9
    return logs


def distance_weights(neighbours: NeighbourLabels, decay: Decay, k: int) -> np.ndarray:
    """Each entry's weight for its distance. Under a named decay the nearest entry has 1."""
    if decay == "uniform":
        return np.ones(len(neighbours.rows))
    if callable(decay):
        return _custom_weights(neighbours, decay, k)
    distances, nearest = neighbours.distances, neighbours.spread(neighbours.nearest)
    farther = distances > nearest
    if decay == "distance":  # at distance zero, only the rows at zero are left with a vote
        return np.divide(nearest, distances, out=np.ones(len(distances)), where=farther)
    gaps = np.subtract(nearest, distances, out=np.zeros(len(distances)), where=farther)
    gaps /= float(decay)
    return np.exp(np.maximum(gaps, -700, out=gaps), out=gaps)  # subnormal numbers are slow


def _custom_weights(
    neighbours: NeighbourLabels, decay: Callable[..., np.ndarray], k: int
) -> np.ndarray:
    """Call the function on a queries x k matrix. Tied rows get the mean of their weights."""
    filled = np.append(0, np.cumsum(np.minimum(neighbours.counts, k)))
    wanted = filled[neighbours.starts[:-1], None] + (np.arange(1, k + 1) - 1e-6)
    voting = neighbours.sizes > 0
    entries = np.minimum(np.searchsorted(filled, wanted), neighbours.starts[1:, None])[voting] - 1
    distances = neighbours.distances[entries]
    undefined = np.isinf(distances)
    weights = np.asarray(decay(np.where(undefined, 1.0, distances)), dtype=np.float64)
    if weights.shape != distances.shape or not (weights >= 0).all():
        raise InputError("The `weights` function must return a weight >= 0 for each distance.")
    infinite = np.isinf(weights)
    weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    weights[undefined[:, 0]] = 1
    ties = np.cumsum(neighbours.starts_tie()) - 1
    held = ties[entries].ravel()
    sums, counts = np.bincount(held, weights.ravel(), len(ties)), np.bincount(held, None, len(ties))
    return (sums / np.maximum(counts, 1))[ties]


@inline
def end_of_tie(
    distances: np.ndarray, counts: np.ndarray, entry: int, stop: int
) -> tuple[int, float]:
    """Where the tie that opens at `entry` ends, and how many neighbours it counts as."""
    end, tie_size = entry + 1, counts[entry]
    while end < stop and distances[end] == distances[entry]:
        tie_size += counts[end]
        end += 1
    return end, tie_size


@inline
def beats(ours: tuple[float, float, float, int], theirs: tuple[float, float, float, int]) -> bool:
    """Compare (votes, minus the vote-weighted sum of distances, prior, label) of two classes."""
    if abs(ours[0] - theirs[0]) > TIE * ours[0]:
        return ours[0] > theirs[0]
    if abs(ours[1] - theirs[1]) > TIE * abs(ours[1]):
        return ours[1] > theirs[1]
    if abs(ours[2] - theirs[2]) > TIE * ours[2]:
        return ours[2] > theirs[2]
    return ours[3] < theirs[3]


@kernel
def _share_k(starts: np.ndarray, entries: Any, k: float, votes: np.ndarray) -> None:
    """Give the k nearest their weights as votes. A tie at the k-th distance is scaled to fit."""
    distances, counts, weights = entries
    for query in range(len(starts) - 1):
        entry, stop, free = starts[query], starts[query + 1], k
        while entry < stop and free > TIE * k:
            end, tie_size = end_of_tie(distances, counts, entry, stop)
            share = 1.0 if tie_size <= free else free / tie_size
            for tied in range(entry, end):
                votes[tied] = share * weights[tied]
            entry, free = end, free - tie_size


@kernel
def _sum_votes(entries: Any, prior: np.ndarray, floor: float, shares: np.ndarray) -> None:
    (starts, labels, distances, votes), nearness = entries, np.zeros(len(prior))
    for query in range(len(starts) - 1):
        total = 0.0
        for entry in range(starts[query], starts[query + 1]):
            if votes[entry] > 0:
                shares[query, labels[entry]] += votes[entry]
                nearness[labels[entry]] -= votes[entry] * distances[entry]
                total += votes[entry]
        extra = floor if total > 0 else 1.0
        leader, top, second = (-1.0, 0.0, 0.0, 0), 0.0, 0.0
        for label in range(len(prior)):
            share = (shares[query, label] + extra * prior[label]) / (total + extra)
            shares[query, label] = share
            candidate = (share, nearness[label], prior[label], label)
            if beats(candidate, leader):
                leader = candidate
            second = max(second, min(top, share))
            top = max(top, share)
            nearness[label] = 0.0
        if second >= leader[0]:
            shares[query, leader[3]] = np.nextafter(top, 2.0)
