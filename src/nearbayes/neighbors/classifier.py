"""The k-nearest-neighbour classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from nearbayes.errors import InputError
from nearbayes.features.inputs import (
    check_weights,
    encode_labels,
    group_codes,
    grow_classes,
    require_fitted,
    row_numbers,
)
from nearbayes.files.stored import require
from nearbayes.neighbors.ballots import Ballots
from nearbayes.neighbors.curves import Curves
from nearbayes.neighbors.electorate import Electorate, search_blocks
from nearbayes.neighbors.estimator import IndexedRows, NeighborsEstimator
from nearbayes.neighbors.parameters import check_k, class_weights
from nearbayes.neighbors.poll import Poll
from nearbayes.neighbors.training import TrainingRows
from nearbayes.neighbors.tuning import tune
from nearbayes.neighbors.voting import Voting
from nearbayes.search import Neighbours
from nearbayes.simd.threads import map_blocks, using_threads

_BLOCK = 1 << 16  # neighbours and classes at a time, so that a vote works in the cache


@dataclass(frozen=True, eq=False)
class LabelledRows(IndexedRows):
    """The ballots of each output, and what tuning found."""

    ballots: list[Ballots]
    class_weights: list[np.ndarray | None]
    tuned: Voting | None = None
    curves: Curves | None = None

    @cached_property
    def electorates(self) -> list[Electorate]:
        return [Electorate(self.searcher, ballots) for ballots in self.ballots]

    def weighted(self, poll: Poll, output: int) -> Poll:
        weights = self.class_weights[output]
        return poll if weights is None else poll.weighted(weights)

    def _loaded(self) -> None:
        super()._loaded()
        sizes = [len(classes) for classes in self.training.classes]
        require(len(sizes) == len(self.ballots) == len(self.class_weights) > 0, "outputs")
        for size, ballots, weights in zip(sizes, self.ballots, self.class_weights, strict=True):
            require(ballots.copies is self.copies and ballots.classes == size, "ballots")
            require(weights is None or weights.shape == (size,), "class weights")


class KNeighborsClassifier(ClassifierMixin, NeighborsEstimator):
    """scikit-learn's `KNeighborsClassifier`, with ties that do not depend on the order of rows.

    Beyond its parameters:

    n_neighbors="auto"  chooses k by leaving rows out; see `n_neighbors_` and `curves_`
    weights="kernel"    votes weigh exp(-(d - d_nearest) / kernel_width)
    class_weight        "balanced" or a dict; multiplies the votes of each class
    recall              allows an approximate index that finds this share of the true neighbours
    scale               "standard", "minmax" or "rank"

    Three rows tie for one seat, so each gets a third of it:

    >>> model = KNeighborsClassifier(1).fit([[0], [0], [0]], ["a", "b", "b"])
    >>> model.predict_proba([[0]]) * 3
    array([[1., 2.]])
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        kernel_width: float | str = "auto",
        class_weight: Any = None,
        recall: float | None = None,
        scale: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.kernel_width = kernel_width
        self.class_weight = class_weight
        self.recall = recall
        self.scale = scale

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index X. A C-ordered float array or CSR matrix is kept as it is: do not change it.

        A whole weight w counts as w copies of the row. A row of weight below 1 takes one of the
        k seats and casts that fraction of a vote.
        """
        rows = self._training_rows(X, reset=True)
        self._add(TrainingRows.labelled(rows, y, check_weights(sample_weight, rows.shape[0])))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a copy of these rows. The index is rebuilt, and tuned, at the next query.

        New classes may come at any time; `classes` only announces some ahead.
        """
        fitted = self.__sklearn_is_fitted__()
        rows = self._training_rows(X, reset=not fitted)
        weights = check_weights(sample_weight, rows.shape[0], allow_all_zero=fitted)
        batch = TrainingRows.labelled(rows.copy(), y, weights)
        known = [self._classes] if fitted else []
        if classes is not None:
            listed = [classes] if len(batch.classes) == 1 else classes
            known.append([np.unique(np.asarray(output)) for output in listed])
        for others in known:
            if len(others) != len(batch.classes):
                raise InputError(f"y has {len(batch.classes)} columns; it needs {len(others)}.")
            pairs = zip(others, batch.classes, strict=True)
            batch = batch.under([grow_classes(*pair)[0] for pair in pairs])
        self._add(batch)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The winning class. With X=None, that of each training row when it is left out."""
        winners = self._elect(X, lambda shares: shares.argmax(axis=1))
        outputs = [classes[best] for classes, best in zip(self._classes, winners, strict=True)]
        return outputs[0] if len(outputs) == 1 else np.stack(outputs, axis=1)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes; a list of such arrays for several outputs."""
        outputs = self._elect(X, lambda shares: shares)
        return outputs[0] if len(outputs) == 1 else outputs

    def log_scores(self, X: Any) -> np.ndarray:
        """The log of the shares, with a tenth of a vote spread evenly to keep them finite."""
        self._require_one_output("log_scores")
        return self._logs(self.predict_proba(X))

    def left_out_log_scores(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, rows: Any = None
    ) -> np.ndarray:
        """`log_scores` of training `rows`, each without itself, or without its whole group.

        The model holds its rows, so X, y and sample_weight must be those that it was fitted on.
        """
        self._require_one_output("left_out_log_scores")
        index, count = self._index, self.n_samples_fit_
        encode_labels(y, count)
        without = "row" if groups is None else group_codes(groups, count)
        return self._logs(self._left_out(index, 0, row_numbers(rows, count), without))

    @property
    def classes_(self) -> Any:
        return self._classes if self.outputs_2d_ else self._classes[0]

    @property
    def outputs_2d_(self) -> bool:
        return len(self._classes) > 1

    @property
    def n_neighbors_(self) -> int:
        return self._voting(self._index).k

    @property
    def kernel_width_(self) -> Any:
        """The width in use under weights="kernel", or None."""
        return self._voting(self._index).decay if self.weights == "kernel" else None

    @property
    def curves_(self) -> Curves | None:
        """The left-out error and log loss of everything that tuning tried, or None."""
        return self._index.curves

    @property
    def _classes(self) -> list[np.ndarray]:
        require_fitted(self, "_held")
        index, waiting = self._held
        return (waiting[-1] if waiting else index.training).classes

    def _build(self, training: TrainingRows) -> LabelledRows:
        indexed = super()._build(training)
        ballots = [
            Ballots(indexed.copies, labels, len(classes), training.weights)
            for classes, labels in zip(training.classes, training.labels, strict=True)
        ]
        weights = [
            class_weights(self.class_weight, classes, output.prior)
            for classes, output in zip(training.classes, ballots, strict=True)
        ]
        index = LabelledRows(**vars(indexed), ballots=ballots, class_weights=weights)
        k, decay = self._fixed()
        if k is not None and decay is not None:
            return index
        if len(ballots) > 1:
            raise InputError("'auto' needs one output. Set n_neighbors and kernel_width.")
        with using_threads(self.n_jobs):
            tuned, curves = tune(index.electorates[0], k, decay, weights[0])
        return replace(index, tuned=tuned, curves=curves)

    def _fixed(self) -> tuple[Any, Any]:
        """k and the vote decay as the parameters give them; None where tuning is to choose."""
        k = None if self.n_neighbors == "auto" else self.n_neighbors or 0
        if self.weights == "kernel":
            return k, None if self.kernel_width == "auto" else float(self.kernel_width)
        return k, self.weights or "uniform"

    def _voting(self, index: LabelledRows) -> Voting:
        """As in scikit-learn, `set_params` may change k and the weights without a new fit."""
        k, decay = self._fixed()
        if k is None or decay is None:
            if index.tuned is None:
                raise InputError("A parameter became 'auto' after fitting. Call fit again.")
            k = index.tuned.k if k is None else k
            decay = index.tuned.decay if decay is None else decay
        return Voting(check_k(k), decay)

    def _k(self, index: LabelledRows) -> Any:
        return self.n_neighbors_ if self.n_neighbors == "auto" else self.n_neighbors

    def _elect(self, X: Any, read: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        """For each output, what `read` makes of the class probabilities of blocks of queries."""
        index = self._index
        outputs = range(len(index.ballots))
        if X is None:
            return [read(self._left_out(index, output, None, "row")) for output in outputs]
        queries, voting = self._queries(X, index), self._voting(index)

        def vote(found: Neighbours, output: int) -> list[np.ndarray]:
            ballots, count = index.ballots[output], len(found.rest)

            def block(start: int, stop: int) -> np.ndarray:
                poll = ballots.poll(_some(found, start, stop))
                return read(voting.probabilities(index.weighted(poll, output)))

            size = len(found.rows) // count + ballots.classes
            return map_blocks(block, count, 10 * size, _BLOCK // size + 1)

        parts: list[list[np.ndarray]] = [[] for _ in outputs]
        with using_threads(self.n_jobs):
            for _, found in search_blocks(index.searcher, queries, voting.k):
                for output in outputs:
                    parts[output] += vote(found, output)
        return [part[0] if len(part) == 1 else np.concatenate(part) for part in parts]

    def _left_out(self, index: LabelledRows, output: int, rows: Any, without: Any) -> np.ndarray:
        voting = self._voting(index)
        with using_threads(self.n_jobs):
            poll = index.electorates[output].left_out(voting.k, rows, without)
        return voting.probabilities(index.weighted(poll, output))

    def _logs(self, shares: np.ndarray) -> np.ndarray:
        floor = 0.1 / self.n_neighbors_
        scores = np.log((shares + floor / shares.shape[1]) / (1 + floor))
        # The ulp that settles a tied vote does not survive the logarithm.
        scores[np.arange(len(shares)), shares.argmax(axis=1)] += 1e-12
        return scores

    def _require_one_output(self, method: str) -> None:
        if self.outputs_2d_:
            raise InputError(f"{method} needs one output. Fit a model for each column of y.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _some(found: Neighbours, start: int, stop: int) -> Neighbours:
    if stop - start == len(found.rest):
        return found
    starts = found.starts[start : stop + 1]
    listed = slice(starts[0], starts[-1])
    rest = found.rest[start:stop]
    return Neighbours(starts - starts[0], found.rows[listed], found.distances[listed], rest)
