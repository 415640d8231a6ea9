"""From a classifier's log-scores to probabilities that can be trusted."""

from nearbayes.calibration.choice import fit_calibration
from nearbayes.calibration.isotonic import Isotonic
from nearbayes.calibration.maps import CalibrationMap
from nearbayes.calibration.platt import Platt
from nearbayes.calibration.temperature import Temperature

__all__ = ["CalibrationMap", "Isotonic", "Platt", "Temperature", "fit_calibration"]
