"""Costs, the guarantee on the error, and comparing two models."""

import re

import numpy as np
import pytest
from scipy import stats

from nearbayes import AutoClassifier, InputError, load
from nearbayes.auto.metrics.comparer import Comparer
from nearbayes.auto.pooling.fixed_sequence import design_effects
from nearbayes.auto.pooling.guarantees import pick_guarantee
from nearbayes.auto.validation.scoring import Targets


def fraud(rows, seed=0, gap=1.5):
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.1
    return random.normal(size=(rows, 2)) + gap * y[:, None], np.where(y, "fraud", "fine")


@pytest.fixture(scope="module")
def plain():
    return AutoClassifier().fit(*fraud(1500))


def test_costs_change_the_decision_and_not_the_probabilities(plain, tmp_path):
    AutoClassifier(costs={"Fraud": 20}).fit(*fraud(1500)).save(tmp_path / "m.nbm")
    model, (X, y) = load(tmp_path / "m.nbm"), fraud(2000, seed=1)
    assert np.array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert np.array_equal(model.predict(X) == "fraud", plain.predict_proba(X)[:, 1] > 1 / 21)
    ours, usual = (
        np.mean((m.predict(X) != y) * np.where(y == "fraud", 20, 1)) for m in (model, plain)
    )
    assert model.evaluate(X, y).mean_cost == pytest.approx(ours)
    assert ours < usual / 2


def test_balancing_is_a_cost_that_follows_the_classes_shares_through_updates():
    (X, y), (new, _) = fraud(800), fraud(500, seed=1)
    model = AutoClassifier("bayes", balanced=True).fit(X, y)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(0.1, abs=0.03)
    model.update(X[y == "fraud"] + 0.01, y[y == "fraud"])
    share = model.summary_.class_rows[1] / model.summary_.rows
    assert np.array_equal(model.predict(new) == "fraud", model.predict_proba(new)[:, 1] > share)


def test_every_line_of_the_head_to_head_decides_by_the_same_rule(plain):
    costed = AutoClassifier(costs={"fraud": 30}).fit(*fraud(1500)).summary_.comparison
    assert costed[0].settings == {"class": "fraud"}
    assert all(
        a.accuracy < b.accuracy - 0.03
        for a, b in zip(costed, plain.summary_.comparison, strict=True)
    )
    model = AutoClassifier(positive="fraud", precision=0.4).fit(*fraud(1500))
    assert all(line.threshold.probability < 0.5 for line in model.summary_.comparison[1:])
    assert model.alone("knn").summary_.threshold == model.summary_.head_to_head[1].threshold


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": 0.9}, "--precision.*--positive"),
        ({"costs": {"fraud": 2}, "positive": "fraud", "precision": 0.9}, "--cost.*--precision"),
        ({"max_error": 0.1, "min_confidence": 0.9}, "--max-error.*--min-confidence"),
        ({"costs": {"fraud": 2}, "max_error": 0.1}, "--cost.*--max-error"),
        ({"positive": "fraud", "precision": 0.6, "max_error": 0.1}, "--precision.*--max-error"),
        ({"balanced": True, "max_error": 0.1}, "--balanced.*--max-error"),
        ({"costs": {"fraud": 2}, "min_confidence": 0.9}, "--cost.*--min-confidence"),
        ({"model": "bayes", "k": 3}, "--k.*--model"),
        ({"costs": {"frod": 2}}, "'frod'.*--cost.*'fine', 'fraud'"),
        ({"costs": {"fraud": 2, "FRAUD": 3}}, "twice"),
        ({"costs": {"fraud": float("nan")}}, "above 0"),
        ({"costs": [1, 2]}, "dict"),
        ({"max_error": 0}, "above 0"),
        ({"max_error": 0.02}, "at least 149 rows.*There are 100"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        AutoClassifier(**options).fit(*fraud(100))


def targets(units, weights=None):
    weights = np.ones(len(units)) if weights is None else weights
    return Targets(0 * units, weights, units, units, np.zeros(1))


# The chance of an error at each rank from 0 (surest) to 1, and what the model believes it to be.
ERROR_CURVES = {
    "calibrated": (lambda u: 0.4 * u**2, lambda u: 0.4 * u**2),
    "overconfident": (lambda u: 0.4 * u**2, lambda u: 0.1 * u**4),
    "flat, just over the limit": (lambda u: 0.051 + 0 * u, lambda u: 0.1 * u),
}


def simulate(curve, rows, group_size=1, weighted=False, draws=200):
    """The share of draws whose true error is over 5%, and the mean coverage."""
    (true, believed), grid = ERROR_CURVES[curve], np.linspace(0, 1, 2001)
    over, coverage = [], []
    for random in map(np.random.default_rng, range(draws)):
        units = np.arange(rows) // group_size
        ranks, luck = random.random((2, rows))[:, units]
        # Some rows stand for five each, as when a common class is sampled.
        weights = np.where(weighted & (random.random(rows) < 0.3), 5.0, 1.0)
        scored = 1 - believed(ranks), luck > true(ranks), targets(units, weights)
        answered = 1 - believed(grid) >= pick_guarantee(0.05, *scored, False).min_confidence
        over.append(answered.any() and true(grid[answered]).mean() > 0.05)
        coverage.append(answered.mean())
    return np.mean(over), np.mean(coverage)


@pytest.mark.parametrize("curve", ERROR_CURVES)
@pytest.mark.parametrize(("group_size", "weighted"), [(1, False), (1, True), (4, False)])
def test_the_error_is_over_the_limit_in_at_most_one_draw_in_twenty(curve, group_size, weighted):
    over, coverage = simulate(curve, 2000 * group_size, group_size, weighted)
    assert over < 0.08
    assert coverage > 0.45 or curve != "calibrated"  # the best possible is 0.61


def test_the_guarantee_is_the_clopper_pearson_bound():
    confidence = np.linspace(1, 0.8, 1000)
    hits = (np.arange(1000) < 500) | (np.arange(1000) % 4 > 0)
    guarantee = pick_guarantee(0.05, confidence, hits, targets(np.arange(1000)))
    count = np.count_nonzero(confidence >= guarantee.min_confidence)
    bounds = [
        stats.binomtest(int(np.sum(~hits[:n])), n, alternative="less").proportion_ci().high
        for n in (count, count + 1)
    ]
    assert bounds[0] <= 0.05 < bounds[1]


def test_the_rows_that_are_said_to_be_needed_are_enough():
    confidence, hits = np.full(200, 0.99), np.arange(200) % 100 > 0
    with pytest.raises(InputError, match="More rows are needed") as refusal:
        pick_guarantee(0.02, confidence, hits, targets(np.arange(200)))
    rows = np.arange(int(re.search(r"about ([\d,]+) rows", str(refusal.value))[1].replace(",", "")))
    assert pick_guarantee(0.02, 0.99 + 0 * rows, rows % 100 < 99, targets(rows)).coverage == 1


def test_design_effects_match_their_definition():
    random = np.random.default_rng(0)
    weights, groups = random.uniform(0.1, 3, 50), random.integers(8, size=50)
    naive = [
        np.sum(np.bincount(groups[:n], weights[:n]) ** 2) / np.sum(weights[:n] ** 2)
        for n in range(1, 51)
    ]
    assert design_effects(weights, groups) == pytest.approx(naive)


def test_a_saved_guarantee_withholds_until_a_confidence_is_set(tmp_path):
    AutoClassifier(max_error=0.03).fit(*fraud(1500)).save(tmp_path / "m.nbm")
    model, (X, y) = load(tmp_path / "m.nbm"), fraud(4000, seed=1)
    decided, scored = model.decide(X), model.evaluate(X, y)
    assert np.array_equal(decided.withheld, np.equal(model.predict(X), None))
    assert scored.answered.coverage == pytest.approx(1 - decided.withheld.mean())
    assert scored.answered.coverage == pytest.approx(model.summary_.guarantee.coverage, abs=0.04)
    assert 0.97 < scored.answered.accuracy < 0.99
    assert scored.accuracy == model.score(X, y) == np.mean(decided.predictions == y)
    assert not model.set_params(min_confidence=0).decide(X).withheld.any()
    assert model.update(*fraud(50, seed=2)).rows == 50


@pytest.mark.parametrize("family", ["knn", "bayes"])
def test_an_update_checks_the_guarantee_again(family):
    model = AutoClassifier(family, max_error=0.03).fit(*fraud(1000))
    before = model.summary_.guarantee
    model.update(*fraud(3000, seed=1))
    assert model.summary_.guarantee.min_confidence != before.min_confidence
    assert model.evaluate(*fraud(4000, seed=2)).answered.accuracy > 0.965
    X, y = fraud(4000, seed=3)
    y[::3] = np.where(y[::3] == "fine", "fraud", "fine")
    assert "every prediction is withheld" in model.update(X, y).notes[-1]
    assert model.decide(X).withheld.all()


def test_a_small_update_of_counts_keeps_the_guarantee_nearly_as_it_was():
    model = AutoClassifier("bayes", max_error=0.03).fit(*fraud(1000))
    before = model.summary_.guarantee.min_confidence
    model.update(*fraud(60, seed=1))
    assert model.summary_.scored_rows == 1060
    assert model.summary_.guarantee.min_confidence == pytest.approx(before, abs=0.03)


def test_a_comparison_matches_scipy_whatever_the_other_models_columns_and_labels(tickets):
    (X, y), (new, truth) = tickets(300), tickets(700, seed=1)
    model = AutoClassifier("bayes").fit(X, y)
    other = AutoClassifier("bayes").fit(
        X[["amount"]][y != "billing"], np.char.upper(y[y != "billing"])
    )
    batches = [(new[i : i + 300], truth[i : i + 300]) for i in range(0, 700, 300)]
    found = model.evaluate_batches(batches, against=other).against
    ours, theirs = model.predict(new), np.char.lower(other.predict(new))
    hits, other_hits = 1.0 * (ours == truth), 1.0 * (theirs == truth)
    assert (found.gained, found.lost) == (np.sum(hits > other_hits), np.sum(hits < other_hits))
    assert found.difference == pytest.approx(hits.mean() - other_hits.mean())
    assert found.p_value == pytest.approx(
        stats.binomtest(found.lost, found.gained + found.lost).pvalue, abs=0, rel=1e-6
    )
    assert found.interval == pytest.approx(
        stats.ttest_rel(hits, other_hits).confidence_interval(), abs=0.002
    )
    assert [row.row - 1 for row in found.rows] == np.flatnonzero(ours != theirs).tolist()
    assert found.classes[-1].label == "billing"
    same = model.evaluate(new, truth, against=model).against
    assert (same.difference, same.p_value, same.changed) == (0, 1, 0)


@pytest.mark.parametrize("options", [{"costs": {"fraud": 20}}, {"balanced": True}], ids=str)
def test_the_difference_in_cost_is_scipys_paired_t(plain, options):
    (X, y), (new, truth) = fraud(1500), fraud(900, seed=1)
    model, share = AutoClassifier(**options).fit(X, y), np.mean(y == "fraud")
    costs = (20, 1) if "costs" in options else (0.5 / share, 0.5 / (1 - share))
    paid = [(m.predict(new) != truth) * np.where(truth == "fraud", *costs) for m in (model, plain)]
    batches = [(new[:400], truth[:400]), (new[400:], truth[400:])]
    found, test = model.evaluate_batches(batches, against=plain).against, stats.ttest_rel(*paid)
    assert (found.cost.mean_cost, found.cost.other_mean_cost) == pytest.approx(np.mean(paid, 1))
    assert found.cost.interval == pytest.approx(test.confidence_interval())
    assert found.cost.p_value == pytest.approx(test.pvalue, abs=0, rel=1e-4)
    assert found.difference < 0
    assert found.verdict == "This model's mistakes cost less."
    assert plain.evaluate(new, truth, against=model).against.verdict.endswith("cost more.")
    same = model.evaluate(new, truth, against=model).against.cost
    assert (same.interval, same.p_value) == ((0, 0), 1)
    assert model.evaluate(new[:1], truth[:1], against=plain).against.cost.p_value == 1


@pytest.mark.parametrize(
    ("rows", "gain", "loss"), [(40, 0.1, 0.02), (500, 0.01, 0.0), (500, 0.1, 0.1)]
)
def test_the_interval_of_a_difference_covers_the_truth(rows, gain, loss):
    covered, classes = [], np.arange(2)
    for luck in np.random.default_rng(0).random((400, rows)):
        comparer, hits = Comparer(classes, classes), (luck < 1 - loss, luck > gain)
        comparer.add(np.arange(rows), np.ones(rows, int), *((1 * one, one) for one in hits))
        low, high = comparer.comparison().interval
        covered.append(low <= gain - loss <= high)
    assert np.mean(covered) > 0.93
