"""Split a prediction's log-odds into the parts that the pool added up."""

from collections import defaultdict
from itertools import pairwise, zip_longest

import numpy as np

from nearbayes.auto.analysis.importance import column_importances
from nearbayes.auto.analysis.similar import as_neighbour
from nearbayes.auto.model import Model
from nearbayes.auto.results.explanation import (
    ClassProfile,
    ColumnImportance,
    Explanation,
    Neighbour,
    Overview,
    Part,
)
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.views.attribution import Contrast
from nearbayes.auto.views.neighbours.view import NeighboursView
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.columns import Schema

_ROUNDING = 1e-4  # views may add up their contributions in float32
_STAGE_PARTS = {
    "bias": ("calibration", "", "fitted offset between the classes"),
    "curve": ("calibration", "", "calibration curve"),
    "duplicates": ("neighbours", "", "identical training rows"),
    "near-duplicates": ("neighbours", "", "near-copies among the training rows"),
    "doubt": ("calibration", "", "doubt, since training had few rows"),
    "balance": ("prior", "", "balanced classes"),
}
_REMAINDER_PARTS = {
    "knn": ("neighbours", "", "votes of the nearest rows"),
    "bayes": ("calibration", "", "the row as a whole"),
}


def explain_row(model: Model, row: FeatureCache, n_neighbours: int) -> Explanation:
    pool = model.pool_for(row)
    stages, outputs = list(pool.stages(row)), list(pool.outputs(row))
    logs = log_softmax(stages[-1][1])[0]
    probabilities = np.exp(logs)
    winner = model.choose_classes(probabilities[None])[0]
    contrast = Contrast.with_runner_up(logs[None], np.array([winner]))
    second = contrast.against[0]

    def log_odds(scores: np.ndarray) -> float:
        return float(scores[winner]) - float(scores[second])

    shares: dict[tuple[str, str, str], float] = defaultdict(float)
    for output in outputs:
        weight = np.ravel(output.weight)[0].item()
        items = [item for one in output.view.attributions(row, contrast) for item in one.listed()]
        parts = np.array([part for *_, part in items])
        rest, size = log_odds(output.evidence[0]) - parts.sum(), np.abs(parts).sum()
        if 0 < abs(rest) < _ROUNDING * size:
            parts, rest = parts + rest * np.abs(parts) / size, 0.0
        for (column, value, _), part in zip(items, parts.tolist(), strict=True):
            shares[part_kind(model.schema, column), column, value] += weight * part
        shares[_REMAINDER_PARTS[output.view.family]] += weight * float(rest)
    for (_, before), (stage, after) in pairwise(stages):
        shares[_STAGE_PARTS[stage]] += log_odds(after[0]) - log_odds(before[0])

    ranked = _largest_first([Part(*key, share) for key, share in shares.items() if share])
    labels = model.classes.tolist()
    return Explanation(
        prediction=labels[winner],
        probability=float(probabilities[winner]),
        runner_up=labels[second],
        runner_up_probability=float(probabilities[second]),
        others=float(np.delete(probabilities, [winner, second]).sum()),
        log_odds=log_odds(logs),
        familiarity=min(max((np.max(out.familiarity).item() for out in outputs), default=0.0), 1.0),
        parts=[Part("prior", "", "class shares in training", log_odds(pool.log_prior)), *ranked],
        neighbours=_nearest_rows(model, row, n_neighbours),
    )


def overview(model: Model, count: int) -> Overview:
    """Each class's top features, from the highest-weight view that covers each column."""
    log_prior, schema = model.pool.log_prior, model.schema
    profiles: list[list[Part]] = [[] for _ in model.classes]
    covered: set[str] = set()
    for view in model.pool.views:
        if covered >= schema.kinds.keys():
            break
        by_class = view.top_features(count, np.exp(log_prior))
        for label, features in enumerate(by_class):
            for one in features:
                log_odds = float(one.log_odds)
                if log_odds > 0 and one.column not in covered:
                    part = Part(part_kind(schema, one.column), one.column, one.value, log_odds)
                    profiles[label].append(part)
        covered |= {one.column for features in by_class for one in features}
    chosen = (_largest_first(_interleaved(parts)[:count]) for parts in profiles)
    ranked = sorted(column_importances(model).items(), key=lambda item: -item[1])
    columns = [ColumnImportance(*item) for item in ranked]
    return Overview(list(map(ClassProfile, model.classes.tolist(), chosen)), columns)


def _largest_first(parts: list[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: -abs(part.log_odds))


def part_kind(schema: Schema, column: str) -> str:
    return "word" if schema.kinds.get(column) == "text" else "value"


def _nearest_rows(model: Model, row: FeatureCache, count: int) -> list[Neighbour]:
    """The voters, then the next nearest. Duplicates that have one label are shown once."""
    view = model.pool.first_view("knn")
    if not count or not isinstance(view, NeighboursView):
        return []
    if (search := model.search) is None or (examples := model.examples) is None:
        return []
    voters, indexed, labels = view.voters(row), search.indexed, examples.labels
    found: dict[tuple[int, int], tuple[int, float, float]] = {}  # by indexed row and label
    for index, distance, vote in zip(voters.rows, voters.distances, voters.votes, strict=True):
        if index >= 0 and len(found) < count:
            first = int(np.argmax(model.indexed_rows == index))
            found[indexed[first], labels[first]] = first, distance, vote
    if len(found) < count:
        further = view.nearest(row, count, ties=True)
        for index, distance in zip(further.rows[:count], further.distances, strict=False):
            for example in np.flatnonzero(indexed == index).tolist():
                found.setdefault((index, labels[example]), (example, distance, 0.0))
    return [as_neighbour(model, row, *one) for one in list(found.values())[:count]]


def _interleaved(parts: list[Part]) -> list[Part]:
    """Table values and each text column's words in turn, since their ranks do not compare."""
    lists: dict[str | None, list[Part]] = {}
    for part in parts:
        lists.setdefault(part.column if part.kind == "word" else None, []).append(part)
    return [part for rank in zip_longest(*lists.values()) for part in rank if part]
