"""Rows whose label is probably wrong."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearbayes.auto.fitting import fit_examples
from nearbayes.auto.options import Options
from nearbayes.auto.validation.examples import Examples
from nearbayes.insight.findings import Finding, Passed, Suspect
from nearbayes.insight.scored_data import ScoredData

_MIN_ODDS = 5.0  # how much likelier another label must be
_MAX_EXTRA_ROWS = 40_000  # predicting them costs about as much as training did
_MAX_EXTRA_SCORES = 5_000_000


@dataclass(frozen=True)
class LabelScores:
    """How likely each row's label is. A row that was not scored has a probability of NaN."""

    data: ScoredData
    probability: np.ndarray  # of its label
    other_class: np.ndarray  # the likeliest other class
    confidence: np.ndarray  # in that class

    @classmethod
    def of(cls, data: ScoredData) -> Self:
        count = len(data.labels)
        scores = cls(data, np.full(count, np.nan), np.zeros(count, int), np.zeros(count))
        scores._record(data.scores.rows, data.scores.probabilities)
        # For each row, the first one that has the same values and label.
        first = data.task.first_examples[data.task.examples.batch_rows]
        if data.trained_on:
            scores._score_rest(np.unique(first[np.isnan(scores.probability[first])]))
        origin = np.where(np.isnan(scores.probability), first, np.arange(count))
        return cls(
            data, scores.probability[origin], scores.other_class[origin], scores.confidence[origin]
        )

    def _record(self, rows: np.ndarray, probabilities: np.ndarray) -> None:
        labels, indices = self.data.labels[rows], np.arange(len(rows))
        others = probabilities.copy()
        others[indices, labels] = -1
        self.probability[rows] = probabilities[indices, labels]
        self.other_class[rows], self.confidence[rows] = others.argmax(axis=1), others.max(axis=1)

    def _score_rest(self, rest: np.ndarray) -> None:
        """Training scores only a sample. A model of that sample has seen none of the others."""
        data, known = self.data, self.data.scores.rows
        sample_classes, labels = np.unique(data.labels[known], return_inverse=True)
        rest = rest[np.isin(data.labels[rest], sample_classes)]
        if len(sample_classes) < 2 or not len(rest):
            return
        limit = min(_MAX_EXTRA_ROWS, _MAX_EXTRA_SCORES // len(data.classes))
        rest = rest[np.random.default_rng(0).permutation(len(rest))[:limit]]
        groups = None if data.groups is None else data.groups[known]
        no_rule = dict.fromkeys(("positive", "precision", "costs", "max_error"))
        options = Options.checked(data.model.get_params() | no_rule)
        examples = Examples.of(data.batch.take(known), labels, data.scores.weights, groups)
        sample_model, _ = fit_examples(options, data.model.schema_, sample_classes, examples, known)
        probabilities = np.zeros((len(rest), len(data.classes)))
        probabilities[:, sample_classes] = np.exp(
            sample_model.log_probabilities(data.batch.take(rest))
        )
        self._record(rest, probabilities)

    @property
    def scored(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.probability)))

    def ranked(self) -> np.ndarray:
        """The suspects, likeliest first.

        A label's probability must also be far below its prior, or every rare row would be suspect.
        """
        labels = self.data.labels
        prior = np.bincount(labels)[labels] / len(labels)
        if self.data.model._fitted().pool.balanced:
            prior = np.full(len(labels), 1 / len(self.data.classes))
        rows = np.flatnonzero(self.probability < np.minimum(self.confidence / _MIN_ODDS, prior / 3))
        return rows[np.argsort(self.probability[rows] / self.confidence[rows], kind="stable")]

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
            f"For {len(ranked):,} of {self.scored:,} rows, another label is at least "
            f"{_MIN_ODDS:g} times as likely. The likeliest, by row: {numbers}.",
            "Check them in the order of suspect_rows, and correct or remove the wrong ones."
            + " Most mistakes here are close calls, so many suspects will be right but unusual."
            * overlap,
            {"suspects": len(ranked), "scored_rows": self.scored},
        )
