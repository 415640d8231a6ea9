"""Which likelihood each column of a mixed table gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np

from nearbayes.bayes.bins import bin_codes, bin_edges, choose_bins
from nearbayes.bayes.columns import Columns
from nearbayes.errors import InputError
from nearbayes.features.inputs import check_finite
from nearbayes.storage.stored import Stored, require

KINDS = ("gaussian", "binned", "categorical", "bernoulli", "multinomial", "text")


@dataclass(frozen=True)
class Layout(Stored, tag="mixed_layout"):
    kinds: list[str]
    edges: list[list[float]]  # of each binned column, in turn

    @classmethod
    def choose(
        cls,
        X: Columns,
        labels: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None,
        kinds: Any,
        bins: Any,
        smoothing: float,
    ) -> Self:
        """`kinds` and `bins` are MixedNB's. Numbers are binned where that beats a Gaussian."""
        used = slice(None) if weights is None else weights > 0
        asked, cuts = _by_column(kinds, X.names, "kinds"), _by_column(bins, X.names, "bins")
        named = isinstance(bins, Mapping)
        found = [
            _kind(X, j, used, asked.get(j, "binned" if named and j in cuts else None))
            for j in range(X.shape[1])
        ]
        edges: dict[int, Any] = {}
        for kind, rival in (("number", smoothing), ("binned", None)):
            open_ = [
                j for j, k in enumerate(found) if k == kind and (j not in cuts or k == "number")
            ]
            if open_:
                numbers = _numbers(X, open_)
                chosen = choose_bins(numbers, labels, n_classes, weights, smoothing=rival)
                edges |= zip(open_, chosen, strict=True)
        for j, kind in enumerate(found):
            if kind == "number":
                found[j] = "gaussian" if edges[j] is None else "binned"
            if found[j] == "binned" and j in cuts:
                edges[j] = _given_edges(cuts[j], _numbers(X, [j])[:, 0], weights)
        return cls(found, [edges[j].tolist() for j, kind in enumerate(found) if kind == "binned"])

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        return {kind: [j for j, k in enumerate(self.kinds) if k == kind] for kind in KINDS}

    @cached_property
    def sizes(self) -> list[int]:
        """The number of codes in each column of `codes`."""
        return [len(edges) + 1 for edges in self._cuts]

    def numbers(self, X: Columns, kind: str) -> np.ndarray:
        return _numbers(X, self.columns[kind])

    def codes(self, X: Columns) -> np.ndarray:
        """The binned columns, then the Bernoulli ones, which are two bins that meet at 0."""
        numbers = np.hstack(
            [self.numbers(X, k) for k in ("binned", "bernoulli") if self.columns[k]]
        )
        return bin_codes(numbers, self._cuts)

    @cached_property
    def _cuts(self) -> list[np.ndarray]:
        return [np.array(e, float) for e in self.edges + [[0.0]] * len(self.columns["bernoulli"])]

    def _loaded(self) -> None:
        require(set(self.kinds) <= set(KINDS), "the kinds of the columns")
        require(len(self.edges) == len(self.columns["binned"]), "the bins")
        require(all(edges.ndim == 1 for edges in self._cuts), "the bins")


def _numbers(X: Columns, columns: list[int]) -> np.ndarray:
    numbers = X.floats(columns)
    if np.isinf(numbers).any():
        placed = np.zeros(X.shape)
        placed[:, columns] = numbers
        check_finite(placed, allow_nan=True)
    return numbers


def _by_column(setting: Any, names: Sequence[Any], what: str) -> dict[int, Any]:
    """A setting that is one value for all columns, a list, or a dict by name or position."""
    if setting is None or (isinstance(setting, str) and setting == "auto"):
        return {}
    if isinstance(setting, str | int | np.integer):
        return dict.fromkeys(range(len(names)), setting)
    if not isinstance(setting, Mapping):
        if not isinstance(setting, list | tuple | np.ndarray) or len(setting) != len(names):
            raise InputError(f"{what} needs an entry for each of the {len(names)} columns.")
        setting = dict(enumerate(setting))
    places = {j: j for j in range(len(names))} | {name: j for j, name in enumerate(names)}
    if unknown := [key for key in setting if key not in places]:
        raise InputError(f"{what} names {unknown[0]!r}, but the columns are {list(names)}.")
    automatic = [k for k, v in setting.items() if v is None or (isinstance(v, str) and v == "auto")]
    return {places[key]: value for key, value in setting.items() if key not in automatic}


def _kind(X: Columns, j: int, used: Any, asked: str | None) -> str:
    """One of KINDS, or "number" where the data are to choose between two of them."""
    if asked is not None and asked not in KINDS:
        raise InputError(f"Column {X.names[j]!r} has the kind {asked!r}. Choose from {KINDS}.")
    values, places = X.coded(j)
    cells = values.tolist() if values.dtype.kind not in "biuf" else []
    written = np.fromiter(map(isinstance, cells, repeat(str)), bool, len(cells))
    chosen = np.arange(len(values))[used] if places is None else places[used]
    strings = chosen[written[chosen]] if cells else chosen[:0]  # the place of each row's string
    if asked is not None:
        return "text" if asked == "multinomial" and len(strings) else asked
    if j in X.categorical:
        return "categorical"
    if len(strings):
        distinct = set(values[np.bincount(strings).nonzero()].tolist())
        words = sum(len(text.split()) + len(text) / 30 for text in distinct) / len(distinct)
        return "text" if words >= 3 and len(distinct) > len(strings) / 10 else "categorical"
    numbers = X.floats([j])[used]
    flags = (numbers == 0) | (numbers == 1)
    return "bernoulli" if flags.any() and (flags | np.isnan(numbers)).all() else "number"


def _given_edges(bins: Any, column: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if isinstance(bins, int | np.integer) and bins >= 1:
        return bin_edges(column, [int(bins)], weights)[0]
    edges = np.asarray(bins)
    if edges.ndim != 1 or edges.dtype.kind not in "iuf" or not (edges[1:] > edges[:-1]).all():
        raise InputError(f"bins has {bins!r}. Give a number of bins, or rising inner edges.")
    return edges.astype(float)
