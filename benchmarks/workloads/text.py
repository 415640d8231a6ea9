"""TextVectorizer."""

from functools import partial

import pandas as pd
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from nearbayes import TextVectorizer
from workloads import Race, calling, inputs, saving, versus

SETTINGS = {  # name: (medium rows, parameters)
    "words": (30_000, {}),
    "tf-idf": (30_000, {"use_idf": True, "sublinear_tf": True}),
    "word pairs": (10_000, {"ngram_range": (1, 2)}),
    "stop words, min_df": (30_000, {"stop_words": "english", "min_df": 3}),
    "char_wb 2-5": (3000, {"analyzer": "char_wb", "ngram_range": (2, 5)}),
    "char 2-5": (2000, {"analyzer": "char", "ngram_range": (2, 5)}),
}


def cases():
    name = "TextVectorizer.fit_transform"
    for setting in SETTINGS:
        yield f"{name}, short texts, {setting}", partial(fitting, setting=setting)
    yield f"{name}, long texts", partial(fitting, length=500)
    for script in list(inputs.SCRIPTS)[1:]:
        yield f"{name}, {script}", partial(fitting, script=script)
    for library, container in ("pandas", pd.Series), ("Polars", pl.Series):
        yield f"{name}, {library}", partial(fitting, container=container)
    yield "TextVectorizer.transform", transforming
    for setting in "words", "tf-idf", "word pairs":
        yield f"TextVectorizer.transform, one row, {setting}", partial(one_row, setting=setting)
    yield "TextVectorizer.transform, one row, Russian", partial(one_row, script="Russian")
    yield "TextVectorizer.inverse_transform", inverting
    yield "TextVectorizer.get_feature_names_out", naming
    yield "TextVectorizer.partial_fit, 10 batches", batches
    yield (
        "TextVectorizer save and load",
        lambda size: saving(*fitted(size.rows(10_000), "word pairs")),
    )


def pair(setting):
    parameters = SETTINGS[setting][1]
    peer = TfidfVectorizer if "use_idf" in parameters else CountVectorizer
    return TextVectorizer(**parameters), peer(**parameters)


def fitted(rows, setting, script="English"):
    texts, _ = inputs.texts(rows, 14, script)
    return [vectorizer.fit(texts) for vectorizer in pair(setting)]


def fitting(size, setting="words", length=14, script="English", container=list):
    texts, _ = inputs.texts(size.rows(SETTINGS[setting][0] * 14 // length), length, script)
    return calling("fit_transform", container(texts), *pair(setting), target=8)


def transforming(size):
    return calling(
        "transform", inputs.texts(size.rows(30_000), seed=1)[0], *fitted(size.rows(5000), "words")
    )


def one_row(size, setting="words", script="English"):
    text = inputs.texts(1, 14, script, seed=1)[0]
    return calling("transform", text, *fitted(size.rows(3000), setting, script), target=5)


def inverting(size):
    texts, _ = inputs.texts(size.rows(3000))
    ours, theirs = fitted(len(texts), "words")
    peer = {"scikit-learn": partial(theirs.inverse_transform, theirs.transform(texts))}
    return Race(partial(ours.inverse_transform, ours.transform(texts)), peer)


def naming(size):
    vectorizers = fitted(size.rows(10_000), "word pairs")
    return versus(lambda vectorizer: vectorizer.get_feature_names_out(), *vectorizers)


def batches(size):
    texts, _ = inputs.texts(size.rows(30_000))

    def ours():
        vectorizer = TextVectorizer()
        for first in range(10):
            vectorizer.partial_fit(texts[first::10])

    return Race(ours, {"scikit-learn, one fit": lambda: CountVectorizer().fit(texts)})
