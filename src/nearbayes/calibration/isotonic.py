"""Any rising curve for each class."""

import numpy as np

from nearbayes.calibration.maps import CurveMap
from nearbayes.storage.stored import require


class Isotonic(CurveMap, tag="isotonic_map"):
    """Centred isotonic regression: lines join the centres of the steps, so that scores inside a
    step keep their order. A curve's two rows are log-odds, before and after."""

    method = "isotonic"

    @staticmethod
    def fit_curve(odds: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        from scipy.optimize import isotonic_regression

        points, places = np.unique(odds, return_inverse=True)
        masses = np.bincount(places, weights)
        steps = isotonic_regression(np.bincount(places, weights * targets) / masses, weights=masses)
        firsts = steps.blocks[:-1]
        firsts = firsts[np.diff(steps.x[firsts], prepend=-1) > 1e-12]  # rounding splits equal steps
        centres = np.add.reduceat(masses * points, firsts) / np.add.reduceat(masses, firsts)
        rates = steps.x[firsts]
        # The outer steps hold the surest rows, far out. Their levels start at their inner ends.
        if len(firsts) > 1:
            centres[0], centres[-1] = points[firsts[1] - 1], points[firsts[-1]]
        return np.stack([centres, np.log(rates / (1 - rates))])

    def calibrated_odds(self, odds: np.ndarray) -> np.ndarray:
        columns = zip(odds.T, self.curves, strict=True)
        levels = np.stack([np.interp(column, *curve) for column, curve in columns], axis=1)
        return (
            levels + 1e-6 * odds / self.linear_limit
        )  # a slope that keeps the order past the ends

    def _loaded(self) -> None:
        super()._loaded()
        for curve in self.curves:
            require(curve.ndim == len(curve) == 2 and curve.size > 0, "the calibration")
            require(np.isfinite(curve).all(), "the calibration")
