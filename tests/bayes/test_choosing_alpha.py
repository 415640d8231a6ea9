"""alpha="auto" finds the smoothing that made the data."""

import numpy as np
import pytest

from nearbayes import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB


def bags(alpha, length=2):
    rng = np.random.default_rng(0)
    topics, y = rng.dirichlet(np.full(1500, alpha), 8), np.arange(2400) % 8
    return rng.multinomial(length, topics[y]), y


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, ComplementNB])
def test_it_does_about_as_well_as_the_best_alpha_on_new_rows(kind):
    X, y = bags(0.1, length=6)
    scores = [
        kind(alpha=alpha).fit(X[:800], y[:800]).score(X[800:], y[800:])
        for alpha in ("auto", 0.001, 0.1, 1, 30)
    ]
    assert scores[0] > max(scores) - 0.01


def test_peaked_topics_get_little_smoothing():
    peaked, flat = (MultinomialNB(alpha="auto").fit(*bags(alpha)).alpha_ for alpha in (0.1, 3))
    assert peaked <= 0.2
    assert flat >= 1


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, ComplementNB, CategoricalNB])
def test_with_nothing_to_go_on_it_is_one(kind):
    assert kind(alpha="auto").fit([[1, 0], [0, 1]], ["a", "b"]).alpha_ == 1


def test_later_batches_keep_the_first_choice():
    X, y = bags(0.1)
    model = MultinomialNB(alpha="auto").partial_fit(X, y)
    first = model.alpha_
    assert model.partial_fit(X[:1], y[:1]).alpha_ == first != 1
