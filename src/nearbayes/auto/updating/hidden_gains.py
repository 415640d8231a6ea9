"""Make up for what picked rows hide from the left-out scores of the earlier rows.

The model that picked them knew each earlier row, so it passed over the rows that agree with that
row, and picked those that contradict it. Left out, an earlier row therefore scores worse than a new
row would, while the picked rows' own left-out scores are fair. Each update measures how much more
margin its picked rows gained than earlier rows that were as hard. The sum of these gaps is added to
the earlier rows' margins, and the pool's scale and its estimate are fitted again.

Gaps are in standard deviations of the margins, since the pool's scale changes with every fit.
"""

from dataclasses import replace

import numpy as np

from nearbayes.auto.drift.reference import with_accuracy_moved, with_forward_scores
from nearbayes.auto.history import outcomes_of
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.final_step import fit_pool
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.examples import MIN_ORDINARY_ROWS, Examples
from nearbayes.auto.validation.scoring import Targets
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.hashing import combined

_Z_95 = 1.96
MAX_PROBES = 500  # picked rows that one update scores
_ROWS_OF_A_BIN = 25  # earlier rows of about the same margin, whose gains are averaged
_GRANTED_SHARE = 0.8  # of the gap, which is measured on hard rows, where it is largest


def with_gap(model: Model, before: np.ndarray, numbers: np.ndarray) -> Model:
    """The model that was just retuned with probed rows, with their gap and without their scores.

    `before` has each example's margin under the old model, and `numbers` are the row numbers of
    all the update's picked rows.
    """
    held, history = model.training, model.history
    assert isinstance(held, Examples) and held.probed is not None and history.outcomes is not None
    after, probed = history.outcomes[:, 1], held.probed
    scored = ~np.isnan(before + after)
    old, new = np.flatnonzero(scored & ~probed), np.flatnonzero(scored & probed)
    gains = history.hidden_gains
    if len(old) >= MIN_ORDINARY_ROWS and len(new) and before[old].std() * after[old].std() > 0:
        before, after = before / before[old].std(), after / after[old].std()
        changes, hardness = after - before, before + _shifts(held, gains)
        bins = np.array_split(old[np.argsort(hardness[old])], len(old) // _ROWS_OF_A_BIN + 1)
        curve = np.array([(hardness[rows].mean(), changes[rows].mean()) for rows in bins]).T
        residuals = changes - np.interp(hardness, *curve)
        n_alike = np.count_nonzero(hardness[old] <= hardness[new].max()) + _ROWS_OF_A_BIN
        variance = residuals[scored].var() * (1 / len(new) + 1 / n_alike)
        rows = int(numbers.min()), int(numbers.max()), len(numbers)
        gains = [*gains, (*rows, float(residuals[new].mean()), float(variance))]
    outcomes = np.where(probed[:, None], np.float32(np.nan), history.outcomes)
    history = replace(history, outcomes=outcomes, hidden_gains=gains)
    return replace(model, training=replace(held, probed=None), history=history)


def with_hidden_gains(model: Model, options: Options, left_out: LeftOut) -> Model:
    """A retuned model, calibrated and estimated as the gaps suggest.

    A threshold for a precision and a guarantee must hold, so they keep the scores as they are.
    """
    held, history, summary, pool = model.training, model.history, model.summary, model.pool
    if not (history.hidden_gains and isinstance(held, Examples) and summary.accuracy):
        return model
    assert history.outcomes is not None
    margins = history.outcomes[left_out.rows, 1]
    kept = ~np.isnan(margins)
    rows, labels = left_out.rows[kept], left_out.labels[kept]
    shifts = _shifts(held, history.hidden_gains)[rows] * margins[kept].std()
    most = _shifts(held, history.hidden_gains, _Z_95)[rows] * margins[kept].std()
    if not most.any() or summary.threshold or summary.forward:
        return model
    reached = (margins[kept] <= 0) & (margins[kept] + most > 0)
    reach = float(np.average(reached, weights=left_out.weights[kept]))
    highest = min(summary.interval[1] + reach, 1.0)
    model = replace(model, summary=replace(summary, interval=(summary.interval[0], highest)))
    if not shifts.any():
        return model
    posterior = left_out.probabilities[kept] - pool.uniform_share / len(model.classes)
    evidence = np.log(posterior.clip(1e-9)) - pool.log_prior
    shifted = evidence + shifts[:, None] * np.eye(len(model.classes))[labels]
    hashes = combined(
        np.zeros(len(rows), np.uint64), rows if held.groups is None else held.groups[rows]
    )
    units, unscored = (
        np.unique(hashes, return_inverse=True)[1],
        np.mean(~np.isin(held.labels, labels)),
    )
    targets = Targets(
        labels, left_out.weights[kept], units, hashes, pool.log_prior, float(unscored)
    )
    plain = replace(
        options, calibration="temperature" if options.calibrates else "none", max_error=None
    )
    refit = fit_pool(plain, model.classes, targets, shifted[None].astype(np.float32), np.ones(1))
    if refit.estimate is None or not (scale := float(refit.weights[0])):
        return model

    gain, (low, high) = abs(refit.estimate.accuracy - summary.accuracy), refit.estimate.interval
    interval = max(low - gain / 2, 0.0), min(max(high + gain / 2, highest), 1.0)
    if summary.guarantee or pool.calibration is not None:
        model = with_accuracy_moved(model, refit.estimate.accuracy - summary.accuracy)
        return replace(
            model, summary=replace(summary, accuracy=refit.estimate.accuracy, interval=interval)
        )
    weights = scale * np.array([view.weight for view in summary.views])
    fields = replace(refit, weights=weights).summary_fields(
        summary.views, summary.head_to_head[:-1]
    )
    fields["interval"], outcomes = interval, history.outcomes.copy()
    scores = log_softmax(scale * evidence + pool.log_prior + refit.bias)
    outcomes[rows] = outcomes_of(np.exp(scores), labels)
    bias, share = scale * pool.bias + refit.bias, refit.uniform_share
    model = replace(
        model,
        summary=replace(summary, **fields),
        pool=replace(pool, weights=scale * pool.weights, bias=bias, uniform_share=share),
        history=replace(history, outcomes=outcomes),
    )
    return with_forward_scores(model, refit.probabilities, targets)


def _shifts(
    held: Examples, gains: list[tuple[int, int, int, float, float]], z: float = -0.5
) -> np.ndarray:
    """For each example, the gaps of the later updates, plus `z` standard errors."""
    gaps, variances = np.zeros((2, len(held)))
    for first, last, count, gap, variance in gains:
        start, stop = held.row_numbers.searchsorted([first, last + 1])
        share = min((stop - start) / count, 1)  # the other rows were forgotten
        gaps[:start] += share * gap
        variances[:start] += share**2 * variance
    return _GRANTED_SHARE * np.maximum(gaps + z * np.sqrt(variances), 0)
