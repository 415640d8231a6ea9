"""The textbook formulas: single words or plain columns, and no learned weights.

This is the recipe of one family without calibration.
"""

from collections.abc import Iterator
from dataclasses import replace

from nearbayes.auto.rows.cache import FeatureCache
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

_MAJORITY_VOTE = VoteSearch(default_votes="uniform", smooths=False)
_MAX_TERMS = 2_000_000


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
