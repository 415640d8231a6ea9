"""Split a prediction's log-odds into the parts that the pool added up."""

from itertools import pairwise, zip_longest

import numpy as np

from nearbayes.auto.model import Model
from nearbayes.auto.results.explanation import Explanation, Neighbour, Overview, Part, Profile
from nearbayes.auto.task import Examples
from nearbayes.auto.view import Clue, Reading
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.columns import Schema

_ROUNDING = 1e-4  # views may add their clues up in float32
_KINDS = {"identical training rows": "neighbours", "balanced classes": "prior"}


def explain_row(model: Model, reading: Reading, neighbours: int) -> Explanation:
    pool, schema = model.pool, model.schema
    stages = list(pool.stages(reading))
    logs = log_softmax(stages[-1][1])[0]
    probabilities = np.exp(logs)
    winner = model.choose(probabilities[None])[0]
    second = np.where(np.arange(len(logs)) == winner, -np.inf, logs).argmax()

    def odds(scores: np.ndarray) -> float:
        return float(scores[winner]) - float(scores[second])

    shares: dict[tuple[str, str, str], float] = {}

    def credit(kind: str, column: str, name: str, share: float) -> None:
        shares[kind, column, name] = shares.get((kind, column, name), 0.0) + share

    opinions = list(pool.opinions(reading))
    for opinion in opinions:
        weight, whole = np.ravel(opinion.weight)[0].item(), odds(opinion.evidence[0])
        clues = opinion.view.clues(reading)
        parts = np.array([odds(clue.evidence) for clue in clues])
        rest, size = whole - parts.sum(), np.abs(parts).sum()
        if 0 < abs(rest) < _ROUNDING * size:
            parts, rest = parts + rest * np.abs(parts) / size, 0.0
        for clue, part in zip(clues, parts.tolist(), strict=True):
            credit(_kind(schema, clue), clue.column, clue.value, weight * part)
        if opinion.view.family == "knn":
            credit("neighbours", "", "votes of the nearest rows", weight * float(rest))
        else:
            credit("calibration", "", "the row as a whole", weight * float(rest))
    for (_, before), (name, after) in pairwise(stages):
        credit(_KINDS.get(name, "calibration"), "", name, odds(after[0]) - odds(before[0]))

    ranked = sorted((Part(*key, share) for key, share in shares.items() if share), key=_size)
    known = [1.0 if o.familiarity is None else float(o.familiarity[0]) for o in opinions]
    labels = model.classes.tolist()
    return Explanation(
        prediction=labels[winner],
        probability=float(probabilities[winner]),
        runner_up=labels[second],
        runner_up_probability=float(probabilities[second]),
        others=float(np.delete(probabilities, [winner, second]).sum()),
        log_odds=odds(logs),
        familiarity=max(known, default=0.0),
        parts=[Part("prior", "", "class shares in training", odds(pool.log_prior)), *ranked],
        neighbours=_nearest_rows(model, reading, neighbours),
    )


def _size(part: Part) -> float:
    return -abs(part.log_odds)


def _kind(schema: Schema, clue: Clue) -> str:
    kind = schema.kinds.get(clue.column, "text" if schema.texts else "")
    return "word" if kind == "text" else "value"


def _nearest_rows(model: Model, reading: Reading, count: int) -> list[Neighbour]:
    view, held = model.pool.first("knn"), model.memory
    if not (count and view and isinstance(held, Examples) and (voters := view.voters(reading))):
        return []
    labels = model.classes.tolist()
    neighbours: list[Neighbour] = []
    for row, distance, vote in zip(voters.rows, voters.distances, voters.votes, strict=True):
        if row >= 0 and len(neighbours) < count:
            first = (held.places == row).argmax()
            number, label = int(held.origins[first]), labels[held.labels[first]]
            values = model.schema.values(held.batch, int(row))
            neighbours.append(Neighbour(number, values, label, float(distance), float(vote)))
    return neighbours


def overview(model: Model, count: int) -> Overview:
    """Each column speaks through the heaviest view that has something to say of it."""
    pool, schema, classes = model.pool, model.schema, model.classes
    profiles: list[list[Part]] = [[] for _ in classes]
    heard: set[str] = set()
    for view in pool.views:
        if heard >= schema.kinds.keys():
            break
        telling = view.telling(count)
        for place, clues in enumerate(telling):
            others = np.delete(pool.log_prior, place)
            for clue in clues:
                if clue.column not in heard:
                    rest = np.logaddexp.reduce(others + np.delete(clue.evidence, place))
                    odds = float(clue.evidence[place] - rest + np.logaddexp.reduce(others))
                    if odds > 0:
                        part = Part(_kind(schema, clue), clue.column, clue.value, odds)
                        profiles[place].append(part)
        heard |= {clue.column for clues in telling for clue in clues}
    return Overview(
        [
            Profile(label, sorted(_interleaved(parts)[:count], key=_size))
            for label, parts in zip(classes.tolist(), profiles, strict=True)
        ]
    )


def _interleaved(parts: list[Part]) -> list[Part]:
    """The values and each text's words in turn, since different views' ranks do not compare."""
    lists: dict[str | None, list[Part]] = {}
    for part in parts:
        lists.setdefault(part.column if part.kind == "word" else None, []).append(part)
    return [part for rank in zip_longest(*lists.values()) for part in rank if part]
