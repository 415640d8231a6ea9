"""One row's attributions, for tests that look inside a view."""

from collections import defaultdict

import numpy as np

from nearbayes.auto.views.attribution import Contrast


def parts_of(view, row, toward, against):
    """The log-odds of each column and value."""
    parts = defaultdict(float)
    for one in view.attributions(row, Contrast(np.array([toward]), np.array([against]))):
        for column, value, log_odds in one.listed():
            parts[column, value] += log_odds
    return parts
