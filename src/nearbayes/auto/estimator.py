"""What `AutoClassifier` and `AutoTagger` share: one estimator, with two targets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from inspect import signature
from threading import Lock
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from nearbayes.auto.analysis.drift import detect_drift
from nearbayes.auto.analysis.similar import find_similar
from nearbayes.auto.base_model import BaseModel
from nearbayes.auto.fit import Target, fit
from nearbayes.auto.incremental.arrivals import Arrivals
from nearbayes.auto.incremental.counted import refuse_change, update_counts
from nearbayes.auto.incremental.forgetting import remaining_rows
from nearbayes.auto.incremental.updating import updated_rows
from nearbayes.auto.options import Options
from nearbayes.auto.results.decisions import Decisions
from nearbayes.auto.results.drift import Drift
from nearbayes.auto.results.reasons import Reasons
from nearbayes.auto.results.similar import Similar
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.results.update import Forgotten, Update
from nearbayes.auto.rows.held import Dataset
from nearbayes.auto.rows.labels import NO_ROWS
from nearbayes.auto.streaming.parts import count_rows, join_batches
from nearbayes.auto.views.sources.embeddings import find_encoder
from nearbayes.cells.spellings import listed
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.inputs import require_fitted
from nearbayes.runtime.forks import at_fork
from nearbayes.runtime.threads import using_threads
from nearbayes.storage.stored import Stored, require

# Threads that update one estimator take turns. A lock in the estimator could not be pickled.
_UPDATE_LOCKS: WeakKeyDictionary[Any, Lock] = WeakKeyDictionary()
at_fork(after_in_child=_UPDATE_LOCKS.clear)


class AutoEstimator(Stored):
    """It does not import scikit-learn, which takes longer than most commands do."""

    _saved = ("_model", "file_settings_")
    _target: ClassVar[Target]
    _model_type: ClassVar[type[BaseModel]]

    _model: Any
    # What `nearbayes train` remembers of its file: the group column and the reading options.
    file_settings_: dict[str, Any] = {}  # noqa: RUF012 - replaced, never changed in place
    n_jobs: int | None

    def get_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        self._move_encoder(parameters.get("embed"))
        vars(self).update(parameters)
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        ids: Any = None,
        picked: Any = None,
    ) -> Self:
        """Tune the views, pool them, calibrate the pool and estimate how well it will do.

        Parameters
        ----------
        X : rows
            A list of texts or of dicts, a pandas or Polars frame, an array or a sparse matrix.
        y : array-like of shape (n_rows,)
            The labels. A tagger takes a list of tags for each row, which may be empty, or a matrix
            of 0 and 1 that is dense, sparse or a frame.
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
        picked : bool or array-like of shape (n_rows,), optional
            Which rows were chosen for being hard. They train, and the estimate rests on the others.

        Returns
        -------
        self
            The fitted model.
        """
        options = Options.checked(self.get_params())
        metadata = {"sample_weight": sample_weight, "groups": groups, "ids": ids, "picked": picked}
        with using_threads(self.n_jobs):
            data = Dataset.of(self._target.labels, X, y, times, **metadata)
            fitted = fit(self._target, options, data)
        vars(self).pop("file_settings_", None)
        return self._adopt(*fitted)

    def update(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        times: Any = None,
        ids: Any = None,
        correct: bool = False,
        repeat: bool = False,
        picked: Any = None,
    ) -> Update:
        """Add rows. A row whose id the model knows replaces the earlier one.

        A model that holds its rows becomes what `fit` gives on all of them. A Naive Bayes model
        adds counts and keeps its settings. If the rows are refused, the model stays as it was.

        Parameters
        ----------
        X : rows or None
            As in `fit`. Under a known id, a column that is absent keeps its values, and None
            changes only the labels.
        y : array-like of shape (n_rows,) or None
            As in `fit`. Under a known id, a blank label keeps the old class, and None keeps all the
            classes or tags.
        groups : array-like of shape (n_rows,), optional
            As in `fit`. A model that was trained with groups needs those of the rows that it adds.
        times : array-like of shape (n_rows,), optional
            The new rows' times, if those of `fit` were not a column of X.
        ids : str, int or array-like of shape (n_rows,), optional
            As in `fit`. By default, the id column of training, if X has it.
        correct : bool, default=False
            Give each row's label to the model's rows that have the same values. A row that matches
            none is added.
        repeat : bool, default=False
            Add the rows even if they look like rows that the model already has.
        picked : bool or array-like of shape (n_rows,), optional
            As in `fit`.

        Returns
        -------
        Update
            How many rows were added and changed, and how many had been seen before.
        """
        flags = {"correct": correct, "repeat": repeat, "picked": picked}
        return self.update_batches([(X, y, groups)], times=times, ids=ids, **flags)

    def update_batches(
        self,
        batches: Iterable[Sequence[Any]],
        *,
        times: Any = None,
        ids: Any = None,
        correct: bool = False,
        repeat: bool = False,
        picked: Any = None,
    ) -> Update:
        """Add rows as `update` does. A Naive Bayes model holds only one batch at a time.

        Parameters
        ----------
        batches : iterable of (X, y) or (X, y, groups)
            The rows, their labels, and their groups if the model needs them.
        times, ids : optional
            As in `update`, for the rows of all the batches.
        correct, repeat : bool, default=False
            As in `update`.
        picked : bool or array-like, optional
            As in `update`.

        Returns
        -------
        Update
            The totals of all the batches.
        """
        if correct and repeat:
            raise InputError(
                "Give --correct (correct=True) or --repeat (repeat=True), not both: the first "
                "changes the rows that have these values, and the second adds to them."
            )
        batches = (batch for batch in batches if _size(*batch[:2]))
        with _UPDATE_LOCKS.setdefault(self, Lock()), using_threads(self.n_jobs):
            old = self._fitted()
            if old.held is None:
                if correct:
                    raise refuse_change("correct")
                model, update = update_counts(
                    old, self._refit_options(), batches, ids, picked, repeat
                )
                if model is not old:
                    self._adopt(model)
            else:
                X, y, groups = join_batches(list(batches))
                if not (count := _size(X, y)):
                    raise InputError(NO_ROWS)
                X = Source(count, [], [].__getitem__) if X is None else X
                new = Arrivals.of(
                    old.held, old.schema, X, times, groups=groups, ids=ids, picked=picked
                )
                data, update = updated_rows(new, y, old.schema, correct=correct, repeat=repeat)
                if data is not None:
                    self._adopt(*fit(self._target, self._refit_options(), data))
            model = self._model
        notes = [note for note in model.schema.notes if note not in old.schema.notes]
        if lost := _classes_not_in(old, model):
            notes.append(
                f"{self._target.noun} that have no row left, and are gone: {listed(lost)}."
            )
        notes = [*update.notes, *notes, *self._notes_on_options(model)]
        return replace(update, new_classes=_classes_not_in(model, old), notes=notes)

    def forget(
        self, X: Any = None, y: Any = None, *, ids: Any = None, groups: Any = None
    ) -> Forgotten:
        """Remove rows. The model becomes what `fit` gives on the others.

        If no row is found, that is an error and nothing changes. A Naive Bayes model cannot forget.

        Parameters
        ----------
        X : rows, optional
            The rows to forget. They are found by the id column if X has it, and otherwise by their
            values. Then every copy goes, unless the training rows were mostly repeats.
        y : array-like of shape (n_rows,), optional
            Their labels. A row that is found by its values must then have this label too.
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
            old, options = self._fitted(), self._refit_options()
            if old.held is None:
                raise refuse_change("forget")
            data, forgotten = remaining_rows(old, old.held, X, y, ids, groups)
            try:
                model = self._adopt(*fit(self._target, options, data))._model
            except InputError as error:
                raise InputError(
                    f"Nothing was forgotten, since the other rows would make no model. {error}"
                ) from error
        notes = forgotten.notes + self._notes_on_options(model)
        return replace(forgotten, lost_classes=_classes_not_in(old, model), notes=notes)

    def reasons(self, X: Any, count: int = 3) -> Reasons:
        """Find each row's strongest words and values, for its prediction.

        A classifier's are for `positive`, if that is set. A tagger's are for the likeliest tag.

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
            probabilities, reasons = self._find_reasons(model, model.read(X), count)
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

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted().classes

    @property
    def schema_(self) -> Schema:
        return self._fitted().schema

    @property
    def holds_rows_(self) -> bool:
        return self._fitted().held is not None

    @property
    def id_column_(self) -> str | None:
        return self._fitted().training.id_column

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

    def _fitted(self) -> Any:
        require_fitted(self, "_model")
        return self._model

    def _adopt(self, model: BaseModel, left_out: LeftOut | None = None) -> Self:
        self._model = model
        if left_out is None:
            vars(self).pop("left_out_", None)
        else:
            self.left_out_ = left_out
        return self

    def _refit_options(self) -> Options:
        """A confidence that was set after fitting may stand beside `max_error`."""
        options = Options.checked(self.get_params() | {"min_confidence": None})
        encoder = self._encoder()
        embed = encoder.check().location if encoder else options.embed
        return replace(options, embed=embed, strict=False)

    def _notes_on_options(self, model: Any) -> list[str]:
        """What a change to the rows has done to what the options ask for."""
        return []

    def _move_encoder(self, location: Any) -> None:
        """A new `embed` tells a fitted model where its encoder now is."""
        if (encoder := self._encoder()) and location:
            self._model = deepcopy(self._model, {id(encoder): encoder.moved_to(location)})

    def _encoder(self) -> Any:
        return find_encoder(self._model.views) if self.__sklearn_is_fitted__() else None

    def _decide(self, model: Any, probabilities: np.ndarray) -> Decisions:
        raise NotImplementedError

    def _find_reasons(self, model: Any, batch: Batch, count: int) -> tuple[np.ndarray, Reasons]:
        raise NotImplementedError

    def _loaded(self) -> None:
        require(
            not self.__sklearn_is_fitted__() or isinstance(self._model, self._model_type),
            "the model",
        )
        require(set(map(type, self.file_settings_.values())) <= {str, int}, "the file settings")


def _size(X: Any, y: Any) -> int:
    """The number of rows in an update, which may lack its columns or its labels."""
    if y is not None:
        return count_rows(y)
    return 0 if X is None else as_source(X).rows


def _classes_not_in(model: BaseModel, other: BaseModel) -> list[Any]:
    known = set(other.classes.tolist())
    return [label for label in model.classes.tolist() if label not in known]
