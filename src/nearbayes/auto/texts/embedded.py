"""KNN on what a pretrained encoder makes of a column's texts."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.view import Candidate, Reading, Task, View
from nearbayes.auto.voting import depth, evidence_of, voters_of, voting_candidate
from nearbayes.features.columns import Schema
from nearbayes.features.encoder import SentenceEncoder
from nearbayes.files.stored import require
from nearbayes.neighbors import Electorate, Poll, Voters, Voting

# An encoder is far slower than any other view. The user asked for it, so the pool is not told.
_COST = 1.0


@dataclass(eq=False)
class NearestMeanings(View):
    family, has_own_threads = "knn", True

    column: str
    encoder: SentenceEncoder
    electorate: Electorate
    voting: Voting

    def weigh(self, reading: Reading) -> tuple[np.ndarray, None]:
        return evidence_of(self.voting, reading.shared(self._poll)), None

    def voters(self, reading: Reading) -> Voters:
        return voters_of(self.voting, reading.shared(self._poll), self.electorate.ballots)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        require(schema.kinds.get(self.column) == "text", "a text column")
        require(self.electorate.searcher.rows.shape == (rows, self.encoder.width), "the embeddings")
        require(self.electorate.ballots.classes == classes, "the embeddings' labels")

    def _poll(self, reading: Reading) -> Poll:
        vectors = self.encoder.encode(reading.batch.texts[self.column])
        return self.electorate.poll(vectors, self.voting.k)


def embedded_candidate(task: Task, column: str, encoder: SentenceEncoder) -> Candidate:
    settings, k = task.settings, depth(task)
    metric, vectors = settings.metric or "cosine", encoder.encode(task.batch.texts[column])
    labelled = vectors, task.labels, task.classes, task.weights
    electorate = Electorate.fit(*labelled, metric, recall=settings.recall, k=k)
    return voting_candidate(
        task,
        "nearest by meaning" + f" of {column}" * (len(task.schema.kinds) > 1),
        electorate.left_out(k, task.sample, "row" if task.units is None else task.units),
        lambda voting: NearestMeanings(column, encoder, electorate, voting),
        settings={"metric": metric, "encoder": encoder.name},
        cost=_COST,
        trust=3.0,
    )
