"""Linear discriminants for vectors that have more dimensions than a class has rows."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.views.gaussian.densities import ClassMoments, LinearDensities, Shrinkage


@dataclass(frozen=True)
class EqualLengths(Shrinkage, tag="equal_length_shrinkage"):
    """Also moves every class mean to the same Mahalanobis distance from the mean of all rows.

    The mean of n rows in d dimensions is too far out by about d / n in squared distance. That
    would count against the classes with the fewest rows, so only the means' directions are kept.
    Such noise also makes the densities far too sure, which `scale` corrects.
    """

    scale: float = 1.0

    def densities(self, moments: ClassMoments) -> LinearDensities:
        plain = super().densities(moments)
        assert isinstance(plain, LinearDensities)
        shares = moments.counts / max(moments.counts.sum(), 1e-6)
        centre, centre_slope = shares @ plain.means, (plain.slopes @ shares)[:, None]
        means, slopes = plain.means - centre, plain.slopes - centre_slope
        lengths = np.sqrt(np.maximum((means.T * slopes).sum(axis=0), 0))
        factors = np.divide(shares @ lengths, lengths, out=0 * lengths, where=lengths > 1e-6)
        means, slopes = centre + means * factors[:, None], centre_slope + slopes * factors
        return LinearDensities(means, self.scale * slopes, plain.covariance / self.scale)
