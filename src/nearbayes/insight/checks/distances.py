"""Whether distances mean anything: the scales of the columns, their number and their use."""

import numpy as np

from nearbayes.auto.analysis.plain_features import squared_distances
from nearbayes.cells.spellings import listed
from nearbayes.features.projection import principal_axes
from nearbayes.insight.findings import CheckResults, Finding, Passed
from nearbayes.insight.sample import significant_gain
from nearbayes.insight.scored_data import ScoredData

_MAX_SPREAD_RATIO = 10.0  # a column this much wider than most weighs as much as a hundred others
_MIN_CONTRAST = 2.0
_COMPONENTS = (4, 16, 64)
_CONTRAST_QUERIES = 200


def scales(data: ScoredData) -> CheckResults:
    sample = data.sample
    features, factors = sample.features, sample.features.scaling.factor
    varying = np.flatnonzero(factors)
    if len(varying) < 2:
        return
    widest, *others = varying[np.argsort(factors[varying], kind="stable")]
    spreads = factors[widest] / np.where(factors > 0, factors, np.inf)  # 1 for the widest
    ratio = 1 / max(float(np.median(spreads[others])), 1e-300)
    name, share = features.names[widest], float(1 / (spreads @ spreads))
    measures = {"column": name, "ratio": ratio, "share": share}
    if ratio < _MAX_SPREAD_RATIO:
        figure = f"Scales are alike: the widest column spreads {ratio:.1f} times as far as most."
        yield Passed("scales", figure, measures)
        return
    before = sample.knn_misses(features.table[:, : len(spreads)] * spreads).mean()
    after = sample.knn_misses(features.table[:, : len(spreads)]).mean()
    unscaled = data.model.scale == "none"
    yield Finding(
        "scales",
        "act" if unscaled else "handled",
        max(float(before - after), 0.0),
        f"Column {listed([name])} would dominate every distance",
        f"It spreads {f'{ratio:,.0f}' if ratio < 1e9 else f'{ratio:.0e}'} times as far as the "
        f"typical column, and makes up {share:.1%} of a squared distance. Plain KNN on the numbers "
        f"errs on {before:.1%} of rows unscaled, and on {after:.1%} standardised.",
        "Drop --scale none (scale=), so that the model scales the columns."
        if unscaled
        else 'The model scales every column. With KNeighborsClassifier, pass scale="standard".',
        measures | {"unscaled_error": float(before), "scaled_error": float(after)},
    )


def concentration(data: ScoredData) -> CheckResults:
    """Texts are skipped: most pairs share no word, so the ratio is always near 1."""
    sample = data.sample
    features = sample.features
    if features.terms or features.matrix.shape[1] < 2:
        return
    rows, ratio = features.matrix, _farthest_over_nearest(features.matrix)
    if ratio is None:
        return
    figure = f"The farthest row is typically {ratio:.3g} times as far as the nearest"
    measures: dict = {"ratio": ratio}
    if ratio >= _MIN_CONTRAST:
        yield Passed("concentration", f"{figure}.", measures)
        return
    axes = principal_axes(rows[sample.queries], min(_COMPONENTS[-1], rows.shape[1] // 2))
    projected = rows @ axes
    counts = sorted({min(count, axes.shape[1]) for count in _COMPONENTS})
    trials = {count: sample.knn_misses(projected[:, :count]) for count in counts}
    components = min(trials, key=lambda count: trials[count].mean())
    before = sample.knn_misses(rows) if features.embeddings else sample.table_misses
    after = [trials[components]]
    measures |= {"error": before.mean(), "components": components, "pca_error": after[0].mean()}
    figure += (
        f". Plain KNN errs on {before.mean():.1%} of rows in all {rows.shape[1]:,} dimensions, "
        f"and on {after[0].mean():.1%} in {components} principal components"
    )
    if not features.embeddings and 0 < sample.informative.mean() < 1:
        after.append(sample.informative_misses)
        measures["selected_error"] = after[1].mean()
        figure += f". On the columns linked to the label it errs on {after[1].mean():.1%}"
    gain = max(significant_gain(before, misses) for misses in after)
    yield Finding(
        "concentration",
        "handled" if gain else "note",
        gain,
        "All rows are about equally far apart",
        f"{figure}.",
        "The model weighs and projects the columns where that scores better. With "
        "KNeighborsClassifier, select columns or apply PCA first."
        if gain
        else "Fewer dimensions recover nothing here. KNN will do poorly until there "
        "are more rows, or columns that say more.",
        measures,
    )


def irrelevant_columns(data: ScoredData) -> CheckResults:
    sample = data.sample
    features = sample.features
    if len(features.names) < 2:
        return
    kept = sample.informative
    if kept.all():
        yield Passed("irrelevant_columns", "Every column shows a link to the label.")
    if kept.all() or not kept.any():
        return
    names = features.names[~kept].tolist()
    before, after = sample.table_misses, sample.informative_misses
    measures = {"columns": names, "error": before.mean(), "selected_error": after.mean()}
    figure = f"No link to the label shows in {len(names):,} of {len(kept):,} columns"
    if not (gain := significant_gain(before, after)):
        yield Passed("irrelevant_columns", f"{figure}, but they cost KNN little.", measures)
        return
    yield Finding(
        "irrelevant_columns",
        "handled",
        gain,
        "Irrelevant columns blur the distances",
        f"{figure}: {listed(names, 6)}. Plain KNN errs on {before.mean():.1%} of rows with them, "
        f"and on {after.mean():.1%} without.",
        "The model learns how much each column should count. Leave these out with --ignore "
        "(ignore=) for a smaller and faster model.",
        measures,
    )


def _farthest_over_nearest(rows: np.ndarray) -> float | None:
    """None if most rows have a copy, as with a few yes/no columns: no neighbour is then far."""
    distances = np.sqrt(squared_distances(rows[:_CONTRAST_QUERIES], rows))
    np.fill_diagonal(distances, np.nan)
    nearest, farthest = np.nanmin(distances, axis=1), np.nanmax(distances, axis=1)
    inverse = float(np.median(nearest / np.maximum(farthest, 1e-30)))
    return 1 / inverse if inverse > 1e-6 else None
