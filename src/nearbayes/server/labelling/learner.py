"""From the labels so far to the rows to offer, the accuracy and the suspect labels."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from nearbayes.auto.analysis.explaining import explain_row
from nearbayes.auto.analysis.picking import pick_rows, top_probabilities
from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.model import Model
from nearbayes.auto.options import Options
from nearbayes.auto.results.result import to_json
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.examples import MIN_ORDINARY_ROWS, Examples, TrainingSet
from nearbayes.auto.rows.label_checks import check_classes
from nearbayes.auto.training.draft import Draft, draft_classifier, finish_classifier
from nearbayes.errors import InputError
from nearbayes.insight.scored_data import MIN_ROWS, ScoredData
from nearbayes.insight.suspects import LabelScores
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.server.labelling.advice import Advice, Guess

_MAX_SCORED = 50_000  # unlabelled rows in one round; each round draws others
_MAX_SUSPECTS = 500
_MAX_PARTS = 12


class Learner:
    """The columns' kinds are settled once on all the rows, which a few labelled ones could not."""

    def __init__(self, X: Any, parameters: dict[str, Any]) -> None:
        self.classifier = BaseAutoClassifier(**parameters)
        self._options = Options.checked(self.classifier.get_params())
        self._schema = self._options.infer_schema(X)
        self._batch = self._schema.read(X)
        self._model: Model | None = None

    def advise(
        self, labels: dict[int, str], picked: Collection[int], skipped: list[int], count: int
    ) -> Advice:
        """Train, and pick up to `count` rows that are unlike the labelled and the skipped ones."""
        labelled = np.array(sorted(labels), np.int64)
        model, estimate, suspects = None, None, {}
        counts, is_picked = Counter(labels.values()), np.isin(labelled, list(picked))
        unchecked = _why_unchecked(counts)
        if len(counts) > 1:
            scored = self._fit(labelled, [labels[row] for row in labelled.tolist()], is_picked)
            model, summary = self.classifier._fitted(), self.classifier.summary_
            if summary.accuracy is not None and len(labelled) >= MIN_ROWS:
                suspects, unchecked = _suspects(scored, labelled), ""
                if np.count_nonzero(~is_picked) >= MIN_ORDINARY_ROWS:
                    estimate = summary.accuracy, *summary.interval
        self._model, known = model, np.zeros(len(self._batch), bool)
        known[labelled] = known[skipped] = True
        drawn = np.random.default_rng(len(labels)).permutation(np.flatnonzero(~known))
        rows = np.union1d(drawn[:_MAX_SCORED], np.flatnonzero(known))
        batch = self._batch.take(rows)
        top = None if model is None else top_probabilities(model, batch)
        picks = pick_rows(self._schema, batch, known[rows], top, min(count, len(drawn)))
        queue = rows[picks].tolist()
        return Advice(queue, self.guess(queue), suspects, estimate, unchecked, _refusal(counts))

    def guess(self, rows: list[int]) -> dict[int, Guess]:
        """What the last round's model makes of these rows, if there is one."""
        if (model := self._model) is None or not rows:
            return {}
        top = top_probabilities(model, self._batch.take(rows))
        return {row: self._guess(model, row, top[[at]]) for at, row in enumerate(rows)}

    @one_blas_thread()
    def _fit(self, rows: np.ndarray, labels: list[str], picked: np.ndarray) -> ScoredData:
        classes, codes = np.unique(np.array(labels, object), return_inverse=True)
        examples = Examples.of(self._batch.take(rows), classes, codes, picked=picked)
        draft = draft_classifier(self._options, TrainingSet(self._schema, examples))
        self.classifier._adopt(*finish_classifier(self._options, draft))
        return ScoredData(self.classifier, examples.batch, codes, None, _all_left_out(draft), True)

    def _guess(self, model: Model, row: int, top: Any) -> Guess:
        explanation = explain_row(model, model.features(self._batch.take([row])), 0)
        parts = [part for part in explanation.parts if part.column][:_MAX_PARTS]
        shares = dict(zip(model.classes[top.indices].tolist(), top.data, strict=True))
        pair = [explanation.prediction, explanation.runner_up]
        return {"classes": _listed(shares), "parts": to_json(parts), "pair": pair}


def _all_left_out(draft: Draft) -> LeftOut:
    """With the picked rows too, which the search for suspects would otherwise score by a fit."""
    ordinary, scores = draft.left_out, draft.scores
    if (picked := scores.picked) is None:
        return ordinary
    probabilities = scores.pool_fit.probabilities_of(picked.evidence, scores.targets.log_prior)
    return LeftOut(
        rows=np.append(ordinary.rows, picked.rows),
        labels=np.append(ordinary.labels, picked.labels),
        weights=np.append(ordinary.weights, picked.weights),
        probabilities=np.vstack([ordinary.probabilities, probabilities]),
        uncalibrated={},
        calibrated={},
        nearest_labels=None,
    )


def _why_unchecked(counts: Counter[str]) -> str:
    if counts.total() < MIN_ROWS or len(counts) < 2:
        return f"It takes {MIN_ROWS} labels, of two classes or more."
    return "The classes need more rows each."


def _refusal(counts: Counter[str]) -> str:
    """The page trains all the same, since a few more labels may end the refusal."""
    classes = sorted(counts)
    try:
        check_classes(np.array(classes, object), np.array([counts[one] for one in classes]), "")
    except InputError as error:
        return f"Your labels are saved, but `nearbayes train` would refuse them. {error}"
    return ""


def _suspects(data: ScoredData, rows: np.ndarray) -> dict[int, tuple[str, Guess]]:
    scores, suspects = LabelScores.of(data), {}
    for at in scores.ranked()[:_MAX_SUSPECTS].tolist():
        label, other = data.classes[data.labels[at]], data.classes[scores.other_class[at]]
        shares = {other: scores.confidence[at], label: scores.probability[at]}
        suspects[int(rows[at])] = label, {"classes": _listed(shares), "parts": []}
    return suspects


def _listed(shares: dict[str, Any]) -> list[dict[str, Any]]:
    ranked = sorted(shares, key=lambda label: -shares[label])
    return [{"label": label, "probability": float(shares[label])} for label in ranked]
