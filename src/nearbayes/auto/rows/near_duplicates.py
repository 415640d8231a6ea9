"""Find rows that nearly repeat one another, without using their labels.

This is record linkage. The *match score* of two rows adds up, over the columns, -log of the chance
that two unrelated rows agree as closely. A text counts as several columns, which are its MinHash
signature. The scores of unrelated pairs tail off smoothly, however the columns are correlated, so
near-duplicates show as a second group of scores beyond a gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.hashing import combined
from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_blocks
from nearbayes.storage.stored import Stored, require

_PROBES = 100  # rows that are compared with all others, to see whether a full search is needed
_MIN_SHARE = 0.12  # of the rows must have a near-duplicate
_MAX_CROWDING = 0.5  # pairs just below the gap for each pair above it; a smooth tail has 3 or more
_MIN_CLUSTERS = 30  # fewer are how the population looks, and too few to validate on
_MAX_COLUMNS, _SIGNATURE, _SHINGLE, _MAX_LETTERS = 48, 32, 5, 1000  # saved models rely on these
_SAMPLE_ROWS = 1000
_TEXT_WEIGHT = 3 / _SIGNATURE  # a text identifies a row about as well as three numbers do
_STEPS = 200  # of the histogram of scores
_MAX_COMPARISONS, _PASSES = 2e9, 3
_BLOCK = 2**18  # scores at a time, which fit in the cache


@dataclass(frozen=True, eq=False)
class Linkage(Stored, tag="linkage"):
    """Distinct rows in a random order, each with its cluster of near-duplicates."""

    scales: dict[int, tuple[float, float]]  # of each compared column, by its place in `_fields`
    columns: np.ndarray  # (columns, rows); two rows are as close as d with a chance of about d
    scoring: np.ndarray  # (columns, 2): the entropy, which caps a column's score, and its weight
    threshold: float  # the lowest score of a match
    clusters: np.ndarray  # a hash for each row

    @classmethod
    def fit(cls, schema: Schema, batch: Batch, hashes: np.ndarray, rows: np.ndarray) -> Self | None:
        """Of the distinct `rows`, in the order of their hashes. None if few have a match."""
        if len(rows) < 2 * _MIN_CLUSTERS:
            return None
        (fields, weights), sample = _fields(schema, batch), rows[:_SAMPLE_ROWS]
        entropies = np.array([_entropy(field[sample], len(rows)) for field in fields])
        kept = np.lexsort((-entropies, weights))[: np.count_nonzero(weights < 1) + _MAX_COLUMNS]
        scales = {at: _scale(fields[at][sample]) for at in kept.tolist()}
        scoring = np.c_[entropies, weights][kept].astype(np.float32)
        columns = _scaled(fields, scales).take(rows, axis=1)
        if (threshold := _gap(columns, scoring, columns[:, :_PROBES].copy())) is None:
            return None
        from scipy.sparse.csgraph import connected_components

        matches = cls(scales, columns, scoring, threshold, hashes[rows])._matches(columns)
        ends = np.nonzero(matches >= 0)[1], matches[matches >= 0]
        graph = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (len(rows), len(rows)))
        clusters = connected_components(graph, directed=False)[1]
        _, first, sizes = np.unique(clusters, return_index=True, return_counts=True)
        names = combined(hashes[rows[first]], sizes)[clusters]
        enough = len(sizes) >= _MIN_CLUSTERS
        return cls(scales, columns, scoring, threshold, names) if enough else None

    def find(self, schema: Schema, batch: Batch) -> np.ndarray:
        """The cluster of each new row, or 0."""
        fields = _fields(schema, batch)[0]
        if not set(self.scales) <= set(range(len(fields))):
            raise InputError("The model file is damaged: its near-copies do not fit its columns.")
        matches = self._matches(_scaled(fields, self.scales)).max(axis=0)
        return self.clusters[matches] * (matches >= 0)

    def _matches(self, queries: np.ndarray) -> np.ndarray:
        """(2 x passes, queries): the first and last row that match, or -1. Both are needed to
        hold together a cluster in which some pairs do not match."""
        return np.concatenate([self._search(queries, *one) for one in self._passes])

    def _search(self, queries: Any, window: int, by: Any, keys: Any, order: Any, rows: Any) -> Any:
        starts = (keys.searchsorted(_keys(queries[by])) - window // 2).clip(0, len(keys) - window)
        # Queries go in the order of their windows, so that those stay in the cache.
        in_turn, matches = starts.argsort(), np.empty((2, len(starts)), np.int64)

        def search(start: int, stop: int) -> None:
            some, scores = in_turn[start:stop], np.zeros((stop - start, window), np.float32)
            _match_scores(rows, self.scoring, queries.take(some, axis=1), starts[some], scores)
            found = scores >= self.threshold
            ends = starts[some] + [found.argmax(axis=1), window - 1 - found[:, ::-1].argmax(axis=1)]
            matches[:, some] = np.where(found.any(axis=1), order[ends], -1)

        map_blocks(search, len(starts), window * len(rows) / 4, _BLOCK // window + 1)
        return matches

    @cached_property
    def _passes(self) -> list[tuple[Any, ...]]:
        """On large data a row is compared only with those that are near it when sorted by a few
        columns, in several passes: the sorted-neighbourhood method."""
        window = min(max(int(_MAX_COMPARISONS / self.columns.size), 16), len(self.clusters))
        passes = []
        for first in range(1 if window == len(self.clusters) else _PASSES):
            by = (first + _PASSES * np.arange(4)) % len(self.columns)
            order = (keys := _keys(self.columns[by])).argsort(kind="stable")
            passes.append((window, by, keys[order], order, self.columns.take(order, axis=1)))
        return passes

    def _loaded(self) -> None:
        require(self.columns.shape == (len(self.scales), len(self.clusters)), "the near-copies")
        require(self.scoring.shape == (len(self.scales), 2), "the near-copies")


def scaled_columns(schema: Schema, batch: Batch, rows: np.ndarray) -> Iterator[tuple[Any, float]]:
    """Each column and its weight, even those that identify too little for a `Linkage` to keep."""
    fields, weights = _fields(schema, batch)
    for field, weight in zip(fields, weights.tolist(), strict=True):
        yield _scaled([field[rows]], {0: _scale(field[rows[:_SAMPLE_ROWS]])})[0], weight


def _gap(columns: np.ndarray, scoring: np.ndarray, probes: np.ndarray) -> float | None:
    """A score that many probes reach with some row, and just below which pairs are few."""
    n_rows, n_probes, top = columns.shape[1], probes.shape[1], float(scoring.prod(axis=1).sum())
    floor = max(np.log(n_rows) + 2, 0.4 * top)  # lower scores are common by chance
    if floor >= top:
        return None
    scores, size = np.linspace(0, top, _STEPS + 1), _STEPS + 1
    lower = scores.searchsorted(scores - np.maximum(3, 0.1 * scores))

    def count(start: int, stop: int) -> np.ndarray:
        found = np.zeros((n_probes, stop - start), np.float32)
        _match_scores(columns, scoring, probes, np.full(n_probes, start), found)
        high = np.flatnonzero(found >= float(scores[lower[scores >= floor][0]]))
        steps = np.minimum(found.take(high) * (_STEPS / top), _STEPS).astype(int)
        return np.bincount(high // (stop - start) * size + steps, minlength=n_probes * size)

    counts = np.sum(map_blocks(count, n_rows, probes.size / 4, _BLOCK // n_probes), axis=0)
    above = counts.reshape(n_probes, -1)[:, ::-1].cumsum(axis=1)[:, ::-1]
    above = np.maximum(above - 1, 0)  # without the probe itself
    matched = np.count_nonzero(above, axis=0)  # a probe counts once, however large its cluster is
    crowding = ((above[:, lower] - above) / above.clip(1)).sum(axis=0) / matched.clip(1)
    gaps = (scores >= floor) & (matched >= _MIN_SHARE * n_probes) & (crowding <= _MAX_CROWDING)
    gaps &= above.mean(axis=0) < 0.8 * n_rows  # or it is the gap below the unrelated pairs
    isolated = matched * (1 - crowding)
    return float(scores[np.where(gaps, isolated, -1).argmax()]) if gaps.any() else None


def _fields(schema: Schema, batch: Batch) -> tuple[list[np.ndarray], np.ndarray]:
    """The columns, with a signature for each text or sparse vector, and their weights."""
    names = [column.name for column in schema.numbers + schema.categories]
    table = dict(zip(names, [*batch.numbers.T, *batch.categories.T], strict=True))
    cells = [table[name] for name in sorted(table)[:: len(table) // (4 * _MAX_COLUMNS) + 1]]
    hashed: list[np.ndarray] = []
    for _, texts in sorted(batch.texts.items()):
        clipped = [text[:_MAX_LETTERS] for text in texts]
        letters = np.frombuffer("".join(clipped).encode("utf-32-le", "surrogatepass"), np.uint32)
        hashed += _signatures(letters, np.cumsum([0, *map(len, clipped)]), _SHINGLE)
    for _, vectors in sorted(batch.vectors.items()):
        if sparse.issparse(vectors):
            hashed += _signatures(vectors.indices, vectors.indptr, 1)
        else:
            cells += list(vectors.T[:: vectors.shape[1] // _MAX_COLUMNS + 1])
    return hashed + cells, np.repeat([_TEXT_WEIGHT, 1], [len(hashed), len(cells)])


def _entropy(sample: np.ndarray, n_rows: int) -> float:
    """A value that the sample holds once is taken to be unique among all the rows."""
    counts = np.unique(sample, return_counts=True)[1]
    return float(counts @ np.log(np.where(counts > 1, len(sample) / counts, n_rows)) / len(sample))


def _scale(sample: np.ndarray) -> tuple[float, float]:
    """The median and the interquartile range, halved against overflow. Codes stay as they are."""
    if sample.dtype.kind != "f" or np.isnan(sample).all():
        return 0.0, 0.5
    known = np.sort(sample[~np.isnan(sample)]).astype(float) / 2
    if known[len(known) // 4] == known[3 * len(known) // 4]:  # mostly one value
        known = np.unique(known)
    low, middle, high = known[len(known) * np.arange(1, 4) // 4].tolist()
    return middle, (high - low) or 1.0


def _scaled(fields: list[np.ndarray], scales: dict[int, tuple[float, float]]) -> np.ndarray:
    columns = np.empty((len(scales), len(fields[0])), np.float32)
    with np.errstate(all="ignore"):
        for out, (at, (middle, spread)) in zip(columns, scales.items(), strict=True):
            out[:] = (fields[at] / 2 - middle) / spread
    return np.fmin(columns.clip(-1e30, 1e30, out=columns), 1e31, out=columns)  # blanks go last


def _keys(columns: np.ndarray) -> np.ndarray:
    """Bytes that sort rows by the first column's sign and size, then by the second's, and so on."""
    return np.ascontiguousarray(columns.T, ">f4").view(f"S{4 * len(columns)}")[:, 0]


def _signatures(items: np.ndarray, starts: np.ndarray, shingle: int) -> list[np.ndarray]:
    signatures = np.empty((len(starts) - 1, _SIGNATURE), np.uint32)
    _min_hash(read_only(items, np.uint32), read_only(starts, np.int64), shingle, signatures)
    return list(signatures.T)


@vector_kernel
def _min_hash(items: np.ndarray, starts: np.ndarray, shingle: int, out: np.ndarray) -> None:
    """One-permutation MinHash of each run's shingles, as 24-bit numbers, which float32 holds.

    In texts, ASCII case, spaces, most punctuation and free-standing numbers are ignored.
    """
    empty, mask = np.uint32(1 << 24), np.uint64((1 << (12 * shingle if shingle > 1 else 32)) - 1)
    for row in range(len(out)):
        out[row], recent, in_word = empty, np.uint64(0), False
        for at in range(starts[row], starts[row + 1]):
            item = np.uint64(items[at])
            if shingle > 1 and item < 128:
                in_word = bool(item >= 58 or (in_word and item >= 48))
                if not in_word:
                    continue
                item |= np.uint64(32)
            recent = ((recent << np.uint64(12)) * np.uint64(shingle > 1) ^ item) & mask
            mixed = (recent + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            bucket = (mixed >> np.uint64(32)) % np.uint64(_SIGNATURE)
            out[row, bucket] = min(out[row, bucket], np.uint32(mixed >> np.uint64(40)))
        for step in range(1, 2 * _SIGNATURE):  # an empty bucket takes the value before it
            if out[row, step % _SIGNATURE] == empty:
                out[row, step % _SIGNATURE] = out[row, (step - 1) % _SIGNATURE]


@vector_kernel
def _match_scores(columns: Any, scoring: Any, queries: Any, starts: Any, out: Any) -> None:
    """Add each query's scores with the rows from its start, as many as `out` has room for."""
    # A float's bits are about linear in its logarithm.
    one, nats = np.float32(1).view(np.int32), np.float32(np.log(2) / 2**23)
    for query in range(len(out)):
        scores, start = out[query], starts[query]
        for column in range(len(columns)):
            values, value = columns[column, start : start + len(scores)], queries[column, query]
            entropy, weight = scoring[column, 0], scoring[column, 1]
            for at in range(len(values)):
                bits = np.float32(abs(values[at] - value)).view(np.int32)
                surprise = np.float32(np.int32(one - bits)) * nats
                scores[at] += weight * min(max(surprise, np.float32(0)), entropy)
