"""All of `AutoClassifier` except its scikit-learn base classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from inspect import signature
from threading import Lock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from nearbayes.auto import fit as fitting
from nearbayes.auto.analysis import evaluating, explaining
from nearbayes.auto.analysis.drift import detect_drift
from nearbayes.auto.analysis.importance import feature_importances
from nearbayes.auto.analysis.reasons import find_reasons
from nearbayes.auto.analysis.similar import find_similar
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options, check_number
from nearbayes.auto.pooling.notes import guarantee_notes
from nearbayes.auto.results.decisions import Decisions
from nearbayes.auto.results.drift import Drift
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.explanation import Explanations, Overview
from nearbayes.auto.results.reasons import Reasons
from nearbayes.auto.results.similar import Similar
from nearbayes.auto.results.summary import LeftOut, Summary
from nearbayes.auto.results.update import Forgotten, Update
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.rows.reading import ignoring
from nearbayes.auto.streaming import fit as streams
from nearbayes.auto.streaming.sample import Batches, join_batches
from nearbayes.auto.summarising import NO_IDS
from nearbayes.auto.updating import forgetting, rechecking, retuning, updates
from nearbayes.auto.updating.refitting import without_classes
from nearbayes.auto.views.sources.embeddings import find_encoder
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.inputs import require_fitted
from nearbayes.runtime.forks import at_fork
from nearbayes.runtime.threads import using_threads
from nearbayes.storage.stored import Stored, require

# Threads that update one estimator take turns. A lock in the estimator could not be pickled.
_UPDATE_LOCKS: WeakKeyDictionary[Any, Lock] = WeakKeyDictionary()
at_fork(after_in_child=_UPDATE_LOCKS.clear)


class BaseAutoClassifier(Stored):
    """The command line uses this class, since importing scikit-learn takes longer than most
    commands do. It is saved as an `AutoClassifier`."""

    _tag = "auto_classifier"
    _saved = ("_model", "file_settings_")
    _model: Model
    # What `nearbayes train` remembers of its file: the group column and the reading options.
    file_settings_: dict[str, Any] = {}  # noqa: RUF012 - replaced, never changed in place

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

    def get_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(BaseAutoClassifier).parameters}

    def set_params(self, **parameters: Any) -> Self:
        self._move_encoder(parameters.get("embed"))
        vars(self).update(parameters)
        return self

    def _move_encoder(self, location: Any) -> None:
        """A new `embed` tells a fitted model where its encoder now is."""
        if (encoder := self._encoder()) and location:
            self._model = deepcopy(self._model, {id(encoder): encoder.moved_to(location)})

    def _encoder(self) -> Any:
        if not self.__sklearn_is_fitted__():
            return None
        pools = self._model.pool, *self._model.best_by_family.values()
        return find_encoder(view for pool in pools for view in pool.views)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        ids: Any = None,
    ) -> Self:
        """Tune the views, pool them and calibrate the pool.

        Parameters
        ----------
        X : rows
            A list of texts or of dicts, a pandas or Polars frame, an array or a sparse matrix.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are left out together, so that the estimate holds for new groups.
        times : str, int or array-like of shape (n_rows,), optional
            The name or position of the time column, or each row's date or number. Rows are then
            scored from earlier rows only, so that the estimate holds for the next period.
        ids : str, int or array-like of shape (n_rows,), optional
            The name or position of the id column, which is never a feature, or each row's id.
            Explanations and `similar` name rows by it, and `update` and `forget` find them by it.

        Returns
        -------
        self
            The fitted model.
        """
        options = Options.checked(self.get_params())
        vars(self).pop("file_settings_", None)
        with using_threads(self.n_jobs):
            return self._adopt(*fitting.fit(options, X, y, sample_weight, groups, times, ids))

    def fit_batches(self, read: Callable[[], Batches], *, ids: str | None = None) -> Self:
        """Train Naive Bayes in bounded memory: tune on a sample, then count the other rows.

        This needs ``model="bayes"``.

        Parameters
        ----------
        read : callable
            Returns an iterable of pairs (X, y). It is called once or twice, and must give the
            same rows each time.
        ids : str, optional
            The name of the id column, which is never a feature. The model keeps no ids.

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
            model, left_out = streams.fit_stream(ignoring(options, ids), read)
        return self._adopt(model if ids is None else fitting.with_id_column(model, ids), left_out)

    def update(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        times: Any = None,
        ids: Any = None,
        repeat: bool = False,
        picked: bool | None = None,
    ) -> Update:
        """Add rows, with their new words, values and classes, and correct earlier ones.

        A row whose id the model knows replaces the earlier one. Without ids, a row that comes
        again with another label corrects it, unless the training rows were mostly repeats.

        A model that holds its rows is tuned again on them all. A Naive Bayes model adds counts
        and keeps its settings. Either checks `max_error` again. If the rows are refused, the model
        stays as it was.

        Parameters
        ----------
        X : rows
            As in `predict`.
        y : array-like of shape (n_rows,)
            The labels.
        groups : array-like of shape (n_rows,), optional
            As in `fit`. A model that was trained with groups needs them.
        times : array-like of shape (n_rows,), optional
            The new rows' times, if those of `fit` were not a column of X.
        ids : str, int or array-like of shape (n_rows,), optional
            As in `fit`. By default, the id column of training, if X has it.
        repeat : bool, default=False
            Add the rows even if the model has seen them all. Otherwise it stays as it is.
        picked : bool, optional
            Whether the rows were picked for being hard, and so must not lower the estimate. By
            default, this is judged from how the model does on them before it sees them.

        Returns
        -------
        Update
            How many rows were added and corrected, and how many had been seen before.
        """
        batches = [(X, y, groups)]
        return self.update_batches(batches, times=times, ids=ids, repeat=repeat, picked=picked)

    def update_batches(
        self,
        batches: Iterable[Sequence[Any]],
        *,
        times: Any = None,
        ids: Any = None,
        repeat: bool = False,
        picked: bool | None = None,
    ) -> Update:
        """Add rows as `update` does. A Naive Bayes model holds only one batch at a time.

        Parameters
        ----------
        batches : iterable of (X, y) or (X, y, groups)
            The rows, their labels, and their groups if the model needs them.
        times, ids : optional
            As in `update`, for the rows of all the batches.
        repeat : bool, default=False
            As in `update`.
        picked : bool, optional
            As in `update`.

        Returns
        -------
        Update
            The totals of all the batches.
        """
        if not isinstance(picked, bool | None):
            raise InputError(f"picked is {picked!r:.60}. Give True or False, for all the rows.")
        batches = (batch for batch in batches if len(batch[1]))
        with _UPDATE_LOCKS.setdefault(self, Lock()), using_threads(self.n_jobs):
            old, left_out, notes = self._fitted(), None, []
            if isinstance(old.training, Examples):
                rows, options = join_batches(list(batches)), self._refit_options()
                model, left_out, update = retuning.retune(
                    old,
                    old.training,
                    options,
                    *rows,
                    times=times,
                    ids=ids,
                    repeat=repeat,
                    picked=picked,
                )
            else:
                notes += [NO_IDS] * (ids is not None or old.history.id_column is not None)
                if guarantee := old.summary.guarantee:
                    model, update = rechecking.add_batches(old, guarantee, batches, repeat, picked)
                else:
                    model, update = updates.add_batches(old, batches, repeat, picked)
            if model is not old:
                notes += self._replace_model(old, model, left_out)
        return replace(update, notes=update.notes + notes + guarantee_notes(model.summary))

    def forget(
        self, X: Any = None, y: Any = None, *, ids: Any = None, groups: Any = None
    ) -> Forgotten:
        """Remove rows, with every word, value and class that only they had.

        A model that holds its rows is trained again without them. A Naive Bayes model subtracts
        their counts, and so needs X. If no row is found, that is an error and nothing changes.

        Parameters
        ----------
        X : rows, optional
            The rows to forget. They are found by the id column if X has it, and otherwise by their
            values. Then every copy goes, unless the training rows were mostly repeats.
        y : array-like of shape (n_rows,), optional
            Their labels, which choose among rows that have the same values.
        ids : id or list of ids, optional
            Forget the rows that have these ids.
        groups : group or list of groups, optional
            Forget all the rows of these groups.

        Returns
        -------
        Forgotten
            How many rows were removed, and what was not found.
        """
        with _UPDATE_LOCKS.setdefault(self, Lock()), using_threads(self.n_jobs):
            old = self._fitted()
            model, left_out, result = forgetting.forget(
                old, self._refit_options(), X, y, ids, groups
            )
            notes = self._replace_model(old, model, left_out)
        return replace(result, notes=result.notes + notes + guarantee_notes(model.summary))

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

    def reasons(self, X: Any, count: int = 3) -> Reasons:
        """Find each row's strongest words and values, toward `positive` or else its prediction.

        Parameters
        ----------
        X : rows
            As in `predict`.
        count : int, default=3
            The most reasons for each row.

        Returns
        -------
        Reasons
            Arrays of columns, values and log-odds. `phrases()` writes them for people.
        """
        return self.decide_with_reasons(X, count)[1]

    def decide_with_reasons(self, X: Any, count: int = 3) -> tuple[Decisions, Reasons]:
        """Do the work of `decide` and of `reasons` in one pass.

        Parameters
        ----------
        X : rows
            As in `predict`.
        count : int, default=3
            The most reasons for each row.

        Returns
        -------
        decisions : Decisions
            As from `decide`.
        reasons : Reasons
            As from `reasons`.
        """
        model = self._fitted()
        with using_threads(self.n_jobs):
            probabilities, reasons = find_reasons(model, model.read(X), count, self.positive)
        return self._decide(model, probabilities), reasons

    def similar(self, X: Any, count: int = 5) -> Similar:
        """Find the training rows that are nearest to each row. Copies count as separate rows.

        Parameters
        ----------
        X : rows
            As in `predict`.
        count : int, default=5
            How many to find for each. A model with fewer rows gives them all.

        Returns
        -------
        Similar
            Arrays of their names, labels and distances, in the shape (n_rows, count).
        """
        model = self._fitted()
        with using_threads(self.n_jobs):
            return find_similar(model, model.read(X), count)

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

    def drift(self, X: Any) -> Drift:
        """Test whether new rows differ from the training rows. They need no labels.

        Parameters
        ----------
        X : rows
            As in `predict`.

        Returns
        -------
        Drift
            The verdict, what has changed, the unfamiliar share and the accuracy to expect.
        """
        return self.drift_batches([X])

    def drift_batches(self, batches: Iterable[Any]) -> Drift:
        """Test for drift as `drift` does, holding one batch at a time.

        Parameters
        ----------
        batches : iterable of X
            The rows.

        Returns
        -------
        Drift
            The result for all the batches together.
        """
        with using_threads(self.n_jobs):
            return detect_drift(self._fitted(), batches)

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
    def classes_(self) -> np.ndarray:
        return self._fitted().classes

    @property
    def schema_(self) -> Schema:
        return self._fitted().schema

    @property
    def summary_(self) -> Summary:
        return self._fitted().summary

    @property
    def holds_rows_(self) -> bool:
        return isinstance(self._fitted().training, Examples)

    @property
    def id_column_(self) -> str | None:
        return self._fitted().history.id_column

    @property
    def feature_importances_(self) -> np.ndarray:
        return feature_importances(self._fitted(), self.n_features_in_)

    @property
    def n_features_in_(self) -> int:
        schema = self.schema_
        count = sum(column.kind != "label" for column in schema.columns)
        return (
            schema.vectors[0].width if schema.vectors and count == 1 and not schema.named else count
        )

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not (schema := self.schema_).named:
            raise AttributeError("The training columns had no names.")
        return np.array([c.name for c in schema.columns if c.kind != "label"], object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _fitted(self) -> Model:
        require_fitted(self, "_model")
        return self._model

    def _adopt(self, model: Model, left_out: LeftOut | None = None) -> Self:
        self._model = model
        if left_out is None:
            vars(self).pop("left_out_", None)
        else:
            self.left_out_ = left_out
        return self

    def _refit_options(self) -> Options:
        # A confidence that was set after fitting may stand beside `max_error`.
        options = Options.checked(self.get_params() | {"min_confidence": None})
        if encoder := self._encoder():
            options = replace(options, embed=encoder.check().location)
        return options

    def _replace_model(self, old: Model, model: Model, left_out: LeftOut | None) -> list[str]:
        """Adopt a changed model, and clear the parameters that name a class which it has lost."""
        changes = without_classes(self.get_params(), old.classes, model.classes)
        vars(self._adopt(model, left_out)).update(changes)
        cleared = "The positive class is gone, so positive and precision no longer apply."
        return [cleared] * ("positive" in changes)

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
        return evaluating.ModelEvaluator(model, self._min_confidence(model), self.positive)

    def _decide(self, model: Model, probabilities: np.ndarray) -> Decisions:
        min_confidence = self._min_confidence(model)
        chosen = model.choose_classes(probabilities)
        confidence = probabilities[np.arange(len(chosen)), chosen]
        withheld = confidence < (min_confidence or 0.0)
        predictions = model.classes[chosen]
        if min_confidence is not None:
            predictions = np.where(withheld, np.array(None), predictions.astype(object))
        return Decisions(predictions, confidence, probabilities, withheld)

    def _loaded(self) -> None:
        require(not self.__sklearn_is_fitted__() or isinstance(self._model, Model), "the model")
        require(set(map(type, self.file_settings_.values())) <= {str, int}, "the file settings")
