"""What the views of terms have in common: familiarity, and evidence word by word."""

from collections.abc import Sequence
from dataclasses import dataclass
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
    known = sum(part.known for part in filled) / len(filled)
    some = known[known > 0]
    enough = max(float(np.quantile(some, _UNUSUAL)) if len(some) else 0.0, _LEAST_KNOWN)
    return enough, np.minimum(known / enough, 1)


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
        columns = list(dict.fromkeys(bag.column for bag in self.bags))
        judged = [self._judge_markers(column) for column in columns]
        telling = []
        for label, lines in enumerate(zip(*(column.markers for column in columns), strict=True)):
            ranked = [
                (rank, place, Clue(columns[place].name, word, judged[place][word]))
                for place, line in enumerate(lines)
                for rank, word in enumerate(filter(None, line.split("\n")))
                if judged[place][word][label] > 0
            ]
            telling.append([clue for *_, clue in sorted(ranked)[:count]])
        return telling

    def _judge_markers(self, column: TextColumn) -> dict[str, np.ndarray]:
        texts = sorted({"", *"\n".join(column.markers).split("\n")})
        words, blank = column.split(texts), column.split([""] * len(texts))
        bags = [bag.weigh(words if bag.column is column else blank) for bag in self.bags]
        evidence = self.evidence([weighted.matrix for weighted in bags])
        evidence = evidence - evidence[0]
        return dict(zip(texts, evidence - evidence.mean(axis=1, keepdims=True), strict=True))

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
