"""`AutoClassifier` on partitions. The steps are those of a stream, with the workers as its loop."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import dask
import numpy as np
from sklearn.base import clone

from nearbayes.auto.classifier import AutoClassifier
from nearbayes.auto.fit import CLASSES, Fitted, fit
from nearbayes.auto.options import Options
from nearbayes.auto.rows.held import Dataset
from nearbayes.auto.rows.labels import ClassLabels
from nearbayes.auto.streaming.fit import fit_counts, fit_sample, with_note
from nearbayes.auto.streaming.parts import (
    PartRows,
    PartSummary,
    check_any_rows,
    check_rows_read,
    read_targets,
)
from nearbayes.auto.streaming.sample import Limit, Sample, draw_sample
from nearbayes.distributed.partitions import (
    LabelledPartitions,
    constant,
    count,
    merge_tree,
    stack,
    task,
)
from nearbayes.errors import InputError
from nearbayes.runtime.threads import using_threads

_ONE_MACHINE = Limit(1_000_000, 100_000_000)  # a fit of this size takes a few gigabytes
_FEW_ROWS = Limit(200)  # enough to measure the size of a row


def fit_auto(
    estimator: AutoClassifier, data: LabelledPartitions, max_rows: int | None
) -> AutoClassifier:
    options = Options.checked(estimator.get_params())
    if max_rows is not None and not (isinstance(max_rows, Integral) and max_rows >= 2):
        raise InputError(f"max_rows is {max_rows!r}. Give a whole number from 2.")
    parts, limit = _Cluster.of(data), _ONE_MACHINE if max_rows is None else Limit(max_rows)
    fitted: Fitted
    with using_threads(estimator.n_jobs):
        if options.model == "bayes":
            fitted = fit_counts(options, parts)
        elif sum(data.lengths) <= (max_rows or limit.count(draw_sample(parts, _FEW_ROWS).rows)):
            X, y, weights = map(stack, dask.compute(data.rows, data.labels, data.weights))
            fitted = fit(CLASSES, options, Dataset.of(ClassLabels, X, y, sample_weight=weights))
        else:
            fitted = _fit_beyond_one_machine(options, parts, draw_sample(parts, limit))
    return clone(estimator)._adopt(*fitted)


def _fit_beyond_one_machine(options: Options, parts: "_Cluster", sample: Sample) -> Fitted:
    """The model of a sample or, if that is worse and Naive Bayes is allowed, of all the counts."""
    model, left_out = fit_sample(options, sample.rows)
    if sample.is_complete:  # the other rows have no label
        return model, left_out
    note = (
        f"Trained on a random sample of {sample.size:,} of {sample.population:,} rows (max_rows)."
    )
    loss = model.summary.log_loss
    # Counts cannot be trained for the next period, so they are no match for a model that needs it.
    if options.model == "auto" and loss is not None and model.summary.forward is None:
        only_counts = replace(options, model="bayes", embed=None, strict=False)
        counts, its_left_out = fit_counts(only_counts, parts, sample)
        if (its_loss := counts.summary.log_loss) is not None and its_loss < loss:
            note = (
                f"This is Naive Bayes on all {sample.population:,} rows. Its log loss is "
                f"{its_loss:.3f}, against {loss:.3f} with KNN on a random sample of "
                f"{sample.size:,} (max_rows)."
            )
            return with_note(counts, note), its_left_out
        note += f" Its log loss is {loss:.3f}, and Naive Bayes on all the rows did no better."
    return with_note(model, note), left_out


@dataclass(frozen=True)
class _Cluster:
    """The `Parts` of a cluster. Its tasks have no side effects, so Dask may run them again."""

    partitions: list[tuple[Any, ...]]  # the arguments of `_summarise`, for those with labels
    n_labelled: int

    @classmethod
    def of(cls, data: LabelledPartitions) -> "_Cluster":
        sizes = dask.compute(*(task(_count_labelled, y, weights) for _, y, weights in data))
        check_any_rows(sum(sizes))
        starts = np.cumsum([0, *data.lengths[:-1]]).tolist()
        described = zip(data, starts, data.lengths, sizes, strict=True)
        return cls([(*part, *numbers) for part, *numbers in described if numbers[-1]], sum(sizes))

    def reduce(
        self,
        summarise: Callable[[Any, PartRows, int], PartSummary],
        merge: Callable[[Any, list[PartSummary]], PartSummary],
        shared: Any,
        enough_rows: int = 1,
    ) -> PartSummary:
        shared = constant(shared)
        step = summarise, shared, self.n_labelled
        summaries = [task(_summarise, *step, *partition) for partition in self.partitions]
        with warnings.catch_warnings():
            # Dask advises scattering the model, which would then be lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return merge_tree(_merge, summaries, merge, shared).compute()


def _count_labelled(y: Any, weights: Any) -> int:
    return len(read_targets(y, weights)[0])


def _summarise(summarise: Callable[..., Any], shared: Any, n_labelled: int, *partition: Any) -> Any:
    X, y, weights, start, length, size = partition
    check_rows_read(length, count(X))
    rows = PartRows.labelled(X, y, weights, start)
    check_rows_read(size, len(rows))
    return summarise(shared, rows, n_labelled)


def _merge(summaries: list[Any], merge: Callable[..., Any], shared: Any) -> Any:
    return merge(shared, summaries)
