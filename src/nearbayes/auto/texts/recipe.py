"""Which views of the text columns are offered to the pool."""

from collections.abc import Iterator

from nearbayes.auto.folds import Folds
from nearbayes.auto.schedule import each, side_by_side
from nearbayes.auto.texts.bags import LETTERS, PAIRS, WORDS, Filled, count_terms, fill
from nearbayes.auto.texts.columns import TextColumn, find_markers
from nearbayes.auto.texts.counted import counted_candidate
from nearbayes.auto.texts.embedded import embedded_candidate
from nearbayes.auto.texts.nearest import nearest_candidate
from nearbayes.auto.texts.reweighted import MOST_CLASSES, reweighted_candidate
from nearbayes.auto.view import Candidate, Task
from nearbayes.bayes import TERM_VARIANTS
from nearbayes.errors import InputError
from nearbayes.features.encoder import SentenceEncoder
from nearbayes.progress import announce
from nearbayes.simd.threads import map_threads

# Letter groups are ten times as many as words. They make up for a lack of words, so many long
# texts, or very many short ones, do about as well without them.
_SHORT_TEXT, _FEW_LETTERS, _MOST_LETTERS = 400, 1_000_000, 10_000_000
_MOST_STREAMED_LETTERS = 2_000_000  # more may be the sample of a far longer stream
_FEW_CLASSES = 32  # with more, every class's complement is much the same


def candidates(task: Task) -> Iterator[Candidate]:
    settings, folds = task.settings, Folds.deal(task)
    names = sorted(column.name for column in task.schema.texts)
    if settings.variant not in (None, *TERM_VARIANTS) and len(names) == len(task.schema.kinds):
        suited = ", ".join(TERM_VARIANTS)
        raise InputError(
            f"The {settings.variant} variant does not suit text. Choose from {suited}."
        )
    if settings.embed:
        encoder = SentenceEncoder(settings.embed)
        yield from (embedded_candidate(task, name, encoder) for name in names)
        if settings.textbook:
            return
    announce("Counting words")
    bags = [filled for name in names for filled in _bags(task, name) if filled.matrix.nnz]
    reweights = bool(bags) and _reweights(task)

    def reweighted() -> Iterator[Candidate]:
        if reweights:
            announce("Reweighting the texts")
            yield reweighted_candidate(task, folds, bags)

    def counted() -> Iterator[Candidate]:
        if settings.wants("bayes"):
            announce("Tuning Naive Bayes on words")
            plain = [(bag, variant) for bag in bags for variant in _variants(task, bag, reweights)]
            slowest_first = map_threads(lambda p: counted_candidate(task, folds, *p), plain[::-1])
            yield from reversed(slowest_first)

    def nearest() -> Iterator[Candidate]:
        for filled in bags if settings.wants("knn") else ():
            if filled.bag.kind == WORDS or settings.model == "knn":
                announce("Finding the nearest texts")
                yield nearest_candidate(task, folds, filled)

    yield from side_by_side(task, reweighted(), counted(), nearest())


def _bags(task: Task, name: str) -> list[Filled]:
    settings, texts = task.settings, task.batch.texts[name]
    column = TextColumn.of(name, settings)
    words = column.split(texts)
    kinds = [WORDS] if settings.textbook else [WORDS, PAIRS]
    most = _MOST_STREAMED_LETTERS if settings.model == "bayes" else _MOST_LETTERS
    affordable = min(max(_SHORT_TEXT * len(texts), _FEW_LETTERS), most)
    if not settings.textbook and sum(map(len, texts)) < affordable:
        kinds.append(LETTERS)
    counts_words = settings.textbook and settings.model == "bayes"
    scheme = settings.term_weights or ("counts" if counts_words else "tfidf")

    def bag(kind: str) -> Filled:
        counts = count_terms(kind, words)
        if kind == WORDS:
            column.markers = find_markers(
                words.stems, counts, task.labels, task.weights, task.prior
            )
        return fill(task, column, kind, counts, scheme)

    return each(task, bag, kinds[::-1])[::-1]  # the slowest first


def _reweights(task: Task) -> bool:
    """Reweighted counts do not add up, so a Naive Bayes model, which must stream, has none."""
    settings = task.settings
    free = settings.variant not in TERM_VARIANTS and settings.alpha is None
    suited = settings.term_weights in (None, "tfidf") and task.classes <= MOST_CLASSES
    return settings.model == "auto" and free and suited


def _variants(task: Task, filled: Filled, beside_reweighted: bool) -> list[str]:
    if task.settings.variant in TERM_VARIANTS:
        return [task.settings.variant]
    if task.settings.textbook or filled.bag.kind == PAIRS:
        return ["multinomial"]
    variants = [] if beside_reweighted else ["multinomial"]
    return [*variants, "complement"] if task.classes <= _FEW_CLASSES else variants
