"""Decide whether a fit is validated forward, and score each period from the rows before it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from nearbayes.auto.forward.recency import tune_recency
from nearbayes.auto.metrics.significance import Figure
from nearbayes.auto.options import Options
from nearbayes.auto.validation.splits import MIN_ROWS, DatedRows, ForwardSplit
from nearbayes.auto.validation.task import validation_size
from nearbayes.errors import InputError
from nearbayes.progress import announce

_SHARES = (0.55, 0.7, 0.85)  # of the rows that precede each period
_CHECKED_SHARES = (0.8,)  # likewise, for a date column that was only found
_MIN_SCORED = 30
_MIN_SAMPLE, _MAX_SAMPLE = 1000, 10_000  # between these, a quarter of the rows
_MAX_SAMPLE_SCORED = 4000
_SIGN_Z, _SURE_Z = 1.5, 2.33  # standard errors
_MIN_GAP = 0.02  # in accuracy, or else this share of the errors
_MIN_SHARE_OF_ERRORS = 0.5


class ScoredPeriod(Protocol):
    @property
    def left_out(self) -> Figure:
        """What the earlier rows promised."""

    @property
    def later(self) -> Figure:
        """What the period's rows scored."""


# The last argument is the size of a sample of the earlier rows to train on, or None for all.
ScorePeriod = Callable[[Options, DatedRows, ForwardSplit, int | None], ScoredPeriod]


@dataclass(frozen=True)
class ForwardValidation:
    dated: DatedRows  # without the columns that only mark the period, and with any half-life
    splits: list[ForwardSplit]
    periods: list[Any]  # the scores of each split


def validate_forward(
    score_period: ScorePeriod, options: Options, dated: DatedRows
) -> ForwardValidation | None:
    """None if the user gave no times, and the latest rows score no worse than left-out ones."""
    assert dated.schema.time is not None
    max_scored = validation_size(len(dated.examples.classes), options)
    if not dated.schema.time.asked:
        checked = _check_latest_rows(score_period, options, dated, max_scored)
        if checked is None or not options.promises:
            return checked
        dated = replace(dated, for_promise=True)
    splits = dated.splits(_SHARES, max_scored)
    _check_splits(dated, splits)
    announce("Weighing old rows against recent ones")
    dated = tune_recency(options, dated)
    announce("Scoring each period from earlier rows")
    periods = [score_period(options, dated, split, None) for split in splits]
    return ForwardValidation(dated, splits, periods)


def _check_latest_rows(
    score_period: ScorePeriod, options: Options, dated: DatedRows, max_scored: int
) -> ForwardValidation | None:
    """A quick fit on a sample looks for a sign. Only then is a real one made, to be sure."""
    splits = dated.splits(_CHECKED_SHARES, _MAX_SAMPLE_SCORED)
    if not splits or len(splits[0].later) < _MIN_SCORED:
        return None
    announce("Checking the latest rows")
    size = int(np.clip(len(dated.examples) / 4, _MIN_SAMPLE, _MAX_SAMPLE))
    try:
        if not _is_worse(score_period(options.for_probe(), dated, splits[0], size), _SIGN_Z):
            return None
        splits = dated.splits(_CHECKED_SHARES, max_scored)
        period = score_period(options, dated, splits[0], None)
    except InputError:  # the earlier rows lack the cells that the options need
        return None
    return ForwardValidation(dated, splits, [period]) if _is_worse(period, _SURE_Z) else None


def _is_worse(period: ScoredPeriod, z: float) -> bool:
    """Whether the later rows score lower by enough to matter, and by `z` standard errors."""
    promised, found = period.left_out, period.later
    matters = min(_MIN_GAP, _MIN_SHARE_OF_ERRORS * (1 - promised.value))
    return promised.value - found.value > matters and found.is_below(promised, z)


def _check_splits(dated: DatedRows, splits: list[ForwardSplit]) -> None:
    labels = dated.examples.labels
    if sum(np.isin(labels[s.later], labels[s.earlier]).sum() for s in splits) >= MIN_ROWS:
        return
    name = "The times" if dated.name is None else f"The times in {dated.name!r}"
    if (count := len(np.unique(dated.times[~np.isnan(dated.times)]))) < 2:
        problem = f"are all {'the same' if count else 'empty'}, so no row is later than another"
    else:
        groups = "" if dated.examples.groups is None else ", in other groups (--group, groups=)"
        problem = (
            f"leave too little to score forward. That takes {MIN_ROWS} earlier rows of at least "
            f"two classes, and {MIN_ROWS} later rows of those classes{groups}"
        )
    raise InputError(f"{name} {problem}. Add rows, or drop --time (times=).")
