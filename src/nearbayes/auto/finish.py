"""The one function that finishes a classifier, whichever way its rows were scored.

It alone writes the pool's weights, the decision rule, the guarantee, the estimates and the scores
that drift is tested against.
"""

from dataclasses import fields, replace

import numpy as np

from nearbayes.auto.drift.reference import Assessment, ScoreShares
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.decisions import (
    choose_classes,
    class_costs,
    fit_rule,
    given_costs,
)
from nearbayes.auto.pooling.estimates import as_line, estimate, majority_line, with_picked_bound
from nearbayes.auto.pooling.guarantees import pick_guarantee
from nearbayes.auto.pooling.pool import Pool
from nearbayes.auto.pooling.pool_fit import PoolFit
from nearbayes.auto.pooling.scores import KeptScores, Scores
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.forward import Forward
from nearbayes.auto.results.summary import Guarantee, ModelScore, Summary, Threshold
from nearbayes.auto.validation.periods import prediction_interval
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch

_AT_CHANCE = (
    "The model is not clearly better than chance, so the estimate is that of guessing. "
    "It needs more rows, or columns that say more about the label."
)
_BROKEN_PROMISE = "The rows no longer vouch for"
# The figures that a summary takes from an evaluation, under the same names.
_FIGURES = sorted(
    {field.name for field in fields(Summary)}
    & {field.name for field in fields(Evaluation)} - {"rows", "classes", "notes"}
)


def finish(options: Options, draft: Model, scores: Scores, all_rows: Batch | None = None) -> Model:
    """`draft` has the views. Whatever it says of their weights and accuracy is replaced.

    If some rows have no label, `all_rows` is a sample of the rows with and without one.
    """
    classes, targets, fit = draft.classes, scores.targets, scores.pool_fit
    view_weights = fit.weights @ scores.shares
    pool = _reweighted(draft, view_weights, fit)

    threshold, predictions, keeps_precision = _decide(options, classes, scores)
    confidence = fit.probabilities[np.arange(len(targets)), predictions]
    hits = predictions == targets.labels
    guarantee = None
    if options.max_error is not None:
        guarantee = pick_guarantee(options.max_error, confidence, hits, targets, options.strict)

    forward = None if scores.periods is None else scores.periods.with_hits(hits, targets.weights)
    scored = _estimate(options, classes, scores, predictions, threshold, forward)
    pairs = zip(draft.summary.views, view_weights.tolist(), strict=True)
    views = [replace(view, weight=weight) for view, weight in pairs]
    summary = replace(
        draft.summary,
        **({name: getattr(scored, name) for name in _FIGURES} if scored else {}),
        class_recall=[c.recall for c in scored.classes] if scored else [None] * len(classes),
        scored_rows=scores.n_rows,
        calibration=fit.calibration,
        threshold=threshold,
        costs=given_costs(options, classes),
        balanced=options.balanced,
        guarantee=guarantee,
        views=views,
        head_to_head=[
            majority_line(options, classes, targets),
            *_family_lines(options, draft, scores, views),
            ModelScore.of_pool(views, scored, threshold),
        ],
        forward=forward,
        notes=_notes(options, draft, scores, scored, guarantee, keeps_precision),
    )
    model = replace(
        draft,
        schema=pool.narrowed(draft.schema),
        summary=summary,
        pool=pool,
        best_by_family={
            family: replace(best, uniform_share=fit.uniform_share)
            for family, best in draft.best_by_family.items()
        },
    )

    shares = None
    if scored is not None:
        shares = ScoreShares.fit(
            Assessment(fit.probabilities, confidence, scores.is_unfamiliar),
            hits,
            targets.weights,
            targets.units,
            scored.accuracy,
            None if all_rows is None else model.assess(all_rows),
        )
    reference = draft.reference and replace(draft.reference, scores=shares)
    kept = _kept(scores, summary.rows) if options.promises and not draft.held else None
    return replace(model, reference=reference, kept_scores=kept)


def broken_promises(summary: Summary) -> list[str]:
    return [note for note in summary.notes if note.startswith(_BROKEN_PROMISE)]


def _decide(
    options: Options, classes: np.ndarray, scores: Scores
) -> tuple[Threshold | None, np.ndarray, bool]:
    """Any threshold, the rows' predictions, and whether the rows vouch for that threshold."""
    rows = scores.pool_fit.probabilities, scores.targets, scores.pool_fit.uniform_share
    try:
        return *fit_rule(replace(options, strict=True), classes, *rows), True
    except InputError:
        if options.strict:
            raise
        return *fit_rule(options, classes, *rows), False


def _reweighted(draft: Model, view_weights: np.ndarray, fit: PoolFit) -> Pool:
    """`view_weights` are in the order of the summary's views."""
    pool, weights = draft.pool, np.zeros(len(draft.pool.views))
    used = draft.summary.views_in_use
    weights[: len(used)] = view_weights[used]
    order = np.argsort(-weights, kind="stable")
    return replace(
        pool,
        views=[pool.views[index] for index in order],
        weights=weights[order],
        fading=None if pool.fading is None else pool.fading[order],
        bias=fit.bias,
        calibration=fit.curve,
        uniform_share=fit.uniform_share,
    )


def _estimate(
    options: Options,
    classes: np.ndarray,
    scores: Scores,
    predictions: np.ndarray,
    threshold: Threshold | None,
    forward: Forward | None,
) -> Evaluation | None:
    """None if no row could be left out."""
    targets, fit = scores.targets, scores.pool_fit
    if not len(targets):
        return None
    scored = estimate(
        targets,
        classes,
        fit.probabilities,
        predictions,
        at_chance=fit.at_chance,
        n_tuned=fit.n_tuned,
        options=options,
    )
    interval = scored.interval
    if forward is not None:
        interval = prediction_interval(scored.accuracy, interval, forward, 1 / len(classes))
    if (picked := scores.picked) is not None:
        given = given_costs(options, classes)
        costs = class_costs(classes, given, options.balanced, targets.log_prior)
        probabilities = fit.probabilities_of(picked.evidence, targets.log_prior)
        right = choose_classes(probabilities, classes, threshold, costs) == picked.labels
        n_wrong = (1 - scored.accuracy) * targets.weights.sum()
        interval = with_picked_bound(interval, n_wrong, right, picked.weights)
    return replace(scored, interval=interval)


def _family_lines(
    options: Options, draft: Model, scores: Scores, views: list[ModelScore]
) -> list[ModelScore]:
    """Each family's best view, with its figures on these rows if it has scored them."""
    weights, lines = {(view.family, view.name): view.weight for view in views}, []
    for line in draft.summary.head_to_head:
        if line.family in scores.by_family:
            evidence = scores.by_family[line.family]
            line = as_line(line, evidence, options, draft.classes, scores.targets)
        if line.family in draft.best_by_family:
            lines.append(replace(line, weight=weights.get((line.family, line.name), 0.0)))
    return lines


def _notes(
    options: Options,
    draft: Model,
    scores: Scores,
    scored: Evaluation | None,
    guarantee: Guarantee | None,
    keeps_precision: bool,
) -> list[str]:
    """Those on the estimate, and then the draft's others."""
    notes: list[str] = []
    if scores.periods is not None and scored is not None:
        notes += scores.periods.notes_on(scored.accuracy)
    if scores.pool_fit.at_chance:
        notes.append(_AT_CHANCE)
    if guarantee is not None and not guarantee.coverage:
        notes.append(
            f"{_BROKEN_PROMISE} an error under {guarantee.max_error:g}, so every prediction is "
            "withheld. Add more rows, or set a confidence yourself (--min-confidence, "
            "min_confidence=)."
        )
    if not keeps_precision:
        notes.append(
            f"{_BROKEN_PROMISE} a precision of {options.precision:g}, so the model uses its surest "
            "threshold. Add more rows, or train again with a lower --precision (precision=)."
        )
    own = _AT_CHANCE, _BROKEN_PROMISE
    return notes + [note for note in draft.summary.notes if not note.startswith(own)]


def _kept(scores: Scores, n_rows: int) -> KeptScores:
    """The scores of a fit stand for all of its rows. Those of an update have their weights."""
    targets = scores.targets
    factor = 1.0 if scores.fixed_pool else n_rows / max(targets.weights.sum(), 1e-300)
    return KeptScores(
        evidence=np.tensordot(scores.pool_fit.weights.astype(np.float32), scores.evidence, 1),
        labels=targets.labels,
        weights=targets.weights * factor,
        unit_hashes=targets.unit_hashes,
        unfamiliar=scores.is_unfamiliar,
    )
