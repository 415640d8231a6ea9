"""The terms of one part of the data, which merge with those of other parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearbayes.features.text import Vocabulary


@dataclass(frozen=True, eq=False)
class TermFrequencies:
    vocabulary: Vocabulary
    frequency: np.ndarray  # infinite for a term that the model has, so that it is never dropped

    @classmethod
    def merged(cls, parts: Sequence[Self], max_new: int) -> tuple[Self, np.ndarray]:
        """The sum without its rarest new terms, and the index there of each part's terms in turn.

        A term that is dropped gets the index -1.
        """
        vocabulary, by_part = Vocabulary.distinct(*(part.vocabulary for part in parts))
        indices = np.concatenate(by_part)
        frequencies = np.concatenate([part.frequency for part in parts])
        frequency = np.bincount(indices, frequencies, len(vocabulary))
        cutoff = frequency_cutoff(frequency[frequency < np.inf], max_new)
        if cutoff == 1:
            return cls(vocabulary, frequency), indices
        kept = frequency >= cutoff
        renumbered = np.where(kept, kept.cumsum() - 1, -1)[indices]
        return cls(vocabulary.take(np.flatnonzero(kept)), frequency[kept]), renumbered


def frequency_cutoff(frequency: np.ndarray, count: int) -> int:
    """The lowest frequency that at most `count` terms reach. Ties stay or go together."""
    return int(np.partition(frequency, -count - 1)[-count - 1]) + 1 if len(frequency) > count else 1
