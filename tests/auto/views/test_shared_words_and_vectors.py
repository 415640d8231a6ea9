"""Several text columns, long texts, and vectors with few rows."""

import numpy as np
import polars as pl
import pytest
from auto.tasks import task_of
from sklearn.linear_model import LogisticRegression

from nearbayes import AutoClassifier, load
from nearbayes.auto.views.gaussian.densities import ClassMoments
from nearbayes.auto.views.gaussian.equal_lengths import EqualLengths
from nearbayes.auto.views.margin.tuning import supervised
from nearbayes.auto.views.recipes.texts import text_bags
from nearbayes.features.encoder import SentenceEncoder

random = np.random.default_rng(0)
Y = np.arange(1200) % 4
TEXTS = np.array([" ".join(f"w{4 * n + c}" for n in random.integers(0, 150, 2)) for c in Y])
IN_SUBJECT = random.random(1200) < 0.5
MAIL = pl.DataFrame(
    {"subject": np.where(IN_SUBJECT, TEXTS, "hello"), "body": np.where(IN_SUBJECT, "", TEXTS)}
)


def test_two_columns_do_as_well_as_the_two_joined(tmp_path):
    AutoClassifier(kinds="text").fit(MAIL[:400], Y[:400]).save(tmp_path / "model.nbm")
    model, joined = load(tmp_path / "model.nbm"), AutoClassifier().fit(TEXTS[:400], Y[:400])
    assert model.score(MAIL[400:], Y[400:]) > joined.score(TEXTS[400:], Y[400:]) - 0.02
    assert model.schema_.optional == ()
    first, second = TEXTS[0].split()
    (why,) = model.explain({"subject": [first], "body": [second]})
    words = {(part.column, part.name) for part in why.parts if part.kind == "word"}
    assert words == {("subject", first), ("body", second)}


def test_a_word_may_mean_the_opposite_in_another_column():
    labels = Y % 2
    liked, disliked = (np.array(["cats", "dogs"])[side] for side in (labels, 1 - labels))
    X = pl.DataFrame({"likes": liked, "dislikes": disliked})
    X = X.with_columns(pl.all() + " " + pl.Series(random.permutation(TEXTS)))
    model = AutoClassifier(kinds="text").fit(X[:200], labels[:200])
    assert model.score(X[200:], labels[200:]) > 0.99


def test_the_gains_of_long_texts_owe_nothing_to_held_out_labels():
    task = task_of(TEXTS[:200], Y[:200])
    matrix, split = text_bags(task)[0][0].matrix, task.folds.refit_splits()[0]
    table = supervised(task, learns_gains=True)(matrix, split)
    task.labels[task.validation_rows[split.positions]] = 0
    np.testing.assert_array_equal(supervised(task, learns_gains=True)(matrix, split), table)
    assert not np.allclose(supervised(task, learns_gains=False)(matrix, split), table)


def test_class_means_get_equal_lengths_and_keep_their_directions():
    points, labels = random.normal(size=(30, 50)), np.repeat([0, 1, 2], [2, 8, 20])
    moments = ClassMoments.count(points, labels, np.ones(30), 3, False)
    densities = EqualLengths(0.85, spherical=True, scale=0.1).densities(moments)
    means = densities.means - points.mean(axis=0)
    squares = np.diag(means @ np.linalg.inv(densities.covariance) @ means.T)
    np.testing.assert_allclose(squares, squares[0])
    ratios = means / (moments.means - points.mean(axis=0))
    np.testing.assert_allclose(ratios.std(axis=1), 0, atol=1e-6)
    np.testing.assert_allclose(densities.covariance @ densities.slopes, densities.means.T)


@pytest.mark.parametrize("count", [2, 5])
def test_vectors_with_few_rows_match_logistic_regression(count):
    random, labels, n = np.random.default_rng(count), np.arange(2000) % 10, 10 * count
    X = random.normal(size=(2000, 384)) + 0.3 * random.normal(size=(10, 384))[labels]
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    ours, peer = (
        model.fit(X[:n], labels[:n]).score(X[n:], labels[n:])
        for model in (AutoClassifier(kinds="vector"), LogisticRegression())
    )
    assert ours > peer - 0.02


def test_each_text_is_encoded_once_for_all_views(encoder, monkeypatch):
    encoded, encode = [], SentenceEncoder.encode
    monkeypatch.setattr(
        SentenceEncoder, "encode", lambda self, texts: encoded.extend(texts) or encode(self, texts)
    )
    texts = TEXTS[:80].tolist()
    model = AutoClassifier(embed=encoder.location).fit(texts, [*Y[:24], *[None] * 56])
    assert any("Gaussian" in view.name for view in model.summary_.views)
    assert sorted(encoded) == sorted(texts)
