"""Each fault is planted in clean data, where it fires, and is quiet without it."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from scipy.stats.contingency import association, crosstab
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from nearbayes import AutoClassifier
from nearbayes.insight import diagnose

KINDS = (
    *("scales", "concentration", "irrelevant_columns", "k", "imbalance", "zero_counts", "overlap"),
    *("correlated_columns", "copies", "conflicts", "near_copies", "identifiers", "give_away"),
    "mislabelled",
)


def blobs(rows=600, columns=4, gap=3.5, seed=0):
    """Two classes whose means are `gap` deviations apart in every column."""
    y = np.arange(rows) % 2
    return np.random.default_rng(seed).normal(size=(rows, columns)) + gap * y[:, None], y


def noise(rows, columns, seed=1):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def frame(X, **more):
    return pl.DataFrame({f"x{place}": column for place, column in enumerate(X.T)} | more)


def sentences(rows, own_share, words=40, length=8, seed=0):
    """Each word comes from the class's own list with this chance, or else from the other's."""
    random, y = np.random.default_rng(seed), np.arange(rows) % 2
    lists = np.where(random.random((rows, length)) < own_share, y[:, None], 1 - y[:, None])
    ids = lists * words + random.integers(words, size=lists.shape)
    return [" ".join(f"w{word}" for word in row) for row in ids], y


def found(diagnosis, kind):
    (finding,) = [finding for finding in diagnosis.findings if finding.kind == kind]
    return finding


def passed(diagnosis):
    return {check.kind: check for check in diagnosis.passed}


@cache
def clean():
    X, y = blobs(columns=8, gap=2.8)
    colour = np.where(y + noise(600, 1)[:, 0] > 0.5, "red", "blue")
    return diagnose(frame(X, colour=colour), y)


@pytest.mark.parametrize("kind", KINDS)
def test_clean_data_is_quiet(kind):
    assert kind not in [finding.kind for finding in clean().findings]
    assert kind in passed(clean()) or kind == "conflicts"  # the check did run


def test_a_column_in_small_units():
    X, y = blobs(200)
    X = np.hstack([X, 1000 * noise(200, 1)])
    finding = found(diagnose(X, y), "scales")
    peer = cross_val_score(KNeighborsClassifier(), X, y, cv=LeaveOneOut()).mean()
    assert finding.level == "handled"
    assert finding.measures["share"] == pytest.approx(X[:, 4].var() / X.var(axis=0).sum())
    assert finding.measures["unscaled_error"] == pytest.approx(1 - peer)
    assert finding.measures["scaled_error"] < 0.03
    assert found(diagnose(X, y, model=AutoClassifier(scale="none")), "scales").level == "act"


def test_noise_columns_concentrate_distances_and_selection_recovers():
    X, y = blobs(columns=2, gap=3.5)
    diagnosis = diagnose(frame(np.hstack([X, noise(600, 120)])), y)
    concentration = found(diagnosis, "concentration").measures
    assert concentration["ratio"] < 1.7
    assert concentration["selected_error"] < concentration["error"] / 2
    useless = set(found(diagnosis, "irrelevant_columns").measures["columns"])
    assert len(useless) > 115
    assert not useless & {"x0", "x1"}


def test_pca_recovers_a_signal_spread_over_every_column():
    X, y = blobs(columns=300, gap=0.25)
    measures = found(diagnose(X, y), "concentration").measures
    assert measures["pca_error"] < measures["error"] - 0.03


def test_columns_that_matter_only_together_are_not_called_irrelevant():
    X = noise(800, 14)
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    useless = found(diagnose(frame(X), y), "irrelevant_columns").measures["columns"]
    assert set(useless) == {f"x{place}" for place in range(2, 14)}


@pytest.mark.parametrize(("k", "level"), [(1, "act"), (None, "handled")])
def test_k_too_small_for_noisy_classes(k, level):
    finding = found(diagnose(*blobs(2000, 2, 0.8), model=AutoClassifier(k=k)), "k")
    assert "too small" in finding.symptom
    assert finding.measures["best_k"] > 5
    assert finding.level == level


def test_k_too_large_for_fine_structure():
    X = np.random.default_rng(0).random((900, 2))
    y = (X * 6).astype(int).sum(axis=1) % 2
    finding = found(diagnose(X, y, model=AutoClassifier(k=80)), "k")
    assert "too large" in finding.symptom
    assert finding.measures["best_k"] <= 5


def test_a_large_k_outvotes_a_small_class():
    X, y = blobs(1600, 2, 2.0)
    kept = (y == 0) | (np.arange(1600) < 40)
    finding = found(diagnose(X[kept], y[kept]), "imbalance")
    assert finding.measures["ratio"] == 40
    assert finding.measures["classes"] == [1]
    assert finding.measures["recall_at_k"] < finding.measures["recall_at_1"] - 0.1
    assert "--balanced" in finding.fix


def test_imbalance_is_quiet_when_the_small_class_stands_apart():
    X, y = blobs(1000, gap=5)
    kept = (y == 0) | (np.arange(1000) < 120)
    assert passed(diagnose(X[kept], y[kept]))["imbalance"].measures["ratio"] > 8


def test_zero_counts_equal_a_naive_count():
    texts, y = sentences(200, 0.85)
    words = [set(text.split()) for text in texts]

    def vetoed(row):
        others = [other for other in range(200) if other != row]
        own = set().union(*(words[other] for other in others if y[other] == y[row]))
        return bool(words[row] & set().union(*(words[other] for other in others)) - own)

    finding = found(diagnose(texts, y), "zero_counts")
    assert finding.measures["vetoed_rows"] == np.mean(list(map(vetoed, range(200))))
    assert finding.level == "handled"
    assert found(diagnose(texts, y, model=AutoClassifier(alpha=0)), "zero_counts").level == "act"
    assert "zero_counts" in passed(diagnose(*sentences(200, 0.85, words=5)))


def test_repeated_columns_make_naive_bayes_overconfident():
    X, y = blobs(1500, 1, 1.2)
    measures = found(diagnose(X + 0.2 * noise(1500, 6), y), "correlated_columns").measures
    assert measures["pairs"][0][2] == pytest.approx(1 / 1.04, abs=0.01)
    assert measures["calibration_error_before"] > 0.12 > 0.06 > measures["calibration_error_after"]
    assert "correlated_columns" in passed(diagnose(*blobs(1500, 6, 0.5)))


def test_the_association_of_categories_is_cramers_v():
    random = np.random.default_rng(0)
    first, y = random.integers(4, size=3000), random.integers(2, size=3000)
    second = np.where(random.random(3000) < 0.4, first, random.integers(4, size=3000))
    names = np.array(["ash", "elm", "fir", "oak"])
    diagnosis = diagnose(pl.DataFrame({"a": names[first], "b": names[second]}), y)
    ((*_, strength),) = passed(diagnosis)["correlated_columns"].measures["pairs"]
    assert strength == pytest.approx(association(crosstab(first, second).count), abs=0.01)


def test_words_that_come_together_make_naive_bayes_overconfident():
    texts, y = sentences(800, 0.65, length=5)
    echoed = [" ".join(word + end for word in text.split() for end in "bcdfg") for text in texts]
    measures = found(diagnose(echoed, y), "correlated_words").measures
    assert measures["calibration_error_before"] > 2 * measures["calibration_error_after"]
    assert "correlated_words" in passed(diagnose(*sentences(800, 0.8)))


def test_the_cover_hart_range_holds_the_true_bayes_error():
    low, high = found(diagnose(*blobs(3000, 1, 2.0)), "overlap").measures["lowest_error"]
    assert 0.1 < low < norm.cdf(-1) < high < 0.26


def test_shuffled_labels_are_the_worst_finding():
    first = diagnose(*blobs(1000, gap=0)).findings[0]
    assert (first.kind, first.level) == ("overlap", "act")
    assert first.measures["lowest_error"][0] > 0.3


def test_copies_and_their_conflicts():
    X, y = blobs(200)
    X, y = np.vstack([X, X[:30]]), np.append(y, y[:30])
    agreeing = diagnose(X, y)
    assert found(agreeing, "copies").measures == {"copies": 30, "distinct": 200}
    assert "conflicts" in passed(agreeing)
    y[[203, 210]] ^= 1
    diagnosis = diagnose(X, y)
    conflicts = found(diagnosis, "conflicts").measures
    assert sorted(conflicts["examples"]) == [[4, 204], [11, 211]]
    assert conflicts["unavoidable_errors"] == 2
    assert set(diagnosis.suspect_rows[:2]) == {204, 211}


def test_near_copies_until_their_groups_are_named():
    texts, y = sentences(150, 0.7, words=400, length=30)
    texts, y = [f"{text} {end}" for end in ("thanks", "bye") for text in texts], np.tile(y, 2)
    assert found(diagnose(texts, y), "near_copies").measures["share"] > 0.5
    grouped = diagnose(texts, y, groups=np.arange(300) % 150)
    assert "near_copies" not in [finding.kind for finding in grouped.findings]
    assert found(grouped, "overlap").measures["nearest_error"] > 0.1  # no row finds its near-copy


def test_identifiers():
    X, y = blobs(100)
    table = frame(X, line=np.arange(100), ticket_id=[f"T{7 * row}" for row in range(100)])
    assert found(diagnose(table, y), "identifiers").measures["columns"] == ["line", "ticket_id"]


def test_a_column_that_gives_the_label_away_comes_first():
    X, y = blobs(300, gap=0.5)
    X[:, 0] *= 1000
    first, *others = diagnose(frame(X, refund=np.array(["kept", "paid"])[y]), y).findings
    assert (first.kind, first.measures) == ("give_away", {"column": "refund", "accuracy": 1.0})
    assert "scales" in [finding.kind for finding in others]
