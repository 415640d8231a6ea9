"""The periods that forward scores come from, and what their spread says of the next one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nearbayes.auto.results.forward import Forward

_T_95 = 3.2  # Student's quantile for three degrees of freedom


@dataclass(frozen=True, eq=False)
class ScoredPeriods:
    forward: Forward  # without the periods' accuracies, which depend on the finished model
    of_row: np.ndarray  # the period of each scored row
    totals: np.ndarray  # each period's weight, with that of the rows which no model could score
    notes: list[str]

    def with_hits(self, hits: np.ndarray, weights: np.ndarray) -> Forward:
        shares = np.bincount(self.of_row, weights * hits, len(self.totals)) / self.totals
        return self.with_accuracies(shares.tolist())

    def with_accuracies(self, accuracies: list[float]) -> Forward:
        pairs = zip(self.forward.periods, accuracies, strict=True)
        return replace(self.forward, periods=[replace(p, accuracy=one) for p, one in pairs])

    def notes_on(self, figure: float) -> Iterator[str]:
        """`figure` is the accuracy or the F1 of the finished model on the scored rows."""
        forward = self.forward
        if not forward.asked and forward.left_out_accuracy is not None:
            yield (
                f"The latest rows by {forward.column!r} score {figure:.1%} from earlier rows, "
                f"against {forward.left_out_accuracy:.1%} when time is ignored. The estimates and "
                "the probabilities follow the lower figure. To weigh recent rows more, give --time "
                "(times=)."
            )
        yield from self.notes


def prediction_interval(
    figure: float, interval: tuple[float, float], forward: Forward, by_guessing: float
) -> tuple[float, float]:
    """For the next period: add the variance between the periods that chance does not explain.

    A change may make the model useless, but is not expected to make it worse than guessing, unless
    a period came close to that.
    """
    if len(periods := forward.periods) < 2:
        return interval
    by_chance = np.mean([figure * (1 - figure) / period.rows for period in periods])
    between = max(np.var([period.accuracy for period in periods], ddof=1) - 1.5 * by_chance, 0)
    spread = _T_95 * np.sqrt(between * (1 + 1 / len(periods)))
    below, above = np.hypot(np.subtract(interval, figure), spread).tolist()
    worst = min(period.accuracy for period in periods) - (figure - interval[0])
    floor = min(by_guessing, worst, interval[0])
    return max(figure - below, floor, 0.0), min(figure + above, 1.0)
