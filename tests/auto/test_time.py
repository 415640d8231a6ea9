"""Rows with times: the figures hold for the next period."""

import numpy as np
import pandas as pd
import pytest

import nearbayes
from nearbayes import AutoClassifier, AutoTagger
from nearbayes.auto import finish as final_step
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.streaming import sample
from nearbayes.auto.training import forward as validation
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.splits import DatedRows
from nearbayes.errors import InputError
from nearbayes.features.columns import Schema


def dated(turn=0.0, n_rows=1500, seed=0):
    """Rows whose rule turns by so many radians over two years, then those of the next period."""
    random = np.random.default_rng(seed)
    age = np.sort(random.random(n_rows + 600))
    age = np.r_[age[:n_rows] / age[n_rows], np.linspace(1, 1.15, 600)]
    X = pd.DataFrame(random.normal(size=(len(age), 3)), columns=["a", "b", "c"])
    X["created"] = pd.Timestamp("2022-01-01") + pd.to_timedelta((age * 730 * 1440).round(), "min")
    odds = 4 * (np.cos(turn * age) * X.a + np.sin(turn * age) * X.b)
    y = np.where(odds + random.logistic(size=len(age)) > 0, "yes", "no")
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


@pytest.mark.parametrize("turn", [0, 2.5])
def test_the_estimate_holds_in_the_next_period(turn):
    X, y, later, labels = dated(turn)
    model = AutoClassifier().fit(X, y, times="created")
    summary, scored = model.summary_, model.evaluate(later, labels)
    assert summary.accuracy == pytest.approx(scored.accuracy, abs=0.05)  # 2.6 standard errors
    assert scored.accuracy > 0.8
    assert scored.calibration_error < 0.07
    assert (summary.forward.half_life is not None) == bool(turn)
    assert summary.head_to_head[0].accuracy < 0.6 < summary.head_to_head[1].accuracy
    assert X.created[model.left_out_.rows].min() > X.created.median()


def test_a_threshold_holds_in_the_next_period():
    X, y, later, labels = dated(2.5)
    model = AutoClassifier(positive="yes", precision=0.9).fit(X, y, times="created")
    assert np.mean(labels[model.predict(later) == "yes"] == "yes") > 0.88


def test_the_order_of_the_rows_does_not_matter():
    X, y, later, _ = dated(2.5, 600)
    X = X.assign(created=X.created.dt.to_period("M").dt.start_time)  # many ties
    order = np.random.default_rng(1).permutation(len(y))
    first, second = (
        AutoClassifier().fit(X.iloc[rows], y[rows], times="created")
        for rows in (np.arange(len(y)), order)
    )
    assert first.summary_.forward.periods == second.summary_.forward.periods
    np.testing.assert_allclose(first.predict_proba(later), second.predict_proba(later), atol=1e-4)


def test_period_markers_are_left_out_and_a_trend_with_meaning_stays():
    X, y, _, _ = dated(n_rows=600)
    when = X.created.dt
    X = X.assign(
        year=when.year,
        counter=when.year * 12 + when.month,
        left=(when.year * 4 + when.quarter) * -1.5,
        quarter="Q" + when.quarter.astype(str) + " of " + when.year.astype(str),
        a=X.a + np.linspace(0, 4, len(X)),
    )
    model = AutoClassifier("bayes").fit(X, y, times="created")
    markers = [column.name for column in model.schema_.columns if column.reason == "period"]
    assert markers == ["year", "counter", "left", "quarter"]
    assert len(model.predict(X.drop(columns=markers))) == len(X)


def test_derived_columns_equal_those_of_pandas_in_any_spelling(tmp_path):
    X, _, later, _ = dated(n_rows=600)
    X, later = (
        rows.assign(joined=rows.created - pd.to_timedelta((rows.c.abs() * 99).round(), "D"))
        for rows in (X, later)
    )

    def rule(rows):
        return (rows.created.dt.day_of_week > 4) | ((rows.created - rows.joined).dt.days < 30)

    AutoClassifier(ignore=["c"]).fit(X, rule(X), times=X.created.to_numpy()).save(tmp_path / "m")
    model = nearbayes.load(tmp_path / "m")
    assert model.score(later, rule(later)) > 0.95
    assert model.n_features_in_ == 5
    batch, when = model.schema_.read(later), later.created.dt
    assert batch.numbers[:, 2].tolist() == when.hour.tolist()
    assert batch.numbers[:, 3].tolist() == (later.created - later.joined).dt.days.tolist()
    weekdays = np.take(model.schema_.categories[0].values, batch.categories[:, 0])
    assert weekdays.tolist() == when.day_name().tolist()
    seconds = (later.created - pd.Timestamp(0)).dt.total_seconds()
    for spelt in when.strftime("%d %b %Y %I:%M %p"), seconds, seconds * 1000:
        read = model.schema_.read(later.assign(created=spelt).to_dict("records"))
        np.testing.assert_array_equal(read.numbers, batch.numbers)
    assert len(model.predict(later.assign(created=None))) == len(later)
    with pytest.raises(InputError, match="no column 'created'"):
        model.predict(later.drop(columns="created"))


def test_times_apart_from_texts_and_an_update_with_them():
    random = np.random.default_rng(0)
    y, late = random.integers(2, size=400), np.arange(400) > 150
    words = random.choice(
        [f"w{letter}{other}" for letter in "abcde" for other in "fghij"], (400, 4)
    )
    topics = np.where(y ^ late, "refund", "invoice")  # the two words swap their meaning
    texts = [f"{topic} {' '.join(rest)}" for topic, rest in zip(topics, words, strict=True)]
    model = AutoClassifier().fit(texts[:350], y[:350], times=np.arange(350))
    assert model.score(texts[350:], y[350:]) > 0.95
    with pytest.raises(InputError, match="Pass times="):
        model.update(texts[350:], y[350:])
    model.update(texts[350:], y[350:], times=range(350, 400))
    assert model.summary_.forward.periods[-1].last == 399


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_an_update_keeps_the_time_column(family):
    X, y, later, labels = dated(2.5, 600)
    model = AutoClassifier(family).fit(X, y, times="created")
    model.update(later, labels)
    forward = model.summary_.forward
    assert (forward.column, model.summary_.rows) == ("created", 1200)
    assert (forward.periods[-1].last > "2024") == (family == "auto")
    assert model.score(later, labels) > 0.8


def test_no_scored_row_shares_its_time_or_group_with_the_earlier_rows():
    random = np.random.default_rng(0)
    X, labels = random.normal(size=(600, 2)), random.integers(2, size=600)
    times, groups = random.integers(12, size=600).astype(float), random.integers(30, size=600)
    times[:20], schema = np.nan, Schema.infer(X)
    examples = Examples.of(
        schema.read(X), np.arange(2), labels, groups=groups.astype(np.uint64), times=times
    )
    splits = DatedRows(schema, examples).splits((0.55, 0.7, 0.85), 1000)
    assert len(splits) == 3
    for split in splits:
        assert times[split.earlier].max() < times[split.later].min()
        assert not set(groups[split.earlier]) & set(groups[split.later])


def test_undated_rows_and_a_late_class_are_learned_and_noted():
    X, y, later, _ = dated(n_rows=600)
    y = np.where((X.index > 540) & (X.c > 0.5), "new", y)
    X = X.assign(created=X.created.where(X.index % 50 > 0))
    model = AutoClassifier().fit(X, y, times="created")
    notes = " ".join(model.summary_.notes)
    assert "in the estimate: 12." in notes
    assert "no earlier row had: 'new'" in notes
    assert model.summary_.rows == 600
    assert model.predict_proba(later[later.c > 1])[:, 0].mean() > 0.05


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("made", "no column 'made'"),
        ([1, 2], "2 times for 60 rows"),
        ([5] * 60, "all the same"),
        ([None] * 60, "all empty"),
        ([0] * 57 + [1] * 3, "too little to score forward"),
        (["soon", "later"] * 30, "'soon' is not a date"),
        (np.ones((60, 2)), "one date or number for each row"),
    ],
)
def test_unusable_times_are_refused(times, message):
    X, y, _, _ = dated(n_rows=60)
    with pytest.raises(InputError, match=message):
        AutoClassifier().fit(X, y, times=times)


def test_a_date_column_changes_nothing_without_drift():
    X, y, _, _ = dated(n_rows=600)
    checked, plain = AutoClassifier().fit(X, y), AutoClassifier(ignore=["created"]).fit(X, y)
    assert checked.summary_.forward is checked.schema_.time is None
    assert checked.summary_.accuracy == plain.summary_.accuracy


def test_a_date_column_with_drift_gives_the_forward_figure_also_after_an_update():
    X, y, later, labels = dated(2.0)
    model = AutoClassifier().fit(X, y)
    summary = model.summary_
    assert not summary.forward.asked
    assert summary.accuracy < summary.forward.left_out_accuracy - 0.1
    assert summary.accuracy == pytest.approx(model.score(later.iloc[:, :3], labels), abs=0.07)
    model.update(later, labels)
    assert model.summary_.forward.periods[0].last > "2024"


def test_a_stream_keeps_the_forward_figure(monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 1500)
    X, y, _, _ = dated(2.0, 3000)
    summary = AutoClassifier("bayes").fit_batches(lambda: [(X, y)]).summary_
    assert summary.accuracy == pytest.approx(summary.forward.periods[0].accuracy)


def test_texts_need_their_time_only_if_it_helps():
    X, y, _, _ = dated(n_rows=400)
    texts = [f"{label} about order w{row % 37} of x{row % 23}" for row, label in enumerate(y)]
    rows = X[["created"]].assign(text=texts)
    model = AutoClassifier("bayes").fit(rows, y, times="created")
    assert model.predict(["yes about order"]).tolist() == ["yes"]
    weekend = X.created.dt.day_of_week > 4
    assert AutoClassifier("bayes").fit(rows, weekend, times="created").score(rows, weekend) == 1


def flipped():
    """Rows whose label follows `a` and then `b`, and those of the next period."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1800, 2)), columns=["a", "b"])
    X["created"] = pd.date_range("2015-01-01", periods=len(X))
    y = np.where(np.where(X.index < 800, X.a, X.b) > 0, "yes", "no")
    return X[:1500], y[:1500], X[1500:], y[1500:]


def test_a_guarantee_and_a_threshold_hold_on_later_rows_without_times():
    X, y, later, labels = flipped()
    model = AutoClassifier(max_error=0.1).fit(X, y)
    assert model.evaluate(later, labels).answered.accuracy > 0.9
    assert "--time" in model.summary_.notes[0]
    model.update(later, labels)
    assert model.summary_.forward.asked
    model = AutoClassifier(positive="yes", precision=0.9).fit(X, y)
    assert np.mean(labels[model.predict(later[["a", "b"]]) == "yes"] == "yes") > 0.9


def test_a_stream_refuses_a_guarantee_that_later_rows_disprove(monkeypatch):
    X, y, _, _ = flipped()
    monkeypatch.setattr(sample, "MAX_ROWS", 1000)
    batches = [(X[at : at + 500], y[at : at + 500]) for at in range(0, len(y), 500)]
    with pytest.raises(InputError, match=r"--max-error.*--time"):
        AutoClassifier("bayes", max_error=0.2).fit_batches(lambda: batches)


def test_only_forward_scores_say_that_every_prediction_is_withheld(monkeypatch):
    real, results = final_step.pick_guarantee, []

    def fails_on_left_out_rows(target, confidence, hits, targets, refuses):
        results.append(real(target, confidence, hits & refuses, targets, refuses))
        return results[-1]

    monkeypatch.setattr(final_step, "pick_guarantee", fails_on_left_out_rows)
    X, y, _, _ = dated(n_rows=600)
    summary = AutoClassifier("bayes", max_error=0.2).fit(X, y, times="created").summary_
    assert summary.guarantee.coverage == results[-1].coverage > 0
    assert not any("withheld" in note for note in summary.notes)


@pytest.mark.parametrize("times", [None, "created"])
def test_drift_expects_the_forward_accuracy(times):
    X, y, later, _ = dated(2.5)
    model = AutoClassifier("bayes").fit(X, y, times=times)
    found = model.drift(later)
    assert not found.drifted
    assert found.usual_accuracy == model.summary_.accuracy
    assert found.expected_accuracy == pytest.approx(found.usual_accuracy, abs=0.04)


def test_the_weekday_counts_for_its_date_and_is_no_drift():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"created": pd.date_range("2022-01-03", periods=1344, freq="30min")})
    X["noise"] = random.normal(size=len(X))
    y = (X.created.dt.day_of_week > 4) ^ (random.random(len(X)) < 0.05)
    model = AutoClassifier("bayes").fit(X, y, times="created")
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[0] > 0.9
    weekend = X[-96:].assign(created=X.created + pd.Timedelta(weeks=1))
    assert not model.drift(weekend).drifted
    assert model.drift(weekend.assign(noise=weekend.noise + 2)).drifted
    assert model.drift(weekend.assign(created=None)).columns[0].condition == "is blank"


def test_the_majority_line_and_the_class_rows_are_those_of_the_scored_rows():
    X, _, _, _ = dated(n_rows=600)
    y = np.where(X.a > np.linspace(2, 0.5, len(X)), "rare", "usual")
    model = AutoClassifier("bayes", positive="rare", precision=0.5).fit(X, y, times="created")
    line, scored = model.summary_.head_to_head[0], y[model.left_out_.rows]
    assert (line.roc_auc, line.f1) == (0.5, 0)
    assert line.accuracy == pytest.approx(np.mean(scored == "usual"))
    assert line.average_precision == pytest.approx(np.mean(scored == "rare"))
    assert model.summary_.forward.class_rows["rare"] == np.sum(scored == "rare")


def test_the_interval_stops_at_guessing_if_every_period_was_better():
    X, y, _, _ = flipped()
    y = np.where(np.where(X.index < 900, X.a, X.b) > 0, "yes", "no")
    summary = AutoClassifier("bayes").fit(X, y, times="created").summary_
    assert 0.45 < summary.interval[0] < min(one.accuracy for one in summary.forward.periods)


def test_a_year_and_a_counter_that_have_moved_on_blank_no_row():
    X, y, later, labels = dated()
    X, later = (
        one[["a", "b"]].assign(year=one.created.dt.year, counter=one.index // 30)
        for one in (X, later)
    )
    model = AutoClassifier().fit(X, y)
    assert model.score(later, labels) > np.mean((later.a > 0) == (labels == "yes")) - 0.02


@pytest.mark.parametrize(
    ("shares", "low", "high"), [((0.95, 0.5, 0.4), 0, 0.1), ((0.7, 0.8, 0.85), 0.5, 2)]
)
def test_a_bias_is_kept_only_if_the_periods_agree_on_it(shares, low, high):
    random = np.random.default_rng(0)
    y = random.random(2000) < np.repeat([0.5, *shares], [1100, 300, 300, 300])
    evidence = np.outer(random.normal(2.0 * y - 1, 2)[1100:] / 4, [-1, 1])[None].astype(np.float32)
    rows = np.arange(900)
    targets = Targets(y[1100:] * 1, np.ones(900), rows, rows.astype(np.uint64), np.log([0.5, 0.5]))
    bias = validation._lasting_bias(evidence, targets, rows // 300)
    assert low <= bias[1] - bias[0] < high


def test_unlabelled_rows_do_not_undo_the_forward_check():
    X, y, _, _ = dated(2.5)
    unlabelled = dated(2.5, seed=1)[0].assign(a=lambda rows: 3 * rows.a, b=lambda rows: 3 * rows.b)
    model = AutoClassifier().fit(pd.concat([X, unlabelled]), [*y, *[None] * len(unlabelled)])
    assert model.summary_.accuracy == AutoClassifier().fit(X, y).summary_.accuracy
    assert model.summary_.accuracy < model.summary_.forward.left_out_accuracy - 0.1


def test_the_probabilities_follow_a_date_column_that_was_only_found():
    X, y, later, labels = dated(2.0)
    checked, plain = (AutoClassifier(ignore=ignore).fit(X, y) for ignore in (None, ["created"]))
    found, unchecked = (model.evaluate(later, labels) for model in (checked, plain))
    assert found.calibration_error < unchecked.calibration_error / 2


@pytest.mark.parametrize("times", [None, "created"])
def test_a_taggers_estimate_holds_in_the_next_period(times):
    X, y, later, labels = dated(2.5)
    tags, truth = (
        [[label, "big"][: 1 + (c > 0)] for label, c in zip(names.tolist(), rows.c, strict=True)]
        for names, rows in ((y, X), (labels, later))
    )
    tagger = AutoTagger().fit(X, tags, times=times)
    summary, plain = tagger.summary_, AutoTagger(ignore=["created"]).fit(X, tags)
    assert plain.summary_.estimate.micro_f1 > plain.score(later, truth) + 0.1
    assert summary.estimate.micro_f1 == pytest.approx(tagger.score(later, truth), abs=0.06)
    assert len(summary.forward.periods) == (3 if times else 1)
