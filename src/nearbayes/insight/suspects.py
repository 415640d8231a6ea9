"""Rows whose label is probably wrong."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearbayes.insight.findings import Finding, Passed, Suspect
from nearbayes.insight.scored_data import ScoredData
from nearbayes.insight.unseen_scores import score_unseen
from nearbayes.runtime.forks import cached_property

_USUAL_ODDS, _MIN_ODDS = 5.0, 2.0  # how much likelier another label must be
_PRIOR_FACTOR = 3.0  # how far under its class's share a label's probability must be
_NOISE_FACTOR = 3.0  # how far over the rate of wrong labels it may be
_SURE_SHARE = 0.3  # of the rows of each predicted class; their errors measure that rate
_SHRINKAGE_ROWS = 10  # pull the rate of one pair of classes toward the mean of all pairs
_MODEL_VOTES = 2  # how many copies of a row the model's opinion counts for


@dataclass(frozen=True)
class LabelScores:
    """How likely each row's label is. A row that was not scored has a probability of NaN."""

    data: ScoredData
    probability: np.ndarray  # of its label
    other_class: np.ndarray  # the likeliest other class
    confidence: np.ndarray  # in that class

    @classmethod
    def of(cls, data: ScoredData) -> Self:
        count, task = len(data.labels), data.task
        scores = cls(data, np.full(count, np.nan), np.zeros(count, int), np.zeros(count))
        scores._record(data.scores.rows, data.scores.probabilities)
        if data.trained_on:
            for block in score_unseen(data, np.isnan(scores.probability[task.first_examples])):
                scores._record(*block)
        # For each row, the first one that has the same values and label.
        first = task.first_examples[task.batch_rows]
        origin = np.where(np.isnan(scores.probability), first, np.arange(count))
        return cls(
            data, scores.probability[origin], scores.other_class[origin], scores.confidence[origin]
        )

    def _record(self, rows: np.ndarray, probabilities: np.ndarray) -> None:
        labels, indices = self.data.labels[rows], np.arange(len(rows))
        others = self._with_copies(rows, probabilities)
        self.probability[rows] = others[indices, labels]
        others[indices, labels] = -1
        self.other_class[rows], self.confidence[rows] = others.argmax(axis=1), others.max(axis=1)

    def _with_copies(self, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Copies are left out together. If they disagree, each still has a vote on the others."""
        from scipy.sparse import csr_array

        task, labels, probabilities = self.data.task, self.data.labels, probabilities.copy()
        if task.left_out_by == "copies":
            distinct = np.unique(task.example_hashes, return_inverse=True)[1]
            shape = distinct.max() + 1, task.n_classes
            counts = csr_array((np.ones(len(labels)), (distinct, labels)), shape)
            disputed = np.flatnonzero(np.diff(counts.indptr)[distinct[rows]] > 1)
            votes = counts[distinct[rows[disputed]]].toarray()
            votes[np.arange(len(votes)), labels[rows[disputed]]] -= 1
            votes += _MODEL_VOTES * probabilities[disputed]
            probabilities[disputed] = votes / votes.sum(axis=1, keepdims=True)
        return probabilities

    @property
    def scored(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.probability)))

    @cached_property
    def suspicion(self) -> np.ndarray:
        """limit / (limit + probability), which is over 0.5 for a suspect. NaN if not scored.

        The limit is far below the class's share too, or every rare row would be suspect. A model
        of noisy labels expects wrong ones, so the limit rises with their rate.
        """
        labels = self.data.labels
        prior = np.bincount(labels)[labels] / len(labels)
        usual = np.minimum(self.confidence / _USUAL_ODDS, prior / _PRIOR_FACTOR)
        noisy = np.minimum(self.confidence / _MIN_ODDS, _NOISE_FACTOR * self._noise_rates())
        limit = np.maximum(usual, noisy)
        return limit / (limit + self.probability)

    def _noise_rates(self) -> np.ndarray:
        """For each row, how often the surest rows of its likeliest other class have its label.

        Wrong labels are as common among sure rows as among the rest, but errors from overlapping
        classes are not. So the rate is discounted by how much less accurate the rest are.
        """
        n_classes, labels = len(self.data.classes), self.data.labels
        rows = self.data.task.first_examples
        if not len(rows := rows[~np.isnan(self.probability[rows])]):
            return np.zeros(len(labels))
        predicted = np.where(self.confidence > self.probability, self.other_class, labels)
        strength = np.maximum(self.confidence, self.probability)
        is_sure = strength >= _sure_levels(predicted[rows], strength[rows], n_classes)[predicted]
        sure = rows[is_sure[rows]]
        accuracy, sure_accuracy = (np.mean(predicted[at] == labels[at]) for at in (rows, sure))
        if min(accuracy, sure_accuracy) <= (chance := 1 / n_classes):
            return np.zeros(len(labels))
        discount = sure_accuracy * min((accuracy - chance) / (sure_accuracy - chance), 1)

        seen = np.sort(predicted[sure] * n_classes + labels[sure])
        pairs = self.other_class * n_classes + labels
        counts = seen.searchsorted(pairs, "right") - seen.searchsorted(pairs)
        counts -= is_sure & (predicted != labels)  # a row is no evidence against itself
        mean = (1 - sure_accuracy) / (n_classes - 1)
        totals = np.bincount(predicted[sure], minlength=n_classes)[self.other_class]
        rates = (counts + _SHRINKAGE_ROWS * mean) / (totals + _SHRINKAGE_ROWS)
        rates = np.maximum(rates, mean) if n_classes > 2 else rates
        # A class that is seldom predicted is found among the others without any wrong label.
        found, given = (np.bincount(one[rows], minlength=n_classes) for one in (predicted, labels))
        return discount * rates * (4 * found >= given)[labels]

    def ranked(self) -> np.ndarray:
        """The suspects, likeliest first."""
        rows = np.flatnonzero(self.suspicion > 0.5)
        return rows[np.argsort(-self.suspicion[rows], kind="stable")]

    def by_row_number(self, ranked: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The suggested labels and the suspicion of at least `n_rows` rows, labelled or not."""
        indices = self.data.batch.row_numbers - 1
        suspicion = np.full(max(n_rows, indices.max() + 1), np.nan)
        suspicion[indices], suggested = self.suspicion, np.full(len(suspicion), None)
        suggested[indices[ranked]] = np.array(self.data.classes, object)[self.other_class[ranked]]
        return suggested, suspicion

    def suspect(self, row: int) -> Suspect:
        data = self.data
        return Suspect(
            int(data.batch.row_numbers[row]),
            data.classes[data.labels[row]],
            float(self.probability[row]),
            data.classes[self.other_class[row]],
            float(self.confidence[row]),
            data.model.schema_.values(data.batch, row),
        )

    def check_result(self, ranked: np.ndarray) -> Finding | Passed:
        if not len(ranked):
            return Passed("mislabelled", "No row looks mislabelled.")
        mistakes = np.count_nonzero(self.confidence > self.probability)
        share = len(ranked) / self.scored
        numbers = ", ".join(map(str, self.data.batch.row_numbers[ranked[:3]]))
        # Wrong labels make sure mistakes. Overlapping classes make mostly unsure ones.
        overlap = 3 * len(ranked) < int(mistakes)
        return Finding(
            "mislabelled",
            "note" if overlap else "act",
            share,
            "Some labels may be wrong",
            f"For {len(ranked):,} of {self.scored:,} rows, another label is much likelier. "
            f"The likeliest, by row: {numbers}.",
            "Check them, the likeliest first, and correct or remove the wrong ones. The command "
            "nearbayes diagnose -o review.csv writes a suggested label beside each."
            + " Most mistakes here are close calls, so many suspects will be right but unusual."
            * overlap,
            {"suspects": len(ranked), "scored_rows": self.scored},
        )


def _sure_levels(classes: np.ndarray, strength: np.ndarray, n_classes: int) -> np.ndarray:
    """For each class, the strength that `_SURE_SHARE` of its rows reach."""
    sizes = np.bincount(classes, minlength=n_classes)
    last = sizes.cumsum() - sizes + (sizes * _SURE_SHARE).astype(int)
    return strength[np.lexsort((-strength, classes))].take(last, mode="clip")
