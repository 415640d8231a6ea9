"""The loss and error of every k, vote decay and floor, from one poll."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.voting import Decay, VotingRule, beats, strengths, tie_at
from nearbayes.runtime.compile import kernel
from nearbayes.runtime.threads import map_blocks
from nearbayes.storage.stored import Stored

FLOORS = (0.003, 0.03, 0.3, 1.0)
_BLOCK = 1 << 16  # queries x ks at a time, so that the logarithms work in the cache


@dataclass(frozen=True, eq=False)
class TuningGrid(Stored, tag="voting_grid"):
    """`log_loss[decay, k, floor]` and `error[decay, k]`, by position in the three lists."""

    decays: list[Decay]
    ks: np.ndarray
    floors: np.ndarray
    log_loss: np.ndarray
    error: np.ndarray

    def best(self, penalty: np.ndarray | float = 0.0) -> VotingRule:
        """The rule of least log loss plus penalty; the first of those that only rounding parts."""
        loss = self.log_loss + penalty
        decay, k, floor = np.argwhere(loss <= loss.min() + 1e-10)[0]
        return VotingRule(int(self.ks[k]), self.decays[decay], float(self.floors[floor]))


def score_rules(
    poll: NeighbourLabels,
    truth: np.ndarray,
    ks: Sequence[int] | np.ndarray,
    decays: Sequence[Decay] = ("uniform",),
    floors: Sequence[float] | np.ndarray = FLOORS,
    weights: np.ndarray | None = None,
) -> TuningGrid:
    """Score each `VotingRule(k, decay, floor)` on a poll at least max(ks) deep, whose queries have
    the labels `truth`. The results are means under `weights`. The error ignores the floor.
    """
    sizes, floors = np.unique(np.asarray(ks, dtype=np.int64)), np.asarray(floors, dtype=np.float64)
    truth = truth.astype(np.int64)
    importance = np.ones(len(poll)) if weights is None else weights
    importance = importance / (importance.sum() or 1)

    def score(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        part, labels, mass = poll.block(start, stop), truth[start:stop], importance[start:stop]
        prior = np.maximum(poll.prior[labels, None], 1e-15)
        loss = np.empty((len(decays), len(sizes), len(floors)))
        error = np.empty(loss.shape[:2])
        right, total, wrong = outcome = np.empty((3, len(part), len(sizes)))
        tables, touched = np.zeros((3, len(poll.prior))), np.empty(len(poll.prior), np.int64)
        for d, decay in enumerate(decays):
            votes = part.weights * strengths(part, decay, int(sizes[-1]))
            entries = part.starts, part.labels, part.distances, part.seats, votes
            _sweep(*entries, poll.prior, labels, sizes, tables, touched, outcome)
            error[d] = np.einsum("q,qk", mass, wrong)
            for f, floor in enumerate(np.maximum(floors, 1e-15)):
                odds = (total + floor) / (right + floor * prior)
                loss[d, :, f] = np.einsum("q,qk", mass, np.log(odds, out=odds))
        return loss, error

    cost = len(decays) * (20 * sizes[-1] + 5 * len(sizes) * len(floors))
    losses, errors = zip(*map_blocks(score, len(poll), cost, _BLOCK // len(sizes) + 1), strict=True)
    return TuningGrid(list(decays), sizes, floors, np.sum(losses, axis=0), np.sum(errors, axis=0))


def kernel_widths(
    poll: NeighbourLabels, factors: Sequence[float] = (2, 1, 0.5, 0.25, 0.12, 0.06)
) -> list:
    """Widths worth trying: multiples of the usual gap from the nearest to the farthest voter."""
    voting = poll.nearest < np.inf
    gaps = poll.distances[poll.starts[1:][voting] - 1] - poll.nearest[voting]
    gaps = gaps[(gaps > 0) & (gaps < np.inf)]
    usual = float(np.median(gaps)) if len(gaps) else 1.0
    return [usual * factor for factor in factors]


@kernel
def _sweep(
    starts: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    seats: np.ndarray,
    votes: np.ndarray,
    prior: np.ndarray,
    truth: np.ndarray,
    ks: np.ndarray,
    tables: np.ndarray,
    touched: np.ndarray,
    outcome: np.ndarray,
) -> None:
    """For each query and k: the true class's votes, all votes, and whether another class wins.

    Votes only grow with k, so only a class in the newest tie can overtake the leader.
    """
    seated, nearness, pending = tables[0], tables[1], tables[2]
    unopposed = 0
    for label in range(len(prior)):
        if prior[label] > prior[unopposed]:
            unopposed = label
    for query in range(len(starts) - 1):
        entry, stop, true = starts[query], starts[query + 1], truth[query]
        leader, filled, total, place = (0.0, 0.0, prior[unopposed], unopposed), 0.0, 0.0, 0
        while place < len(ks):
            # The usual case: an entry that ties with none, and ends no k.
            while entry + 1 < stop and filled + seats[entry] < ks[place] and votes[entry] > 0:
                if distances[entry + 1] == distances[entry]:
                    break
                label, vote = labels[entry], votes[entry]
                seated[label] += vote
                nearness[label] -= vote * distances[entry]
                rival = (seated[label], nearness[label], prior[label], label)
                if label == leader[3] or beats(rival, leader):
                    leader = rival
                entry, filled, total = entry + 1, filled + seats[entry], total + vote
            end, asked, distance = stop, np.inf, 0.0  # past the list, empty seats fill any k
            if entry < stop:
                end, asked = tie_at(distances, seats, entry, stop)
                distance = distances[entry]
            classes, cast = 0, 0.0
            for tied in range(entry, end):
                if votes[tied] > 0:
                    if pending[labels[tied]] == 0:
                        touched[classes] = labels[tied]
                        classes += 1
                    pending[labels[tied]] += votes[tied]
                    cast += votes[tied]
            while True:  # each k that cuts this tie, and then the whole of it
                cuts = place < len(ks) and ks[place] <= filled + asked
                share = (ks[place] - filled) / asked if cuts else 1.0
                best = leader
                for slot in range(classes):
                    label, gain = touched[slot], share * pending[touched[slot]]
                    near = nearness[label] - gain * distance
                    rival = (seated[label] + gain, near, prior[label], label)
                    if label == best[3] or beats(rival, best):
                        best = rival
                    if not cuts:
                        seated[label], nearness[label], pending[label] = rival[0], near, 0.0
                if not cuts:
                    break
                outcome[0, query, place] = seated[true] + share * pending[true]
                outcome[1, query, place] = total + share * cast
                outcome[2, query, place] = best[3] != true
                place += 1
                if share == 1.0 and classes == 1:  # the usual case: seat it without a second look
                    label = touched[0]
                    seated[label] += cast
                    nearness[label] -= cast * distance
                    pending[label] = 0.0
                    break
            leader, entry, filled, total = best, end, filled + asked, total + cast
        for tied in range(starts[query], entry):
            seated[labels[tied]] = nearness[labels[tied]] = 0.0
