"""Tune k, the vote weights and their smoothing from one search with rows left out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.auto.results.summary import TuningCurve
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.neighbours.view import vote_evidence
from nearbayes.auto.views.protocol import Candidate, View
from nearbayes.neighbors import (
    LabelledIndex,
    NeighbourLabels,
    VotingRule,
    kernel_widths,
    score_rules,
)

_KS = (1, 2, 3, 5, 8, 12, 20, 30, 50)
_FLOORS = (0.03, 0.3, 1.0, 3.0)
_WIDTHS = (2, 1, 0.5, 0.25, 0.12, 0.06)
_DEFAULT_K, _DEFAULT_WIDTH, _DEFAULT_FLOOR = 20, 0.5, 0.3
_PENALTY = 0.3  # total log loss that a setting must save to leave its default by a factor of e
_TUNING_ROWS = 5000


@dataclass(frozen=True)
class VoteSearch:
    """What to try where the user has fixed nothing."""

    max_k: int = _KS[-1]
    default_votes: str = "exponential"
    smooths: bool = True  # whether some votes are cast as the prior

    def depth(self, task: Task) -> int:
        """How many neighbours to find for each validation row."""
        return task.options.k or self.max_k

    def index(self, task: Task, rows: Any, metric: str, weights: Any = None) -> LabelledIndex:
        weights = task.weights if weights is None else weights
        labelled = rows, task.labels, task.n_classes, None if (weights == 1).all() else weights
        return LabelledIndex.fit(*labelled, metric, recall=task.options.recall, k=self.depth(task))

    def left_out(self, task: Task, index: LabelledIndex, rows: np.ndarray) -> NeighbourLabels:
        return index.left_out(self.depth(task), rows, "row" if task.units is None else task.units)

    def candidate(
        self,
        task: Task,
        name: str,
        neighbours: NeighbourLabels,
        build: Callable[[VotingRule], View],
        settings: dict[str, Any],
        **fields: Any,
    ) -> Candidate:
        """`neighbours` are those of the validation rows, each without its unit."""
        voting, curve = self._tune(task, name, neighbours)
        chosen: dict[str, Any] = {"k": voting.k, "votes": voting.decay}
        if isinstance(voting.decay, float):
            chosen |= {"votes": "exponential", "width": float(f"{voting.decay:.2g}")}
        first_rows = np.append(neighbours.rows, -1)[neighbours.starts[:-1]]
        return Candidate(
            "knn",
            name,
            chosen | settings,
            evidence=vote_evidence(voting, neighbours).astype(np.float32),
            build=lambda: build(voting),
            curves=(curve,) if len(neighbours) else (),
            n_tuned=3,
            nearest_rows=np.where(neighbours.sizes > 0, first_rows, -1),
            **fields,
        )

    def _tune(
        self, task: Task, name: str, neighbours: NeighbourLabels
    ) -> tuple[VotingRule, TuningCurve]:
        options, some = task.options, task.random_positions(_TUNING_ROWS)
        rows = task.validation_rows[some]
        neighbours = neighbours.take(some) if len(some) < len(neighbours) else neighbours
        ks = np.array([options.k] if options.k else [k for k in _KS if k <= self.max_k])
        decays: list[Any] = [options.votes or self.default_votes]
        # Equal votes from many rows would outweigh the nearest when there are few rows in all.
        default_k, penalties = min(_DEFAULT_K, len(task.labels) ** 0.5 / 2), np.zeros(1)
        if decays == ["exponential"]:
            decays, default_k = kernel_widths(neighbours, _WIDTHS), _DEFAULT_K
            penalties = _penalties(_WIDTHS, _DEFAULT_WIDTH)
        penalties = penalties[:, None, None] + _penalties(ks, default_k)[:, None]
        penalties = penalties + _penalties(_FLOORS, _DEFAULT_FLOOR)
        grid = score_rules(
            neighbours, task.labels[rows], ks, decays, _FLOORS, task.targets(rows).weights
        )
        best = grid.best(penalties / max(len(rows), 1))
        decay, floor = decays.index(best.decay), _FLOORS.index(best.floor)
        errors, losses = grid.error[decay].tolist(), grid.log_loss[decay, :, floor].tolist()
        curve = TuningCurve(name, "k", ks.tolist(), errors, losses, best.k)
        return VotingRule(best.k, best.decay, best.floor if self.smooths else 0.0), curve


def _penalties(values: Any, default: float) -> np.ndarray:
    return _PENALTY * np.log(np.divide(values, default)) ** 2
