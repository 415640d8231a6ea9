"""Micro and macro F1 and CPU time of AutoTagger, beside a logistic regression for each tag.

    python benchmarks/tags.py DATA_FOLDER [--no-peer]

The folder holds goemotions.train.csv.gz and goemotions.test.csv.gz, whose tags are joined by a
bar. The peer reads words and letter groups, and gets the threshold that is best on the test rows.
Both run on one thread, and the time is that of fitting and predicting.
"""

import argparse
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from threadpoolctl import threadpool_limits

from nearbayes import AutoTagger


def show(name, truth, predicted, seconds):
    micro, macro = (f1_score(truth, predicted, average=mean) for mean in ("micro", "macro"))
    print(f"{name:<20} micro F1 {micro:.3f}  macro F1 {macro:.3f}  {seconds:5.1f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    train, test = (
        pl.read_csv(arguments.folder / f"goemotions.{p}.csv.gz") for p in ("train", "test")
    )
    binarizer = MultiLabelBinarizer()
    X, y = train["text"].to_list(), binarizer.fit_transform(train["label"].str.split("|").to_list())
    queries, truth = (
        test["text"].to_list(),
        binarizer.transform(test["label"].str.split("|").to_list()),
    )

    AutoTagger().fit(X[:500], y[:500]).predict(queries[:50])  # loads the compiled code
    start = process_time()
    tagger = AutoTagger(n_jobs=1).fit(X, y)
    show("AutoTagger", truth, tagger.predict(queries), process_time() - start)
    print(f"Its left-out estimate of micro F1: {tagger.summary_.estimate.micro_f1:.3f}")
    if arguments.no_peer:
        return
    terms = make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True),
    )
    peer = make_pipeline(terms, OneVsRestClassifier(LogisticRegression(C=2, solver="liblinear")))
    start = process_time()
    probabilities = peer.fit(X, y).predict_proba(queries)
    seconds = process_time() - start
    choices = [probabilities >= threshold for threshold in np.arange(0.1, 0.55, 0.025)]
    best = max(choices, key=lambda chosen: f1_score(truth, chosen, average="micro"))
    show("Logistic regression", truth, best, seconds)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
