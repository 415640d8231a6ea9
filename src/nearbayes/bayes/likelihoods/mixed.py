"""A product of likelihoods, each over its own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.bayes.layout import Layout
from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihood import Likelihood, class_counts
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.likelihoods.gaussian import Gaussian
from nearbayes.bayes.likelihoods.multinomial import Multinomial
from nearbayes.bayes.likelihoods.words import Words
from nearbayes.bayes.scorer import Scorer
from nearbayes.bayes.smoothing import Log, floored_log, order
from nearbayes.bayes.tables import CheckedTable
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch
from nearbayes.storage.stored import require


@dataclass(frozen=True)
class PartInputs:
    """The same rows, as each part reads them."""

    shape: tuple[int, ...]
    parts: dict[str, Any]

    def __getitem__(self, rows: np.ndarray) -> "PartInputs":
        return PartInputs((len(rows), *self.shape[1:]), {n: X[rows] for n, X in self.parts.items()})


@dataclass(frozen=True, eq=False)
class Mixed(Likelihood, tag="mixed_likelihood"):
    """There is a part for each kind of column in use, and one for each text column."""

    layout: Layout
    parts: dict[str, Likelihood]

    @classmethod
    def count(
        cls,
        batch: Batch,
        labels: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None,
        layout: Layout,
    ) -> Self:
        rest = labels, n_classes, weights

        def count_part(name: str, rows: Any) -> Likelihood:
            match name:
                case "gaussian":
                    return Gaussian.count(rows, *rest)
                case "multinomial":
                    return Multinomial.count(rows, *rest)
                case "binned":
                    return Categorical.count(rows, *rest, layout.n_bins)
                case "categorical":
                    return Categorical.count(rows, *rest, layout.n_categories)
            return Words.count_texts(rows, *rest)

        parts = {name: count_part(name, rows) for name, rows in layout.split(batch).items()}
        return cls(class_counts(*rest), layout, parts)

    @property
    def width(self) -> int:
        return len(self.layout.kinds)

    def read(self, X: CheckedTable) -> PartInputs:
        parts = self.layout.split(self.layout.schema.read(X.rows))
        for name, part in self.parts.items():
            if isinstance(part, Words):
                parts[name] = part.read(parts[name])
        return PartInputs(X.shape, parts)

    def __add__(self, other: Self) -> Self:
        if (self.layout.kinds, self.layout.edges) != (other.layout.kinds, other.layout.edges):
            raise InputError(
                "These models read their columns differently. Fit the second with "
                "kinds=first.kinds_ and bins=first.bin_edges_."
            )
        layout = self.layout.with_values_of(other.layout.schema)
        mine, theirs = self._parts_under(layout), other._parts_under(layout)
        parts = {name: part + theirs[name] for name, part in mine.items()}
        return type(self)(self.class_count + other.class_count, layout, parts)

    def _parts_under(self, layout: Layout) -> dict[str, Any]:
        """The parts, with the category codes of a layout that knows at least the same values."""
        parts: dict[str, Any] = dict(self.parts)
        pairs = list(zip(self.layout.schema.categories, layout.schema.categories, strict=True))
        if any(old.values != new.values for old, new in pairs):
            codes = [np.fromiter(map(new.code, old.values), np.int64) for old, new in pairs]
            values = list(map(np.arange, layout.n_categories))
            parts["categorical"] = parts["categorical"].with_values(codes, values)
        return parts

    def with_classes(self, indices: np.ndarray, n_classes: int) -> Self:
        parts = {name: part.with_classes(indices, n_classes) for name, part in self.parts.items()}
        return replace(self, class_count=next(iter(parts.values())).class_count, parts=parts)

    def scorer(
        self, alpha: float, var_smoothing: float, tied: bool, *, log: Log = floored_log
    ) -> Scorer:
        scorers = {}
        for name, part in self.parts.items():
            if name != "gaussian":
                scorers[name] = part.scorer(alpha, **self._options(name), log=log)
            elif log is not order:  # a Gaussian has no zero counts
                scorers[name] = part.scorer(var_smoothing, tied=tied)
        return SumScorer(len(self.class_count), scorers)

    def left_out(
        self, X: PartInputs, plan: LeaveOutPlan, alphas: Sequence, var_smoothing: float, tied: bool
    ) -> np.ndarray:
        out = np.zeros((len(alphas), len(plan.rows), len(self.class_count)))
        for name, part in self.parts.items():
            if name == "gaussian":
                out += part.left_out(X.parts[name], plan, [var_smoothing], tied=tied)
            else:
                out += part.left_out(X.parts[name], plan, alphas, **self._options(name))
        return out

    def _options(self, name: str) -> dict[str, Any]:
        """A bin exists even while it is empty."""
        return {"declared": self.layout.n_bins} if name == "binned" else {}

    def _loaded(self) -> None:
        super()._loaded()
        columns = self.layout.columns
        expected: dict[str, tuple[type, int | None]] = {
            "gaussian": (Gaussian, len(columns["gaussian"])),
            "multinomial": (Multinomial, len(columns["multinomial"])),
            "binned": (Categorical, len(self.layout.n_bins)),
            "categorical": (Categorical, len(columns["categorical"])),
        } | {f"text {j}": (Words, None) for j in columns["text"]}
        require(self.parts.keys() == {n for n, (_, w) in expected.items() if w != 0}, "the parts")
        for name, part in self.parts.items():
            kind, width = expected[name]
            require(type(part) is kind and width in (part.width, None), "a part's columns")
            require(len(part.class_count) == len(self.class_count), "a part's classes")
            if name == "categorical" and isinstance(part, Categorical):
                require(list(map(len, part.values)) == self.layout.n_categories, "the categories")


@dataclass
class SumScorer(Scorer):
    n_classes: int
    scorers: dict[str, Scorer]

    def cost(self, X: PartInputs) -> float:
        return sum(scorer.cost(X.parts[name]) for name, scorer in self.scorers.items())

    def fill(self, X: PartInputs, start: int, stop: int, out: np.ndarray) -> None:
        out.fill(0)
        part = np.empty_like(out)
        for name, scorer in self.scorers.items():
            scorer.fill(X.parts[name], start, stop, part)
            out += part
