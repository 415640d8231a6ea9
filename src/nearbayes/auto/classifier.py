"""AutoClassifier: the public face of the default model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from nearbayes.auto import estimates, explaining, streaming, updating
from nearbayes.auto.decisions import Decisions, choose, class_place, pick_threshold
from nearbayes.auto.evaluation import Evaluation, Tally
from nearbayes.auto.explanation import Explanations, Overview
from nearbayes.auto.fingerprints import hash_names, row_hashes, row_size
from nearbayes.auto.options import check_number, checked_settings
from nearbayes.auto.pooled import Pool
from nearbayes.auto.summary import Summary
from nearbayes.auto.task import Examples, make_task
from nearbayes.auto.training import train
from nearbayes.auto.view import Lesson, Reading
from nearbayes.errors import InputError
from nearbayes.features import inputs
from nearbayes.features.columns import Batch, Schema
from nearbayes.files.stored import Stored, require
from nearbayes.progress import announce
from nearbayes.simd.threads import using_threads

Batches = Iterable[tuple[Any, Any]]
_VALUES_AT_ONCE = 4_000_000  # letters, numbers and class scores in one block of predictions


class AutoClassifier(Stored, ClassifierMixin, BaseEstimator):
    """A tuned and calibrated pool of KNN and Naive Bayes, for texts, tables and embeddings.

    Every parameter left at None is chosen by left-out log loss. docs/python.md describes them.

    >>> texts = ["I love this movie.", "I hate this phone."]
    >>> model = AutoClassifier().fit(texts, ["Positive", "Negative"])
    >>> model.predict(["I loved this game."]).tolist()
    ['Positive']
    """

    _saved = (
        "classes_",
        "schema_",
        "summary_",
        "_pool",
        "_alone",
        "_held",
        "_sketch",
        "_row_weight",
    )
    classes_: np.ndarray
    schema_: Schema
    summary_: Summary
    _pool: Pool
    _alone: dict[str, Pool]  # the best view of each family
    _held: Examples | None  # the training rows, if a KNN view votes with them
    _sketch: updating.Sketch | None  # in their place, enough to recognise them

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Rows of one group are left out together, so that the estimate holds for new groups."""
        checked_settings(self.get_params())
        announce("Reading the columns")
        schema = Schema.infer(X, self.kinds, self.use, self.ignore)
        batch = schema.read(X)
        classes, labels = inputs.encode_labels(y, len(batch))
        weights = inputs.check_weights(sample_weight, len(batch))
        groups, rows = _group_hashes(groups, len(batch)), np.arange(len(batch))
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            present, labels = np.unique(labels[rows], return_inverse=True)
            batch, classes, weights = batch.take(rows), classes[present], weights[rows]
            groups = None if groups is None else groups[rows]
        self._learn(schema, classes, Examples.of(batch, labels, weights, groups), rows)
        names = [column.name for column in schema.columns if column.kind != "label"]
        whole = schema.vectors and len(names) == 1 and not schema.named
        self.n_features_in_ = schema.vectors[0].width if whole else len(names)
        vars(self).pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _learn(self, schema: Schema, classes: np.ndarray, given: Examples, rows: Any) -> None:
        if len(classes) < 2:
            raise InputError(
                f"There is only one class, {classes.tolist()[0]!r}. Give rows of at least two."
            )
        settings = checked_settings(self.get_params())
        positive = None if self.positive is None else class_place(classes, self.positive)
        with using_threads(self.n_jobs):
            data = given.batch, given.labels, len(classes), given.weights, given.groups
            setup = make_task(schema, *data, settings)
            outcome = train(setup, self.calibration, bool(self.balanced))
        left_out, threshold = estimates.left_out(setup, outcome, rows), None
        if positive is not None and self.precision is not None:
            scored = left_out.probabilities[:, positive], left_out.labels == positive
            label = classes.tolist()[positive]
            threshold = pick_threshold(label, self.precision, *scored, left_out.weights)
        self.summary_ = estimates.summarise(setup, outcome, classes, threshold)
        self.classes_, self.schema_, self.left_out_ = classes, schema, left_out
        self._pool, self._alone, self._row_weight = outcome.pool, outcome.alone, setup.row_weight
        self._held, self._sketch = setup.examples, None
        if outcome.pool.first("knn") is None:
            hashes = updating.labelled_hashes(setup.hashes, classes, setup.task.labels)
            self._held, self._sketch = None, updating.sketch_of(hashes)

    def fit_batches(self, read: Callable[[], Batches]) -> Self:
        """Train Naive Bayes in bounded memory: tune on a sample, then count the other rows.

        `read()` gives the same pairs (X, y) each time; it is called once or twice.
        """
        if self.model != "bayes":
            raise InputError('Only model="bayes" can stream: KNN holds its rows. Use fit instead.')
        announce("Drawing a sample to tune on")
        sample = streaming.draw_sample(read())
        self.fit(sample.X, sample.y)
        self.left_out_ = replace(self.left_out_, rows=sample.places[self.left_out_.rows])
        if len(sample.y) < sample.stream_rows:
            note = f"Settings and estimates come from a sample of {len(sample.y):,} rows."
            sample = replace(sample, X=None)
            for X, y in sample.rest(read()):
                announce(f"Counting: {self.summary_.rows:,} of {sample.stream_rows:,} rows")
                self._count(*self._lesson(X, y))
            self.summary_.notes.append(note)
        return self

    def update(self, X: Any, y: Any, *, groups: Any = None) -> updating.Update:
        """Add rows, words and classes. A model that holds its rows is tuned again on them all."""
        inputs.require_fitted(self)
        if self._held is None:
            return self.update_batches([(X, y)])
        held = self._held
        known = updating.sketch_of(self._held_hashes(held), size=len(held.labels))
        schema, classes, lesson, hashes = self._lesson(X, y)
        examples = updating.joined(held, lesson, _group_hashes(groups, len(hashes)))
        self._learn(schema, classes, examples, np.arange(len(examples.labels)))
        new = np.delete(classes, lesson.class_places).tolist()
        return updating.report(len(hashes), known.seen(hashes), True, new, retuned=True)

    def update_batches(self, batches: Batches) -> updating.Update:
        """As `update`. A Naive Bayes model holds only one batch at a time."""
        inputs.require_fitted(self)
        known, old, rows, seen = self._sketch, self.classes_, 0, 0.0
        batches = ((X, y) for X, y in batches if len(y))
        if known is None and (pairs := list(batches)):
            tables, labels = zip(*pairs, strict=True)
            return self.update(streaming.join_rows(tables), np.concatenate(labels))
        for X, y in batches:
            schema, classes, lesson, hashes = self._lesson(X, y)
            self._count(schema, classes, lesson, hashes)
            rows, seen = rows + len(hashes), seen + (known.seen(hashes) if known else 0)
        if known is None or not rows:
            raise InputError("There are no labelled rows to add. Give at least one.")
        if updating.STALE not in self.summary_.notes:
            self.summary_.notes.append(updating.STALE)
        new = np.setdiff1d(self.classes_, old).tolist()
        return updating.report(rows, seen, known.share == 1, new, retuned=False)

    def _held_hashes(self, held: Examples) -> np.ndarray:
        hashes = row_hashes(self.schema_, held.batch)[held.places]
        return updating.labelled_hashes(hashes, self.classes_, held.labels)

    def _lesson(self, X: Any, y: Any) -> tuple[Schema, np.ndarray, Lesson, np.ndarray]:
        """The grown schema and classes, the rows under them, and the rows' hashes."""
        schema, category_places = self.schema_.extended(X)
        batch = schema.read(X)
        found, labels = inputs.encode_labels(y, len(batch))
        classes, class_places, places = inputs.grow_classes(self.classes_, found)
        weights = np.full(len(batch), 1.0 if self._held else 1 / self._row_weight)
        lesson = Lesson(
            batch, places[labels], weights, len(classes), class_places, category_places, schema
        )
        hashes = updating.labelled_hashes(row_hashes(schema, batch), found, labels)
        return schema, classes, lesson, hashes

    def _count(self, schema: Schema, classes: np.ndarray, lesson: Lesson, hashes: Any) -> None:
        with using_threads(self.n_jobs):
            self._pool, self.summary_ = updating.counted(self._pool, self.summary_, lesson, classes)
        self.schema_, self._sketch = schema, self._sketch and self._sketch.plus(hashes)
        if len(classes) > len(self.classes_):
            vars(self).pop("left_out_", None)
        self.classes_, self._alone = classes, {"bayes": self._pool}

    def _blocks(self, X: Any) -> Iterator[np.ndarray]:
        """Log-probabilities, a block of rows at a time."""
        inputs.require_fitted(self)
        batch = self.schema_.read(X)
        if not len(batch):
            yield np.empty((0, len(self.classes_)))
        size = (
            1
            if len(batch) < 2
            else int(_VALUES_AT_ONCE / (row_size(batch) + 4 * len(self.classes_))) + 1
        )
        for start in range(0, len(batch), size):
            block = batch if len(batch) <= size else batch.take(slice(start, start + size))
            with using_threads(self.n_jobs):
                scores = self._pool.log_probabilities(Reading(block))
            yield scores

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.concatenate(list(self._blocks(X)))

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self.predict_log_proba(X)
        return np.exp(scores, out=scores)

    def decide(self, X: Any) -> Decisions:
        """Predictions, their confidence and all the probabilities, from one pass."""
        return self._decide(self.predict_proba(X))

    def _decide(self, probabilities: np.ndarray) -> Decisions:
        check_number("min_confidence", self.min_confidence)
        places = choose(probabilities, self.classes_, self.summary_.threshold)
        confidence = probabilities[np.arange(len(places)), places]
        withheld = confidence < (self.min_confidence or 0.0)
        return Decisions(self.classes_[places], confidence, probabilities, withheld)

    def predict(self, X: Any) -> np.ndarray:
        """With `min_confidence`, an array of objects that has None where the model is unsure."""
        blocks: list[Any] = []
        for scores in self._blocks(X):
            made: Any = self._decide(np.exp(scores))
            unsure = self.min_confidence is not None
            blocks.append(
                np.where(made.withheld, None, made.predictions) if unsure else made.predictions
            )
        return np.concatenate(blocks)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. A withheld prediction counts as wrong."""
        predictions = self.predict(X)
        found, labels = inputs.encode_labels(y, len(predictions))
        weights = inputs.check_weights(sample_weight, len(labels))
        return float(np.average(predictions == found[labels], weights=weights))

    def evaluate(self, X: Any, y: Any) -> Evaluation:
        return self.evaluate_batches([(X, y)])

    def evaluate_batches(self, batches: Batches) -> Evaluation:
        """Every row is scored, whatever `min_confidence` is; `coverage` shows its effect."""
        inputs.require_fitted(self)
        tally = Tally(self.classes_)
        for X, y in batches:
            batch: Batch = self.schema_.read(X)
            labels, start = tally.places(y, len(batch)), 0
            for scores in self._blocks(batch):
                probabilities = np.exp(scores)
                predictions = choose(probabilities, self.classes_, self.summary_.threshold)
                tally.add(labels[start : start + len(scores)], probabilities, predictions)
                start += len(scores)
        return tally.evaluation()

    def explain(self, X: Any, neighbours: int = 5) -> Explanations:
        """For each row, the parts of its log-odds and its nearest training rows."""
        inputs.require_fitted(self)
        batch, model = self.schema_.read(X), (self._pool, self.schema_, self.classes_)
        explanations = Explanations()
        for row in range(len(batch)):
            reading, held = Reading(batch.take(slice(row, row + 1))), self._held
            near = explaining.nearest_rows(*model, held, reading, neighbours) if held else []
            threshold = self.summary_.threshold
            explanations.append(explaining.explain_row(*model, threshold, reading, near))
        return explanations

    def overview(self, count: int = 10) -> Overview:
        """Each class's most telling words or values. A model of KNN alone has none."""
        inputs.require_fitted(self)
        return explaining.overview(self._pool, self.schema_, self.classes_, count)

    def alone(self, family: str) -> AutoClassifier:
        """The best "knn" or "bayes" view as a model of its own, to compare with the pool.

        It shares this model's parts, so do not update either while the other is in use.
        """
        inputs.require_fitted(self)
        if family not in self._alone:
            raise InputError(
                f"This model has no {family!r} view, only {' and '.join(self._alone)}."
            )
        single = copy(self)
        single.model, single._pool = family, self._alone[family]
        single._alone = {family: single._pool}
        single.summary_ = replace(self.summary_, threshold=None)
        if family == "bayes" and self._held is not None:
            single._held, single._sketch = None, updating.sketch_of(self._held_hashes(self._held))
        return single

    def uncalibrated_proba(self, X: Any) -> dict[str, np.ndarray]:
        """By family, the probabilities of its best view as they come."""
        inputs.require_fitted(self)
        singles = {family: copy(self) for family in self._alone}
        for family, single in singles.items():
            single._pool = self._alone[family].uncalibrated()
        batch = self.schema_.read(X)
        return {family: single.predict_proba(batch) for family, single in singles.items()}

    @property
    def holds_rows_(self) -> bool:
        """Whether the model, and so its file, contains the training rows."""
        return self._held is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.sparse = accepted.string = accepted.dict = True
        return tags

    def _loaded(self) -> None:
        if "classes_" not in vars(self):
            return
        require(isinstance(self._pool, Pool) and isinstance(self.summary_, Summary), "the model")
        pools = [self._pool, *self._alone.values()]
        require(all(pool.bias.shape == self.classes_.shape for pool in pools), "the classes")
        require((self._held is None) != (self._sketch is None), "the training rows")
        require(self._row_weight > 0, "the weight of a row")
        if self._held is not None:
            self.schema_.check(self._held.batch)
            require(self._held.labels.max() < len(self.classes_), "the stored rows' labels")
        rows = len(self._held.batch) if self._held else 0
        for view in {id(view): view for pool in pools for view in pool.views}.values():
            view.check(self.schema_, len(self.classes_), rows)


def _group_hashes(groups: Any, count: int) -> np.ndarray | None:
    codes = inputs.group_codes(groups, count)
    if codes is None:
        return None
    first = np.unique(codes, return_index=True)[1]
    if len(first) < 2 <= count:
        raise InputError("All rows are in one group, so none can be left out. Drop the groups.")
    return hash_names(np.asarray(groups)[first].tolist())[codes]
