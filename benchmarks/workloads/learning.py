"""The default model on other kinds of input, beside the usual recipe for each."""

import re
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import SelfTrainingClassifier

from nearbayes import AutoClassifier, AutoTagger
from workloads import Race, calling, if_installed, inputs, scratch, versus
from workloads.auto import data, fitted
from workloads.peers import boosted_trees, for_trees


def cases():
    name = "AutoClassifier.predict, short texts, beside"
    yield f"{name} plain Naive Bayes", partial(short_texts, plain_bayes)
    yield f"{name} fastText", partial(short_texts, fasttext_peer)
    yield "AutoClassifier.fit, table, beside LightGBM", fitting_table
    yield "AutoClassifier.predict_proba, table, beside LightGBM", predicting_table
    yield "AutoClassifier.predict_proba, 30% blank cells", partial(predicting_table, blank=0.3)
    yield "AutoClassifier.fit, times=", with_times
    yield "AutoClassifier.fit, two text columns", two_columns
    yield "AutoClassifier.fit, embeddings", embeddings
    yield "AutoClassifier.fit, unlabelled rows", unlabelled
    yield "AutoTagger.fit", fitting_tags
    yield "AutoTagger.predict_proba", predicting_tags


def lightgbm_peer(prepare):
    return if_installed("LightGBM", prepare, "lightgbm")


@lru_cache(maxsize=1)
def trees(size):
    X, y, _, _ = data("table", size)
    return boosted_trees().fit(for_trees(X), y)


def short_texts(peer, size):
    X, y, _, _ = data("texts", size)
    new, _ = inputs.texts(size.rows(10_000), seed=1)
    return Race(partial(fitted("texts", size)[0].predict, new), peer(X, y, new))


def plain_bayes(X, y, new):
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(X, y)
    return {"scikit-learn": partial(pipeline.predict, new)}


def fasttext_peer(X, y, new):
    """It splits at spaces only, so the texts are first cleaned as its tutorial advises."""

    def words(text):
        return " ".join(re.findall(r"\w+", text.lower()))

    def prepare():
        import fasttext

        lines = (f"__label__{label} {words(text)}\n" for text, label in zip(X, y, strict=True))
        (file := scratch() / "fasttext.txt").write_text("".join(lines), "utf-8")
        settings = {"wordNgrams": 2, "bucket": 200_000, "dim": 50, "thread": 1, "verbose": 0}
        model = fasttext.train_supervised(str(file), **settings)
        return lambda: model.predict(list(map(words, new)))

    return if_installed("fastText", prepare, "fasttext")


def fitting_table(size):
    X, y, _, _ = data("table", size)
    peer = lightgbm_peer(lambda: lambda: boosted_trees().fit(for_trees(X), y))
    return Race(lambda: AutoClassifier().fit(X, y), peer, target=1)


def predicting_table(size, blank=0.0):
    X = data("table", size)[2]
    X = X.mask(np.random.default_rng(0).random(X.shape) < blank)
    peer = lightgbm_peer(lambda: partial(trees(size).predict_proba, for_trees(X)))
    return Race(partial(fitted("table", size)[0].predict_proba, X), peer)


def with_times(size):
    """The peer scores three periods from the rows before each, and then trains on all."""
    X, y, _, _ = data("table", size)
    periods = TimeSeriesSplit(3, test_size=len(y) * 15 // 100)

    def forward():
        rows = for_trees(X)
        return cross_val_score(boosted_trees(), rows, y, cv=periods), boosted_trees().fit(rows, y)

    ours = partial(AutoClassifier().fit, X, y, times=np.arange(len(y)))
    return Race(ours, lightgbm_peer(lambda: forward), target=1)


def linear_model():
    return LogisticRegressionCV(Cs=5, cv=3, scoring="neg_log_loss")


def two_columns(size):
    bodies, y, _, _ = data("texts", size)
    frame = pd.DataFrame({"subject": [body[:25] for body in bodies], "body": bodies})
    peer = make_pipeline(TfidfVectorizer(sublinear_tf=True), linear_model())
    joined = partial(peer.fit, frame["subject"] + " " + frame["body"], y)
    return Race(partial(AutoClassifier().fit, frame, y), {"scikit-learn": joined})


def embeddings(size):
    X, y = inputs.numbers(size.rows(500), 384, size.capped(25))
    X = normalize(X).astype(np.float32)
    return versus(lambda model: model.fit(X, y), AutoClassifier(), linear_model())


def unlabelled(size):
    """Five rows of each class have a label."""
    X, y = inputs.texts(size.rows(2000))
    known = pd.Series(y).groupby(y).cumcount().to_numpy() < 5
    learner = SelfTrainingClassifier(LogisticRegression(C=100), threshold=0.6)
    peer = make_pipeline(TfidfVectorizer(sublinear_tf=True), learner)
    ours = partial(AutoClassifier().fit, X, np.where(known, y, None).tolist())
    return Race(ours, {"scikit-learn": partial(peer.fit, X, np.where(known, y, -1))})


@lru_cache(maxsize=1)
def tagged(size):
    """Texts of two topics each, their indicator matrix, and the two models."""
    rows, n_tags = size.rows(1500), size.capped(30)
    halves = [inputs.texts(rows, 8, classes=n_tags, seed=seed) for seed in (0, 1)]
    texts = list(map(" ".join, zip(*(half[0] for half in halves), strict=True)))
    tags = sum(np.eye(n_tags, dtype=int)[half[1]] for half in halves).clip(max=1)
    terms = make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True),
    )
    peer = make_pipeline(terms, OneVsRestClassifier(LogisticRegression(C=2, solver="liblinear")))
    return texts, tags, AutoTagger(), peer


def fitting_tags(size):
    texts, tags, ours, theirs = tagged(size)
    peer = {"one-vs-rest": partial(theirs.fit, texts, tags)}
    return Race(partial(ours.fit, texts, tags), peer, target=4)


def predicting_tags(size):
    texts, tags, *models = tagged(size)
    models = [model if hasattr(model, "classes_") else model.fit(texts, tags) for model in models]
    return calling("predict_proba", inputs.texts(len(texts), 16, seed=2)[0], *models)
