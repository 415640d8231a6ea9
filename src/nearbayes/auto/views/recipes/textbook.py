"""The textbook formulas: single words or plain columns, and no learned weights.

This is the recipe of one family without calibration. It also gives the baselines that the
head-to-head table shows beside the tuned views.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearbayes.auto.metrics.evaluator import MIN_PROBABILITY
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.estimates import as_line
from nearbayes.auto.results.summary import ModelScore
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.sampling import MANY_CLASSES
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.likelihood.tuning import (
    LikelihoodSearch,
    column_candidates,
    term_candidate,
    term_search,
    vector_candidates,
)
from nearbayes.auto.views.neighbours.tables import fixed_metric_neighbours
from nearbayes.auto.views.neighbours.texts import embedding_neighbours, term_neighbours
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag, count_words
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.table_space import TableSpace
from nearbayes.auto.views.sources.vectors import VectorColumn
from nearbayes.bayes import TERM_VARIANTS
from nearbayes.calibration.scores import log_softmax

_MAJORITY_VOTE = VoteSearch(default_votes="uniform", smooths=False)
_MAX_TERMS = 2_000_000
_BASELINE_ROWS, _BASELINE_K = 1000, 5
_MIN_ROWS, _MAX_VALUES = 200, 2_000_000  # the latter are rows x columns, or rows x classes
_MAX_STATISTICS = 1 << 22  # classes x (numbers + levels) of the Naive Bayes baseline


def for_texts(task: Task) -> Iterator[Candidate]:
    options, names = task.options, sorted(column.name for column in task.schema.texts)
    if options.embed:
        yield from embedding_neighbours(task, names, _MAJORITY_VOTE)
        return
    variant = options.variant if options.variant in TERM_VARIANTS else "multinomial"
    for name in names:
        column, _, counts = count_words(task, name, punctuation=False)
        if counts.matrix.nnz and options.wants("bayes"):
            scheme, copied = (
                options.term_weights or "counts",
                replace(counts, matrix=counts.matrix.copy()),
            )
            bag = TrainingBag.fit(task, column, "word", copied, scheme, _MAX_TERMS)
            search = term_search(bag, str(variant))
            search = replace(search, default_scale=None, cancels_prior=variant == "complement")
            yield term_candidate(task, bag, bag.name, search)
        if counts.matrix.nnz and options.wants("knn"):
            scheme = options.term_weights or "tfidf"
            bag = TrainingBag.fit(task, column, "word", counts, scheme, _MAX_TERMS)
            yield term_neighbours(task, bag, _MAJORITY_VOTE, learns_gains=False)


def for_tables(task: Task) -> Iterator[Candidate]:
    options, cache = task.options, FeatureCache(task.batch)
    if task.schema.numbers or task.schema.categories:
        # Only the categorical variant reads a number's bins.
        levels = Levels.fit(task) if options.variant == "categorical" else Levels.fit(task, 1, 1)
        if options.wants("bayes"):
            yield from column_candidates(task, levels, cache)
        if options.wants("knn"):
            scale, distance = options.scale or "standard", options.metric or "euclidean"
            space = TableSpace.fit(task, levels, cache.get(levels.transform), scale)
            rows = space.transform(cache)
            yield fixed_metric_neighbours(task, space, rows, distance, "columns", _MAJORITY_VOTE)
    for name, vectors in task.batch.vectors.items():
        source = VectorColumn.fit(name, vectors, options.term_weights)
        rows, distance = source.transform(cache), options.metric or "cosine"
        if options.wants("bayes"):
            yield from vector_candidates(task, source, rows, [LikelihoodSearch("multinomial")])
        if options.wants("knn"):
            yield fixed_metric_neighbours(task, source, rows, distance, name, _MAJORITY_VOTE)


def baselines(task: Task, classes: np.ndarray) -> list[ModelScore]:
    """Left-out scores of textbook KNN and Naive Bayes, on up to 1,000 of the validation rows."""
    width = len(task.schema.used) + sum(c.width for c in task.schema.vectors if not c.sparse)
    count = int(np.clip(_MAX_VALUES // max(width, task.n_classes), _MIN_ROWS, _BASELINE_ROWS))
    rows, given = task.validation_rows[np.sort(task.random_positions(count))], task.options
    if not len(rows):
        return []
    if not (affordable := _bayes_is_affordable(task)) and not given.wants("knn"):
        return []
    options = Options(
        given.model if affordable else "knn", k=_BASELINE_K, alpha=1.0, language=given.language
    )
    task, scores = replace(task, options=options, validation_rows=rows), []
    candidates, targets = [*for_texts(task), *for_tables(task)], task.targets(rows)
    for family, name, settings in ("knn", "KNN", {"k": _BASELINE_K}), ("bayes", "Naive Bayes", {}):
        if parts := [one.evidence for one in candidates if one.family == family]:
            logs = log_softmax(sum(parts) + targets.log_prior)
            evidence = np.maximum(logs, np.log(MIN_PROBABILITY)) - targets.log_prior
            figures = *targets.accuracy_and_loss(evidence), settings | {"scored_rows": len(rows)}
            score = ModelScore(f"textbook {family}", f"textbook {name}", *figures)
            scores.append(as_line(score, evidence, given, classes, targets))
    return scores


def _bayes_is_affordable(task: Task) -> bool:
    """Its statistics of a table are dense, so very many classes would fill the memory."""
    schema = task.schema
    cells = len(schema.numbers) + sum(len(column.values) for column in schema.categories)
    cells += sum(column.width for column in schema.vectors if not column.sparse)
    return task.n_classes <= MANY_CLASSES or cells * task.n_classes <= _MAX_STATISTICS
