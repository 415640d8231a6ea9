import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification

from nearbayes import Calibrated, KNeighborsClassifier

ROWS, LABELS = make_classification(3000, 6, n_informative=4, flip_y=0.2, random_state=0)


def tuned(rows, labels, weights=None):
    return KNeighborsClassifier("auto").fit(rows, labels, weights)


def test_the_curve_is_the_left_out_error_of_every_odd_k_through_the_square_root():
    curves = tuned(ROWS, LABELS).curves_
    assert_array_equal(curves.ks, np.arange(1, 57, 2))
    for index in 0, 3, -1:
        model = KNeighborsClassifier(curves.ks[index]).fit(ROWS, LABELS)
        assert curves.error[0, index] == pytest.approx(1 - model.score(None, LABELS))


def test_the_choice_holds_on_new_rows():
    def score(k):
        model = KNeighborsClassifier(k).fit(ROWS[:1500], LABELS[:1500])
        return model.score(ROWS[1500:], LABELS[1500:])

    assert score("auto") > max(map(score, range(1, 50, 6))) - 0.01 > score(1)


def test_rows_written_twice_do_not_make_one_neighbour_look_perfect():
    once, twice = (
        tuned(ROWS[:500], LABELS[:500]),
        tuned(ROWS[:500].repeat(2, 0), LABELS[:500].repeat(2)),
    )
    assert twice.curves_.error[0, 0] == pytest.approx(once.curves_.error[0, 0])
    assert twice.n_neighbors_ > 3


def test_few_distinct_rows_are_the_population():
    rows = np.random.default_rng(0).integers(2, size=(2000, 2))
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    for model in tuned(rows, rows[:, 0] ^ rows[:, 1]), tuned(corners, [0, 1, 1, 0], [500] * 4):
        assert model.curves_.error.max() == 0
        assert model.predict(corners).tolist() == [0, 1, 1, 0]


def test_little_data():
    model = tuned(np.c_[[0, 1, 2, 3, 10, 11, 12, 13, 30]], list("aaaabbbbc"))
    assert model.curves_.error[0, 0] == 0
    assert model.predict([[1], [11], [30]]).tolist() == list("abc")
    assert tuned([[0], [1]], list("ab")).predict([[0.9]]) == "b"
    assert tuned([[0]], ["a"]).predict([[5]]) == "a"


def test_the_sample_of_a_large_table_ignores_its_layout(monkeypatch):
    monkeypatch.setattr("nearbayes.neighbors.tuning._MAX_VALIDATION_ROWS", 200)
    rows, order = ROWS[:1000].round(), np.random.default_rng(0).permutation(1000)
    curves = tuned(rows, LABELS[:1000]).curves_
    shuffled = tuned(sparse.csr_array(rows[order, ::-1]), LABELS[order]).curves_
    assert_allclose(curves.log_loss, shuffled.log_loss)
    monkeypatch.undo()
    whole = tuned(rows, LABELS[:1000]).curves_
    assert 0 < abs(curves.error - whole.error).max() < 0.1


def test_the_kernel_width_follows_the_unit():
    small, large = (
        KNeighborsClassifier(15, weights="kernel").fit(ROWS * u, LABELS) for u in (1, 8)
    )
    assert large.kernel_width_ == pytest.approx(8 * small.kernel_width_)


def test_left_out_log_scores_equal_refitting_without_the_group():
    rows, labels, groups = ROWS[:200], LABELS[:200], np.array(list("xyz"))[np.arange(200) % 3]
    model = KNeighborsClassifier(weights="distance")
    scores = model.fit(rows, labels).left_out_log_scores(rows, labels, groups=groups, rows=[3, 0])
    model.fit(rows[groups != "x"], labels[groups != "x"])
    assert_allclose(scores, model.log_scores(rows[[3, 0]]))


def test_calibration_softens_the_certainty_of_one_neighbour():
    model = Calibrated(KNeighborsClassifier(1)).fit(ROWS[:1500], LABELS[:1500])
    confidence = model.predict_proba(ROWS[1500:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(ROWS[1500:], LABELS[1500:]), abs=0.04)


def test_a_file_pasted_many_times_is_not_the_population():
    model = tuned(np.tile(ROWS[:300], (10, 1)), np.tile(LABELS[:300], 10))
    assert model.curves_.error[0, 0] == pytest.approx(
        tuned(ROWS[:300], LABELS[:300]).curves_.error[0, 0]
    )
