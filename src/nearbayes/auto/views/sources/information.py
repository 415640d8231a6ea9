"""How much each term says about the class."""

from typing import Any

import numpy as np

from nearbayes.auto.validation.task import Task
from nearbayes.bayes import Multinomial
from nearbayes.features.matrices import with_values

_PRIOR_TEXTS, _MIN_INFORMATION = 2.0, 0.02


def information_gains(task: Task, present: Any, weights: np.ndarray, power: float) -> np.ndarray:
    """A power of the KL divergence, in nats, of each term's class shares from the prior.

    The shares are smoothed as (the class's texts with the term + 2 prior) / (all such texts + 2).
    """
    model = Multinomial.count(present, task.labels, task.n_classes, weights)
    counts, total = model.counts, model.term_totals + _PRIOR_TEXTS
    prior = task.prior[counts.indices]
    # With s the smoothed count, the sum of s log(s / 2 prior) needs only the classes that occur.
    smoothed = counts.data + _PRIOR_TEXTS * prior
    terms = with_values(counts, smoothed * np.log(smoothed / (_PRIOR_TEXTS * prior)))
    information = terms @ np.ones(task.n_classes) / total + np.log(_PRIOR_TEXTS / total)
    return ((np.maximum(information, 0) + _MIN_INFORMATION) ** power).astype(np.float32)
