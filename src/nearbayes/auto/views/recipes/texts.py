"""The tuned views of text columns. docs/text-views.md describes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain

import numpy as np

from nearbayes.auto.rows.sampling import MANY_CLASSES
from nearbayes.auto.validation.many_classes import map_by_classes
from nearbayes.auto.validation.task import Task
from nearbayes.auto.validation.weights import effective_counts
from nearbayes.auto.views.gaussian.tuning import gaussian_candidates
from nearbayes.auto.views.likelihood.tuning import LikelihoodSearch, term_candidate, term_search
from nearbayes.auto.views.margin.tuning import MAX_CLASSES, margin_candidate, supervised
from nearbayes.auto.views.neighbours.texts import embedding_neighbours, term_neighbours
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag, count_terms, count_words
from nearbayes.auto.views.sources.embeddings import embeddings_of
from nearbayes.auto.views.sources.text_column import JoinedColumn, TextColumn, Tokenised
from nearbayes.bayes import TERM_VARIANTS
from nearbayes.features.text import TermMatrix
from nearbayes.progress import announce

# Letter groups are ten times as many as words. They make up for a lack of words, so many long
# texts, or very many short ones, do about as well without them.
_SHORT_TEXT, _FEW_LETTERS, _MAX_LETTERS = 400, 1_000_000, 10_000_000
_MAX_STREAMED_LETTERS = 2_000_000  # more may be the sample of a far longer stream
_MAX_LETTERS_BY_CLASSES = 40_000_000_000  # the scores of very many classes need the memory
_MAX_COMPLEMENT_CLASSES = 32  # with more, every class's complement is much the same
_MAX_FULL_COLUMNS = 8  # among more, only so many get all their bags and views
_MIN_GAIN = 6.0  # total log loss that a column must save, plus the log of the columns' number
_MIN_COVERAGE = 0.5  # a column whose words are rarer than this may speak through its letters


@dataclass(frozen=True)
class _TextBags:
    separate: list[TrainingBag]
    joined: list[TrainingBag] = field(default_factory=list)
    # Where the columns are many: those that have only a bag of words, and those of them whose
    # words do not clearly go with the label.
    brief: set[TextColumn] = field(default_factory=set)
    unclear: set[TextColumn] = field(default_factory=set)


def candidates(task: Task) -> Iterator[Candidate]:
    options, names = task.options, sorted(column.name for column in task.schema.texts)
    if options.embed:
        yield from embedding_neighbours(task, names, VoteSearch())
        yield from _embedding_gaussians(task)
    announce("Counting words")
    found = _text_bags(task)
    separate, joined, brief = found.separate, found.joined, found.brief
    has_margin_view = bool(separate) and _wants_margin_view(task)
    # The best of many views of noise would look useful, and the views of all the texts read them.
    unclear = [one for one in separate if one.bag.column in found.unclear]
    if has_margin_view or (unclear and joined and _gain(task, *unclear) <= _MIN_GAIN):
        bags = [one for one in separate + joined if one.bag.column not in found.unclear]
    else:
        bags = separate + joined

    def margin() -> Iterator[Candidate]:
        if has_margin_view:
            announce("Training the linear classifier")
            train = supervised(task, learns_gains=_has_long_texts(task))
            yield margin_candidate(task, separate, "margin-trained on all terms", train)
            if joined:
                yield margin_candidate(task, joined, "margin-trained on joined texts", train)
            if brief and (chosen := [one for one in separate if one.bag.column not in brief]):
                yield margin_candidate(task, chosen, "margin-trained on the best texts", train)

    def bayes() -> Iterator[Candidate]:
        if options.wants("bayes"):
            announce("Tuning Naive Bayes on words")
            pairs = [
                (bag, variant)
                for bag in bags
                for variant in _variants(task, bag, has_margin_view, bag.bag.column in brief)
            ]
            slowest_first = map_by_classes(task, lambda p: _bayes_candidate(task, *p), pairs[::-1])
            yield from reversed(slowest_first)

    def knn() -> Iterator[Candidate]:
        learns = options.metric in (None, "cosine") and not options.term_weights
        for bag in bags if options.wants("knn") else ():
            if (bag.bag.kind == "word" and bag.bag.column not in brief) or options.model == "knn":
                announce("Finding the nearest texts")
                yield term_neighbours(task, bag, VoteSearch(), learns_gains=learns)

    yield from chain(*task.map(list, [margin(), bayes(), knn()]))


def text_bags(task: Task) -> tuple[list[TrainingBag], list[TrainingBag]]:
    """The bags of each text column and, if several have words, those of the columns joined.

    Whether a word means the same in every column is left to the pool.
    """
    found = _text_bags(task)
    return found.separate, found.joined


def _text_bags(task: Task) -> _TextBags:
    names = sorted(column.name for column in task.schema.texts)
    counted = (count_words(task, name, punctuation=True) for name in names)
    if len(names) <= _MAX_FULL_COLUMNS:
        found = _TextBags([bag for one in counted for bag in _bags(task, *one)])
    else:
        found = _bags_of_many(task, list(counted))
    members = list(dict.fromkeys(one.bag.column for one in found.separate))
    if len(members) > 1:
        column, texts = JoinedColumn.of(members, task.batch)
        found.joined.extend(_bags(task, column, texts, count_terms("word", texts)))
    return found


def _bags_of_many(task: Task, counted: list[tuple[TextColumn, Tokenised, TermMatrix]]) -> _TextBags:
    """The words of every column, and the other bags of those that clearly say most of the label.

    The bar is one that chance does not reach, so the choice cannot flatter the estimate.
    """

    def first_bags(column: TextColumn, texts: Tokenised, counts: TermMatrix) -> list[TrainingBag]:
        words = _bag(task, column, "word", counts)
        filled = np.diff(words.matrix.indptr)[task.validation_rows] > 0
        are_rare = words.coverage.sum() < _MIN_COVERAGE * filled.sum()
        return [words] * bool(words.matrix.nnz) + (_bags(task, column, texts) if are_rare else [])

    def judged(one: tuple[TextColumn, Tokenised, TermMatrix]) -> tuple[float, list[TrainingBag]]:
        bags = first_bags(*one)
        return max((_gain(task, b) for b in bags if b.bag.kind != "bigram"), default=0.0), bags[:1]

    gains, words = zip(*map_by_classes(task, judged, counted), strict=True)
    best = np.argsort(np.negative(gains), kind="stable")[:_MAX_FULL_COLUMNS]
    bar, found = _MIN_GAIN + np.log(len(counted)), _TextBags([])
    for at, (column, texts, _) in enumerate(counted):
        found.separate.extend(words[at])
        if gains[at] > bar and at in best:
            found.separate.extend(_bags(task, column, texts))
        else:
            found.brief.add(column)
            found.unclear.update(() if gains[at] > bar else [column])
    return found


def _gain(task: Task, *bags: TrainingBag) -> float:
    """The total left-out log loss that Naive Bayes on these bags saves over the prior."""
    targets = task.targets(task.validation_rows)
    if not len(targets):
        return 0.0
    search = LikelihoodSearch("multinomial", 0.1)
    evidence = reduce(np.add, (term_candidate(task, b, b.name, search).evidence for b in bags))
    gain = targets.tempered_loss(0 * evidence) - targets.tempered_loss(evidence)
    return gain * float(effective_counts(targets.weights).sum())


def _bag(task: Task, column: TextColumn, kind: str, counts: TermMatrix) -> TrainingBag:
    return TrainingBag.fit(task, column, kind, counts, task.options.term_weights or "tfidf")


def _bags(
    task: Task, column: TextColumn, texts: Tokenised, word_counts: TermMatrix | None = None
) -> list[TrainingBag]:
    """Without `word_counts`, there is no bag of words."""
    limit = _MAX_STREAMED_LETTERS if task.options.model == "bayes" else _MAX_LETTERS
    if task.n_classes > MANY_CLASSES:
        n_columns = min(len(task.schema.texts), _MAX_FULL_COLUMNS)
        limit = min(limit, _MAX_LETTERS_BY_CLASSES // (task.n_classes * n_columns))
    affordable = min(max(_SHORT_TEXT * len(task.batch), _FEW_LETTERS), limit)
    letters = sum(sum(map(len, part.texts(task.batch))) for part in column.parts)
    kinds = ["word"] * (word_counts is not None) + ["bigram"] + ["char"] * (letters < affordable)

    def bag(kind: str) -> TrainingBag:
        counts = word_counts if kind == "word" else None
        return _bag(task, column, kind, counts or count_terms(kind, texts))

    slowest_first = task.map(bag, kinds[::-1])
    return [one for one in reversed(slowest_first) if one.matrix.nnz]


def _embedding_gaussians(task: Task) -> Iterator[Candidate]:
    if task.options.wants("bayes") and not task.options.variant:
        for source in embeddings_of(task):
            name = "Gaussian meaning" + f" of {source.column}" * (len(task.schema.kinds) > 1)
            points_of = task.features.get(source.transform).__getitem__
            yield from gaussian_candidates(task, source, points_of, name)


def _has_long_texts(task: Task) -> bool:
    letters = sum(sum(map(len, texts)) for texts in task.batch.texts.values())
    return letters >= _SHORT_TEXT * len(task.batch)


def _wants_margin_view(task: Task) -> bool:
    """Its weights do not add up over batches, so a Naive Bayes model, which streams, has none."""
    options = task.options
    free = options.variant not in TERM_VARIANTS and options.alpha is None
    suited = options.term_weights in (None, "tfidf") and task.n_classes <= MAX_CLASSES
    return options.model == "auto" and free and suited


def _variants(task: Task, bag: TrainingBag, has_margin_view: bool, is_brief: bool) -> list[str]:
    if task.options.variant in TERM_VARIANTS:
        return [task.options.variant]
    if is_brief or bag.bag.kind == "bigram":
        return ["multinomial"]
    variants = [] if has_margin_view else ["multinomial"]
    return [*variants, "complement"] if task.n_classes <= _MAX_COMPLEMENT_CLASSES else variants


def _bayes_candidate(task: Task, bag: TrainingBag, variant: str) -> Candidate:
    name = bag.name if task.options.variant else f"{bag.name}, {variant}"
    return term_candidate(task, bag, name, term_search(bag, variant))
