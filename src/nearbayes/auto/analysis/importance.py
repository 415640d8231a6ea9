"""How much each column counts in a model's predictions."""

import numpy as np

from nearbayes.auto.analysis.reasons import bayes_view_beside, weighted_views
from nearbayes.auto.model import Model
from nearbayes.auto.views.attribution import Contrast
from nearbayes.auto.views.protocol import View
from nearbayes.features.columns import Schema

_MEASURED_ROWS = 500
_MIN_GAIN = 0.01  # of the prior's log loss; a view with weight counts even if it is useless alone


def column_importances(model: Model) -> dict[str, float]:
    """Shares that add up to 1, for the columns in use, in the order of the schema.

    Each view counts by its weight times the log loss that it saves alone, and divides that among
    its columns.
    """
    totals, prior = dict.fromkeys(model.schema.kinds, 0.0), model.pool.log_prior
    entropy = float(-np.exp(prior) @ prior)
    scores = [model.summary.views[index] for index in model.summary.views_in_use]
    for view, score in zip(weighted_views(model), scores, strict=False):
        weight = model.pool.weights[model.pool.views.index(view)]
        gain = max(entropy - (score.log_loss or 0.0), _MIN_GAIN * entropy)
        shares = _within(model, view)
        for name, share in shares.items():
            totals[name] += float(weight * gain * share / sum(shares.values()))
    return dict(zip(totals, _shares(np.array(list(totals.values()))).tolist(), strict=True))


def feature_importances(model: Model, n_features: int) -> np.ndarray:
    """One share for each input column. A matrix that is read as one vector has many columns."""
    names = [column.name for column in model.schema.columns if column.kind != "label"]
    if len(names) == n_features:
        shares = _by_input(model.schema, column_importances(model))
        return np.array([shares.get(name, 0.0) for name in names])
    views = [*model.pool.views, bayes_view_beside(model, model.pool.views[0])]
    known = (view.feature_importance for view in views if view)
    return _shares(next((one for one in known if one is not None), np.ones(n_features)))


def _by_input(schema: Schema, shares: dict[str, float]) -> dict[str, float]:
    """A derived column's share goes in equal parts to the columns that it is computed from."""
    if schema.time is None:
        return shares
    totals, derived = dict(shares), {column.name for column in schema.time.derived}
    for name in sorted(derived):
        sources = schema.time.inputs(skipped=derived - {name})
        for source in sources:
            totals[source] = totals.get(source, 0.0) + shares[name] / len(sources)
    return totals


def _within(model: Model, view: View) -> dict[str, float]:
    """How much each of a view's columns counts, on any scale. Some share is positive."""
    schema = model.schema
    shares = dict.fromkeys(view.columns or schema.kinds, 1.0)
    if len(shares) == 1:
        return shares
    if view.importance is None and view.family == "knn":
        view = bayes_view_beside(model, view) or view
    found: dict[str, float] = {}
    if (importance := view.column_information) is not None:
        names = [column.name for column in schema.numbers + schema.categories]
        found = dict(zip(names, importance.tolist(), strict=True))
    elif (held := model.examples) is not None:  # several texts: the evidence for the true class
        rows = np.unique(np.linspace(0, len(held) - 1, _MEASURED_ROWS, dtype=int))
        cache = model.features(held.batch.take(rows))
        contrast = Contrast.with_runner_up(view.evidence(cache), held.labels[rows])
        for one in view.attributions(cache, contrast):
            found[str(one.column)] = found.get(str(one.column), 0.0) + one.log_odds.sum()
    found = {name: max(found.get(name, 0.0), 0.0) for name in shares}
    return found if any(found.values()) else shares


def _shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))
