"""The rows that a fit is given, and the same rows as a model holds them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.held_cells import HeldCells
from nearbayes.auto.rows.labels import Labels, check_label_count
from nearbayes.auto.rows.metadata import RowMetadata
from nearbayes.auto.rows.times import Times
from nearbayes.features.columns import Column, Schema
from nearbayes.features.columns.source import Source, as_source
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True)
class Dataset:
    """All the rows of a fit, with a label or not."""

    source: Source
    labels: Labels
    metadata: RowMetadata
    times: Any = None  # as `settle_times` takes them
    settled: tuple[Column, ...] = ()  # the columns that an earlier fit gave a kind
    label_name: str = ""  # for messages

    @classmethod
    def of(cls, target: type[Labels], X: Any, y: Any, times: Any = None, **metadata: Any) -> Self:
        """From the arguments of `fit`."""
        source, labels = as_source(X).flattened(), target.of(y)
        name = getattr(y, "name", None) if source.table is None else source.table.label
        check_label_count(source.rows, len(labels))
        return cls(
            source, labels, RowMetadata.of(source, **metadata), times, label_name=str(name or "")
        )

    def take(self, rows: np.ndarray) -> Self:
        times = self.times.take(rows) if isinstance(self.times, Times) else self.times
        return replace(
            self,
            source=self.source.take(rows),
            labels=self.labels.take(rows),
            metadata=self.metadata.take(rows),
            times=times,
        )


@dataclass(frozen=True, eq=False)
class HeldRows(Stored, tag="held_rows"):
    """Every row that a model was given. A fit on `dataset()` gives that model again."""

    cells: HeldCells
    labels: Labels
    metadata: RowMetadata
    time: Column | None  # how times are read, if the user gave any

    @property
    def id_column(self) -> str | None:
        return self.metadata.id_column

    @property
    def n_examples(self) -> int:
        """How many of the rows have a label and a weight."""
        return int(np.count_nonzero(self.metadata.weights[self.labels.as_classes.rows]))

    def dataset(self) -> Dataset:
        cells, metadata = self.cells, self.metadata
        names = [column.name for column in cells.columns]
        source = Source(
            len(cells),
            names,
            lambda index: cells.cells(names[index]),
            cells.named,
            kept_rows=metadata.numbers - 1,
        )
        return Dataset(source, self.labels, metadata, self.times_of(metadata), cells.settled)

    def times_of(self, metadata: RowMetadata) -> str | Times | None:
        """What `Dataset.times` is for rows like these."""
        if self.time is None:
            return None
        return self.time.name if metadata.times is None else Times(self.time, metadata.times)

    def check(self, schema: Schema) -> None:
        """Refuse a model file whose stored rows are not what its schema reads."""
        held, read = self.cells.held, schema.inputs.used
        require([c.name for c in self.cells.columns] == [c.name for c in schema.columns], "columns")
        require(all(c.name in held and held[c.name].kind[:4] == c.kind[:4] for c in read), "kinds")

    def _loaded(self) -> None:
        require(len(self.cells) == len(self.labels) == len(self.metadata), "row counts")
