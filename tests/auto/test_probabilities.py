import numpy as np
import pytest

from nearbayes import AutoClassifier, InputError
from nearbayes.auto.pooling.decisions import pick_threshold


def rare_class(rows, seed=0):
    random = np.random.default_rng(seed)
    rare = random.random(rows) < 0.1
    return random.normal(size=(rows, 2)) + 1.5 * rare[:, None], np.where(rare, "rare", "usual")


def test_a_fixed_model_without_calibration_gives_the_textbook_value():
    texts = ["free free win", "free win", "free meeting", "meeting"]
    model = AutoClassifier("bayes", calibration="none", alpha=1, term_weights="counts")
    model.fit(texts, ["spam", "spam", "ham", "ham"])
    assert model.predict_proba(["free win"])[0, 1] == pytest.approx(27 / 35, rel=1e-6)
    assert model.explain(["free win"])[0].log_odds == pytest.approx(np.log(27 / 8), rel=1e-6)


def test_textbook_votes_count_copies_and_give_a_tie_to_the_nearer_class():
    model = AutoClassifier("knn", calibration="none", k=1, votes="uniform")
    assert model.fit([[0]] * 3, list("abb")).predict_proba([[0]])[0] == pytest.approx(
        [1 / 3, 2 / 3]
    )
    assert model.set_params(k=2).fit([[0], [10]], ["z", "m"]).predict([[1]]).tolist() == ["z"]


@pytest.mark.parametrize("options", [{}, {"model": "knn", "k": 1, "stop_words": True}])
def test_two_sentences_are_enough(options):
    model = AutoClassifier(**options)
    model.fit(["I love this movie.", "I hate this phone."], ["Positive", "Negative"])
    assert model.predict(["I love this game.", "I loved this game."]).tolist() == ["Positive"] * 2


def test_the_pool_beats_each_family_when_each_knows_something_else(helpdesk):
    majority, knn, bayes, pool = helpdesk.summary_.head_to_head
    assert pool.log_loss < min(knn.log_loss, bayes.log_loss) < majority.log_loss


def test_confidence_falls_to_the_prior_as_less_of_a_text_is_known(tickets):
    frame, y = tickets(600)
    model = AutoClassifier().fit(frame["message"].tolist(), y)
    strange = " ζωή θάλασσα ήλιος βουνό ποτάμι δέντρο σπίτι δρόμος"
    known, half, none = model.predict_proba(["password reset", "password" + strange, strange])
    assert known[2] > 0.6 > half[2] > none[2]
    assert none == pytest.approx(np.unique(y, return_counts=True)[1] / 600, abs=0.01)


def test_confidence_falls_to_the_prior_far_from_all_rows():
    X, y = rare_class(1000)
    near, far = AutoClassifier().fit(X, y).predict_proba([[2.5, 2.5], [500, 500]])[:, 0]
    assert near > 0.7
    assert far == pytest.approx(np.mean(y == "rare"), abs=0.03)


@pytest.mark.parametrize("method", ["temperature", "platt", "isotonic"])
def test_each_calibration_tames_naive_bayes_on_repeated_columns(method):
    def repeated(rows, seed):
        X, y = rare_class(rows, seed)
        return np.repeat(X, 6, axis=1), y

    def error(calibration):
        model = AutoClassifier("bayes", variant="gaussian", calibration=calibration)
        assert model.fit(*repeated(2000, 0)).summary_.calibration == calibration
        return model.evaluate(*repeated(5000, 1)).calibration_error

    assert error(method) < 0.025 < 0.05 < error("none")


def test_balanced_evens_out_the_recalls():
    train, test = rare_class(1500), rare_class(4000, seed=1)
    plain, balanced = (AutoClassifier(balanced=b).fit(*train) for b in (False, True))
    assert plain.evaluate(*test).classes[0].recall < 0.65
    rare, usual = balanced.evaluate(*test).classes
    assert min(rare.recall, usual.recall) > 0.8
    assert balanced.summary_.accuracy == pytest.approx(balanced.score(*test), abs=0.03)


def test_unsure_predictions_are_withheld():
    X, y = rare_class(500)
    model = AutoClassifier(min_confidence=0.9).fit(X, y)
    sure, predictions = model.predict_proba(X).max(axis=1) >= 0.9, model.predict(X)
    assert set(predictions[~sure]) == {None}
    assert model.decide(X).predictions.tolist() == predictions.tolist()
    assert model.score(X, y) == model.evaluate(X, y).accuracy == np.mean(predictions == y)


@pytest.mark.parametrize("precision", [0.4, 0.9])
def test_the_threshold_gives_the_precision_asked_for(precision):
    model = AutoClassifier(positive="rare", precision=precision).fit(*rare_class(5000))
    rare = model.evaluate(*rare_class(10000, seed=1)).classes[0]
    assert precision <= rare.precision < precision + 0.09
    assert rare.recall == pytest.approx(model.summary_.threshold.recall, abs=0.06)


def test_a_threshold_never_parts_equal_scores():
    scores, positive = np.array([0.9, 0.7, 0.7, 0.1]), np.array([True, True, False, False])
    threshold = pick_threshold("spam", 0.9, scores.repeat(50), positive.repeat(50), np.ones(200))
    assert (threshold.probability, threshold.recall) == (pytest.approx(0.8), 0.5)
    with pytest.raises(InputError, match=r"best is 0\.500"):
        pick_threshold("spam", 0.99, scores, ~positive, np.ones(4))
