"""What the views of terms have in common: familiarity, and evidence word by word."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import merge
from typing import Any

import numpy as np

from nearbayes.auto.texts.bags import Bag, Filled
from nearbayes.auto.texts.columns import TextColumn
from nearbayes.auto.view import Clue, Reading, View
from nearbayes.features.columns import Schema
from nearbayes.files.stored import require

_UNUSUAL = 0.02  # this share of the training texts counts as less than wholly familiar
_LEAST_KNOWN = 0.1


def usual_known(filled: Sequence[Filled]) -> tuple[float, np.ndarray]:
    """The share of a text that must be known for full trust, and the sample's familiarity."""
    known = np.mean([part.known for part in filled], axis=0)
    some = known[known > 0]
    enough = max(float(np.quantile(some, _UNUSUAL)) if len(some) else 0.0, _LEAST_KNOWN)
    return enough, np.minimum(known / enough, 1)


def _strongest_first(lists: Sequence[list[Clue]], label: int) -> list[Clue]:
    """Merge the columns' clues, each column in its own order."""
    return list(merge(*lists, key=lambda clue: -clue.evidence[label]))


@dataclass(eq=False)
class TermView(View):
    bags: list[Bag]
    enough: float  # of a text must be known for its evidence to count in full

    def evidence(self, matrices: Sequence[Any]) -> np.ndarray:
        """From the weighted terms of each bag."""
        raise NotImplementedError

    def weigh(self, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        matrices, known = zip(*[reading.shared(bag.read) for bag in self.bags], strict=True)
        return self.evidence(matrices), np.minimum(sum(known) / (self.enough * len(known)), 1)

    def telling(self, count: int) -> list[list[Clue]]:
        """Those of each class's markers that, as texts of their own, speak for it."""
        by_column = map(self._markers, dict.fromkeys(bag.column for bag in self.bags))
        return [
            _strongest_first(lists, label)[:count]
            for label, lists in enumerate(zip(*by_column, strict=True))
        ]

    def _markers(self, column: TextColumn) -> list[list[Clue]]:
        texts = sorted({"", *"\n".join(column.markers).split("\n")})
        words, blank = column.split(texts), column.split([""] * len(texts))
        bags = [bag.weigh(words if bag.column is column else blank) for bag in self.bags]
        evidence = self.evidence([weighted.matrix for weighted in bags])
        evidence = evidence - evidence[0]
        evidence -= evidence.mean(axis=1, keepdims=True)
        clues = {word: Clue(column.name, word, e) for word, e in zip(texts, evidence, strict=True)}
        return [
            [clues[word] for word in line.split("\n") if clues[word].evidence[label] > 0]
            for label, line in enumerate(column.markers)
        ]

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        require(bool(self.bags) and 0 < self.enough <= 1, "a view of terms")
        for bag in self.bags:
            require(schema.kinds.get(bag.column.name) == "text", "a text column")
            require(len(bag.column.markers) == classes, "the classes' telling words")


@dataclass(eq=False)
class LinearTermView(TermView):
    """Evidence that is a sum over a text's terms."""

    family = "bayes"

    def term_evidence(self, bag: int, terms: np.ndarray) -> np.ndarray:
        """(terms, classes): what a unit of each term adds."""
        raise NotImplementedError

    def clues(self, reading: Reading) -> list[Clue]:
        """A term's share is split evenly among the words that it is written in."""
        clues = []
        for place, bag in enumerate(self.bags):
            matrix, name = reading.shared(bag.read).matrix, bag.column.name
            if not matrix.nnz:
                continue
            terms, written = bag.locate(reading.batch.texts[name][0])
            entries = matrix.indices.searchsorted(terms)
            values = matrix.data / np.bincount(entries, minlength=matrix.nnz)
            shares = self.term_evidence(place, matrix.indices) * values[:, None]
            shares -= shares.mean(axis=1, keepdims=True)
            totals: dict[str, Any] = {}
            for words, entry in zip(written, entries.tolist(), strict=True):
                totals[words] = totals.get(words, 0.0) + shares[entry]
            clues += [Clue(name, words, share) for words, share in totals.items()]
        return clues
