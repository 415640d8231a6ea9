"""Which likelihood each column of a mixed table gets. A `Schema` guesses and reads the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.bayes.bins import bin_codes, bin_edges, choose_bins
from nearbayes.bayes.tables import CheckedTable
from nearbayes.cells.spellings import is_missing
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

# Each of MixedNB's kinds, with the kind of column that the schema reads for it.
SCHEMA_KINDS = dict.fromkeys(("gaussian", "binned", "bernoulli", "multinomial"), "number") | {
    "categorical": "category",
    "text": "text",
    "ignored": "ignored",
}


@dataclass(frozen=True)
class Layout(Stored, tag="mixed_layout"):
    schema: Schema
    kinds: list[str]  # of each of the schema's columns
    edges: list[list[float]]  # of each binned column, in order

    @classmethod
    def choose(
        cls,
        X: CheckedTable,
        labels: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None,
        kinds: Any,
        bins: Any,
        smoothing: float,
    ) -> tuple[Self, Batch]:
        """The layout for MixedNB's `kinds` and `bins`, and the rows as it reads them."""
        names = X.source.names if X.source.named else range(X.shape[1])
        given_bins = _by_column(bins, names, "bins")
        given = dict.fromkeys(given_bins, "binned") if isinstance(bins, Mapping) else {}
        given |= _by_column(kinds, names, "kinds")
        for j, kind in given.items():
            if kind not in list(SCHEMA_KINDS):
                choices = ", ".join(SCHEMA_KINDS)
                raise InputError(
                    f"Column {names[j]!r} has the kind {kind!r}. Choose from {choices}."
                )
        schema = _infer_schema(X, {j: SCHEMA_KINDS[kind] for j, kind in given.items()})
        batch, used = schema.read(X.rows), slice(None) if weights is None else weights > 0
        found = [{"category": "categorical"}.get(c.kind, c.kind) for c in schema.columns]
        numeric = [j for j, kind in enumerate(found) if kind not in SCHEMA_KINDS]
        numbers = dict(zip(numeric, batch.numbers.T, strict=True))
        for j, column in numbers.items():
            found[j] = given.get(j) or ("bernoulli" if _is_binary(column[used]) else "number")

        edges: dict[int, Any] = {}
        undecided = [j for j in numeric if found[j] == "number"]
        without_bins = [j for j in numeric if found[j] == "binned" and j not in given_bins]
        for columns, gaussian in (undecided, smoothing), (without_bins, None):
            if columns:
                matrix = batch.numbers[:, np.searchsorted(numeric, columns)]
                chosen = choose_bins(matrix, labels, n_classes, weights, smoothing=gaussian)
                edges |= zip(columns, chosen, strict=True)
        for j in undecided:
            found[j] = "gaussian" if edges[j] is None else "binned"
        binned = [j for j in numeric if found[j] == "binned"]
        edges |= {j: _edges(given_bins[j], numbers[j], weights) for j in binned if j in given_bins}
        return cls(schema, found, [edges[j].tolist() for j in binned]), batch

    def extended(self, X: Any) -> Self:
        """The layout that also knows the category values in X."""
        empty = tuple(replace(c, values=[]) for c in self.schema.columns)
        return self.with_values_of(replace(self.schema, columns=empty).extended(X)[0])

    def with_values_of(self, other: Schema) -> Self:
        """The layout that also knows another schema's category values. Old codes are kept."""
        columns = list(self.schema.columns)
        for j in self.columns["categorical"]:
            if new := [value for value in other.columns[j].values if columns[j].code(value) < 0]:
                columns[j] = replace(columns[j], values=columns[j].values + new)
        return replace(self, schema=replace(self.schema, columns=tuple(columns)))

    def split(self, batch: Batch) -> dict[str, Any]:
        """Each part's input. A Bernoulli column is two bins that meet at 0."""
        texts = zip(self.columns["text"], self.schema.texts, strict=True)
        parts: dict[str, Any] = {f"text {j}": batch.texts[column.name] for j, column in texts}
        for name, columns in self._number_columns.items():
            whole = columns == list(range(batch.numbers.shape[1]))
            numbers = batch.numbers if whole else batch.numbers[:, columns]
            parts[name] = bin_codes(numbers, self._all_edges) if name == "binned" else numbers
        if self.columns["categorical"]:
            blank = batch.categories == self._blank_codes
            parts["categorical"] = np.where(blank, -1, batch.categories)
        return parts

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        return {kind: [j for j, k in enumerate(self.kinds) if k == kind] for kind in SCHEMA_KINDS}

    @cached_property
    def n_bins(self) -> list[int]:
        return [len(edges) + 1 for edges in self._all_edges]

    @property
    def n_categories(self) -> list[int]:
        return [len(column.values) for column in self.schema.categories]

    @cached_property
    def _number_columns(self) -> dict[str, list[int]]:
        """The columns of `Batch.numbers` that each numeric part reads."""
        numeric = [j for j, kind in enumerate(self.kinds) if SCHEMA_KINDS[kind] == "number"]
        parts = {name: self.columns[name] for name in ("gaussian", "multinomial")}
        parts["binned"] = self.columns["binned"] + self.columns["bernoulli"]
        return {name: np.searchsorted(numeric, js).tolist() for name, js in parts.items() if js}

    @cached_property
    def _blank_codes(self) -> np.ndarray:
        """A schema may give blank cells a code of their own. Here they are always missing."""
        return np.array([column.code("") for column in self.schema.categories], np.int32)

    @cached_property
    def _all_edges(self) -> list[np.ndarray]:
        return [np.array(e, float) for e in self.edges + [[0.0]] * len(self.columns["bernoulli"])]

    def _loaded(self) -> None:
        read_as = ["number" if c.kind.startswith("date") else c.kind for c in self.schema.columns]
        require(read_as == list(map(SCHEMA_KINDS.get, self.kinds)), "the kinds of the columns")
        require(len(self.edges) == len(self.columns["binned"]), "the bins")
        require(all(edges.ndim == 1 for edges in self._all_edges), "the bins")


def _infer_schema(X: CheckedTable, given: dict[int, str]) -> Schema:
    """The schema's guesses, except that a column which may vary in later batches is kept."""
    dtypes = enumerate(X.rows.dtypes if hasattr(X.rows, "iloc") else ())
    given = {j: "category" for j, dtype in dtypes if str(dtype) == "category"} | given
    ignored = [j for j, kind in given.items() if kind == "ignored"]
    kinds = {j: kind for j, kind in given.items() if kind != "ignored"}
    schema = Schema.infer(X.rows, kinds, ignore=ignored)

    def guess_alone(j: int) -> Column:
        return Schema.infer(X.rows, use=[j]).used[0]

    def revise(j: int, column: Column) -> Column:
        if column.reason == "constant":
            column = guess_alone(j)
        if column.kind == "vector":
            raise InputError(f"Column {column.name!r} holds lists. Give each number a column.")
        few_values = column.kind == "category" and len(column.values) <= 3 and j not in given
        if column.reason == "empty" or (few_values and _are_booleans(X.source.cells(j))):
            return Column(column.name, "number")
        if given.get(j) == "number" and column.values and guess_alone(j).kind != "number":
            return Column(column.name, "number")  # so that its words are refused, not skipped
        return column

    return replace(schema, columns=tuple(map(revise, range(X.shape[1]), schema.columns)))


def _are_booleans(cells: Any) -> bool:
    return all(isinstance(cell, bool | np.bool_) or is_missing(cell) for cell in cells.objects())


def _is_binary(numbers: np.ndarray) -> bool:
    binary = (numbers == 0) | (numbers == 1)
    return bool(binary.any() and (binary | np.isnan(numbers)).all())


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
    indices = {j: j for j in range(len(names))} | {name: j for j, name in enumerate(names)}
    if unknown := [key for key in setting if key not in indices]:
        raise InputError(f"{what} names {unknown[0]!r}, but the columns are {list(names)}.")
    automatic = [k for k, v in setting.items() if v is None or (isinstance(v, str) and v == "auto")]
    return {indices[key]: value for key, value in setting.items() if key not in automatic}


def _edges(bins: Any, column: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if isinstance(bins, int | np.integer) and bins >= 1:
        return bin_edges(column, [int(bins)], weights)[0]
    edges = np.asarray(bins)
    if edges.ndim != 1 or edges.dtype.kind not in "iuf" or not (edges[1:] > edges[:-1]).all():
        raise InputError(f"bins has {bins!r}. Give a number of bins, or rising inner edges.")
    return edges.astype(float)
