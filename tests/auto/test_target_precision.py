"""A threshold that is vouched for misses its precision in at most one draw in twenty."""

import re
from contextlib import suppress

import numpy as np
import pytest

from nearbayes import InputError
from nearbayes.auto.pooling.decisions import pick_threshold

# The chance of the class at each rank from 0 (surest) to 1, and what the model believes it to be.
CURVES = {
    "flat, just under the target": (lambda u: 0.595 + 0 * u, lambda u: 0.9 - 0.6 * u),
    "calibrated": (lambda u: 0.95 * (1 - u) ** 2, lambda u: 0.95 * (1 - u) ** 2),
    "overconfident": (lambda u: 0.95 * (1 - u) ** 2, lambda u: 1 - u**2),
}
SAMPLES = {
    "plain": {},
    "groups": {"group_size": 4},
    "others sampled": {"kept": (0.1, 1)},
    "class sampled": {"kept": (1, 0.1)},
}


def draw(curve, seed, group_size=1, kept=(1, 1)):
    """`kept` has the shares of the other rows and of the class's rows that are in the sample."""
    (true, believed), random = CURVES[curve], np.random.default_rng(seed)
    ranks, luck, keys = random.random((3, int(1000 / min(kept) ** 0.5)))
    positive = luck < true(ranks)
    shares = np.where(positive, kept[1], kept[0])
    groups = np.flatnonzero(keys < shares).repeat(group_size)
    return believed(ranks)[groups], positive[groups], 1 / shares[groups], groups


def simulate(curve, draws, **sample):
    """The share of draws whose true precision is under 0.6, and the mean true recall."""
    (true, believed), grid = CURVES[curve], np.linspace(0, 1, 2001)
    short = recall = 0
    for seed in range(draws):
        scores, positive, weights, groups = draw(curve, seed, **sample)
        with suppress(InputError):
            found = pick_threshold(1, 0.6, scores, positive, weights, groups=groups)
            chances = true(grid[believed(grid) >= found.probability])
            short += chances.mean() < 0.6
            recall += chances.sum() / true(grid).sum()
    return short / draws, recall / draws


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_precision_that_no_threshold_has_is_seldom_vouched_for(sample):
    assert simulate("flat, just under the target", 400, **sample)[0] <= 0.05


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
@pytest.mark.parametrize("curve", ["calibrated", "overconfident"])
def test_a_precision_within_reach_is_kept_with_most_of_the_recall(curve, sample):
    short, recall = simulate(curve, 400, **sample)
    assert short < 0.072  # 5% and two standard errors of the simulation
    assert recall > (0.65 if curve == "calibrated" else 0.4)  # the best possible is 0.81


def test_a_threshold_admits_no_rows_that_add_no_recall():
    scores = np.linspace(1, 0, 400)
    found = pick_threshold(1, 0.6, scores, scores > 0.5, np.ones(400))
    assert (found.probability, found.precision, found.recall) == (pytest.approx(0.5), 1, 1)


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_the_precision_that_a_refusal_offers_is_then_accepted(sample):
    scores, positive, weights, groups = draw("calibrated", 0, **sample)
    with pytest.raises(InputError, match="More rows are needed") as refusal:
        pick_threshold(1, 0.89, scores, positive, weights, groups=groups)
    offered = float(re.search(r"vouch for (0\.\d+)", str(refusal.value))[1])
    assert pick_threshold(1, offered, scores, positive, weights, groups=groups).precision > offered


def test_an_update_that_cannot_be_sure_takes_the_highest_lower_bound():
    scores, rank = np.linspace(1, 0, 100), np.arange(100)
    positive = (rank < 20) & (rank != 1) | (rank == 60)
    found = pick_threshold(1, 0.99, scores, positive, np.ones(100), strict=False)
    assert (found.precision, found.recall) == pytest.approx((0.95, 0.95))
