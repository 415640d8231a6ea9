"""All of `AutoTagger` except its scikit-learn base class."""

from collections.abc import Iterable
from dataclasses import replace
from inspect import signature
from threading import Lock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.options import Options, check_number
from nearbayes.auto.results.explanation import Overview
from nearbayes.auto.results.update import Update
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.inputs import check_weights, require_fitted
from nearbayes.io.spelling import listed
from nearbayes.runtime.forks import at_fork
from nearbayes.runtime.threads import using_threads
from nearbayes.storage.stored import Stored, require
from nearbayes.tagging import explaining, fitting
from nearbayes.tagging.evaluator import TagEvaluator
from nearbayes.tagging.model import TagModel
from nearbayes.tagging.results import TagEvaluation, TagExplanation, TagSummary
from nearbayes.tagging.tag_sets import in_form, read_tags

# Threads that update one tagger take turns. A lock in the tagger could not be pickled.
_UPDATE_LOCKS: WeakKeyDictionary[Any, Lock] = WeakKeyDictionary()
at_fork(after_in_child=_UPDATE_LOCKS.clear)
_MANY_SEEN = 0.05  # the share of evaluated rows that were trained on, from which a note says so


class BaseAutoTagger(Stored):
    """The command line uses this class, which does not import scikit-learn. It is saved as an
    `AutoTagger`."""

    _tag = "auto_tagger"
    _saved = ("_model", "file_settings_")
    _model: TagModel
    # What `nearbayes train` remembers of its file, with the separator of the tags.
    file_settings_: dict[str, Any] = {}  # noqa: RUF012 - replaced, never changed in place
    holds_rows_ = True
    n_features_in_ = BaseAutoClassifier.n_features_in_  # these two read only the schema
    feature_names_in_ = BaseAutoClassifier.feature_names_in_

    def __init__(
        self,
        *,
        stop_words: bool | str | list[str] | None = None,
        language: str | None = None,
        kinds: dict[Any, str] | str | None = None,
        use: list[Any] | None = None,
        ignore: list[Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.stop_words, self.language = stop_words, language
        self.kinds, self.use, self.ignore, self.n_jobs = kinds, use, ignore, n_jobs

    def get_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(BaseAutoTagger).parameters}

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: None = None
    ) -> Self:
        """Learn a calibrated probability and a threshold for each tag.

        Parameters
        ----------
        X : rows
            A list of texts or of dicts, a pandas or Polars frame, an array or a sparse matrix.
        y : list of lists of tags, or indicator matrix of shape (n_rows, n_tags)
            A row may have no tag. The matrix holds 0 and 1, and is dense, sparse or a frame.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are left out together, so that the estimate holds for new groups.
        ids : None
            A tagger takes no ids, unlike `AutoClassifier`.

        Returns
        -------
        self
            The fitted tagger.
        """
        if ids is not None:
            raise InputError(
                "A tagger keeps no ids, and names its rows by number. Drop ids=, and keep the id "
                "column out of the features with ignore=."
            )
        options = self._options()
        with using_threads(self.n_jobs):
            self._model = fitting.fit(options, X, y, sample_weight, groups)
        vars(self).pop("file_settings_", None)
        return self

    def update(self, X: Any, y: Any, *, groups: Any = None, repeat: bool = False) -> Update:
        """Train again on the tagger's rows and these. New tags follow the old ones in `classes_`.

        Parameters
        ----------
        X, y : rows and their tags
            As in `fit`. An indicator matrix has the columns that it had there.
        groups : array-like of shape (n_rows,), optional
            As in `fit`. A tagger that was trained with groups needs them.
        repeat : bool, default=False
            Add the rows even if the tagger has seen them all. Otherwise it stays as it is.

        Returns
        -------
        Update
            How many rows were added and had been seen before, and the new tags.
        """
        options = self._options()
        with _UPDATE_LOCKS.setdefault(self, Lock()), using_threads(self.n_jobs):
            self._model, outcome = fitting.update(self._fitted(), options, X, y, groups, repeat)
        return outcome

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
        blocks = [sparse.csr_array((0, len(model.tags)), dtype=bool)]
        with using_threads(self.n_jobs):
            for block in model.probabilities(model.read(X)):
                blocks.append(sparse.csr_array(block >= model.thresholds))
        return in_form(sparse.vstack(blocks, format="csr"), model.tags, model.form)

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
            return np.vstack([np.zeros((0, len(model.tags))), *model.probabilities(model.read(X))])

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
    def classes_(self) -> np.ndarray:
        return self._fitted().tags

    @property
    def thresholds_(self) -> np.ndarray:
        return self._fitted().thresholds

    @property
    def schema_(self) -> Schema:
        return self._fitted().schema

    @property
    def summary_(self) -> TagSummary:
        return self._fitted().summary

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _fitted(self) -> TagModel:
        require_fitted(self, "_model")
        return self._model

    def _decide(self, X: Any) -> tuple[list[list[Any]], np.ndarray, np.ndarray]:
        """Each row's tags, the confidence of its least sure decision, and its probabilities."""
        probabilities = self.predict_proba(X)
        chosen = probabilities >= self.thresholds_
        confidence = np.where(chosen, probabilities, 1 - probabilities).min(axis=1)
        return [self.classes_[row].tolist() for row in chosen], confidence, probabilities

    def _options(self) -> Options:
        parameters = self.get_params()
        check_number("n_jobs", parameters.pop("n_jobs"))
        return Options(**parameters)

    def _evaluate(self, batches: Iterable[tuple[Any, Any, Any]]) -> TagEvaluation:
        model, seen = self._fitted(), 0
        evaluator, found = TagEvaluator(model.thresholds, model.base_rates), model.tag_sets
        for X, y, sample_weight in batches:
            found, start = read_tags(y, replace(found, form=model.form)), 0
            fitting.check_count(batch := model.read(X), found)
            weights = check_weights(sample_weight, len(batch))
            seen += model.count_seen(batch, found)
            with using_threads(self.n_jobs):
                for block in model.probabilities(batch):
                    rows, start = slice(start, start + len(block)), start + len(block)
                    evaluator.add(
                        found.matrix[rows], block, None if weights is None else weights[rows]
                    )
        evaluation, notes = evaluator.evaluation(found.tags), []
        if unknown := list(map(str, found.tags[len(model.tags) :])):
            notes.append(f"Tags that the model does not know count as missed: {listed(unknown)}.")
        if seen > _MANY_SEEN * evaluation.rows and not model.expects_repeats:
            notes.append(f"The model was trained on {seen:,} of these rows, so it scores too well.")
        return replace(evaluation, notes=notes)

    def _loaded(self) -> None:
        require(not self.__sklearn_is_fitted__() or isinstance(self._model, TagModel), "the model")
        require(set(map(type, self.file_settings_.values())) <= {str, int}, "the file settings")
