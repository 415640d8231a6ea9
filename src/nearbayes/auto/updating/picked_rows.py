"""Tell whether an update's rows were picked for being hard, from how the model did on them.

Such rows must train, but would drag the estimate down and distort the calibration. A row has one
of four outcomes: it is unsure or sure (below or above the median left-out confidence), and wrong
or right. Ordinary rows have the left-out shares of these. Picked rows lack the sure, right ones,
which rows that have merely become harder still have. A sequential likelihood-ratio test decides,
so that many tiny updates are judged together.
"""

from dataclasses import replace

import numpy as np

from nearbayes.auto.history import History, outcomes_of
from nearbayes.auto.model import Model
from nearbayes.auto.rows.examples import MIN_ORDINARY_ROWS, Examples
from nearbayes.features.columns import Batch

_UNSURE, _WRONG = np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0])  # of the four outcomes
_SLACK = 0.15  # of picked rows may be ordinary, since an earlier model may have picked them
_CHANGE_PENALTY = 3.0  # the log prior odds against the rows having become harder
_SURELY_ORDINARY, _LIKELY_PICKED, _SURELY_PICKED = -4.0, 1.0, 6.0  # log-likelihood ratios
_MIN_PICKED, _MAX_UNDECIDED = 10, 100  # rows
_MIN_HARM, _HARM_Z = 0.03, 2.5  # as a share of the rows, and in standard errors
_SURER = 1.5  # times the mean margin of the model's own mistakes
LIGHT_WEIGHT = 0.25
_LARGE_UPDATE, _LARGE_SLACK = 2, 0.05  # times the model's scored rows; and the slack it is allowed


def score_outcomes(model: Model, batch: Batch, labels: np.ndarray) -> np.ndarray:
    """As `History.outcomes`, for rows that the model has not seen."""
    best, start = [np.zeros((0, 2), np.float32)], 0
    for scores in map(model.score_block, model.blocks(batch)):
        best.append(outcomes_of(np.exp(scores), labels[start : start + len(scores)]))
        start += len(scores)
    return np.concatenate(best)


def judge(history: History, outcomes: np.ndarray, *, in_time: bool = False) -> tuple[bool, History]:
    """Whether the undecided rows and those with these outcomes were picked, as far as is known.

    The new history has no undecided rows if that is final. For a model that is `in_time`, sure
    mistakes mean that the labels have changed.
    """
    decided = history.decided()
    known = np.zeros((0, 2)) if history.outcomes is None else history.outcomes
    if len(known := known[~np.isnan(known[:, 0])]) < MIN_ORDINARY_ROWS:
        return False, decided
    median = np.median(known[:, 0])
    usual, counts = (
        np.bincount(2 * (one[:, 0] >= median) + (one[:, 1] > 0), minlength=4)
        for one in (known, outcomes)
    )
    usual, counts = (usual + 0.25) / (len(known) + 1), counts + history.undecided
    expected, n_rows = counts.sum() * usual, counts.sum()
    if n_rows > _LARGE_UPDATE * len(known) and counts[3] > _LARGE_SLACK * expected[3] > 1:
        return False, decided
    ratio, excess = _log_ratio(usual, counts, in_time), (counts - expected) @ _WRONG
    excess *= n_rows >= _MIN_PICKED or bool(history.hidden_gains)  # or picking has begun
    if ratio > _SURELY_PICKED and excess > 2 * np.sqrt(expected @ _WRONG * (1 - usual @ _WRONG)):
        return True, decided
    picked = bool(ratio > _LIKELY_PICKED and excess > 0)
    if ratio < _SURELY_ORDINARY or n_rows > _MAX_UNDECIDED:
        return picked, decided
    return picked, replace(history, undecided=tuple(counts.tolist()))


def _log_ratio(usual: np.ndarray, counts: np.ndarray, in_time: bool) -> float:
    """Of the likeliest way of picking, against the likeliest way of not picking."""
    mistakes, unsure = (usual * mask / (usual @ mask) for mask in (_WRONG, _UNSURE))
    hard = np.array([mistakes, unsure, (mistakes + unsure) / 2])
    by_confidence = np.repeat(usual.reshape(2, 2).sum(axis=1), 2)
    changed = [(usual + hard[2]) / 2]
    changed += [by_confidence * np.where(_WRONG, e, 1 - e) for e in (0.5, 0.95)[: 1 + in_time]]
    ordinary = max(np.log(usual) @ counts, (np.log(changed) @ counts).max() - _CHANGE_PENALTY)
    return float((np.log((1 - _SLACK) * hard + _SLACK * usual) @ counts).max() - ordinary)


def do_harm(before: np.ndarray, after: np.ndarray, probed: np.ndarray) -> bool:
    """Whether picked rows made clearly more of the earlier ones wrong, from the margins of both.

    Where classes overlap, mistakes are mostly noise, and at full weight they cancel the signal.
    Mistakes that are far surer than the model's usual ones are a change of labels instead.
    """
    old = ~np.isnan(before + after) & ~probed
    was_right, is_right = before[old] > 0, after[old] > 0
    lost, changed = was_right.sum() - is_right.sum(), np.count_nonzero(was_right != is_right)
    if was_right.all() or before[probed].mean() < _SURER * before[old][~was_right].mean():
        return False
    return bool(lost > max(_MIN_HARM * old.sum(), _HARM_Z * np.sqrt(changed)))


def with_light_picks(examples: Examples) -> Examples:
    """The picked rows at a fraction of an ordinary row's weight."""
    assert examples.picked is not None
    light = LIGHT_WEIGHT * np.median(examples.weights[~examples.picked])
    return replace(examples, weights=np.where(examples.picked, light, examples.weights))
