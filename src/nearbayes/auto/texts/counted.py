"""Naive Bayes on the plain counts of one bag. Counts add, so these views can stream."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearbayes.auto.folds import Folds
from nearbayes.auto.judging import TUNING_ROWS, centred, error_and_loss, fit_scale
from nearbayes.auto.texts.bags import Filled
from nearbayes.auto.texts.terms import LinearTermView, usual_known
from nearbayes.auto.view import Candidate, Curve, Lesson, Task
from nearbayes.bayes import TERM_VARIANTS, Absence
from nearbayes.bayes.terms.counts import TermCounts
from nearbayes.features.columns import Schema
from nearbayes.files.stored import require

_PULL = 0.3  # nats of total loss that alpha must save to move by a factor of e


@dataclass(eq=False)
class CountedTerms(LinearTermView):
    likelihood: TermCounts
    alpha: float
    scale: float
    prior_free: bool  # as the textbook's complement rule is

    def evidence(self, matrices: Sequence[Any]) -> np.ndarray:
        scores = self._scorer(matrices[0])
        scores *= self.scale
        return scores - np.log(self.likelihood.class_count) if self.prior_free else scores

    def term_evidence(self, bag: int, terms: np.ndarray) -> np.ndarray:
        return self.scale * self._scorer.weights(terms)

    def add(self, lesson: Lesson) -> None:
        matrix, places = lesson.shared(self.bags[0].learn)
        size, known = len(self.bags[0].vocabulary), self.likelihood
        if lesson.classes > len(known.class_count):
            known = known.placed(lesson.class_places, lesson.classes)
        new = known.count(matrix, lesson.labels, lesson.classes, lesson.weights)
        self.likelihood = known + new.with_terms(places, size)
        vars(self).pop("_scorer", None)

    def check(self, schema: Schema, classes: int, rows: int) -> None:
        super().check(schema, classes, rows)
        (bag,) = self.bags
        require(self.likelihood.counts.shape == (len(bag.vocabulary), classes), "the term counts")
        require(0 <= self.alpha < np.inf and 0 < self.scale < np.inf, "a view's settings")

    @cached_property
    def _scorer(self) -> Any:
        return self.likelihood.scorer(self.alpha)


def counted_candidate(task: Task, folds: Folds, filled: Filled, variant: str) -> Candidate:
    settings, matrix = task.settings, filled.matrix
    name = filled.name if settings.variant or settings.textbook else f"{filled.name}, {variant}"
    likelihood = TERM_VARIANTS[variant].count(matrix, task.labels, task.classes, task.weights)
    prior_free = settings.textbook and variant == "complement"

    def left_out(rows: np.ndarray, alphas: Sequence[float]) -> np.ndarray:
        if not len(rows):
            return np.zeros((len(alphas), 0, task.classes), np.float32)
        absence = Absence.of(task.labels, task.weights, task.units, rows)
        scores = likelihood.left_out(matrix, absence, alphas, filled.lasting.astype(float))
        return centred(scores - prior_free * np.log(task.prior))

    alpha, alphas, usual_scale = _customs(variant, filled.bag.weights.scheme)
    if settings.alpha is not None:
        alpha, alphas = float(settings.alpha), [float(settings.alpha)]
    places = np.sort(folds.some_places(TUNING_ROWS))
    rows, scale, curves = task.sample[places], usual_scale, []
    tried = left_out(rows, alphas)
    best = alphas.index(alpha)
    if len(rows):
        scales = [fit_scale(task, rows, scores, usual_scale) for scores in tried]
        judged = [error_and_loss(task, rows, s * e) for s, e in zip(scales, tried, strict=True)]
        errors, losses = map(list, zip(*judged, strict=True))
        if len(alphas) > 1:
            strays = np.log(np.divide(alphas, alpha)) ** 2
            best = int(np.argmin(losses + _PULL * strays / len(rows)))
        alpha, scale = alphas[best], scales[best]
        curves.append(Curve(name, "alpha", alphas, errors, losses, alpha))
    scale = 1.0 if settings.textbook else scale
    evidence = tried[best] if len(rows) == len(task.sample) else left_out(task.sample, [alpha])[0]
    enough, familiarity = usual_known([filled])
    view = CountedTerms([filled.bag], enough, likelihood, alpha, scale, prior_free)
    return Candidate(
        "bayes",
        name,
        {"variant": variant, "alpha": alpha},
        cost=filled.cost,
        evidence=np.float32(scale) * evidence,
        build=lambda: view,
        familiarity=familiarity,
        curves=tuple(curves),
        tuned=2,
        trust=0.5,
    )


def _customs(variant: str, scheme: str) -> tuple[float, list[float], float]:
    """The usual alpha, those worth trying, and the usual scale of the evidence."""
    if scheme != "tfidf" or variant == "bernoulli":
        return 1.0, [0.01, 0.03, 0.1, 0.3, 1.0, 3.0], 0.5
    if variant == "complement":
        return 0.1, [0.03, 0.1, 0.5], 2.0
    return 0.03, [0.003, 0.01, 0.03, 0.1, 0.3], 1.0
