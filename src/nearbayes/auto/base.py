"""All of `AutoClassifier` except its scikit-learn base classes and what a tagger has too."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.analysis import evaluating, explaining
from nearbayes.auto.analysis.importance import feature_importances
from nearbayes.auto.analysis.reasons import find_reasons
from nearbayes.auto.estimator import AutoEstimator
from nearbayes.auto.finish import broken_promises
from nearbayes.auto.fit import CLASSES
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options, check_number
from nearbayes.auto.results.decisions import Decisions
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.explanation import Explanations, Overview
from nearbayes.auto.results.reasons import Reasons
from nearbayes.auto.results.summary import Summary
from nearbayes.auto.streaming.fit import fit_counts
from nearbayes.auto.streaming.parts import Batches, Stream
from nearbayes.cells.spellings import listed
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.runtime.threads import using_threads


class BaseAutoClassifier(AutoEstimator):
    """The command line uses this class. It is saved as an `AutoClassifier`."""

    _tag = "auto_classifier"
    _target, _model_type = CLASSES, Model

    def __init__(
        self,
        model: str = "auto",
        *,
        calibration: str = "auto",
        balanced: bool = False,
        min_confidence: float | None = None,
        positive: Any = None,
        precision: float | None = None,
        costs: dict[Any, float] | None = None,
        max_error: float | None = None,
        k: int | None = None,
        votes: str | None = None,
        metric: str | None = None,
        scale: str | None = None,
        variant: str | None = None,
        alpha: float | None = None,
        term_weights: str | None = None,
        stop_words: bool | str | list[str] | None = None,
        language: str | None = None,
        kinds: dict[Any, str] | str | None = None,
        use: list[Any] | None = None,
        ignore: list[Any] | None = None,
        recall: float | None = None,
        embed: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model, self.calibration, self.balanced = model, calibration, balanced
        self.min_confidence, self.positive, self.precision = min_confidence, positive, precision
        self.costs, self.max_error = costs, max_error
        self.k, self.votes, self.metric, self.scale = k, votes, metric, scale
        self.variant, self.alpha = variant, alpha
        self.term_weights, self.stop_words, self.language = term_weights, stop_words, language
        self.kinds, self.use, self.ignore = kinds, use, ignore
        self.recall, self.embed, self.n_jobs = recall, embed, n_jobs

    def fit_batches(self, read: Callable[[], Batches], *, ids: str | None = None) -> Self:
        """Train Naive Bayes in bounded memory: tune on a sample, then count the other rows.

        This needs ``model="bayes"``.

        Parameters
        ----------
        read : callable
            Returns an iterable of pairs (X, y). It is called once or twice, and must give the
            same rows each time.
        ids : str, optional
            The name of the id column, which is never a feature.

        Returns
        -------
        self
            The fitted model.
        """
        options = Options.checked(self.get_params())
        if self.model != "bayes":
            raise InputError('Only model="bayes" can stream: KNN holds its rows. Use fit instead.')
        if not isinstance(ids, str | None):
            raise InputError("In a stream, ids must be the name of a column.")
        with using_threads(self.n_jobs):
            return self._adopt(*fit_counts(options, Stream(read), ids=ids))

    def predict(self, X: Any) -> np.ndarray:
        """Predict a label for each row.

        Parameters
        ----------
        X : rows
            Rows in any form that `fit` takes. Named columns are matched by name, and extra ones
            are ignored.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels. With `min_confidence` or `max_error`, an array of objects that has None
            where the model is unsure.
        """
        model = self._fitted()
        blocks = [model.classes[:0]]
        with using_threads(self.n_jobs):
            for scores in map(model.score_block, model.blocks(model.read(X))):
                blocks.append(self._decide(model, np.exp(scores)).predictions)
        return np.concatenate(blocks)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : rows
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        scores = self.predict_log_proba(X)
        return np.exp(scores, out=scores)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of the probability of each class.

        Parameters
        ----------
        X : rows
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The log-probabilities, in the order of `classes_`.
        """
        return self._log_probabilities(self._fitted(), X)

    def decide(self, X: Any) -> Decisions:
        """Predict labels, their confidence and all the probabilities in one pass.

        Parameters
        ----------
        X : rows
            As in `predict`.

        Returns
        -------
        Decisions
            The arrays `predictions`, `confidence`, `probabilities` and `withheld`.
        """
        model = self._fitted()
        scores = self._log_probabilities(model, X)
        return self._decide(model, np.exp(scores, out=scores))

    def evaluate(self, X: Any, y: Any, *, against: BaseAutoClassifier | None = None) -> Evaluation:
        """Score the model on labelled rows.

        A withheld prediction counts as wrong, as it does in `score`.

        Parameters
        ----------
        X : rows
            As in `predict`.
        y : array-like of shape (n_rows,)
            The labels.
        against : AutoClassifier, optional
            Another fitted model, to compare with on the same rows.

        Returns
        -------
        Evaluation
            Accuracy with its interval, log loss, calibration, ranking and figures by class.
        """
        return self.evaluate_batches([(X, y)], against=against)

    def evaluate_batches(
        self, batches: Batches, *, against: BaseAutoClassifier | None = None
    ) -> Evaluation:
        """Score the model as `evaluate` does, holding one batch at a time.

        Parameters
        ----------
        batches : iterable of pairs (X, y)
            The rows and their labels.
        against : AutoClassifier, optional
            As in `evaluate`.

        Returns
        -------
        Evaluation
            The figures of all the batches together.
        """
        if not isinstance(against, BaseAutoClassifier | None):
            raise InputError(
                f"against is a {type(against).__name__}. Give a fitted AutoClassifier."
            )
        other = None if against is None else against._evaluator()
        with using_threads(self.n_jobs):
            return evaluating.evaluate(self._evaluator(), other, batches)

    def explain(self, X: Any, neighbours: int = 5) -> Explanations:
        """Split each row's log-odds into words and values, and find its nearest training rows.

        Parameters
        ----------
        X : rows
            As in `predict`.
        neighbours : int, default=5
            How many training rows to show for each. Copies of a row are shown once.

        Returns
        -------
        Explanations
            A list with one `Explanation` for each row.
        """
        model = self._fitted()
        batch = model.read(X)
        rows = (model.features(batch.take(slice(row, row + 1))) for row in range(len(batch)))
        return Explanations(explaining.explain_row(model, row, neighbours) for row in rows)

    def overview(self, count: int = 10) -> Overview:
        """List the words or values that best identify each class.

        Parameters
        ----------
        count : int, default=10
            The most to list for each class.

        Returns
        -------
        Overview
            The lists, which are empty for a table that only KNN classifies.
        """
        return explaining.overview(self._fitted(), count)

    def to_label(self, X: Any, count: int = 10) -> np.ndarray:
        """Pick the rows whose labels would teach the most: unsure, typical and unlike one another.

        The model need not be fitted. Its picks are then spread over the data.

        Parameters
        ----------
        X : rows
            As in `predict`.
        count : int, default=10
            How many rows to pick.

        Returns
        -------
        ndarray of shape (min(count, n_rows),)
            Positions in X, the best first. Duplicates, blank rows and training rows come last.
        """
        from nearbayes.auto.analysis.picking import rows_to_label  # imports scikit-learn

        options = Options.checked(self.get_params() | {"min_confidence": None})
        with using_threads(self.n_jobs):
            return rows_to_label(vars(self).get("_model"), options, X, count)

    def alone(self, family: str) -> Self:
        """Make a model of one family's best view, to compare with the pool.

        Parameters
        ----------
        family : {"knn", "bayes"}
            The family.

        Returns
        -------
        AutoClassifier
            A new, fitted model.
        """
        model = self._fitted().alone(family)
        return copy(self).set_params(model=family, max_error=None)._adopt(model)

    def uncalibrated_proba(self, X: Any) -> dict[str, np.ndarray]:
        """Predict probabilities with each family's best view, before calibration.

        Parameters
        ----------
        X : rows
            As in `predict`.

        Returns
        -------
        dict
            By family, an array of the shape (n_rows, n_classes).
        """
        model = self._fitted()
        batch = model.read(X)
        return {
            family: np.exp(self._log_probabilities(replace(model, pool=pool.uncalibrated()), batch))
            for family, pool in model.best_by_family.items()
        }

    @property
    def summary_(self) -> Summary:
        return self._fitted().summary

    @property
    def feature_importances_(self) -> np.ndarray:
        return feature_importances(self._fitted(), self.n_features_in_)

    def _fitted(self) -> Model:
        return super()._fitted()

    def _notes_on_options(self, model: Model) -> list[str]:
        if not model.absent_classes:
            return broken_promises(model.summary)
        note = (
            f"The options name {listed(model.absent_classes)}, which no row has. The model keeps "
            "those options, and they will apply again if such rows return."
        )
        return [note, *broken_promises(model.summary)]

    def _positive(self, model: Model) -> Any:
        return None if self.positive in model.absent_classes else self.positive

    def _find_reasons(self, model: Model, batch: Batch, count: int) -> tuple[np.ndarray, Reasons]:
        return find_reasons(model, batch, count, self._positive(model))

    def _log_probabilities(self, model: Model, X: Any) -> np.ndarray:
        with using_threads(self.n_jobs):
            return model.log_probabilities(model.read(X))

    def _min_confidence(self, model: Model) -> float | None:
        """The parameter, or else the confidence that `max_error` saved."""
        check_number("min_confidence", self.min_confidence)
        if self.min_confidence is None and model.summary.guarantee:
            return model.summary.guarantee.min_confidence
        return self.min_confidence

    def _evaluator(self) -> evaluating.ModelEvaluator:
        model = self._fitted()
        return evaluating.ModelEvaluator(model, self._min_confidence(model), self._positive(model))

    def _decide(self, model: Model, probabilities: np.ndarray) -> Decisions:
        min_confidence = self._min_confidence(model)
        chosen = model.choose_classes(probabilities)
        confidence = probabilities[np.arange(len(chosen)), chosen]
        withheld = confidence < (min_confidence or 0.0)
        predictions = model.classes[chosen]
        if min_confidence is not None:
            predictions = np.where(withheld, np.array(None), predictions.astype(object))
        return Decisions(predictions, confidence, probabilities, withheld)
