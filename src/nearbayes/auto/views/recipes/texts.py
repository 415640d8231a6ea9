"""The tuned views of text columns. docs/text-views.md describes them."""

from collections.abc import Iterator
from itertools import chain

from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.gaussian.tuning import gaussian_candidates
from nearbayes.auto.views.likelihood.tuning import term_candidate, term_search
from nearbayes.auto.views.margin.tuning import MAX_CLASSES, margin_candidate, supervised
from nearbayes.auto.views.neighbours.texts import embedding_neighbours, term_neighbours
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag, count_terms, count_words
from nearbayes.auto.views.sources.text_column import JoinedColumn, TextColumn, Tokenised
from nearbayes.bayes import TERM_VARIANTS
from nearbayes.features.text import TermMatrix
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
        yield from _embedding_gaussians(task)
    announce("Counting words")
    separate, joined = text_bags(task)
    bags = separate + joined
    has_margin_view = bool(bags) and _wants_margin_view(task)

    def margin() -> Iterator[Candidate]:
        if has_margin_view:
            announce("Training the linear classifier")
            train = supervised(task, learns_gains=_has_long_texts(task))
            yield margin_candidate(task, separate, "margin-trained on all terms", train)
            if joined:
                yield margin_candidate(task, joined, "margin-trained on joined texts", train)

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


def text_bags(task: Task) -> tuple[list[TrainingBag], list[TrainingBag]]:
    """The bags of each text column and, if several have words, those of the columns joined.

    Whether a word means the same in every column is left to the pool.
    """
    names = sorted(column.name for column in task.schema.texts)
    separate = [bag for n in names for bag in _bags(task, *count_words(task, n, punctuation=True))]
    members = list(dict.fromkeys(one.bag.column for one in separate))
    if len(members) < 2:
        return separate, []
    column, texts = JoinedColumn.of(members, task.batch)
    return separate, _bags(task, column, texts, count_terms("word", texts))


def _bags(
    task: Task, column: TextColumn, texts: Tokenised, word_counts: TermMatrix
) -> list[TrainingBag]:
    limit = _MAX_STREAMED_LETTERS if task.options.model == "bayes" else _MAX_LETTERS
    affordable = min(max(_SHORT_TEXT * len(task.batch), _FEW_LETTERS), limit)
    letters = sum(sum(map(len, part.texts(task.batch))) for part in column.parts)
    kinds = ["word", "bigram"] + ["char"] * (letters < affordable)

    def bag(kind: str) -> TrainingBag:
        counts = word_counts if kind == "word" else count_terms(kind, texts)
        return TrainingBag.fit(task, column, kind, counts, task.options.term_weights or "tfidf")

    slowest_first = task.map(bag, kinds[::-1])
    return [one for one in reversed(slowest_first) if one.matrix.nnz]


def _embedding_gaussians(task: Task) -> Iterator[Candidate]:
    if task.options.wants("bayes") and not task.options.variant:
        for source in task.embeddings:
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
