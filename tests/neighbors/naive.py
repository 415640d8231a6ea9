"""The rules of a vote, one row and one query at a time, and the data that tests them."""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

CLASSES = 3


def distance(a, b, metric):
    shared = ~(np.isnan(a) | np.isnan(b))
    if not shared.any():
        return math.nan
    scale, a, b = len(a) / shared.sum(), a[shared], b[shared]
    if metric == "euclidean":
        return math.sqrt(scale * ((a - b) ** 2).sum())
    if metric == "manhattan":
        return scale * abs(a - b).sum()
    return round(1 - a @ b / math.sqrt((a @ a) * (b @ b)), 14) if a.any() and b.any() else 1.0


def distance_weight(d, nearest, decay):
    if decay == "uniform" or d == nearest:
        return 1.0
    return nearest / d if decay == "distance" else math.exp((nearest - d) / decay)


def votes(rows, labels, weights, query, k, metric="euclidean", decay="uniform"):
    """Each class's votes; with no row at a defined distance, all rows tie."""
    voters = [
        (distance(row, query, metric), label, weight)
        for row, label, weight in zip(rows, labels, weights, strict=True)
        if weight > 0
    ]
    voters = sorted(v for v in voters if not math.isnan(v[0])) or [(0, *v[1:]) for v in voters]
    result, free, nearest = np.zeros(CLASSES), k, voters[0][0] if voters else 0
    while voters and free > 0:
        d = voters[0][0]
        tie = [voter for voter in voters if voter[0] <= d * (1 + 1e-12)]
        asked = sum(max(weight, 1) for *_, weight in tie)
        for _, label, weight in tie:
            result[label] += weight * min(1, free / asked) * distance_weight(d, nearest, decay)
        voters, free = voters[len(tie) :], free - asked
    return result


@dataclass
class Problem:
    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    queries: np.ndarray
    k: int
    metric: str
    rng: np.random.Generator

    def votes(self, query, k=None, decay="uniform", without=False):
        weights = np.where(without, 0, self.weights)
        return votes(self.rows, self.labels, weights, query, k or self.k, self.metric, decay)


@st.composite
def problems(draw, weights=((1,), (0, 1, 2, 3), (0, 0.25, 1, 1.5)), missing=True):
    """Small whole numbers, many of them zero: full of copies, ties and empty rows."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, width = draw(st.integers(CLASSES, 30)), draw(st.integers(1, 5))
    values = draw(st.sampled_from([(0, 1), (0, 0, 0, 1, 2), (-2, -1, 0, 1, 3), range(40)]))
    metric = draw(st.sampled_from(["euclidean", "manhattan", "cosine"]))
    table = rng.choice(list(values), (count + 6, width)).astype(float)
    if missing and metric != "cosine" and draw(st.booleans()):
        table[rng.random(table.shape) < 0.25] = np.nan
    labels = np.append(np.arange(CLASSES), rng.integers(CLASSES, size=count - CLASSES))
    mass = rng.choice(draw(st.sampled_from(weights)), count).astype(float)
    mass[:CLASSES] = 1
    return Problem(table[:count], labels, mass, table[count:], draw(st.integers(1, 9)), metric, rng)
