"""All of `AutoClassifier` but its place among scikit-learn's estimators."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from inspect import signature
from typing import Any, Self

import numpy as np

from nearbayes.auto import explaining, fitting, updating
from nearbayes.auto.decisions import Decisions
from nearbayes.auto.model import Model
from nearbayes.auto.options import check_number, checked_options
from nearbayes.auto.results.evaluation import Evaluation, Tally
from nearbayes.auto.results.explanation import Explanations, Overview
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.streams import counting
from nearbayes.auto.streams.sample import Batches, join_rows
from nearbayes.auto.task import Examples
from nearbayes.auto.view import Reading
from nearbayes.errors import InputError
from nearbayes.features.inputs import require_fitted
from nearbayes.files.stored import Stored, require
from nearbayes.simd.threads import using_threads


class Learner(Stored):
    """Importing scikit-learn takes longer than most commands do, so they use this class."""

    _saved = ("_model",)
    _stored_as = "AutoClassifier", "nearbayes.auto.classifier"
    _model: Model

    def __init__(
        self,
        model: str = "auto",
        *,
        calibration: str = "auto",
        balanced: bool = False,
        min_confidence: float | None = None,
        positive: Any = None,
        precision: float | None = None,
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
        self.k, self.votes, self.metric, self.scale = k, votes, metric, scale
        self.variant, self.alpha = variant, alpha
        self.term_weights, self.stop_words, self.language = term_weights, stop_words, language
        self.kinds, self.use, self.ignore = kinds, use, ignore
        self.recall, self.embed, self.n_jobs = recall, embed, n_jobs

    def get_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(Learner).parameters}

    def set_params(self, **parameters: Any) -> Self:
        vars(self).update(parameters)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Rows of one group are left out together, so that the estimate holds for new groups."""
        options = checked_options(self.get_params())
        with using_threads(self.n_jobs):
            return self._adopt(*fitting.fit(options, X, y, sample_weight, groups))

    def fit_batches(self, read: Callable[[], Batches]) -> Self:
        """Train Naive Bayes in bounded memory: tune on a sample, then count the other rows.

        `read()` gives the same pairs (X, y) each time; it is called once or twice.
        """
        options = checked_options(self.get_params())
        if self.model != "bayes":
            raise InputError('Only model="bayes" can stream: KNN holds its rows. Use fit instead.')
        with using_threads(self.n_jobs):
            return self._adopt(*counting.fit_stream(options, read))

    def update(self, X: Any, y: Any, *, groups: Any = None) -> updating.Update:
        """Add rows, words and classes. A model that holds its rows is tuned again on them all."""
        model = self._fitted()
        if not isinstance(model.memory, Examples):
            return self.update_batches([(X, y)])
        options = checked_options(self.get_params())
        with using_threads(self.n_jobs):
            model, left_out, update = updating.retune(model, model.memory, options, X, y, groups)
        self._adopt(model, left_out)
        return update

    def update_batches(self, batches: Batches) -> updating.Update:
        """As `update`. A Naive Bayes model holds only one batch at a time."""
        batches = ((X, y) for X, y in batches if len(y))
        if isinstance(self._fitted().memory, Examples) and (pairs := list(batches)):
            tables, labels = zip(*pairs, strict=True)
            return self.update(join_rows(tables), np.concatenate(labels))
        with using_threads(self.n_jobs):
            # Views count in place, and a bad batch must not leave this model half updated.
            model, update = updating.count_batches(deepcopy(self._model), batches)
        self._adopt(model)
        return update

    def predict_log_proba(self, X: Any) -> np.ndarray:
        model = self._fitted()
        with using_threads(self.n_jobs):
            return model.log_probabilities(model.schema.read(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self.predict_log_proba(X)
        return np.exp(scores, out=scores)

    def decide(self, X: Any) -> Decisions:
        """Predictions, their confidence and all the probabilities, from one pass."""
        return self._decide(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """With `min_confidence`, an array of objects that has None where the model is unsure."""
        blocks = [self._fitted().classes[:0]]
        with using_threads(self.n_jobs):
            for scores in self._model.blocks(self.schema_.read(X)):
                made = self._decide(np.exp(scores))
                blocks.append(made.predictions)
                if self.min_confidence is not None:
                    blocks[-1] = made.predictions.astype(object)
                    blocks[-1][made.withheld] = None
        return np.concatenate(blocks)

    def evaluate(self, X: Any, y: Any) -> Evaluation:
        return self.evaluate_batches([(X, y)])

    def evaluate_batches(self, batches: Batches) -> Evaluation:
        """Every row is scored, whatever `min_confidence` is; `coverage` shows its effect."""
        model = self._fitted()
        tally = Tally(model.classes)
        for X, y in batches:
            batch = model.schema.read(X)
            labels = tally.places(y, len(batch))
            tally.trained_on += model.seen(batch, labels)
            with using_threads(self.n_jobs):
                for block in map(np.exp, model.blocks(batch)):
                    tally.add(labels[: len(block)], block, model.choose(block))
                    labels = labels[len(block) :]
        return tally.evaluation()

    def explain(self, X: Any, neighbours: int = 5) -> Explanations:
        """For each row, the parts of its log-odds and its nearest training rows."""
        model = self._fitted()
        batch = model.schema.read(X)
        rows = (Reading(batch.take(slice(row, row + 1))) for row in range(len(batch)))
        return Explanations(explaining.explain_row(model, row, neighbours) for row in rows)

    def overview(self, count: int = 10) -> Overview:
        """Each class's most telling words or values. A model of KNN alone has none."""
        return explaining.overview(self._fitted(), count)

    def alone(self, family: str) -> Self:
        """The best "knn" or "bayes" view as a model of its own, to compare with the pool."""
        model = self._fitted().alone(family)
        return copy(self).set_params(model=family)._adopt(model)

    def uncalibrated_proba(self, X: Any) -> dict[str, np.ndarray]:
        """By family, the probabilities of its best view as they come."""
        model = self._fitted()
        batch = model.schema.read(X)
        with using_threads(self.n_jobs):
            return {
                family: np.exp(replace(model, pool=pool.uncalibrated()).log_probabilities(batch))
                for family, pool in model.leaders.items()
            }

    def _fitted(self) -> Model:
        require_fitted(self)
        return self._model

    def _adopt(self, model: Model, left_out: LeftOut | None = None) -> Self:
        schema = model.schema
        self._model, self.holds_rows_ = model, isinstance(model.memory, Examples)
        self.classes_, self.schema_, self.summary_ = model.classes, schema, model.summary
        names = [column.name for column in schema.columns if column.kind != "label"]
        one_matrix = schema.vectors and len(names) == 1 and not schema.named
        self.n_features_in_ = schema.vectors[0].width if one_matrix else len(names)
        for stale in "feature_names_in_", "left_out_":
            self.__dict__.pop(stale, None)
        if schema.named:
            self.feature_names_in_ = np.array(names, object)
        if left_out is not None:
            self.left_out_ = left_out
        return self

    def _decide(self, probabilities: np.ndarray) -> Decisions:
        check_number("min_confidence", self.min_confidence)
        places = self._model.choose(probabilities)
        confidence = probabilities[np.arange(len(places)), places]
        withheld = confidence < (self.min_confidence or 0.0)
        return Decisions(self.classes_[places], confidence, probabilities, withheld)

    def _loaded(self) -> None:
        if "_model" in vars(self):
            require(isinstance(self._model, Model), "the model")
            self._adopt(self._model)
