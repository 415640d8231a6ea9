import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from memory import peak_bytes
from neighbors.naive import CLASSES, problems
from numpy.testing import assert_allclose
from scipy import sparse

from nearbayes.neighbors import LabelledIndex, NeighbourLabels, VotingRule, score_rules

decays = st.sampled_from(["uniform", "distance", 0.7])


def labelled_index(problem, as_sparse=False):
    rows = sparse.csr_array(problem.rows) if as_sparse else problem.rows
    weights = None if (problem.weights == 1).all() else problem.weights
    return LabelledIndex.fit(rows, problem.labels, CLASSES, weights, problem.metric)


def class_votes(voting, neighbours):
    cells = neighbours.queries * CLASSES + neighbours.labels
    return np.bincount(cells, voting.votes(neighbours), len(neighbours) * CLASSES).reshape(
        -1, CLASSES
    )


@given(problems(), decays, st.integers(0, 5))
def test_votes_equal_a_naive_count_however_deep_the_search(problem, decay, deeper):
    neighbours = labelled_index(problem).query(problem.queries, problem.k + deeper)
    expected = [problem.votes(query, decay=decay) for query in problem.queries]
    assert_allclose(class_votes(VotingRule(problem.k, decay), neighbours), expected, atol=1e-9)


@given(problems(missing=False), decays)
def test_sparse_rows_vote_as_dense_ones(problem, decay):
    neighbours = labelled_index(problem, True).query(sparse.csr_array(problem.queries), problem.k)
    expected = [problem.votes(query, decay=decay) for query in problem.queries]
    assert_allclose(class_votes(VotingRule(problem.k, decay), neighbours), expected, atol=1e-9)


@given(problems(), decays, st.sampled_from(["row", "copies", 2, 7]), st.booleans())
def test_leaving_out_equals_fitting_without(problem, decay, without, as_sparse):
    count, filled = len(problem.rows), np.nan_to_num(problem.rows, nan=99)
    if without == "row":
        groups = np.arange(count)
    elif without == "copies":
        groups = np.unique(filled, axis=0, return_inverse=True)[1]
    else:
        groups = without = problem.rng.integers(without, size=count)
    rows = problem.rng.permutation(np.flatnonzero(problem.weights))[:8]
    as_sparse = as_sparse and not np.isnan(problem.rows).any()
    neighbours = labelled_index(problem, as_sparse).left_out(problem.k, rows, without)
    expected = [problem.votes(problem.rows[r], None, decay, groups == groups[r]) for r in rows]
    assert_allclose(class_votes(VotingRule(problem.k, decay), neighbours), expected, atol=1e-9)


def test_leaving_out_one_copy_keeps_the_rest_of_a_heavy_row():
    voters = LabelledIndex.fit(
        np.array([[0.0], [1.0]]), np.arange(2), CLASSES, np.array([3.0, 1.0])
    )
    neighbours = voters.left_out(3, without="one_copy")
    assert class_votes(VotingRule(3), neighbours).tolist() == [[2, 1, 0], [3, 0, 0]]


@given(problems())
def test_curves_equal_scoring_each_rule_alone(problem):
    neighbours = labelled_index(problem).left_out(9)
    ks, rules, floors = [1, 2, 3, 6, 9], ["uniform", "distance", 0.7], [0.01, 1]
    curves = score_rules(neighbours, problem.labels, ks, rules, floors, problem.weights)
    for d, k, f in np.ndindex(curves.log_loss.shape):
        scores = np.log(
            VotingRule(ks[k], rules[d], floors[f]).probabilities(neighbours).clip(1e-15)
        )
        loss = -np.average(
            scores[np.arange(len(neighbours)), problem.labels], weights=problem.weights
        )
        wrong = (
            VotingRule(ks[k], rules[d]).probabilities(neighbours).argmax(axis=1) != problem.labels
        )
        assert curves.log_loss[d, k, f] == pytest.approx(loss)
        assert curves.error[d, k] == pytest.approx(np.average(wrong, weights=problem.weights))


@given(problems(), decays)
def test_merged_neighbours_of_two_halves_equal_those_of_the_whole(problem, decay):
    parts = [
        LabelledIndex.fit(
            problem.rows[half::2].copy(),
            problem.labels[half::2],
            CLASSES,
            problem.weights[half::2],
            problem.metric,
        ).query(problem.queries, problem.k)
        for half in range(2)
    ]
    expected = [problem.votes(query, decay=decay) for query in problem.queries]
    merged = NeighbourLabels.merge(parts, problem.k)
    assert_allclose(class_votes(VotingRule(problem.k, decay), merged), expected, atol=1e-9)


def test_voters_are_the_rows_behind_a_prediction():
    rows = np.array([[5.0], [1], [1], [3], [9]])
    neighbours = LabelledIndex.fit(rows, np.array([0, 1, 1, 0, 1]), 2).query(
        np.array([[9.0], [0.0]]), 5
    )
    voters = VotingRule(3, "distance").voters(neighbours, 1)
    assert (voters.rows.tolist(), voters.distances.tolist()) == ([1, 3], [1, 3])
    assert_allclose(voters.votes, [6 / 7, 1 / 7])


def test_no_rows_left_out_give_empty_scores():
    neighbours = LabelledIndex.fit(np.eye(3), np.arange(3), 3).left_out(2, np.arange(0))
    assert VotingRule(2, 1.0, 0.1).probabilities(neighbours).shape == (0, 3)
    assert not score_rules(neighbours, np.arange(0), [1, 2]).log_loss.any()


def test_queries_that_tie_with_every_row_never_hold_a_queries_by_rows_matrix(monkeypatch):
    monkeypatch.setattr("nearbayes.neighbors.labelled_index._MAX_NEIGHBOURS", 1 << 14)
    count = 1000
    rows, labels = sparse.eye_array(count, count + 1, format="csr"), np.arange(count) % 4 // 3
    queries = sparse.csr_array(np.eye(count + 1)[[-1] * 2000])
    voters = LabelledIndex.fit(rows, labels, 2)
    assert_allclose(VotingRule(3).probabilities(voters.query(queries, 3)), [[0.75, 0.25]] * 2000)
    assert peak_bytes(lambda: voters.query(queries, 3)) < 2000 * count * 4
