"""Save one small model of each public kind, with its answers, as fixtures of the current format.

The files of a released format stand for models that users hold, so this only adds those that are
missing. Each format has a folder of its own.

    python tests/storage/make_fixtures.py
"""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy import sparse

import nearbayes as nb
from nearbayes.search import projection
from nearbayes.storage.archive import VERSION
from nearbayes.storage.stored import stored_fields
from nearbayes.storage.tags import MODULES, class_of

FOLDERS = {n: Path(__file__).with_name(f"version_{n}") for n in range(1, VERSION + 1)}
ENCODER = "Xenova/all-MiniLM-L6-v2"

# Arithmetic in place of a random generator, whose stream may change with NumPy.
ROW = np.arange(48)
LABELS = np.array(["ant", "bee", "cat"])[ROW % 3]
NEW_LABELS = ["dog"] * 4 + ["ant"] * 4
NUMBERS = np.round(np.sin(np.outer(ROW + 1, [1.0, 2.3, 3.7, 5.1])) + (ROW % 3)[:, None], 2)
COUNTS = np.rint(np.abs(NUMBERS * [1, 2, 0.5, 1])).astype(np.int64)
VECTORS = np.round(np.sin(np.outer(ROW + 1, np.arange(1, 17)) / 3), 2).astype(np.float32)
VECTORS[ROW, ROW % 3] += 3
GRID = np.column_stack(
    [np.arange(308) % 7, (np.arange(308) % 7 + np.arange(308)) % 3, np.arange(308) % 11 / 3]
)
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
SCATTERED = {name: np.where(side == ROW % 2, TEXTS, "") for side, name in enumerate("ab")}
WIDE = np.round(np.sin(np.outer(ROW + 1, np.arange(120)) ** 2) + np.eye(3, 120)[ROW % 3] * 4, 1)
FLAT = NUMBERS @ VECTORS[:4]  # 16 columns on four axes
UNLABELLED = np.vstack([NUMBERS, NUMBERS + 0.1])  # all but the first 24 rows have no label
STACKED = np.sin(np.outer(np.arange(80) % 36 + 1, range(1, 7)) ** 2) + np.arange(80)[:, None] / 1e6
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
        "nearest-on-axes": (nb.NearestNeighbors(n_neighbors=3, algorithm="ivf", recall=0.99), FLAT),
        "knn-regressor": (nb.KNeighborsRegressor(weights="distance"), NUMBERS),
        "knn-transformer": (nb.KNeighborsTransformer(n_neighbors=3), VECTORS),
        "vectorizer": (nb.TextVectorizer(), TEXTS),
        "count-vectorizer": (nb.CountVectorizer(), TEXTS),
        "tfidf-vectorizer": (nb.TfidfVectorizer(), TEXTS),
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
        "auto-threshold": (auto(positive="cat", precision=0.3), NUMBERS),
        "auto-guarantee": (auto(max_error=0.6), NUMBERS),
        "auto-bayes-guarantee": (auto("bayes", max_error=0.6), NUMBERS),
        "auto-costs": (auto(costs={"cat": 2}), NUMBERS),
        "auto-time": (auto("bayes"), TABLE.with_columns(day=np.datetime64("2024-01-01") + ROW)),
        "auto-copies": (auto(), np.sin(np.outer(np.arange(68) % 24, [7.7, 19.1])).round(2)),
        "auto-complement": (auto("bayes", calibration="none", variant="complement"), TEXTS),
        "auto-groups": (auto(), GRID),
        "auto-ids": (auto(), TABLE.with_columns(ticket=pl.Series([f"{n:03}" for n in ROW]))),
        "auto-counts": (auto("bayes", variant="multinomial"), COUNTS),
        "auto-knn-texts": (auto("knn"), TEXTS),
        "auto-knn-table": (auto("knn"), TABLE.drop("text")),
        "tagger-table": (nb.AutoTagger(), TABLE),
        "tagger-vectors": (nb.AutoTagger(kinds="vector"), VECTORS),
        "auto-two-texts": (auto(kinds="text"), pl.DataFrame(SCATTERED)),
        "auto-few-rows": (auto(kinds="vector"), WIDE),
        "unlabelled-rows": (auto(), UNLABELLED),
        "auto-near-copies": (auto(), STACKED),
        "auto-embed": (auto("knn", calibration="none", embed=ENCODER), TEXTS),
    }


def fitted(model, X):
    if isinstance(model, nb.AutoTagger):
        return model.fit(X[:-8], [[LABELS[row], "odd"][: 1 + row % 2] for row in range(40)])
    if "day" in getattr(X, "columns", ()):
        return model.fit(X[:-8], LABELS[:-8], times="day")
    if "ticket" in getattr(X, "columns", ()):
        return model.fit(X[:-8], LABELS[:-8], ids="ticket")
    if X is FLAT:  # so few rows would get no axes
        with patch.multiple(projection, SAMPLE=32, MIN_SAVING=-np.inf):
            return model.fit(X[:-8])
    if X is UNLABELLED:
        return model.fit(X[:-8], [*LABELS[:24], *[None] * 64])
    y = ROW / 2 if isinstance(model, nb.KNeighborsRegressor) else LABELS
    return model.fit(X[:-8], np.resize(y, np.shape(X)[0] - 8))


def answers(model, X):
    """What the model says of the rows that it has not seen."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X[-8:])
    if isinstance(model, nb.KNeighborsRegressor):
        return model.predict(X[-8:])
    if isinstance(model, nb.NearestNeighbors):
        return np.hstack(model.kneighbors(X[-8:]))
    return model.transform(X[-8:]).toarray()


def uses(model, X):
    """What a default model explains and, if it only counts, what it says after an update."""
    explanation = model.explain(X[-8:])[0]
    found = {
        "parts": [[p.column, p.name, round(p.log_odds, 9)] for p in explanation.parts[:4]],
        "neighbours": [neighbour.row for neighbour in explanation.neighbours],
    }
    if not model.holds_rows_:
        model.update(X[-8:], LABELS[-8:] if model.max_error else NEW_LABELS, repeat=True)
        found["updated"] = model.predict_proba(X[:4]).round(9).tolist()
    return found


def record(path, name, value):
    known = (json.loads(path.read_text()) if path.exists() else {}) | {name: value}
    lines = [f'"{key}": {json.dumps(said)}' for key, said in known.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    folder = FOLDERS[VERSION]
    folder.mkdir(exist_ok=True)
    for name, (model, X) in kinds().items():
        if not (folder / f"{name}.nbm").exists():
            fitted(model, X).save(folder / f"{name}.nbm")
            record(folder / "answers.json", name, answers(model, X).round(9).tolist())
            if name.startswith("auto"):
                record(folder / "uses.json", name, uses(model, X))
    fields = {tag: stored_fields(class_of(tag)) for tag in MODULES}
    if not (folder / "fields.json").exists():
        for tag, names in fields.items():
            record(folder / "fields.json", tag, sorted(names))
