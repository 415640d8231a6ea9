"""Test accuracy of the default model, beside scikit-learn's classifiers.

    python benchmarks/accuracy.py DATA_FOLDER [SET ...] [--peers] [--cache peers.json]

The folder holds the files named in SETS. A set with no test file gives every third row to testing.
The peers take some minutes; `--cache` keeps their results for later runs on the same machine.
"""

import argparse
import json
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from nearbayes import AutoClassifier
from nearbayes.auto.metrics.evaluator import Evaluator

SETS = {  # name: (file, with {} for "train" and "test" where it is split; label)
    "sms-spam": ("sms-spam.csv", "label"),
    "banking77": ("banking77.{}.csv", "label"),
    "20newsgroups": ("20newsgroups.{}.csv.gz", "label"),
    "sentence-polarity": ("sentence-polarity.csv.gz", "label"),
    "sib200-zh": ("sib200-zh.{}.csv", "label"),
    "sib200-hi": ("sib200-hi.{}.csv", "label"),
    "sib200-ar": ("sib200-ar.{}.csv", "label"),
    "adult": ("adult.{}.csv.gz", "income"),
    "letter": ("letter.{}.csv", "letter"),
    "penguins": ("penguins.csv", "species"),
    "wine": ("wine.csv", "cultivar"),
    "mushroom": ("mushroom.csv", "class"),
    "winequality": ("as-published/winequality-red.csv", "quality"),
}
LOSS_FLOOR = 0.01  # so that ratios of near-perfect losses do not swamp the mean


@dataclass(frozen=True)
class Result:
    accuracy: float
    log_loss: float
    calibration_error: float
    seconds: float


def load(folder, name):
    """X and y for training, then for testing. A text set's X is a list."""
    file, label = SETS[name]

    def read(part):
        frame = pd.read_csv(folder / file.format(part), sep=";" if name == "winequality" else ",")
        return frame.fillna("") if "text" in frame else frame

    train, test = read("train"), read("test")
    if "{}" not in file:
        third = np.arange(len(train)) % 3 == 2
        train, test = train[~third], train[third]
    for frame in train, test:
        yield frame["text"].tolist() if "text" in frame else frame.drop(columns=label)
        yield frame[label].to_numpy()


def grid_search(model, grid):
    return GridSearchCV(model, grid, n_jobs=-1)


def text_peers(texts):
    def tfidf(**options):
        return TfidfVectorizer(sublinear_tf=True, **options)

    terms = [tfidf(ngram_range=(1, 2))]
    if np.mean([len(text) for text in texts]) < 400:
        terms.append(tfidf(analyzer="char_wb", ngram_range=(2, 5)))
    svm = CalibratedClassifierCV(LinearSVC(), method="temperature", cv=3, ensemble=False)
    knn = KNeighborsClassifier(metric="cosine", weights="distance")
    return {
        "NB": make_pipeline(CountVectorizer(), MultinomialNB()),
        "NB grid": grid_search(
            Pipeline([("terms", tfidf()), ("nb", MultinomialNB())]),
            {"terms__ngram_range": [(1, 1), (1, 2)], "nb__alpha": [0.003, 0.01, 0.03, 0.1, 0.3, 1]},
        ),
        "KNN grid": grid_search(
            Pipeline([("terms", tfidf()), ("knn", knn)]),
            {"knn__n_neighbors": [1, 5, 9, 15, 25, 51]},
        ),
        "SVM": make_pipeline(make_union(*terms), svm),
    }


def table_peers():
    grid = {"n_neighbors": [1, 3, 5, 9, 15, 25, 51], "weights": ["uniform", "distance"]}
    models = {
        "Gaussian NB": GaussianNB(),
        "KNN": KNeighborsClassifier(),
        "KNN grid": grid_search(KNeighborsClassifier(), grid),
        "Logistic": LogisticRegression(max_iter=1000),
        "Boosting": HistGradientBoostingClassifier(early_stopping=False),
    }

    def columns():
        numbers = make_pipeline(SimpleImputer(), StandardScaler())
        return make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )

    return {name: make_pipeline(columns(), model) for name, model in models.items()}


def measure(model, X, y, test_X, test_y):
    start = perf_counter()
    model.fit(X, y)
    seconds = perf_counter() - start
    tally = Evaluator(model.classes_)
    scored = tally.add(tally.encode(test_y, len(test_y)), model.predict_proba(test_X)).evaluation()
    return Result(scored.accuracy, scored.log_loss, scored.calibration_error, seconds)


def peer_results(name, data, run, cache):
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if run and name not in known:
        peers = text_peers(data[0]) if isinstance(data[0], list) else table_peers()
        with warnings.catch_warnings(action="ignore"):
            known[name] = {peer: asdict(measure(model, *data)) for peer, model in peers.items()}
        if cache:
            cache.write_text(json.dumps(known, indent=1))
    return {peer: Result(**result) for peer, result in known.get(name, {}).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--peers", action="store_true", help="run the peers that are not cached")
    parser.add_argument("--cache", type=Path, help="a JSON file of the peers' results")
    parser.add_argument("--embed", help="a sentence encoder for the text sets")
    options = parser.parse_args()
    if unknown := set(options.sets) - set(SETS):
        parser.error(f"no set named {unknown.pop()}")

    headings = ["Set", "Accuracy", "Estimate (95%)", "Log loss", "Calibration error", "Seconds"]
    headings += ["Best peer", "Gain", "Peer loss", "Grid time / ours"]
    print(f"| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    gains, loss_ratios = [], []
    for name in options.sets or SETS:
        data = tuple(load(options.folder, name))
        model = AutoClassifier(embed=options.embed if isinstance(data[0], list) else None)
        ours = measure(model, *data)
        if options.peers or options.cache:
            ours = measure(model, *data)  # with the kernels loaded, as the peers' code is
        summary = model.summary_
        low, high = summary.interval
        estimate = f"{100 * summary.accuracy:.1f} ({100 * low:.1f}-{100 * high:.1f})"
        cells = [name, f"{100 * ours.accuracy:.1f}", estimate, f"{ours.log_loss:.3f}"]
        cells += [f"{ours.calibration_error:.3f}", f"{ours.seconds:.2f}"]
        if peers := peer_results(name, data, options.peers, options.cache):
            best = max(peers, key=lambda peer: peers[peer].accuracy)
            loss = min(peer.log_loss for peer in peers.values())
            grids = sum(result.seconds for peer, result in peers.items() if "grid" in peer)
            gains.append(100 * (ours.accuracy - peers[best].accuracy))
            loss_ratios.append(max(ours.log_loss, LOSS_FLOOR) / max(loss, LOSS_FLOOR))
            cells += [f"{100 * peers[best].accuracy:.1f} {best}", f"{gains[-1]:+.1f}"]
            cells += [f"{loss:.3f}", f"{grids / ours.seconds:.1f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)
    if gains:
        print(f"\nGain on the best peer: median {np.median(gains):+.1f}, worst {min(gains):+.1f}.")
        print(f"Log loss over the lowest peer's: {np.exp(np.mean(np.log(loss_ratios))):.2f}.")


if __name__ == "__main__":
    main()
