"""Any rising curve for each class."""

import numpy as np

from nearbayes.calibration.maps import CurveMap
from nearbayes.storage.stored import require


class Isotonic(CurveMap, tag="isotonic_map"):
    """Centred isotonic regression.

    Lines join the centres of the steps, so that scores inside a step keep their order.

    Attributes
    ----------
    curves : list of ndarray of shape (2, n_steps)
        For each class, log-odds before and after calibration. Two classes have one curve.
    """

    method = "isotonic"

    @staticmethod
    def fit_curve(odds: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        from scipy.optimize import isotonic_regression

        points, indices = np.unique(odds, return_inverse=True)
        totals = np.bincount(indices, weights)
        steps = isotonic_regression(
            np.bincount(indices, weights * targets) / totals, weights=totals
        )
        starts = steps.blocks[:-1]
        starts = starts[np.diff(steps.x[starts], prepend=-1) > 1e-12]  # rounding splits equal steps
        centres = np.add.reduceat(totals * points, starts) / np.add.reduceat(totals, starts)
        rates = steps.x[starts]
        # The outer steps are very wide, so they are anchored at their inner ends.
        if len(starts) > 1:
            centres[0], centres[-1] = points[starts[1] - 1], points[starts[-1]]
        return np.stack([centres, np.log(rates / (1 - rates))])

    def calibrated_odds(self, odds: np.ndarray) -> np.ndarray:
        columns = zip(odds.T, self.curves, strict=True)
        levels = np.stack([np.interp(column, *curve) for column, curve in columns], axis=1)
        return levels + 1e-6 * odds / self.linear_limit  # keeps the order beyond the ends

    def _loaded(self) -> None:
        super()._loaded()
        for curve in self.curves:
            require(curve.ndim == len(curve) == 2 and curve.size > 0, "the calibration")
            require(np.isfinite(curve).all(), "the calibration")
