"""One Naive Bayes view of all the bags together, with rows counted as `margins` decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.fingerprints import mixed
from nearbayes.auto.folds import Folds, Round
from nearbayes.auto.judging import TUNING_ROWS, fit_scale, rounds
from nearbayes.auto.texts.bags import PAIRS, Filled, least_frequency
from nearbayes.auto.texts.margins import ALPHA, fit_margins
from nearbayes.auto.texts.terms import LinearTermView, usual_known
from nearbayes.auto.view import Candidate, Task
from nearbayes.bayes.terms.cells import Cells
from nearbayes.bayes.terms.linear import LinearScorer
from nearbayes.features.columns import Schema
from nearbayes.features.matrices import with_values
from nearbayes.files.stored import require
from nearbayes.simd.threads import map_threads

MOST_CLASSES = 1000  # the table is dense, and would hold too few terms
_MOST_CELLS = 2**23  # terms x classes, of 12 bytes each for each thread
_PAIR_SHARE = 0.7  # pairs are sparser and noisier than words
_USUAL_SCALE = 4.0
_FAINTEST = 0.002  # lighter weights would double the model, and change no prediction


@dataclass(eq=False)
class ReweightedTerms(LinearTermView):
    tables: list[sparse.csr_array]  # for each bag, the weights of (terms, classes)

    def evidence(self, matrices: Sequence[Any]) -> np.ndarray:
        first, *others = map(LinearScorer.__call__, self._scorers, matrices)
        return sum(others, first)

    def term_evidence(self, bag: int, terms: np.ndarray) -> np.ndarray:
        return self._scorers[bag].weights(terms)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        super().check(schema, classes, rows)
        for bag, table in zip(self.bags, self.tables, strict=True):
            shaped = table.shape == (len(bag.vocabulary), classes) and table.has_canonical_format
            require(shaped and bool(np.isfinite(table.data).all()), "the weights of the terms")

    @cached_property
    def _scorers(self) -> list[LinearScorer]:
        cells = [Cells.of(table.astype(np.float64)) for table in self.tables]
        zeros = np.zeros(cells[0].n_classes)
        return [LinearScorer(part, part.counts, 0.0, zeros, zeros) for part in cells]


def reweighted_candidate(task: Task, folds: Folds, filled: Sequence[Filled]) -> Candidate:
    shares = np.array([_PAIR_SHARE if part.bag.kind == PAIRS else 1.0 for part in filled])
    shares /= np.linalg.norm(shares)
    matrix, columns = _side_by_side(filled, shares, _MOST_CELLS // task.classes)
    lasting = np.concatenate([part.lasting[c] for part, c in zip(filled, columns, strict=True)])
    # Rows are visited one by one, in an order that depends neither on the file's nor on rounding.
    order = mixed(task.keys, task.hashes, task.labels).argsort(kind="stable")
    evidence = np.empty((len(task.sample), task.classes), np.float32)

    def fit(turn: Round | None) -> Any:
        rows = order if turn is None else order[~turn.held_out[folds.of_row[order]]]
        table = fit_margins(matrix, task.labels, task.classes, task.weights, rows)
        if turn is None:
            return table
        table[~lasting] = 0
        evidence[turn.places] = matrix[task.sample[turn.places]] @ table
        return None

    table, *_ = map_threads(fit, [None, *rounds(task, folds)])
    places = folds.some_places(TUNING_ROWS)
    scale = fit_scale(task, task.sample[places], evidence[places], _USUAL_SCALE)
    enough, familiarity = usual_known(filled)

    def build() -> ReweightedTerms:
        bags = [part.bag for part in filled]
        blocks = np.split(table, np.cumsum(list(map(len, columns)))[:-1])
        parts = zip(blocks, scale * shares, columns, bags, strict=True)
        tables = [_sparse(b, factor, terms, len(bag.vocabulary)) for b, factor, terms, bag in parts]
        return ReweightedTerms(bags, enough, tables)

    return Candidate(
        "bayes",
        "all terms, reweighted",
        {"variant": "reweighted", "alpha": ALPHA},
        cost=sum(part.cost for part in filled),
        evidence=np.float32(scale) * evidence,
        build=build,
        familiarity=familiarity,
        trust=2.0,
    )


def _side_by_side(
    filled: Sequence[Filled], shares: np.ndarray, most: int
) -> tuple[Any, list[np.ndarray]]:
    """One matrix of the `most` commonest terms, and which of each bag's terms those are."""
    least = least_frequency(np.concatenate([part.frequency for part in filled]), most)
    columns = [np.flatnonzero(part.frequency >= least) for part in filled]
    blocks = []
    for part, share, terms in zip(filled, shares, columns, strict=True):
        block = part.matrix if len(terms) == len(part.frequency) else part.matrix[:, terms]
        blocks.append(with_values(block, block.data * np.float32(share)))
    return sparse.hstack(blocks, format="csr"), columns


def _sparse(block: np.ndarray, factor: float, terms: np.ndarray, size: int) -> sparse.csr_array:
    """A table of `size` terms, in which `terms` have the block's rows times the factor."""
    used = np.abs(block) > _FAINTEST
    lengths = np.zeros(size + 1, np.int32)
    lengths[terms + 1] = np.count_nonzero(used, axis=1)
    cells = np.flatnonzero(used).astype(np.int32)
    values, classes = block.take(cells) * np.float32(factor), cells % np.int32(block.shape[1])
    starts = lengths.cumsum(dtype=np.int32)
    return sparse.csr_array((values, classes, starts), shape=(size, block.shape[1]))
