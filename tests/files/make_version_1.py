"""Save one small model of each public kind, with its answers, into `version_1/`.

The files stand for models that users hold, so this only adds those that are missing. Run it on the
first release of the format. A new format gets a folder of its own.

    python tests/files/make_version_1.py
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import nearbayes as nb

FOLDER = Path(__file__).with_name("version_1")

# Arithmetic in place of a random generator, whose stream may change with NumPy.
ROW = np.arange(48)
LABELS = np.array(["ant", "bee", "cat"])[ROW % 3]
NUMBERS = np.round(np.sin(np.outer(ROW + 1, [1.0, 2.3, 3.7, 5.1])) + (ROW % 3)[:, None], 2)
COUNTS = np.rint(np.abs(NUMBERS * [1, 2, 0.5, 1])).astype(np.int64)
VECTORS = np.round(np.sin(np.outer(ROW + 1, np.arange(1, 17)) / 3), 2).astype(np.float32)
VECTORS[ROW, ROW % 3] += 3
WORDS = [
    "small hill crumbs",
    "honey hives buzzing",
    "purring mice café",
    "the a some",
    "and or not",
]
TEXTS = [
    f"{WORDS[row % 3].split()[row // 3 % 3]} {WORDS[3 + row % 2]} {WORDS[row % 5].split()[row % 3]}"
    for row in range(48)
]
TABLE = pl.DataFrame(
    {"size": NUMBERS[:, 0], "home": [f"zone {n}" for n in COUNTS[:, 1]], "text": TEXTS}
)


def kinds():
    """Each file's name, with its unfitted model and its rows."""
    knn, auto = nb.KNeighborsClassifier, nb.AutoClassifier
    return {
        "multinomial": (nb.MultinomialNB(), COUNTS),
        "bernoulli": (nb.BernoulliNB(), COUNTS),
        "complement": (nb.ComplementNB(), COUNTS),
        "categorical": (nb.CategoricalNB(), COUNTS),
        "gaussian": (nb.GaussianNB(), NUMBERS),
        "mixed": (nb.MixedNB(), TABLE.drop("text")),
        "calibrated": (nb.Calibrated(nb.GaussianNB()), NUMBERS),
        "knn": (knn(weights="distance", scale="standard"), NUMBERS),
        "knn-sparse": (knn(metric="cosine"), sparse.csr_array(COUNTS.astype(float))),
        "nearest": (nb.NearestNeighbors(n_neighbors=3), VECTORS),
        "vectorizer": (nb.TextVectorizer(), TEXTS),
        "auto-texts": (auto(), TEXTS),
        "auto-table": (auto(), TABLE),
        "auto-vectors": (auto(kinds="vector"), VECTORS),
        "auto-bayes": (auto("bayes"), TABLE),
        "platt": (nb.Calibrated(nb.GaussianNB(), "platt"), NUMBERS),
        "isotonic": (nb.Calibrated(nb.GaussianNB(), "isotonic"), NUMBERS),
        "mixed-text": (nb.MixedNB(kinds={"text": "text"}), TABLE),
        "knn-tuned": (knn("auto", weights="kernel"), NUMBERS),
        "auto-textbook": (auto("bayes", calibration="none"), NUMBERS),
        "auto-sparse": (auto("bayes"), sparse.csr_array(COUNTS)),
        "auto-threshold": (auto(positive="cat", precision=0.8), NUMBERS),
        "auto-copies": (auto(), np.sin(np.outer(np.arange(68) % 24, [7.7, 19.1])).round(2)),
    }


def fitted(model, X):
    return model.fit(X[:-8], np.resize(LABELS, np.shape(X)[0] - 8))


def answers(model, X):
    """What the model says of the rows that it has not seen."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X[-8:])
    if hasattr(model, "kneighbors"):
        return np.hstack(model.kneighbors(X[-8:]))
    return model.transform(X[-8:]).toarray()


if __name__ == "__main__":
    known = json.loads((FOLDER / "answers.json").read_text())
    for name, (model, X) in kinds().items():
        if name not in known:
            fitted(model, X).save(FOLDER / f"{name}.nbm")
            known[name] = answers(model, X).round(9).tolist()
    lines = [f'"{name}": {json.dumps(said)}' for name, said in known.items()]
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
