"""The tuned views of text columns. docs/text-views.md describes them."""

from collections.abc import Iterator
from itertools import chain

from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.likelihood.tuning import term_candidate, term_search
from nearbayes.auto.views.margin.tuning import MAX_CLASSES, margin_candidate
from nearbayes.auto.views.neighbours.texts import embedding_neighbours, term_neighbours
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag, count_terms, count_words
from nearbayes.bayes import TERM_VARIANTS
from nearbayes.progress import announce
from nearbayes.runtime.threads import map_threads

# Letter groups are ten times as many as words. They make up for a lack of words, so many long
# texts, or very many short ones, do about as well without them.
_SHORT_TEXT, _FEW_LETTERS, _MAX_LETTERS = 400, 1_000_000, 10_000_000
_MAX_STREAMED_LETTERS = 2_000_000  # more may be the sample of a far longer stream
_MAX_COMPLEMENT_CLASSES = 32  # with more, every class's complement is much the same


def candidates(task: Task) -> Iterator[Candidate]:
    options, names = task.options, sorted(column.name for column in task.schema.texts)
    if options.embed:
        yield from embedding_neighbours(task, names, VoteSearch())
    announce("Counting words")
    bags = [bag for name in names for bag in _bags(task, name) if bag.matrix.nnz]
    has_margin_view = bool(bags) and _wants_margin_view(task)

    def margin() -> Iterator[Candidate]:
        if has_margin_view:
            announce("Training the linear classifier")
            yield margin_candidate(task, bags)

    def bayes() -> Iterator[Candidate]:
        if options.wants("bayes"):
            announce("Tuning Naive Bayes on words")
            pairs = [(b, variant) for b in bags for variant in _variants(task, b, has_margin_view)]
            slowest_first = map_threads(lambda pair: _bayes_candidate(task, *pair), pairs[::-1])
            yield from reversed(slowest_first)

    def knn() -> Iterator[Candidate]:
        learns = options.metric in (None, "cosine") and not options.term_weights
        for bag in bags if options.wants("knn") else ():
            if bag.bag.kind == "word" or options.model == "knn":
                announce("Finding the nearest texts")
                yield term_neighbours(task, bag, VoteSearch(), learns_gains=learns)

    yield from chain(*task.map(list, [margin(), bayes(), knn()]))


def _bags(task: Task, name: str) -> list[TrainingBag]:
    column, texts, word_counts = count_words(task, name, punctuation=True)
    limit = _MAX_STREAMED_LETTERS if task.options.model == "bayes" else _MAX_LETTERS
    affordable = min(max(_SHORT_TEXT * len(task.batch), _FEW_LETTERS), limit)
    kinds = ["word", "bigram"] + ["char"] * (sum(map(len, task.batch.texts[name])) < affordable)

    def bag(kind: str) -> TrainingBag:
        counts = word_counts if kind == "word" else count_terms(kind, texts)
        return TrainingBag.fit(task, column, kind, counts, task.options.term_weights or "tfidf")

    return task.map(bag, kinds[::-1])[::-1]  # the slowest first


def _wants_margin_view(task: Task) -> bool:
    """Its weights do not add up over batches, so a Naive Bayes model, which streams, has none."""
    options = task.options
    free = options.variant not in TERM_VARIANTS and options.alpha is None
    suited = options.term_weights in (None, "tfidf") and task.n_classes <= MAX_CLASSES
    return options.model == "auto" and free and suited


def _variants(task: Task, bag: TrainingBag, has_margin_view: bool) -> list[str]:
    if task.options.variant in TERM_VARIANTS:
        return [task.options.variant]
    if bag.bag.kind == "bigram":
        return ["multinomial"]
    variants = [] if has_margin_view else ["multinomial"]
    return [*variants, "complement"] if task.n_classes <= _MAX_COMPLEMENT_CLASSES else variants


def _bayes_candidate(task: Task, bag: TrainingBag, variant: str) -> Candidate:
    name = bag.name if task.options.variant else f"{bag.name}, {variant}"
    return term_candidate(task, bag, name, term_search(bag, variant))
