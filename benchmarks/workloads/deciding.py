"""From probabilities to decisions: guarantees, costs, drift, reasons and comparisons."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.model_selection import TunedThresholdClassifierCV

from nearbayes import AutoClassifier
from workloads import Race, if_installed
from workloads.auto import data, fitted, peers
from workloads.commands import alone
from workloads.learning import lightgbm_peer, trees
from workloads.peers import boosted_trees, for_trees


def cases():
    yield "AutoClassifier.fit, max_error=", with_guarantee
    yield "AutoClassifier.fit, costs=", with_costs
    for kind in "texts", "table":
        yield f"AutoClassifier.drift, {kind}", partial(drifting, kind)
        yield f"AutoClassifier.reasons + phrases, {kind}, beside predict", partial(phrasing, kind)
    yield "AutoClassifier.reasons, table", reasons
    yield "AutoClassifier.feature_importances_", importances
    yield "AutoClassifier.evaluate, against=", comparing
    for name, arguments in {
        "predict --reasons": "predict model.nbm test.csv --reasons 3",
        "evaluate --against": "evaluate model.nbm test.csv --against model.nbm",
        "drift": "drift model.nbm test.csv",
    }.items():
        yield f"nearbayes {name}", partial(alone, arguments)


def with_guarantee(size):
    """MAPIE bounds the error of answered rows as the precision of "this prediction is right"."""
    X, y, _, _ = data("table", size)
    error, cut = 0.05 if size.factor else 0.4, len(y) * 3 // 4

    def controlled():
        from mapie.risk_control import BinaryClassificationController

        rows = for_trees(X)
        probabilities = boosted_trees().fit(rows[:cut], y[:cut]).predict_proba(rows[cut:])
        confidence, hits = probabilities.max(axis=1), probabilities.argmax(axis=1) == y[cut:]
        controller = BinaryClassificationController(
            lambda sure: np.c_[1 - sure, sure], "precision", 1 - error, confidence_level=0.95
        )
        return controller.calibrate(confidence, hits.astype(int))

    peer = if_installed("MAPIE, LightGBM", lambda: controlled, "mapie.risk_control", "lightgbm")
    return Race(partial(AutoClassifier(max_error=error).fit, X, y), peer)


def with_costs(size):
    X, y, _, _ = data("table", size)
    rare = y == 0
    saving = metrics.make_scorer(lambda y, said: -np.sum((y != said) * np.where(y, 20, 1)))

    def tuned():
        return TunedThresholdClassifierCV(boosted_trees(), scoring=saving).fit(for_trees(X), rare)

    ours = partial(AutoClassifier(costs={True: 20}).fit, X, rare)
    return Race(ours, lightgbm_peer(lambda: tuned))


def drifting(kind, size):
    X, _, new, _ = data(kind, size)

    def prepare():
        from evidently import DataDefinition, Dataset, Report
        from evidently.presets import DataDriftPreset

        def dataset(rows):
            if kind == "table":
                return Dataset.from_pandas(rows)
            frame = pd.DataFrame({"text": rows})
            return Dataset.from_pandas(frame, DataDefinition(text_columns=["text"]))

        reference = dataset(X)
        return lambda: Report([DataDriftPreset()]).run(dataset(new), reference)

    peer = if_installed("Evidently", prepare, "evidently")
    return Race(partial(fitted(kind, size)[0].drift, new), peer)


def phrasing(kind, size):
    model, X = fitted(kind, size)[0], data(kind, size)[2]
    peer = {"our predict": partial(model.predict, X)}
    return Race(lambda: model.reasons(X).phrases(), peer, target=1 / 3)


def contributions(model, X):
    """By row, class and column."""
    return model.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1)


def reasons(size):
    X = data("table", size)[2][: size.rows(1000)]

    def strongest(model):
        parts = contributions(model, for_trees(X))
        chosen = parts[np.arange(len(X)), parts.sum(axis=2).argmax(axis=1), :-1]
        return np.argsort(-chosen)[:, :3]

    peer = lightgbm_peer(lambda: partial(strongest, trees(size)))
    return Race(partial(fitted("table", size)[0].reasons, X), peer)


def importances(size):
    """The peer's are the mean absolute contributions of 500 rows."""
    X, ours = for_trees(data("table", size)[0])[:500], fitted("table", size)[0]

    def mean_contributions(model):
        return np.abs(contributions(model, X)).mean(axis=(0, 1))

    peer = lightgbm_peer(lambda: partial(mean_contributions, trees(size)))
    return Race(lambda: ours.feature_importances_, peer)


def comparing(size):
    """The other models have half the training rows. The figures include those of ranking."""
    X, y, new, truth = data("texts", size)
    ours, theirs = fitted("texts", size)
    our_other, their_other = (m.fit(X[::2], y[::2]) for m in (AutoClassifier(), peers("texts")[1]))

    def report():
        probabilities, other = theirs.predict_proba(new), their_other.predict(new) == truth
        predictions = probabilities.argmax(axis=1)
        gained, lost = (np.sum((predictions == truth) - 1 * other == step) for step in (1, -1))
        return (
            metrics.classification_report(truth, predictions),
            metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
            metrics.average_precision_score(truth, probabilities),
            binomtest(gained, max(gained + lost, 1)),
        )

    return Race(partial(ours.evaluate, new, truth, against=our_other), {"scikit-learn": report})
