"""All of `AutoTagger` except its scikit-learn base class and what a classifier has too."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.estimator import AutoEstimator
from nearbayes.auto.results.decisions import Decisions
from nearbayes.auto.results.explanation import Overview
from nearbayes.auto.results.reasons import Reasons
from nearbayes.auto.rows.labels import check_label_count
from nearbayes.cells.spellings import listed
from nearbayes.features.columns import Batch
from nearbayes.features.inputs import check_weights
from nearbayes.runtime.threads import using_threads
from nearbayes.tagging import explaining
from nearbayes.tagging.evaluator import TagEvaluator
from nearbayes.tagging.fit import TAGS
from nearbayes.tagging.model import TagModel
from nearbayes.tagging.results import TagEvaluation, TagExplanation, TagSummary
from nearbayes.tagging.tag_sets import in_form, read_tags

_MANY_SEEN = 0.05  # the share of evaluated rows that were trained on, from which a note says so


class BaseAutoTagger(AutoEstimator):
    """The command line uses this class. It is saved as an `AutoTagger`."""

    _tag = "auto_tagger"
    _target, _model_type = TAGS, TagModel

    def __init__(
        self,
        *,
        stop_words: bool | str | list[str] | None = None,
        language: str | None = None,
        kinds: dict[Any, str] | str | None = None,
        use: list[Any] | None = None,
        ignore: list[Any] | None = None,
        embed: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.stop_words, self.language = stop_words, language
        self.kinds, self.use, self.ignore = kinds, use, ignore
        self.embed, self.n_jobs = embed, n_jobs

    def predict(self, X: Any) -> Any:
        """Predict the tags whose probability reaches their threshold.

        Parameters
        ----------
        X : rows
            Rows in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        list of lists of tags, or indicator matrix of shape (n_rows, n_tags)
            In the form of the `y` in `fit`. A series or array of lists gives an array of lists,
            and a frame gives an array.
        """
        model = self._fitted()
        blocks = [sparse.csr_array((0, len(model.classes)), dtype=bool)]
        with using_threads(self.n_jobs):
            for block in model.probabilities(model.read(X)):
                blocks.append(sparse.csr_array(block >= model.thresholds))
        return in_form(sparse.vstack(blocks, format="csr"), model.classes, model.tag_sets.form)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each tag. A row's probabilities need not add up to 1.

        Parameters
        ----------
        X : rows
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_tags)
            The probabilities, in the order of `classes_`.
        """
        model = self._fitted()
        with using_threads(self.n_jobs):
            return np.vstack(
                [np.zeros((0, len(model.classes))), *model.probabilities(model.read(X))]
            )

    def decide(self, X: Any) -> Decisions:
        """Predict tags, their confidence and all the probabilities in one pass.

        Parameters
        ----------
        X : rows
            As in `predict`.

        Returns
        -------
        Decisions
            Each prediction is a list of tags, and its confidence is that of its least sure tag.
        """
        return self._decide(self._fitted(), self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the micro F1.

        Parameters
        ----------
        X, y, sample_weight : rows, their tags and their weights
            As in `fit`.

        Returns
        -------
        float
            The F1 score over all pairs of a row and a tag.
        """
        return self._evaluate([(X, y, sample_weight)]).micro_f1

    def evaluate(self, X: Any, y: Any) -> TagEvaluation:
        """Score the tagger on tagged rows. A tag that it does not know counts as missed.

        Parameters
        ----------
        X, y : rows and their tags
            As in `fit`.

        Returns
        -------
        TagEvaluation
            Micro F1 with its interval, macro F1, log loss and figures by tag.
        """
        return self.evaluate_batches([(X, y)])

    def evaluate_batches(self, batches: Iterable[tuple[Any, Any]]) -> TagEvaluation:
        """Score the tagger as `evaluate` does, holding one batch at a time.

        Parameters
        ----------
        batches : iterable of pairs (X, y)
            The rows and their tags.

        Returns
        -------
        TagEvaluation
            The figures of all the batches together.
        """
        return self._evaluate((X, y, None) for X, y in batches)

    def explain(self, X: Any, neighbours: int = 5) -> list[TagExplanation]:
        """Split the log-odds of each row's tags into words and values, and find its nearest rows.

        Parameters
        ----------
        X : rows
            As in `predict`.
        neighbours : int, default=5
            The most training rows to show for each.

        Returns
        -------
        list of TagExplanation
            One for each row.
        """
        model = self._fitted()
        batch = model.read(X)
        rows = (model.features(batch.take(slice(row, row + 1))) for row in range(len(batch)))
        return [explaining.explain_row(model, row, neighbours) for row in rows]

    def overview(self, count: int = 10) -> Overview:
        """List the words or values that best identify each tag.

        Parameters
        ----------
        count : int, default=10
            The most to list for each tag.

        Returns
        -------
        Overview
            The lists, which are empty for vectors.
        """
        return explaining.overview(self._fitted(), count)

    @property
    def thresholds_(self) -> np.ndarray:
        return self._fitted().thresholds

    @property
    def summary_(self) -> TagSummary:
        return self._fitted().summary

    def _fitted(self) -> TagModel:
        return super()._fitted()

    def _decide(self, model: TagModel, probabilities: np.ndarray) -> Decisions:
        chosen = probabilities >= model.thresholds
        confidence = np.where(chosen, probabilities, 1 - probabilities).min(axis=1)
        tags = in_form(sparse.csr_array(chosen), model.classes, "objects")
        return Decisions(tags, confidence, probabilities, np.zeros(len(chosen), bool))

    def _find_reasons(
        self, model: TagModel, batch: Batch, count: int
    ) -> tuple[np.ndarray, Reasons]:
        return explaining.find_reasons(model, batch, count)

    def _evaluate(self, batches: Iterable[tuple[Any, Any, Any]]) -> TagEvaluation:
        model, seen = self._fitted(), 0
        evaluator, found = TagEvaluator(model.thresholds, model.scorer.base_rates), model.tag_sets
        for X, y, sample_weight in batches:
            found, start = read_tags(y, replace(found, form=model.tag_sets.form)), 0
            check_label_count(len(batch := model.read(X)), len(found))
            weights = check_weights(sample_weight, len(batch))
            seen += model.count_seen(batch, found)
            with using_threads(self.n_jobs):
                for block in model.probabilities(batch):
                    rows, start = slice(start, start + len(block)), start + len(block)
                    evaluator.add(
                        found.matrix[rows], block, None if weights is None else weights[rows]
                    )
        evaluation, notes = evaluator.evaluation(found.tags), []
        if unknown := list(map(str, found.tags[len(model.classes) :])):
            notes.append(f"Tags that the model does not know count as missed: {listed(unknown)}.")
        if seen > _MANY_SEEN * evaluation.rows and not model.expects_repeats:
            notes.append(f"The model was trained on {seen:,} of these rows, so it scores too well.")
        return replace(evaluation, notes=notes)
