"""The strongest reasons for each of many rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearbayes.auto.results.result import Result, Section

_SHOWN_ROWS = 10
_FEW_FLOATS = 2000  # for so few, importing Polars would take longer than writing them


@dataclass(frozen=True, eq=False)
class Reasons(Result):
    """The result of `AutoClassifier.reasons`. Each row's strongest reason comes first.

    Attributes
    ----------
    toward, against : ndarray of shape (n_rows,)
        The class that the reasons favour, and the likeliest other one. For a tagger, they are the
        likeliest tag, and None for not having it.
    columns, values : ndarray of shape (n_rows, count)
        The name of each reason's column, and its word or value. Both are None where a row has
        no more reasons.
    log_odds : ndarray of shape (n_rows, count)
        Each reason makes `toward` exp(log_odds) times likelier, relative to `against`.
    text_columns : list of str
        The columns whose values are words.
    several_columns : bool
        Whether the model reads more than one column.
    """

    toward: np.ndarray
    against: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    log_odds: np.ndarray
    text_columns: list[str]
    several_columns: bool

    def phrases(self) -> np.ndarray:
        """Write the reasons as `nearbayes predict --reasons` does.

        Returns
        -------
        ndarray of shape (n_rows, count)
            Strings such as "Contract = Month-to-month" or "subject: refund", and "" where a row
            has no more reasons. A model of one text column gives the word alone.
        """
        columns, values = self.columns.ravel().tolist(), _with_floats_written(self.values.ravel())
        starts = {name: f"{name} = " for name in set(columns)}
        starts |= {name: f"{name}: " * self.several_columns for name in self.text_columns}
        written = [
            "" if column is None else f"{starts[column]}{value}"
            for column, value in zip(columns, values, strict=True)
        ]
        return np.array(written, object).reshape(self.columns.shape)

    def _sections(self) -> Iterator[Section]:
        count = self.columns.shape[1]
        rows = zip(self.toward[:_SHOWN_ROWS], self.phrases(), strict=False)
        yield (
            "Strongest reasons"
            + f", for the first {_SHOWN_ROWS} rows" * (len(self.toward) > _SHOWN_ROWS),
            ("Toward", *(f"Reason {number + 1}" for number in range(count))),
            [(str(label), *phrases) for label, phrases in rows],
        )


def _with_floats_written(values: np.ndarray) -> list[object]:
    """Polars finds the same shortest digits as Python, several times faster."""
    indices = np.flatnonzero([type(value) is float for value in values.tolist()])
    if len(indices) > _FEW_FLOATS:
        import polars as pl

        floats, values = values[indices].astype(float), values.copy()
        plain = (abs(floats) >= 1e-4) & (abs(floats) < 1e15)  # the two spell exponents differently
        values[indices[plain]] = pl.Series(floats[plain]).cast(pl.String).to_numpy()
    return values.tolist()
