"""A pretrained encoder's vectors for a text column."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.attribution import Attribution
from nearbayes.auto.views.protocol import View
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.features.columns import Schema
from nearbayes.features.encoder import SentenceEncoder
from nearbayes.storage.stored import require

_known: ContextVar[dict[str, np.ndarray] | None] = ContextVar("known", default=None)


@contextmanager
def remembering_vectors(wanted: bool) -> Iterator[None]:
    """Encode each text only once inside the block, which uses one encoder."""
    token = _known.set({} if wanted else None)
    try:
        yield
    finally:
        _known.reset(token)


@dataclass(frozen=True, eq=False)
class Embeddings(FeatureSource, tag="embeddings"):
    has_own_threads = True

    column: str
    encoder: SentenceEncoder

    @property
    def width(self) -> int:
        return self.encoder.width

    @property
    def columns(self) -> set[str]:
        return {self.column}

    def familiarity(self, cache: FeatureCache) -> np.ndarray:
        """A blank text has a vector of zeros."""
        return cache.get(self.transform).any(axis=1).astype(float)

    def transform(self, cache: FeatureCache) -> np.ndarray:
        texts, known = cache.batch.texts[self.column], _known.get()
        if known is None or not texts:
            return self.encoder.encode(texts)
        new = [text for text in dict.fromkeys(texts) if text not in known]
        known.update(zip(new, self.encoder.encode(new), strict=True))
        return np.stack([known[text] for text in texts])

    def attributions(self, cache: FeatureCache, log_odds: np.ndarray) -> list[Attribution]:
        return [Attribution.whole(self.column, "(the meaning of the whole text)", log_odds)]

    def check(self, schema: Schema, n_classes: int) -> None:
        require(schema.kinds.get(self.column) == "text", "a text column")


def embeddings_of(task: Task) -> list[Embeddings]:
    """A source for each text column, all with one encoder. Without `embed` there are none."""
    return task.features.get(_Sources(task.options.embed)) if task.options.embed else []


@dataclass(frozen=True)
class _Sources:
    """Equal ones are one key of a cache, so the views of a task encode its texts once."""

    location: str

    def __call__(self, cache: FeatureCache) -> list[Embeddings]:
        encoder = SentenceEncoder(self.location)
        return [Embeddings(name, encoder) for name in sorted(cache.batch.texts)]


def find_encoder(views: Iterable[View]) -> SentenceEncoder | None:
    """The one encoder that these views share, if any of them reads embeddings."""
    sources = (getattr(view, "source", None) for view in views)
    return next((source.encoder for source in sources if isinstance(source, Embeddings)), None)
