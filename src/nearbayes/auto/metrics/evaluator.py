"""Compute an `Evaluation` batch by batch, in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.metrics.ranking import Ranker, f1_scores, mean_curve, overall
from nearbayes.auto.results.evaluation import (
    ClassScore,
    ConfusedPair,
    Coverage,
    Evaluation,
    Mistake,
    ReliabilityBin,
)
from nearbayes.cells.spellings import listed
from nearbayes.errors import InputError
from nearbayes.features.labels import encode_labels
from nearbayes.features.matrices import with_values

MIN_PROBABILITY = 1e-15  # keeps the log loss of an impossible or unseen label finite
_STEPS = 300  # of confidence; the reliability bins and coverage levels fall on these steps
_BINS = 15
_LEVELS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
_MISTAKES = 20
_PAIRS = 10
_MANY_TRAINED_ON = 0.2
MAX_DENSE_CLASSES = 5000  # their confusion matrix takes 200 MB


def wilson_interval(share: float, count: float, z: float = 1.96) -> tuple[float, float]:
    """The Wilson score interval for a proportion; 95% by default."""
    if count <= 0:
        return 0.0, 1.0
    share, count = float(share), float(count)
    centre = share + z * z / (2 * count)
    half_width = z * (max(share * (1 - share), 0) / count + (z / (2 * count)) ** 2) ** 0.5
    scale = 1 + z * z / count
    return max((centre - half_width) / scale, 0.0), min((centre + half_width) / scale, 1.0)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class Evaluator:
    """Running totals, from which `evaluation` reads every figure."""

    def __init__(
        self,
        classes: Sequence[Any] | np.ndarray,
        min_confidence: float = 0.0,
        positive: int | None = None,
        costs: dict[Any, float] | None = None,
    ) -> None:
        """`positive` is an index into `classes`, and `costs` are by label."""
        self._positive, self._costs, self._ranker = positive, costs, Ranker(len(classes))
        self.classes, self.min_confidence = np.asarray(classes).tolist(), min_confidence
        self.rows = 0
        self.trained_on = 0.0  # of those rows
        self.unseen: Counter[str] = Counter()
        self._loss = self._squared_weights = 0.0
        self._pairs: Counter[int] = Counter()  # the weight in each filled cell of `_confusion`
        self._steps = np.zeros((3, _STEPS))  # weight, confidence and hits, by confidence
        self._mistakes: list[Mistake] = []

    def encode(self, y: Any, count: int) -> np.ndarray:
        """Each label's index in `classes`, or -1 for one that is then counted as unseen."""
        if not count and not len(y):
            return np.zeros(0, np.int64)
        found, codes = encode_labels(y, count, warn=False, whole=False)
        known = {label: index for index, label in enumerate(self.classes)}
        known |= {str(label): index for label, index in known.items()}  # as a file spells them
        indices = [known.get(label, known.get(str(label), -1)) for label in found.tolist()]
        for label, index, rows in zip(found, indices, np.bincount(codes).tolist(), strict=True):
            if index < 0:
                self.unseen[str(label)] += rows
        return np.array(indices)[codes]

    def add(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predictions: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "Evaluator":
        """Labels and predictions are indices into `classes`; a label of -1 was never seen."""
        rows = np.arange(len(labels))
        predictions = probabilities.argmax(axis=1) if predictions is None else predictions
        weights = np.ones(len(rows)) if weights is None else weights
        confidence = probabilities[rows, predictions].astype(np.float64)
        truth = np.where(labels < 0, 0.0, probabilities[rows, labels].astype(np.float64))
        hits = predictions == labels
        self._loss -= float(weights @ np.log(np.maximum(truth, MIN_PROBABILITY)))
        self._squared_weights += float(weights @ weights)
        self._ranker.add(labels, probabilities, weights)
        size, answers = (
            len(self.classes) + 1,
            np.where(confidence < self.min_confidence, -1, predictions),
        )
        cells, indices = np.unique(
            labels % size * np.int64(size) + answers % size, return_inverse=True
        )
        self._pairs.update(
            dict(zip(cells.tolist(), np.bincount(indices, weights).tolist(), strict=True))
        )
        step = np.minimum((confidence * _STEPS + 1e-9).astype(np.intp), _STEPS - 1)
        for totals, values in zip(self._steps, (1.0, confidence, hits), strict=True):
            totals += np.bincount(step, weights * values, _STEPS)
        wrong = np.flatnonzero(~hits & (labels >= 0))
        for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES]].tolist():
            label, prediction = self.classes[labels[row]], self.classes[predictions[row]]
            self._mistakes.append(
                Mistake(self.rows + row, label, prediction, confidence[row].item())
            )
        self._mistakes = sorted(self._mistakes, key=lambda m: -m.confidence)[:_MISTAKES]
        self.rows += len(rows)
        return self

    def evaluation(self) -> Evaluation:
        if not self.rows:
            raise InputError("There are no labelled rows to evaluate. Give at least one.")
        confusion = self._confusion()
        by_label, by_answer = confusion.sum(axis=1), confusion.sum(axis=0)
        total, hits = float(by_label.sum()), confusion.diagonal()[:-1]
        accuracy, rows, predicted = float(hits.sum()) / total, by_label[:-1], by_answer[:-1]
        known = confusion[:-1, :-1]
        counts = with_values(known, known.data.round().astype(np.int64))
        rankings, f1 = list(self._ranker.rankings()), f1_scores(hits, rows, predicted)
        classes = [
            ClassScore(
                label,
                round(rows[index]),
                _ratio(hits[index], rows[index]),
                _ratio(hits[index], predicted[index]),
                f1[index],
                ranking.roc_auc if ranking else None,
                ranking.average_precision if ranking else None,
            )
            for index, (label, ranking) in enumerate(zip(self.classes, rankings, strict=True))
        ]
        positive = self._positive
        only = positive if len(classes) == 2 else None
        recalls = [c.recall for c in classes if c.recall is not None] + [0.0] * len(self.unseen)
        bins = self._steps.reshape(3, _BINS, -1).sum(axis=2)
        return Evaluation(
            rows=self.rows,
            accuracy=accuracy,
            interval=wilson_interval(accuracy, total**2 / self._squared_weights),
            log_loss=self._loss / total,
            balanced_accuracy=float(np.mean(recalls)) if recalls else 0.0,
            calibration_error=float(np.abs(bins[1] - bins[2]).sum()) / total,
            positive=None if positive is None else self.classes[positive],
            roc_auc=overall([c.roc_auc for c in classes], only),
            average_precision=overall([c.average_precision for c in classes], only),
            f1=overall(f1 + [0.0] * len(self.unseen), only),
            mean_cost=self._mean_cost(rows - hits, by_label[-1], total),
            answered=self._answered(predicted.sum(), hits.sum(), total)
            if self.min_confidence
            else None,
            against=None,
            classes=classes,
            confused=self._confused_pairs(known.tocoo(), rows),
            curve=mean_curve(rankings if positive is None else [rankings[positive]]),
            confusion=counts.toarray() if len(classes) <= MAX_DENSE_CLASSES else counts,
            reliability=[
                ReliabilityBin(round(n), sure / n, right / n)
                for n, sure, right in bins.T.tolist()
                if n
            ],
            coverage=[self._coverage(level, total) for level in _LEVELS],
            mistakes=list(self._mistakes),
            unseen_labels=dict(self.unseen.most_common(100)),
            notes=list(self.notes()),
        )

    def _confusion(self) -> Any:
        """The last row is for unseen labels, and the last column for withheld predictions."""
        size, count = len(self.classes) + 1, len(self._pairs)
        cells = np.divmod(np.fromiter(self._pairs, np.int64, count), size)
        return sparse.csr_array(
            (np.fromiter(self._pairs.values(), float, count), cells), (size, size)
        )

    def _coverage(self, level: float, total: float) -> Coverage:
        kept, _, right = self._steps[:, round(level * _STEPS) :].sum(axis=1)
        return Coverage(level, min(float(kept) / total, 1.0), _ratio(right, kept))

    def _answered(self, kept: float, right: float, total: float) -> Coverage:
        return Coverage(self.min_confidence, float(kept) / total, _ratio(right, kept))

    def _mean_cost(self, missed: np.ndarray, unseen: float, total: float) -> float | None:
        if not self._costs:
            return None
        costs = [self._costs.get(label, 1.0) for label in self.classes]
        return float(missed @ costs + unseen) / total

    def _confused_pairs(self, confusion: Any, rows: np.ndarray) -> list[ConfusedPair]:
        wrong, names = (confusion.row != confusion.col) & (confusion.data > 0), self.classes
        true, predicted, counts = confusion.row[wrong], confusion.col[wrong], confusion.data[wrong]
        return [
            ConfusedPair(
                names[true[i]],
                names[predicted[i]],
                round(counts[i]),
                float(counts[i] / rows[true[i]]),
            )
            for i in np.argsort(-counts, kind="stable")[:_PAIRS]
        ]

    def notes(self) -> Iterator[str]:
        if withheld := round(self._confusion().sum(axis=0)[-1]):
            yield (
                f"Predictions with a confidence below {self.min_confidence:.4g} are withheld, and "
                f"count as errors: {withheld:,}."
            )
        if self.unseen:
            names = listed([label for label, _ in self.unseen.most_common()])
            yield (
                "Rows with a label that training never saw count as errors: "
                f"{self.unseen.total():,} ({names})."
            )
        if (share := min(self.trained_on / self.rows, 1.0)) >= _MANY_TRAINED_ON:
            yield (
                f"{share:.0%} of these rows were also in training, so the scores are higher "
                "than they would be on new rows."
            )
