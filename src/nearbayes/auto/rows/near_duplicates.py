"""Find rows that nearly repeat one another, without using their labels.

This is record linkage. The *match score* of two rows adds up, over the columns, -log of the chance
that two unrelated rows agree as closely. A text counts as several columns, which are its MinHash
signature. The scores of unrelated pairs tail off smoothly, however the columns are correlated, so
near-duplicates show as a second group of scores beyond a gap.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearbayes.features.columns import Batch, Schema
from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.threads import map_blocks

_PROBES = 100  # rows that are compared with all others, to see whether a full search is needed
_MIN_SHARE = 0.12  # of the rows must have a near-duplicate
_MAX_CROWDING = 0.5  # pairs just below the gap for each pair above it; a smooth tail has 3 or more
_MIN_CLUSTERS, _MAX_MEAN_SIZE = 30, 20  # beyond these, clusters are how the population looks
_MAX_COLUMNS, _SAMPLE_ROWS = 48, 1000
_SIGNATURE, _SHINGLE, _MAX_LETTERS = 32, 5, 1000
_TEXT_WEIGHT = 3 / _SIGNATURE  # a text identifies a row about as well as three numbers do
_STEPS = 200  # of the histogram of scores
_MAX_COMPARISONS, _PASSES = 2e9, 3
_BLOCK = 1024


def find_near_duplicates(schema: Schema, batch: Batch, hashes: np.ndarray) -> np.ndarray | None:
    """Each row's cluster, or None if near-duplicates are rare. The rows must be distinct."""
    if len(batch) < 2 * _MIN_CLUSTERS:
        return None
    count = min(_SAMPLE_ROWS, len(batch))
    sample = np.argpartition(hashes, count - 1)[:count]
    sample = sample[hashes[sample].argsort()]
    keys = _Keys.of(schema, batch, sample)
    if (threshold := keys.threshold(sample[:_PROBES])) is None:
        return None
    clusters = keys.clusters(threshold, hashes)
    enough = clusters.max() + 1 >= max(_MIN_CLUSTERS, len(batch) / _MAX_MEAN_SIZE)
    return clusters if enough else None


@dataclass(frozen=True)
class _Keys:
    """Columns scaled so that two rows are as close as d with a chance of about d."""

    columns: np.ndarray  # float32, (columns, rows), the most identifying first
    entropies: np.ndarray  # the most that agreement in each can score
    weights: np.ndarray

    @classmethod
    def of(cls, schema: Schema, batch: Batch, sample: np.ndarray) -> Self:
        names = [column.name for column in schema.numbers + schema.categories]
        table = dict(zip(names, [*batch.numbers.T, *batch.categories.T], strict=True))
        cells = [table[name] for name in sorted(table)[:: len(table) // (4 * _MAX_COLUMNS) + 1]]
        signatures = [_text_signatures(batch.texts[name]) for name in sorted(batch.texts)]
        for _, vectors in sorted(batch.vectors.items()):
            if sparse.issparse(vectors):
                signatures.append(_signatures(vectors.indices, vectors.indptr, 1))
            else:
                cells += list(vectors.T[:: vectors.shape[1] // _MAX_COLUMNS + 1])
        entropies = [_entropy(column[sample], len(batch)) for column in cells]
        chosen = np.argsort(np.negative(entropies), kind="stable")[:_MAX_COLUMNS].tolist()
        hashed = [column for signature in signatures for column in signature]
        columns = np.empty((len(hashed) + len(chosen), len(batch)), np.float32)
        for out, column in zip(columns, [*hashed, *(cells[at] for at in chosen)], strict=True):
            out[:] = column if column.dtype.kind != "f" else _scaled(column, column[sample])
        found = [
            _entropy(one[0, sample], len(batch)) for one in signatures for _ in range(len(one))
        ]
        found += [entropies[at] for at in chosen]
        weights = [_TEXT_WEIGHT] * len(hashed) + [1.0] * len(chosen)
        return cls(columns, np.array(found, np.float32), np.array(weights, np.float32))

    def threshold(self, probes: np.ndarray) -> float | None:
        """A score that many probes reach with some row, and just below which pairs are few."""
        n_rows, top = self.columns.shape[1], float(self.entropies @ self.weights)
        floor = max(np.log(n_rows) + 2, 0.4 * top)  # lower scores are common by chance
        if floor >= top:
            return None

        def count(start: int, stop: int) -> np.ndarray:
            counts = np.zeros((len(probes), _STEPS + 1), np.int32)
            scale, scratch = _STEPS / top, np.empty(_BLOCK, np.float32)
            _histogram(*self._parts, probes, start, stop, 0.7 * floor, scale, scratch, counts)
            return counts

        counts = np.sum(map_blocks(count, n_rows, len(probes) * len(self.columns) / 4), axis=0)
        above, scores = counts[:, ::-1].cumsum(axis=1)[:, ::-1], np.linspace(0, top, _STEPS + 1)
        below = above[:, scores.searchsorted(scores - np.maximum(3, 0.1 * scores))] - above
        # Each probe counts once, however large its cluster is.
        matched = np.count_nonzero(above, axis=0)
        crowding = (below / np.maximum(above, 1)).sum(axis=0) / np.maximum(matched, 1)
        gaps = (
            (scores >= floor) & (matched >= _MIN_SHARE * len(probes)) & (crowding <= _MAX_CROWDING)
        )
        gaps &= above.mean(axis=0) < 0.8 * n_rows  # or it is the gap below the unrelated pairs
        isolated = matched * (1 - crowding)
        return float(scores[np.where(gaps, isolated, -1).argmax()]) if gaps.any() else None

    def clusters(self, threshold: float, hashes: np.ndarray) -> np.ndarray:
        """Link each row to an earlier match. On large data, look only at the rows that are near
        it when sorted by a few columns, in several passes: the sorted-neighbourhood method."""
        from scipy.sparse.csgraph import connected_components

        n_rows, links = len(hashes), []
        window = max(int(_MAX_COMPARISONS / self.columns.size), 16)
        for first in range(1 if window >= n_rows else _PASSES):
            by = (first + _PASSES * np.arange(4)) % len(self.columns)
            order = np.lexsort((hashes, *self.columns[by[::-1]]))
            parts, earlier = (self.columns.take(order, axis=1), *self._parts[1:]), np.arange(n_rows)

            def link(start: int, stop: int, parts: Any = parts, earlier: Any = earlier) -> None:
                scratch = np.empty(window, np.float32)
                _link(*parts, start, stop, threshold, scratch, earlier)

            map_blocks(link, n_rows, min(window, n_rows) * len(self.columns) / 4)
            links.append([order, order[earlier]])
        ends = np.concatenate(links, axis=1)
        graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (n_rows, n_rows))
        return connected_components(graph, directed=False)[1]

    @property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.columns, self.entropies, self.weights


def _entropy(sample: np.ndarray, n_rows: int) -> float:
    """A value that the sample holds once is taken to be unique among all the rows."""
    counts = np.unique(sample, return_counts=True)[1]
    return float(counts @ np.log(np.where(counts > 1, len(sample) / counts, n_rows)) / len(sample))


def _scaled(column: np.ndarray, sample: np.ndarray) -> np.ndarray:
    known = np.sort(sample[~np.isnan(sample)]).astype(float) / 2
    if len(known) and known[len(known) // 4] == known[3 * len(known) // 4]:  # mostly one value
        known = np.unique(known)
    low, middle, high = known[len(known) * np.arange(1, 4) // 4] if len(known) else (0, 0, 0)
    with np.errstate(all="ignore"):
        scaled = np.clip((column / 2 - middle) / ((high - low) or 1), -1e30, 1e30)
    return np.where(np.isnan(scaled), 1e31, scaled)


def _text_signatures(texts: list[str]) -> np.ndarray:
    clipped = [text[:_MAX_LETTERS] for text in texts]
    letters = np.frombuffer("".join(clipped).encode("utf-32-le", "surrogatepass"), np.uint32)
    return _signatures(letters, np.cumsum([0, *map(len, clipped)]), _SHINGLE)


def _signatures(items: np.ndarray, starts: np.ndarray, shingle: int) -> np.ndarray:
    signatures = np.empty((len(starts) - 1, _SIGNATURE), np.uint32)
    _min_hash(read_only(items, np.uint32), read_only(starts, np.int64), shingle, signatures)
    return signatures.T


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
def _match_scores(
    columns: np.ndarray, entropies: np.ndarray, weights: np.ndarray, row: int, start: int, out: Any
) -> None:
    """Of `row` against the rows from `start`. A float's bits are about linear in its logarithm."""
    out[:] = 0
    one, nats = np.float32(1).view(np.int32), np.float32(np.log(2) / 2**23)
    for column in range(len(columns)):
        values, value = columns[column, start : start + len(out)], columns[column, row]
        entropy, weight = entropies[column], weights[column]
        for at in range(len(out)):
            bits = np.float32(abs(values[at] - value)).view(np.int32)
            surprise = np.float32(np.int32(one - bits)) * nats
            out[at] += weight * min(max(surprise, np.float32(0)), entropy)


@vector_kernel
def _histogram(
    columns: np.ndarray,
    entropies: np.ndarray,
    weights: np.ndarray,
    probes: np.ndarray,
    start: int,
    stop: int,
    lowest: float,
    scale: float,
    scratch: np.ndarray,
    counts: np.ndarray,
) -> None:
    for first in range(start, stop, len(scratch)):
        scores = scratch[: stop - first]
        for number in range(len(probes)):
            probe = probes[number]
            _match_scores(columns, entropies, weights, probe, first, scores)
            for at in range(len(scores)):
                if scores[at] >= lowest and first + at != probe:
                    counts[number, min(int(scores[at] * scale), _STEPS)] += 1


@vector_kernel
def _link(
    columns: np.ndarray,
    entropies: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    threshold: float,
    scratch: np.ndarray,
    earlier: np.ndarray,
) -> None:
    for row in range(start, stop):
        scores, best = scratch[:row], threshold
        _match_scores(columns, entropies, weights, row, row - len(scores), scores)
        for at in range(len(scores)):
            if scores[at] >= best:
                earlier[row], best = row - len(scores) + at, scores[at]
