"""What every KNN view shares: tuning its votes on a left-out poll, and reading them as evidence."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.view import VETO, Candidate, Curve, Task, View
from nearbayes.neighbors import Ballots, Poll, Voters, Voting, kernel_widths, score_rules

_KS = (1, 2, 3, 5, 8, 12, 20, 30, 50)
_FLOORS = (0.03, 0.3, 1.0, 3.0)
_WIDTHS = (2, 1, 0.5, 0.25, 0.12, 0.06)
_USUAL_K, _USUAL_WIDTH, _USUAL_FLOOR = 20, 0.5, 0.3
_PULL = 0.3  # nats of total loss that a setting must save to move by a factor of e
_TUNING_ROWS = 5000
_TIE_BREAK = 1e-9


def depth(task: Task, most: int = _KS[-1]) -> int:
    """How deep to poll the sample."""
    return task.settings.k or most


def voting_candidate(
    task: Task,
    name: str,
    poll: Poll,
    build: Callable[[Voting], View],
    *,
    most: int = _KS[-1],
    settings: dict[str, Any] | None = None,
    **fields: Any,
) -> Candidate:
    """Tune the votes on a poll of `task.sample`, left out and `depth(task, most)` deep."""
    voting, curve = _tune(task, name, poll, most)
    chosen: dict[str, Any] = {"k": voting.k, "votes": voting.decay}
    if isinstance(voting.decay, float):
        chosen |= {"votes": "exponential", "width": float(f"{voting.decay:.2g}")}
    nearest = np.where(poll.sizes > 0, np.append(poll.rows, -1)[poll.starts[:-1]], -1)
    return Candidate(
        "knn",
        name,
        chosen | (settings or {}),
        evidence=evidence_of(voting, poll).astype(np.float32),
        build=lambda: build(voting),
        curves=(curve,) if len(poll) else (),
        tuned=3,
        nearest=(nearest, poll.nearest),
        **fields,
    )


def evidence_of(voting: Voting, poll: Poll) -> np.ndarray:
    shares = voting.probabilities(poll)
    if voting.floor:
        return np.log(shares / poll.prior)
    evidence = np.log(shares / poll.prior, out=np.full_like(shares, VETO), where=shares > 0)
    # The winner of a tied vote leads by one ulp, which the logarithm may round away.
    evidence[np.arange(len(shares)), shares.argmax(axis=1)] += _TIE_BREAK
    return evidence


def voters_of(voting: Voting, poll: Poll, ballots: Ballots) -> Voters:
    """Who voted on the poll's first query.

    Rows that a view cannot tell apart are polled as their first copy, whose label may differ.
    """
    voters = voting.voters(poll)
    rows = voters.rows.copy()
    for place in np.flatnonzero((rows >= 0) & (ballots.labels[rows] != voters.labels)):
        alike = ballots.copies.heads == rows[place]
        rows[place] = (alike & (ballots.labels == voters.labels[place])).argmax()
    return replace(voters, rows=rows)


def _tune(task: Task, name: str, poll: Poll, most: int) -> tuple[Voting, Curve]:
    settings, rows = task.settings, task.sample
    if len(rows) > _TUNING_ROWS:
        few = np.argpartition(task.keys[rows], _TUNING_ROWS)[:_TUNING_ROWS]
        poll, rows = poll.take(few), rows[few]
    ks = np.array([settings.k] if settings.k else [k for k in _KS if k <= most])
    votes = settings.votes or ("uniform" if settings.textbook else "exponential")
    decays: list[Any] = [votes]
    strays = np.zeros(1)
    if votes == "exponential":
        decays, strays = kernel_widths(poll, _WIDTHS), _stray(_WIDTHS, _USUAL_WIDTH)
    # Equal votes from many rows would drown the nearest, when there are few rows in all.
    usual_k = _USUAL_K if votes == "exponential" else min(_USUAL_K, len(task.labels) ** 0.5 / 2)
    strays = strays[:, None, None] + _stray(ks, usual_k)[:, None] + _stray(_FLOORS, _USUAL_FLOOR)
    weights = task.weights[rows]
    curves = score_rules(poll, task.labels[rows], ks, decays, _FLOORS, weights)
    best = curves.best(_PULL * strays / max(len(rows), 1))
    decay, floor = decays.index(best.decay), _FLOORS.index(best.floor)
    errors, losses = curves.error[decay].tolist(), curves.log_loss[decay, :, floor].tolist()
    curve = Curve(name, "k", ks.tolist(), errors, losses, best.k)
    return Voting(best.k, best.decay, 0.0 if settings.textbook else best.floor), curve


def _stray(values: Any, usual: float) -> np.ndarray:
    return np.log(np.divide(values, usual)) ** 2
