"""A more flexible choice is taken only if its gain is beyond chance."""

import numpy as np
import pytest
from scipy.special import expit

from nearbayes.auto.pooling.curves import fit_curve
from nearbayes.auto.rows.column_choice import _Sample
from nearbayes.auto.validation.scoring import Targets


def curve_chosen(true_odds, seed, rows=2000, copies=1, grouped=True):
    random, units = np.random.default_rng(seed), np.arange(rows).repeat(copies)
    odds = random.normal(0, 2, rows)
    labels = (random.random(rows) < expit(true_odds(odds))).astype(int)[units]
    hashes, independent = units.astype(np.uint64), np.arange(len(units))
    clusters = units if grouped else independent
    targets = Targets(labels, np.ones(len(units)), clusters, hashes, np.log([0.5, 0.5]))
    return fit_curve("auto", np.column_stack([0 * odds, odds])[units], targets)[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_curve_is_added_only_to_scores_that_are_bent(seed):
    assert curve_chosen(lambda odds: odds, seed) == "temperature"
    assert curve_chosen(lambda odds: np.clip(3 * odds, -1, 4), seed) == "isotonic"


def test_the_rows_of_a_group_are_one_piece_of_evidence_for_a_curve():
    def count(grouped):
        bent = [curve_chosen(lambda odds: 0.6 * odds, seed, 1000, 30, grouped) for seed in range(8)]
        return bent.count("isotonic")

    assert count(grouped=True) < count(grouped=False)


def test_the_columns_in_doubt_share_one_risk_of_a_wrong_reading():
    random, hashes = np.random.default_rng(0), np.arange(200, dtype=np.uint64)
    sample = _Sample.draw(hashes, np.arange(200) % 2, None, comparisons=20)
    wrong = [any(map(sample.is_clear, random.normal(size=(20, 200)))) for _ in range(200)]
    assert np.mean(wrong) < 0.05
    assert sample.is_clear(random.normal(0.5, 1, 200))
