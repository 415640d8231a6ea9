"""Split a tag's log-odds into words and values, and list what marks out each tag."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from nearbayes.auto.analysis.explaining import part_kind
from nearbayes.auto.analysis.reasons import Attributed, strongest_reasons
from nearbayes.auto.analysis.similar import as_neighbour
from nearbayes.auto.results.explanation import ClassProfile, Neighbour, Overview, Part
from nearbayes.auto.results.reasons import Reasons
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.attribution import Attribution, Contrast
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.features.columns import Batch
from nearbayes.tagging.features import feature_matrix, first_levels
from nearbayes.tagging.linear import TagWeights
from nearbayes.tagging.model import TagModel
from nearbayes.tagging.results import TagExplanation, TagReasons
from nearbayes.tagging.stacking import Inputs


def explain_row(model: TagModel, cache: FeatureCache, n_neighbours: int) -> TagExplanation:
    inputs = model.scorer.inputs(cache)
    log_odds, familiarity = inputs.log_odds(model.coefficients)[0], float(inputs.familiarity[0])
    probabilities, ranked = expit(log_odds), np.argsort(-log_odds, kind="stable")
    chosen = probabilities >= model.thresholds
    shown = np.concatenate([ranked[chosen[ranked]], ranked[~chosen[ranked]][:1]])
    reasons = []
    for tag in shown:
        values = np.array([scores[0, tag] for scores in inputs.scores])
        *_, wide, narrow, rival = familiarity * values * model.coefficients[:-2, tag]
        parts = _linear_parts(model, cache, inputs, tag)
        parts.append(Part("neighbours", "", "the nearest rows", float(wide + narrow)))
        parts.append(Part("tags", "", "the other tags", float(rival)))
        prior = Part("prior", "", "base rate", float(inputs.prior[tag]))
        rest = log_odds[tag] - sum(part.log_odds for part in (prior, *parts))
        parts.append(Part("calibration", "", "calibration", float(rest)))
        parts = sorted((p for p in parts if p.log_odds), key=lambda part: -abs(part.log_odds))
        figures = float(probabilities[tag]), float(model.thresholds[tag]), float(log_odds[tag])
        name, is_chosen = model.summary.tags[tag], bool(chosen[tag])
        reasons.append(TagReasons(name, is_chosen, *figures, [prior, *parts]))
    neighbours = list(islice(_neighbours(model, cache), n_neighbours)) if familiarity else []
    return TagExplanation(model.classes[chosen].tolist(), reasons, familiarity, neighbours)


def find_reasons(model: TagModel, batch: Batch, count: int) -> tuple[np.ndarray, Reasons]:
    """The rows' probabilities, and the reasons for each one's likeliest tag."""

    def attribute(cache: FeatureCache) -> Attributed:
        inputs = model.scorer.inputs(cache)
        log_odds = inputs.log_odds(model.coefficients)
        tags = log_odds.argmax(axis=1)
        return expit(log_odds), Contrast(tags, tags), _attributions(model, cache, inputs, tags)

    probabilities, reasons = strongest_reasons(model, batch, count, attribute)
    return probabilities, replace(reasons, against=np.full(len(batch), None))


def _linear_parts(model: TagModel, cache: FeatureCache, inputs: Inputs, tag: int) -> list[Part]:
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for attribution in _attributions(model, cache, inputs, np.array([tag])):
        for column, value, log_odds in attribution.listed():
            totals[column, value] += log_odds
    return [Part(part_kind(model.schema, key[0]), *key, total) for key, total in totals.items()]


def _attributions(
    model: TagModel, cache: FeatureCache, inputs: Inputs, tags: np.ndarray
) -> list[Attribution]:
    """The log-odds that each row's words and values give one tag of that row."""
    below, above = (scores[np.arange(len(tags)), tags] for scores in inputs.scores[:2])
    log_odds = below * model.coefficients[0, tags] + above * model.coefficients[1, tags]
    slopes = inputs.familiarity * log_odds / np.where(below + above, below + above, 1)
    found = []
    for view in model.scorer.linear:
        source, scores = view.source, feature_matrix(view.source, cache).astype(float)
        rows = np.arange(len(tags)).repeat(np.diff(scores.indptr))
        if scores.nnz:
            scores.data *= slopes[rows] * view.weights[scores.indices, tags[rows]]
        features = cache.get(source.transform)
        if isinstance(source, Levels):
            columns = first_levels(source).searchsorted(scores.indices, "right") - 1
            centred = scores.data - slopes[rows] * view.centres[columns, tags[rows]]
            scores = np.zeros((len(tags), source.width))
            scores[rows, columns] = centred
        elif isinstance(features, list):
            ends = np.cumsum([0, *(bag.shape[1] for bag in features)])
            scores = [scores[:, start:stop] for start, stop in pairwise(ends)]
        elif not sparse.issparse(features):
            scores = scores.toarray()
        found += source.attributions(cache, scores)
    return found


def _neighbours(model: TagModel, cache: FeatureCache) -> Iterator[Neighbour]:
    view = model.scorer.neighbours
    rows, distances, votes = (part[0] for part in view.search(cache.get(view.source.transform)))
    votes = votes * view.row_weights[rows]
    for at in np.flatnonzero(votes):
        yield as_neighbour(model, cache, rows[at], distances[at], votes[at] / votes.sum())


def overview(model: TagModel, count: int) -> Overview:
    by_tag: list[list[Part]] = [[] for _ in model.classes]
    slopes = model.coefficients[:2].mean(axis=0)
    for view in model.scorer.linear:
        if isinstance(view.source, Levels | TermSource):
            found = _top_values(view, view.source) if view.source.reads_table else _top_words(view)
            for tag, kind, column, name, score in found:
                by_tag[tag].append(Part(kind, column, name, float(score * slopes[tag])))
    best = (sorted(parts, key=lambda part: -part.log_odds)[:count] for parts in by_tag)
    kept = ([part for part in parts if part.log_odds > 0] for parts in best)
    return Overview(list(map(ClassProfile, model.classes.tolist(), kept)), [])


def _top_words(view: TagWeights) -> Iterator[tuple[int, str, str, str, float]]:
    def score(bags: Any) -> np.ndarray:
        matrix = sparse.hstack(bags, format="csr") if isinstance(bags, list) else bags
        return np.pad((matrix @ view.weights).toarray(), ((0, 0), (0, 1)))

    no_tag = np.append(np.zeros(view.weights.shape[1]), 1)  # all that a tag is compared with
    for tag, words in enumerate(view.source.top_features(score, 1000, no_tag)[:-1]):
        for word in words:
            yield tag, "word", word.column, word.value, word.log_odds


def _top_values(view: TagWeights, levels: Any) -> Iterator[tuple[int, str, str, str, float]]:
    """Each column's best category or quintile for each tag."""
    for column, first in enumerate(first_levels(levels)):
        groups = levels.display_groups(column)[1:]
        if not len(groups):
            continue
        present, starts, sizes = np.unique(groups, return_index=True, return_counts=True)
        weights = view.weights[first + 1 : first + 1 + len(groups)].toarray()
        scores = np.add.reduceat(weights, starts) / sizes[:, None] - view.centres[column]
        for tag, best in enumerate(scores.argmax(axis=0) if len(present) > 1 else ()):
            name = levels.describe(column, starts[best] + 1, starts[best] + sizes[best])
            yield tag, "value", levels.names[column], name, scores[best, tag]
