import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_wine

from nearbayes import AutoClassifier


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "bayes", "calibration": "isotonic"},
        {"model": "knn", "calibration": "platt", "balanced": True},
        {"calibration": "none"},
        {"positive": "login", "precision": 0.5},
    ],
    ids=str,
)
def test_the_parts_add_up_to_the_predicted_probability(tickets, options):
    X, y = tickets(300)
    model = AutoClassifier(**options).fit(pd.concat([X, X[:60]]), np.r_[y, y[:60]])
    strange = pd.DataFrame([{"message": "zzz refund", "amount": 9999, "channel": "fax"}])
    queries = pd.concat([tickets(8, seed=1)[0], X[:2], strange])
    decided = model.decide(queries)
    for row, explanation in enumerate(model.explain(queries)):
        odds = sum(part.log_odds for part in explanation.parts)
        assert explanation.prediction == decided.predictions[row]
        assert (1 - explanation.others) * expit(odds) == pytest.approx(decided.confidence[row])
        assert "the row as a whole" not in [part.name for part in explanation.parts]


def test_words_appear_as_written_and_point_the_right_way(helpdesk):
    row = {"message": "Parcel arrived, refund", "amount": 60, "channel": "phone"}
    (explanation,) = helpdesk.explain([row])
    odds = {part.name.lower(): part.log_odds for part in explanation.parts if part.kind == "word"}
    assert (explanation.prediction, explanation.runner_up) == ("delivery", "billing")
    assert odds["arrived"] > 0 > odds["refund"]
    assert {"amount", "channel"} <= {part.column for part in explanation.parts}


def test_neighbours_are_training_rows_numbered_from_one(tickets):
    X, y = tickets(200)
    X, y = pd.concat([X[:5], X]), np.r_[y[:5], y]
    (explanation,) = AutoClassifier().fit(X, y).explain(X[50:51], neighbours=3)
    nearest = explanation.neighbours[0]
    assert (nearest.row, nearest.label, nearest.values) == (51, y[50], X.iloc[50].to_dict())
    assert nearest.distance == pytest.approx(0, abs=1e-5)
    assert len(explanation.neighbours) == 3


def test_the_overview_lists_each_class_its_own_words_and_values(helpdesk):
    login = helpdesk.overview(8).classes[2]
    words = [part.name for part in login.parts if part.kind == "word"]
    assert set(words[:3]) <= {"password", "locked", "account", "reset", "email", "username"}
    assert ("channel", "web") in [(part.column, part.name) for part in login.parts]
    assert all(part.log_odds > 0 for part in login.parts)


def test_a_table_has_an_overview_whichever_views_win():
    X, y = load_wine(return_X_y=True, as_frame=True)
    for profile in AutoClassifier().fit(X, y).overview().classes:
        odds = [part.log_odds for part in profile.parts]
        assert len(odds) == 10
        assert odds == sorted(odds, reverse=True)


def test_results_are_json_and_show_markup_as_plain_text():
    markup = "<img src=x> $a$ \x1b[31m"
    frame = pd.DataFrame({markup: [f"{markup} one two", "three four five six"] * 3})
    y = [markup, "plain"] * 3
    model = AutoClassifier().fit(frame, y)
    for result in (
        model.summary_,
        model.evaluate(frame, y),
        model.explain(frame)[0],
        model.overview(),
    ):
        page = result._repr_html_()
        assert "&lt;img" in page
        assert not any(raw in page for raw in ("<img", "$a$", "\x1b"))
        json.dumps(result.to_dict(), allow_nan=False)
