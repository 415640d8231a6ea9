"""The sample and the merged counts of rows that come in parts."""

import numpy as np
import pytest

from nearbayes import AutoClassifier, InputError
from nearbayes.auto.streaming.parts import Stream
from nearbayes.auto.streaming.sample import Limit, draw_sample
from nearbayes.auto.views.sources.term_frequencies import TermFrequencies
from nearbayes.features.text import Vocabulary

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 2))
Y = (X[:, 0] + RANDOM.normal(size=3000) > 0).astype(int)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 500)


def test_the_sample_is_bounded_has_every_class_and_ignores_the_batches():
    texts = ["some word " * length for length in RANDOM.integers(1, 20, 3000)]
    y, samples = np.append(Y[:-2], [2, 3]), []
    for size in 7, 1000, 3000:
        batches = [(texts[at : at + size], y[at : at + size]) for at in range(0, 3000, size)]
        samples.append(draw_sample(Stream(batches.copy), Limit(1000, 30_000)).rows)
        assert samples[-1].indices.tolist() == samples[0].indices.tolist()
    assert [texts[row] for row in samples[0].indices] == samples[0].X
    assert sum(map(len, samples[0].X)) == pytest.approx(30_000, rel=0.15)
    assert set(samples[0].y) == {0, 1, 2, 3}


def test_a_reader_may_reuse_its_array():
    def read():
        batch = np.empty((50, 2))
        for at in range(0, 3000, 50):
            batch[:] = X[at : at + 50]
            yield batch, Y[at : at + 50]

    expected = AutoClassifier("bayes").fit_batches(lambda: [(X, Y)]).predict_proba(X)
    assert AutoClassifier("bayes").fit_batches(read).predict_proba(X) == pytest.approx(expected)


def test_labels_that_do_not_fit_their_rows_are_refused():
    readings = iter([[(X, Y)], [(X, Y + 1)]])
    with pytest.raises(InputError, match="label 2 was not in the data"):
        AutoClassifier("bayes").fit_batches(lambda: next(readings))
    with pytest.raises(InputError, match="3000 rows and 2999 labels"):
        AutoClassifier("bayes").fit_batches(lambda: [(X, Y[1:])])


def test_merging_drops_the_rarest_new_terms_and_no_known_one():
    first = TermFrequencies(Vocabulary.of(["rare", "known", "split"]), np.array([1, np.inf, 1]))
    second = TermFrequencies(Vocabulary.of(["split", "other"]), np.array([1.0, 1]))
    merged, indices = TermFrequencies.merged([first, second], max_new=2)
    assert merged.vocabulary.tolist() == ["known", "split"]
    assert indices.tolist() == [-1, 0, 1, 1, -1]
