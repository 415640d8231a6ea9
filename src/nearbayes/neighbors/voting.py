"""From a poll to class probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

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
    """The k nearest rows vote. Those tied at the k-th distance share the seats that are left.

    `decay` is how a vote weakens with distance d: "uniform", "distance" (1 / d), a number T for
    exp(-(d - d_nearest) / T), or a function of a queries x k matrix of distances. `floor` is a
    number of votes cast as the prior:

        P(c) = (votes(c) + floor * prior(c)) / (all votes + floor)
    """

    k: int
    decay: Decay = "uniform"
    floor: float = 0.0

    def votes(self, poll: NeighbourLabels) -> np.ndarray:
        """The vote of each entry."""
        votes = np.zeros(len(poll.rows))
        _fill_seats(poll.starts, poll.distances, poll.seats, poll.weights, float(self.k), votes)
        if self.decay != "uniform":
            votes *= strengths(poll, self.decay, self.k)
        return votes

    def probabilities(self, poll: NeighbourLabels) -> np.ndarray:
        """Queries x classes. The winner of a tied vote gains one ulp, so argmax finds it."""
        shares, sums = np.zeros((len(poll), len(poll.prior))), np.zeros(len(poll.prior))
        entries = poll.starts, poll.labels, poll.distances, self.votes(poll)
        _tally(*entries, poll.prior, float(self.floor), sums, shares)
        return shares

    def voters(self, poll: NeighbourLabels, query: int = 0) -> Voters:
        poll = poll.block(query, query + 1)
        votes = self.votes(poll)
        cast = np.flatnonzero(votes)
        shares = votes[cast] / votes.sum()
        return Voters(poll.rows[cast], poll.distances[cast], poll.labels[cast], shares)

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


def strengths(poll: NeighbourLabels, decay: Decay, k: int) -> np.ndarray:
    """What is left of each entry's vote at its distance. A named decay gives the nearest 1."""
    if decay == "uniform":
        return np.ones(len(poll.rows))
    if callable(decay):
        return _called_strengths(poll, decay, k)
    distances, nearest = poll.distances, poll.spread(poll.nearest)
    farther = distances > nearest
    if decay == "distance":  # at distance zero, only the rows at zero are left with a vote
        return np.divide(nearest, distances, out=np.ones(len(distances)), where=farther)
    gaps = np.subtract(nearest, distances, out=np.zeros(len(distances)), where=farther)
    gaps /= float(decay)
    return np.exp(np.maximum(gaps, -700, out=gaps), out=gaps)  # subnormal numbers are slow


def _called_strengths(
    poll: NeighbourLabels, decay: Callable[..., np.ndarray], k: int
) -> np.ndarray:
    """Show the function the distance of each seat. A tie gets the mean of its seats' weights."""
    filled = np.append(0, np.cumsum(np.minimum(poll.seats, k)))
    wanted = filled[poll.starts[:-1], None] + (np.arange(1, k + 1) - 1e-6)
    voting = poll.sizes > 0
    holders = np.minimum(np.searchsorted(filled, wanted), poll.starts[1:, None])[voting] - 1
    distances = poll.distances[holders]
    undefined = np.isinf(distances)
    weights = np.asarray(decay(np.where(undefined, 1.0, distances)), dtype=np.float64)
    if weights.shape != distances.shape or not (weights >= 0).all():
        raise InputError("The `weights` function must return a weight >= 0 for each distance.")
    infinite = np.isinf(weights)
    weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    weights[undefined[:, 0]] = 1
    if not weights.any(axis=1).all():
        raise InputError(
            "All neighbors of some sample is getting zero weights. "
            "Make the `weights` function return a positive weight for the nearest."
        )
    ties = np.cumsum(poll.opens_tie()) - 1
    held = ties[holders].ravel()
    sums, counts = np.bincount(held, weights.ravel(), len(ties)), np.bincount(held, None, len(ties))
    return (sums / np.maximum(counts, 1))[ties]


@inline
def tie_at(distances: np.ndarray, seats: np.ndarray, entry: int, stop: int) -> tuple[int, float]:
    """Where the tie that opens at `entry` ends, and the seats that it asks for."""
    end, asked = entry + 1, seats[entry]
    while end < stop and distances[end] == distances[entry]:
        asked += seats[end]
        end += 1
    return end, asked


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
def _fill_seats(
    starts: np.ndarray,
    distances: np.ndarray,
    seats: np.ndarray,
    weights: np.ndarray,
    k: float,
    votes: np.ndarray,
) -> None:
    for query in range(len(starts) - 1):
        entry, stop, free = starts[query], starts[query + 1], k
        while entry < stop and free > TIE * k:
            end, asked = tie_at(distances, seats, entry, stop)
            share = 1.0 if asked <= free else free / asked
            for tied in range(entry, end):
                votes[tied] = share * weights[tied]
            entry, free = end, free - asked


@kernel
def _tally(
    starts: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    votes: np.ndarray,
    prior: np.ndarray,
    floor: float,
    nearness: np.ndarray,
    shares: np.ndarray,
) -> None:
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
            rival = (share, nearness[label], prior[label], label)
            if beats(rival, leader):
                leader = rival
            second = max(second, min(top, share))
            top = max(top, share)
            nearness[label] = 0.0
        if second >= leader[0]:
            shares[query, leader[3]] = np.nextafter(top, 2.0)
