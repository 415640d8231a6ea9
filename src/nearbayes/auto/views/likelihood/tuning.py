"""Choose a likelihood's smoothing and scale. Leaving a unit out only subtracts its counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.results.summary import TuningCurve
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.validation.scoring import TUNING_ROWS, centred
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.likelihood.view import LikelihoodView, as_input, count_rows
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.bags import TrainingBag
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.auto.views.sources.protocol import FeatureSource
from nearbayes.auto.views.sources.table_columns import TableColumns
from nearbayes.auto.views.sources.terms import TermSource
from nearbayes.auto.views.sources.vectors import VectorColumn
from nearbayes.bayes import TERM_VARIANTS, Categorical, Gaussian, LeaveOutPlan
from nearbayes.bayes.tuning import search_alpha
from nearbayes.calibration.scores import LOG_ZERO
from nearbayes.errors import InputError

_VARIANTS: dict[str, Any] = TERM_VARIANTS | {"gaussian": Gaussian, "categorical": Categorical}
_VARIANCE_SMOOTHING = 1e-9
_BLOCK_SCORES = 1 << 22  # alphas x rows x classes, in several arrays of float64
_MIN_TUNING_ROWS, _MAX_TUNING_SCORES = 200, 2_000_000  # the latter are rows x classes


@dataclass(frozen=True)
class LikelihoodSearch:
    """What to try for one variant. By default nothing is tuned, and alpha is Laplace's 1."""

    variant: str
    default_alpha: float = 1.0
    alphas: Sequence[float] = ()  # empty: the default is kept
    default_scale: float | None = None  # None: the scale stays 1
    cancels_prior: bool = False


def likelihood_candidate(
    task: Task,
    name: str,
    source: FeatureSource,
    features: Any,
    search: LikelihoodSearch,
    *,
    robust_terms: np.ndarray | None = None,
    **fields: Any,
) -> Candidate:
    """`features` are the training rows'. Left-out rows may use only the `robust_terms`."""
    kind, variant = _VARIANTS[search.variant], search.variant
    likelihood = count_rows(kind, source, features, task.labels, task.n_classes, task.weights)
    inputs, log_prior = as_input(kind, features), np.log(task.prior)
    gains = () if robust_terms is None else (robust_terms.astype(float),)

    def left_out(rows: np.ndarray, alphas: Sequence[float]) -> np.ndarray:
        if not len(rows):
            return np.zeros((len(alphas), 0, task.n_classes), np.float32)
        count = len(alphas) * len(rows) * task.n_classes // _BLOCK_SCORES + 1
        if count > 1 and len(alphas) > 1:
            return np.concatenate([left_out(rows, [alpha]) for alpha in alphas])
        blocks = []
        for block in np.array_split(rows, count):
            plan = LeaveOutPlan.of(task.labels, task.weights, task.units, block)
            scores = likelihood.left_out(inputs, plan, alphas, *gains)
            blocks.append(
                centred(np.subtract(scores, search.cancels_prior * log_prior, out=scores))
            )
        return np.concatenate(blocks, axis=1)

    alpha, alphas, scale, curves = search.default_alpha, search.alphas, search.default_scale, []
    if variant == "gaussian" or task.options.alpha is not None:
        alpha = _VARIANCE_SMOOTHING if variant == "gaussian" else float(task.options.alpha or 0)
        alphas = [alpha] if scale else []  # one alpha is scored only to fit the scale
    evidence = None
    if alphas and len(task.validation_rows):
        count = int(np.clip(_MAX_TUNING_SCORES // task.n_classes, _MIN_TUNING_ROWS, TUNING_ROWS))
        rows = task.validation_rows[np.sort(task.folds.tuning_positions(count))]
        tried, targets = left_out(rows, alphas), task.targets(rows)
        scores = (scale or 1.0) * tried + log_prior
        best, errors, losses = search_alpha(scores, targets.labels, targets.weights, alphas, alpha)
        alpha, scale = alphas[best], scale and targets.best_scale(tried[best], scale)
        curves.append(TuningCurve(name, "alpha", list(alphas), errors, losses, alpha))
        evidence = tried[best] if len(rows) == len(task.validation_rows) else None
    if evidence is None:
        evidence = left_out(task.validation_rows, [alpha])[0]
    view = LikelihoodView(source, likelihood, alpha, scale or 1.0, search.cancels_prior)
    return Candidate(
        "bayes",
        name,
        {"variant": variant} | ({} if variant == "gaussian" else {"alpha": alpha}),
        evidence=np.maximum(np.float32(view.scale) * evidence, LOG_ZERO),
        build=lambda: view,
        curves=tuple(curves),
        n_tuned=bool(search.alphas) + bool(search.default_scale),
        **fields,
    )


def term_search(bag: TrainingBag, variant: str) -> LikelihoodSearch:
    """tf-idf weights are smaller than counts, and need less smoothing."""
    if bag.bag.weights.scheme != "tfidf" or variant == "bernoulli":
        return LikelihoodSearch(variant, 1.0, (0.01, 0.03, 0.1, 0.3, 1.0, 3.0), 0.5)
    if variant == "complement":
        return LikelihoodSearch(variant, 0.1, (0.03, 0.1, 0.5), 2.0)
    return LikelihoodSearch(variant, 0.03, (0.003, 0.01, 0.03, 0.1, 0.3), 1.0)


def term_candidate(task: Task, bag: TrainingBag, name: str, search: LikelihoodSearch) -> Candidate:
    source, familiarity = TermSource.fit([bag])
    return likelihood_candidate(
        task,
        name,
        source,
        bag.matrix,
        search,
        robust_terms=bag.robust,
        cost=bag.cost,
        familiarity=familiarity,
        default_weight=0.5,
        lists_top_features=True,
    )


def column_candidates(task: Task, levels: Levels, cache: FeatureCache) -> Iterator[Candidate]:
    """Numbers follow the user's variant, or the Gaussian. Categories are always categorical."""
    variant = task.options.variant or "gaussian"
    split = 0 if variant == "categorical" else levels.n_numbers
    numbers, categories = np.split(np.arange(levels.width), [split])
    for columns, kind in (numbers, variant), (categories, "categorical"):
        if len(columns):
            source, search = TableColumns(levels, columns, kind), LikelihoodSearch(kind)
            features, cost = source.transform(cache), 0.01 * len(columns)
            yield likelihood_candidate(task, f"{kind} columns", source, features, search, cost=cost)


def indicator_candidates(task: Task, cache: FeatureCache) -> list[Candidate]:
    """The categories as terms. Their sparse counts grow with the rows, and not with the classes."""
    if not task.schema.categories:
        return []
    levels = Levels.fit(task, 1, 1, len(task.labels))
    source = TableColumns(levels, np.arange(levels.n_numbers, levels.width), "indicators")
    search = LikelihoodSearch("multinomial", 0.03, (0.003, 0.01, 0.03, 0.1, 0.3), 1.0)
    features, cost = source.transform(cache), 0.01 * len(source.indices)
    return [likelihood_candidate(task, "categories", source, features, search, cost=cost)]


def vector_candidates(
    task: Task, source: VectorColumn, rows: Any, searches: Sequence[LikelihoodSearch]
) -> Iterator[Candidate]:
    """`searches` are for sparse counts. Other vectors, or the user's variant, get one view."""
    variant, is_sparse = task.options.variant, sparse.issparse(rows)
    if variant == "categorical" or (variant == "gaussian" and is_sparse):
        raise InputError(
            f"The {variant} variant does not suit the vectors in {source.name!r}. "
            "Name another, or give the values as dense columns of numbers."
        )
    if variant or not is_sparse or rows.data.min(initial=0) < 0:
        searches = [
            replace(searches[0], variant=variant or ("bernoulli" if is_sparse else "gaussian"))
        ]
    for search in searches:
        name = f"{source.name}, {search.variant}"
        yield likelihood_candidate(
            task, name, source, rows, search, cost=1.0, lists_top_features=True
        )
