import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, InputError
from nearbayes.auto.results.explanation import Part, listed_parts

pytestmark = pytest.mark.filterwarnings("ignore::nearbayes.DataWarning")


def test_reasons_are_the_largest_parts_of_the_explanation(helpdesk, tickets):
    X = tickets(30, seed=1)[0]
    decisions, found = helpdesk.decide_with_reasons(X, 4)
    np.testing.assert_allclose(decisions.probabilities, helpdesk.predict_proba(X))
    for row, why in enumerate(helpdesk.explain(X)):
        parts = {(p.column, p.name): p.log_odds for p in why.parts if p.column and p.log_odds > 0}
        named = [
            key
            for key in zip(found.columns[row], map(str, found.values[row]), strict=True)
            if key[0]
        ]
        count = sum(bool(part.column) for part in why.parts)
        minimum = max(np.log(1.5) * min(5 / count, 1), np.log(1.02))
        largest = sorted((odds for odds in parts.values() if odds >= minimum), reverse=True)[:4]
        assert (found.toward[row], found.against[row]) == (why.prediction, why.runner_up)
        assert [parts[key] for key in named] == pytest.approx(largest, abs=1e-4)
        assert found.log_odds[row, : len(named)] == pytest.approx(largest, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "knn"}, {"model": "bayes", "calibration": "none"}, {"variant": "gaussian"}],
    ids=str,
)
def test_reasons_favour_the_positive_class_and_skip_unknown_cells(tickets, options):
    model = AutoClassifier(**options).fit(*tickets(300)).set_params(positive="login")
    rows = [
        {"message": "Password refund refund", "amount": 85, "channel": "web"},
        {"message": "", "amount": None, "channel": "fax"},
    ]
    first, second = model.reasons(rows, 3).phrases().tolist()
    assert set(first) - {"channel = web", ""} == {"message: Password", "amount = 85"}
    assert second == ["", "", ""]


def test_a_weak_part_is_no_reason_and_is_not_listed():
    X = pd.DataFrame({"strong": list("aaaabbbb") * 250, "weak": list("cd") * 1000})
    chance = 0.25 + 0.45 * (X.strong == "a") + 0.03 * (X.weak == "c")
    y = np.arange(2000) // 8 < 250 * chance
    model = AutoClassifier("bayes", calibration="none").fit(X, y)
    (why,) = model.explain(X[:1])
    assert 1 < next(part.odds_ratio for part in why.parts if part.column == "weak") < 1.5
    assert model.reasons(X[:1], 2).phrases().tolist() == [["strong = a", ""]]
    parts = [Part("word", "", str(odds), odds) for odds in (0.001, 2.0, 0.004, 0.003)]
    assert [part.name for part in listed_parts(parts)] == ["2.0", "3 smaller parts"]
    assert [part.name for part in listed_parts(parts[:2])] == ["2.0"]


def test_a_view_without_weight_speaks_for_knn():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = AutoClassifier().fit(X, X[:, 1] > 0)
    pool = model._model.pool
    pool.weights[:] = [view.family == "knn" for view in pool.views]
    assert model.reasons([[0.1, 2.0, 0.1]], 1).values.tolist() == [[2]]


@pytest.mark.parametrize(
    "options", [{}, {"model": "knn"}, {"model": "bayes", "calibration": "none"}], ids=str
)
def test_importances_are_aligned_with_the_input_columns(options):
    random = np.random.default_rng(0)
    y = random.integers(2, size=500)
    noise, signal = random.normal(size=(2, 500))
    X = pd.DataFrame(
        {
            "same": 1,
            "town": random.choice(list("abc"), 500),
            "signal": signal + 2 * y,
            "noise": noise,
        }
    )
    model = AutoClassifier(**options).fit(X, y)
    shares = model.feature_importances_
    assert (shares[0], shares.sum()) == (0, pytest.approx(1))
    assert shares[2] > 0.7
    assert model.overview().columns[0].name == "signal"


def test_neighbours_show_what_differs_and_parts_their_factor(helpdesk, tickets):
    row = tickets(600)[0][:1]
    (why,) = helpdesk.explain(row.assign(amount=row.amount + 0.01), neighbours=600)
    for neighbour in why.neighbours:
        assert ("channel" in neighbour.differences) == (
            neighbour.values["channel"] != row.channel[0]
        )
    assert np.prod([part.odds_ratio for part in why.parts]) == pytest.approx(np.exp(why.log_odds))


def test_no_rows_and_bad_counts(helpdesk, tickets):
    X = tickets(3)[0]
    assert helpdesk.reasons(X[:0]).phrases().shape == (0, 3)
    with pytest.raises(InputError, match="count is 0"):
        helpdesk.reasons(X, 0)
