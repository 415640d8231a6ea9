"""Tell whether an update's rows were picked for being hard, from how the model did on them.

Such rows must train, but would drag the estimate down and distort the calibration. A row has one
of four outcomes: it is unsure or sure (below or above the median left-out confidence), and wrong
or right. Ordinary rows have the left-out shares of these. Picked rows lack the sure, right ones,
which rows that have merely become harder still have. A sequential likelihood-ratio test decides,
so that many tiny updates are judged together.

Keeping such rows out of validation is not enough. The model that picked them knew each earlier row,
and so passed over the rows that would have taught it. An earlier row's left-out score therefore
misses the gain that a new row enjoys, while a picked row's own score shows it. So some picked rows
validate in place of earlier rows like them, and the gap between the two kinds corrects the rest.
"""

from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np

from nearbayes.auto.drift.reference import with_accuracy_moved
from nearbayes.auto.history import History, outcomes_of
from nearbayes.auto.model import Model
from nearbayes.auto.validation.examples import MIN_ORDINARY_ROWS, Examples
from nearbayes.features.columns import Batch

_UNSURE, _WRONG = np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0])  # of the four outcomes
_SLACK = 0.15  # of picked rows may be ordinary, since an earlier model may have picked them
_CHANGE_PENALTY = 3.0  # the log prior odds against the rows having become harder
_SURELY_ORDINARY, _LIKELY_PICKED, _SURELY_PICKED = -4.0, 1.0, 6.0  # log-likelihood ratios
_MAX_UNDECIDED = 100  # rows
_LARGE_UPDATE, _LARGE_SLACK = 2, 0.05  # times the model's scored rows; and the slack it is allowed
_MAX_RANK_GAP = 0.1  # between the confidences of a row and its stand-in, as quantiles
_MIN_PAIRS = 4
# The gap is measured on hard rows, where it is largest. So much of it is granted to the others.
_GRANTED_SHARE = 0.6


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
    decided = replace(history, undecided=(0, 0, 0, 0))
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


@dataclass(frozen=True)
class Pairs:
    """Picked rows, each with a validation row of the same class, hit or miss, and confidence.

    In every other pair the picked row takes the other's place, which keeps the sample fair.
    """

    picked: np.ndarray  # indices of the examples that now validate in place of
    replaced: np.ndarray  # these
    kept: np.ndarray  # the earlier rows of the other pairs
    margins: np.ndarray  # of all the examples, before the picked rows were trained on

    @classmethod
    def match(cls, examples: Examples, outcomes: np.ndarray, picked: np.ndarray) -> "Pairs | None":
        """`outcomes` are of all the examples, and `picked` has the indices of the new rows."""
        scored = np.flatnonzero((examples.represented() > 0) & ~np.isnan(outcomes[:, 0]))
        ranks = np.sort(outcomes[scored, 0]).searchsorted(outcomes[:, 0]) / max(len(scored), 1)
        keys = 4 * examples.labels + 2 * (outcomes[:, 1] > 0) + ranks
        rows = scored[np.argsort(keys[scored], kind="stable")].tolist()
        free, pairs = keys[rows].tolist(), []
        for row in np.random.default_rng(0).permutation(picked).tolist():
            at = bisect(free, keys[row])
            near = [(abs(free[i] - keys[row]), i) for i in (at - 1, at) if 0 <= i < len(free)]
            if near and (best := min(near))[0] <= _MAX_RANK_GAP:
                del free[best[1]]
                pairs.append((outcomes[row, 1], row, rows.pop(best[1])))
        if len(pairs) < _MIN_PAIRS:
            return None
        new, old = np.array([pair[1:] for pair in sorted(pairs)]).T
        return cls(new[::2], old[::2], old[1::2], outcomes[:, 1])

    def swapped(self, examples: Examples) -> Examples:
        numbers = (
            np.zeros(len(examples), int) if examples.stands_for is None else examples.stands_for
        )
        numbers = numbers.copy()
        numbers[self.picked] = examples.represented()[self.replaced]
        return replace(examples, stands_for=numbers)

    def recorded(self, model: Model, numbers: np.ndarray) -> Model:
        """The retuned model, with how much more the picked rows gained than the kept ones.

        `numbers` are the row numbers of all the update's picked rows.
        """
        assert model.history.outcomes is not None
        gains = model.history.outcomes[:, 1] - self.margins
        new, old = (one[~np.isnan(one)] for one in (gains[self.picked], gains[self.kept]))
        if min(len(new), len(old)) < 2:
            return model
        variance = sum(one.var(ddof=1) / len(one) for one in (new, old))
        rows = int(numbers.min()), int(numbers.max()), len(numbers)
        gains = [
            *model.history.hidden_gains,
            (*rows, float(new.mean() - old.mean()), float(variance)),
        ]
        return replace(model, history=replace(model.history, hidden_gains=gains))


def with_hidden_gains(model: Model) -> Model:
    """A retuned model whose accuracy counts the rows that the hidden gains would have put right.

    The interval grows by as much. The calibration and any guarantee stay on the cautious side.
    """
    held, history, summary = model.training, model.history, model.summary
    plain = not (summary.threshold or summary.costs or summary.balanced or summary.forward)
    if not (history.hidden_gains and plain and summary.accuracy and isinstance(held, Examples)):
        return model
    assert history.outcomes is not None
    gaps, variances = np.zeros((2, len(held)))
    for first, last, count, gap, variance in history.hidden_gains:
        earlier = held.row_numbers < first
        share = min(
            np.count_nonzero(~earlier & (held.row_numbers <= last)) / count, 1
        )  # not forgotten
        gaps[earlier] += share * gap
        variances[earlier] += share**2 * variance
    margins, shifts = history.outcomes[:, 1], _GRANTED_SHARE * (gaps - np.sqrt(variances) / 2)
    weights = held.weights * held.validation_shares() * ~np.isnan(margins)
    gain = float(np.average((margins <= 0) & (margins + shifts > 0), weights=weights))
    accuracy, (low, high) = min(summary.accuracy + gain, 1.0), summary.interval
    *others, pool = summary.head_to_head
    summary = replace(
        summary,
        accuracy=accuracy,
        interval=(low + gain / 2, min(high + 1.5 * gain, 1.0)),
        head_to_head=[*others, replace(pool, accuracy=accuracy)],
    )
    return replace(with_accuracy_moved(model, gain), summary=summary)
