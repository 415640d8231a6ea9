"""The vote of the nearest rows of a table, or of a vector column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from nearbayes.auto.folds import LARGE, Round
from nearbayes.auto.schedule import each
from nearbayes.auto.tables.matrices import Matrix
from nearbayes.auto.tables.spaces import Points, Space
from nearbayes.auto.tables.stretches import Stretch, Stretches
from nearbayes.auto.view import Candidate, Family, Reading, Task, View
from nearbayes.auto.voting import depth, evidence_of, voters_of, voting_candidate
from nearbayes.features.columns import Schema
from nearbayes.files.stored import require
from nearbayes.neighbors import Electorate, Poll, Voters, Voting

_NEAR = 0.05
_FEWEST_DIMENSIONS = 4  # in fewer, many rows lie that near by chance
_BLOCK = 1 << 20  # values at a time


@dataclass(frozen=True, eq=False)
class NearestRows(View):
    """With no `stretch`, the points of the space are searched as they are."""

    family: ClassVar[Family] = "knn"

    space: Space | Matrix
    stretch: Stretch | None
    electorate: Electorate
    voting: Voting
    reach: float  # the nearest row of a familiar query is no farther than this

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        poll = reading.shared(self._poll)
        familiarity = _familiarity(poll, self.reach)
        if (in_range := self.space.familiarity(reading)) is not None:
            familiarity = np.minimum(familiarity, in_range)
        return evidence_of(self.voting, poll), familiarity

    def voters(self, reading: Reading) -> Voters:
        return voters_of(self.voting, reading.shared(self._poll), self.electorate.ballots)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        self.space.check(schema)
        if self.stretch is not None:
            self.stretch.check(self.space.width)
        ballots = self.electorate.ballots
        require((ballots.classes, len(ballots.labels)) == (classes, rows), "the voters")
        require(self.reach > 0, "the reach of the training rows")

    def _poll(self, reading: Reading) -> Poll:
        points = reading.shared(self.space.points)
        queries = points if self.stretch is None else self.stretch(points)
        return self.electorate.poll(queries, self.voting.k)


def plain_candidate(
    task: Task, space: Space | Matrix, rows: Any, metric: str, name: str
) -> Candidate:
    """Nothing is learned from the labels, so one index serves tuning and the model."""
    electorate = _index(task, rows, metric)
    poll = _left_out(task, electorate, task.sample)
    reach = _reach(poll)
    return _candidate(
        task,
        f"{name}, {metric}",
        poll,
        lambda voting: NearestRows(space, None, electorate, voting, reach),
        rows.shape[1],
        rows.__getitem__,
    )


def stretched_candidate(
    task: Task, space: Space, points: Points, stretches: Stretches, metric: str, name: str
) -> Candidate:
    """A sampled row is polled among all the rows, in a metric that its label did not shape."""

    def index(stretch: Stretch) -> Electorate:
        count = len(task.labels)
        rows = np.empty((count, stretch.factors.shape[-1]), np.float32)
        for block in np.array_split(np.arange(count), count * space.width // _BLOCK + 1):
            rows[block] = stretch(points(block))
        return _index(task, rows, metric)

    def held_out(turn: Round, stretch: Stretch) -> Poll:
        return _left_out(task, index(stretch), task.sample[turn.places])

    polls = each(task, lambda pair: held_out(*pair), stretches.rounds)
    places = np.concatenate([turn.places for turn, _ in stretches.rounds])
    poll, final = Poll.join(polls).take(np.argsort(places)), stretches.final
    reach = _reach(poll)
    return _candidate(
        task,
        f"{name}, {metric}",
        poll,
        lambda voting: NearestRows(space, final, index(final), voting, reach),
        final.factors.shape[-1],
        points,
    )


def _candidate(
    task: Task, name: str, poll: Poll, build: Callable[[Voting], View], width: int, points: Points
) -> Candidate:
    return voting_candidate(
        task,
        name,
        poll,
        build,
        most=_most(task),
        settings={"dimensions": width},
        cost=5 + 5e-6 * len(task.labels) * width,
        familiarity=_familiarity(poll, _reach(poll)),
        near_copies=_near_copies(task, poll, points),
    )


def _index(task: Task, rows: np.ndarray, metric: str) -> Electorate:
    weights = None if (task.weights == 1).all() else task.weights
    options = {"recall": task.settings.recall, "k": depth(task, _most(task))}
    return Electorate.fit(rows, task.labels, task.classes, weights, metric, **options)


def _left_out(task: Task, electorate: Electorate, rows: np.ndarray) -> Poll:
    without = "row" if task.units is None else task.units
    return electorate.left_out(depth(task, _most(task)), rows, without)


def _most(task: Task) -> int:
    return 30 if len(task.labels) >= LARGE else 50


def _near_copies(task: Task, poll: Poll, points: Points) -> float:
    """The share of rows whose nearest voter is far nearer than their last, over all columns."""
    queries = np.flatnonzero(poll.sizes > 1)
    queries = queries[np.argsort(task.keys[task.sample[queries]], kind="stable")[:500]]
    first, last = poll.rows[poll.starts[queries]], poll.rows[poll.starts[queries + 1] - 1]
    named = (first >= 0) & (last >= 0)
    here = points(task.sample[queries[named]])
    if not named.any() or here.shape[1] < _FEWEST_DIMENSIONS:
        return 0.0
    with np.errstate(over="ignore"):
        gaps: Any = (here - points(rows[named]) for rows in (first, last))
        near, far = ((g.power(2) if sparse.issparse(g) else g**2).sum(axis=1) for g in gaps)
    return np.count_nonzero((near > 0) & (near < _NEAR**2 * far)) / len(queries)


def _reach(poll: Poll) -> float:
    """Half as far again as almost any training row is from the others."""
    near = poll.nearest < np.inf
    if near.sum() < 10:
        return np.inf
    farthest = poll.distances[poll.starts[1:][near] - 1]
    reach = max(np.quantile(poll.nearest[near], 0.995), np.median(farthest) / 2)
    return 1.5 * float(reach) or np.inf


def _familiarity(poll: Poll, reach: float) -> np.ndarray:
    if reach == np.inf:
        return np.ones(len(poll))
    return np.maximum(poll.nearest / reach, 1) ** -2
