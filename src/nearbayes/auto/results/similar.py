"""The training rows that are most like some others."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.results.result import Result, Section

_MAX_SHOWN = 20  # rows, in a notebook


@dataclass(frozen=True, eq=False)
class Similar(Result):
    """The result of `AutoClassifier.similar`. In each row of an array, the nearest comes first.

    Attributes
    ----------
    names : ndarray of shape (n_rows, count)
        The training rows' ids as strings or, if the model has no ids, their row numbers.
    rows : ndarray of shape (n_rows, count)
        Their numbers among the training rows, from 1.
    labels : ndarray of shape (n_rows, count)
        Their classes, or their lists of tags.
    distances : ndarray of shape (n_rows, count)
        How far they are. Two texts that share no term are at 1, and NaN means that no cell could
        be compared.
    """

    names: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    distances: np.ndarray

    def _sections(self) -> list[Section]:
        arrays = (one[:_MAX_SHOWN].tolist() for one in (self.names, self.labels, self.distances))
        cells = [
            (index, str(name), str(label), distance)
            for index, nearest in enumerate(zip(*arrays, strict=True))
            for name, label, distance in zip(*nearest, strict=True)
        ]
        return [("Similar training rows", ("Row of X", "Similar", "Label", "Distance"), cells)]
