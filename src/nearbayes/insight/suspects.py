"""Rows whose label the other rows speak against."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearbayes.auto.fitting import fit_examples
from nearbayes.auto.options import Options
from nearbayes.auto.validation.examples import Examples
from nearbayes.insight.findings import Finding, Passed, Suspect
from nearbayes.insight.study import Study

_ODDS = 5.0  # how much likelier another label must be
_MOST_EXTRA_ROWS = 40_000  # predicting them costs about as much as training did
_MOST_EXTRA_SCORES = 5_000_000


@dataclass(frozen=True)
class Doubts:
    """For each row of a study. A row that was not scored has a probability of NaN."""

    study: Study
    probability: np.ndarray  # of its label
    rival: np.ndarray  # the likeliest other class
    confidence: np.ndarray  # in that class

    @classmethod
    def of(cls, study: Study) -> Self:
        count = len(study.labels)
        doubts = cls(study, np.full(count, np.nan), np.zeros(count, int), np.zeros(count))
        doubts._record(study.scores.rows, study.scores.probabilities)
        first = study.task.first_examples[
            study.task.examples.batch_rows
        ]  # equal in values and label
        if study.trained_on:
            doubts._score_rest(np.unique(first[np.isnan(doubts.probability[first])]))
        origin = np.where(np.isnan(doubts.probability), first, np.arange(count))
        return cls(
            study, doubts.probability[origin], doubts.rival[origin], doubts.confidence[origin]
        )

    def _record(self, rows: np.ndarray, probabilities: np.ndarray) -> None:
        labels, places = self.study.labels[rows], np.arange(len(rows))
        others = probabilities.copy()
        others[places, labels] = -1
        self.probability[rows] = probabilities[places, labels]
        self.rival[rows], self.confidence[rows] = others.argmax(axis=1), others.max(axis=1)

    def _score_rest(self, rest: np.ndarray) -> None:
        """Training scores only a sample. A model of that sample has seen none of the others."""
        study, known = self.study, self.study.scores.rows
        taught, labels = np.unique(study.labels[known], return_inverse=True)
        rest = rest[np.isin(study.labels[rest], taught)]
        if len(taught) < 2 or not len(rest):
            return
        most = min(_MOST_EXTRA_ROWS, _MOST_EXTRA_SCORES // len(study.classes))
        rest = rest[np.random.default_rng(0).permutation(len(rest))[:most]]
        groups = None if study.groups is None else study.groups[known]
        options = Options.checked(study.model.get_params() | {"positive": None, "precision": None})
        examples = Examples.of(study.batch.take(known), labels, study.scores.weights, groups)
        judge, _ = fit_examples(options, study.model.schema_, taught, examples, known)
        probabilities = np.zeros((len(rest), len(study.classes)))
        probabilities[:, taught] = np.exp(judge.log_probabilities(study.batch.take(rest)))
        self._record(rest, probabilities)

    @property
    def scored(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.probability)))

    def ranked(self) -> np.ndarray:
        """The suspects, likeliest first. The row itself must speak against its label: a rare
        class is not suspect for being rare."""
        labels = self.study.labels
        prior = np.bincount(labels)[labels] / len(labels)
        if self.study.model.balanced:
            prior = np.full(len(labels), 1 / len(self.study.classes))
        rows = np.flatnonzero(self.probability < np.minimum(self.confidence / _ODDS, prior / 3))
        return rows[np.argsort(self.probability[rows] / self.confidence[rows], kind="stable")]

    def described(self, row: int) -> Suspect:
        study = self.study
        return Suspect(
            int(study.batch.row_numbers[row]),
            study.classes[study.labels[row]],
            float(self.probability[row]),
            study.classes[self.rival[row]],
            float(self.confidence[row]),
            study.model.schema_.values(study.batch, row),
        )

    def verdict(self, ranked: np.ndarray) -> Finding | Passed:
        if not len(ranked):
            return Passed("mislabelled", "No row looks mislabelled.")
        mistakes = np.count_nonzero(self.confidence > self.probability)
        share = len(ranked) / self.scored
        numbers = ", ".join(map(str, self.study.batch.row_numbers[ranked[:3]]))
        # Wrong labels make sure mistakes. Overlapping classes make mostly unsure ones.
        overlap = 3 * len(ranked) < int(mistakes)
        return Finding(
            "mislabelled",
            "note" if overlap else "act",
            share,
            "Some labels may be wrong",
            f"For {len(ranked):,} of {self.scored:,} rows, another label is at least "
            f"{_ODDS:g} times as likely. The likeliest, by row: {numbers}.",
            "Check them in the order of suspect_rows, and correct or remove the wrong ones."
            + " Most mistakes here are close calls, so many suspects will be right but unusual."
            * overlap,
            {"suspects": len(ranked), "scored_rows": self.scored},
        )
