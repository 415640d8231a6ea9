"""A bounded sample of a stream of rows, to tune on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from nearbayes.auto.reading import read_labels
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.labels import encode_labels
from nearbayes.features.matrices import stack
from nearbayes.io.table import Table

Batches = Iterable[tuple[Any, Any]]  # of X and y

MAX_ROWS = 100_000
_MAX_VALUES = 10_000_000  # letters and numbers; tuning takes some tens of bytes for each
_ROWS_OF_EACH_CLASS = 3  # always sampled, so that a rare class is there to be tuned


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    if isinstance(X, Table) or hasattr(X, "iloc"):
        return X.take(rows)
    return X.tocsr()[rows] if hasattr(X, "tocsr") else X[rows]


def join_rows(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if isinstance(first, Table):
        return Table.join(pieces)
    if isinstance(first, list | tuple):
        return list(chain.from_iterable(pieces))
    if isinstance(first, np.ndarray) or hasattr(first, "tocsr"):
        return stack(pieces)
    import narwhals

    frames = [narwhals.from_native(piece, allow_series=True) for piece in pieces]
    return narwhals.concat(
        [f.to_frame() if hasattr(f, "to_frame") else f for f in frames]
    ).to_native()


def join_batches(batches: Sequence[Sequence[Any]]) -> tuple[Any, Any, Any]:
    """X, y and groups, from batches that have all three or just the first two."""
    if len(batches) < 2:
        X, y, groups, *_ = (*batches[0], None) if batches else ([], [], None)
        return X, y, groups
    given = [batch[2] for batch in batches if len(batch) > 2 and batch[2] is not None]
    X, y = join_rows([batch[0] for batch in batches]), np.concatenate([b[1] for b in batches])
    return X, y, np.concatenate(given) if given else None


@dataclass(frozen=True)
class StreamSample:
    X: Any
    y: np.ndarray
    indices: np.ndarray  # in the stream, ascending
    stream_rows: int

    def rest(self, batches: Batches) -> Iterator[tuple[Any, np.ndarray]]:
        """The same stream again, without the sample's rows."""
        start = 0
        for X, y in batches:
            low, high = self.indices.searchsorted([start, start + len(y)])
            rows = np.delete(np.arange(len(y)), self.indices[low:high] - start)
            start += len(y)
            if len(rows):
                yield take_rows(X, rows), np.asarray(y)[rows]
        if start != self.stream_rows:
            raise InputError(
                f"The data had {self.stream_rows:,} rows on the first reading and {start:,} on "
                "the second. It must give the same rows both times."
            )


def labelled_only(batches: Batches) -> Batches:
    for X, y in batches:
        found = read_labels(y)
        rows = X if len(found.rows) == found.n_given else take_rows(X, found.rows)
        yield rows, found.classes[found.labels]


def draw_sample(batches: Batches) -> StreamSample:
    """Reservoir sampling: keep the rows with the lowest random keys, however they are sorted."""
    random = np.random.default_rng(0x5A3F1E)  # not 0, which may have generated the data too
    pieces: list[tuple[Any, np.ndarray, np.ndarray, np.ndarray]] = []  # X, y, indices, keys
    seen: Counter[Any] = Counter()
    size, max_key = 0, 1.0
    for X, y in batches:
        if not len(y):
            continue
        size = size or _sample_size(take_rows(X, np.arange(0, len(y), len(y) // 200 + 1)))
        start, keys = seen.total(), random.random(len(y))
        labels, codes = encode_labels(y, warn=False, whole=False)
        for code, (label, count) in enumerate(
            zip(labels.tolist(), np.bincount(codes), strict=True)
        ):
            if seen[label] < _ROWS_OF_EACH_CLASS:
                keys[np.flatnonzero(codes == code)[: _ROWS_OF_EACH_CLASS - seen[label]]] = 0
            seen[label] += int(count)
        rows = np.flatnonzero(keys <= max_key)
        pieces.append((take_rows(X, rows), np.asarray(y)[rows], start + rows, keys[rows]))
        if sum(len(piece[1]) for piece in pieces) > 1.5 * size:
            pieces = [_lowest_keys(pieces, size)]
            max_key = pieces[0][3].max()
        elif len(pieces) > 8:  # many small pieces would fragment the heap
            pieces = [_lowest_keys(pieces, 2 * size)]
    if not pieces:
        raise InputError("There are no labelled rows to train on. Give at least two.")
    return StreamSample(*_lowest_keys(pieces, size)[:3], seen.total())


def _sample_size(X: Any) -> int:
    return int(np.clip(_MAX_VALUES / Schema.infer(X).read(X).row_size, 2, MAX_ROWS))


def _lowest_keys(pieces: list[Any], size: int) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
    tables, *columns = zip(*pieces, strict=True)
    y, indices, keys = map(np.concatenate, columns)
    rows = np.sort(np.argsort(keys, kind="stable")[:size])
    return take_rows(join_rows(tables), rows), y[rows], indices[rows], keys[rows]
