"""Read one column from each kind of container."""

import numpy as np
import pandas as pd
import polars as pl

NAN = float("nan")
HOLDERS = {"list": list, "pandas": pd.Series, "Polars": pl.Series, "NumPy": np.array}


def read_one_column(schema, cells):
    batch = schema.read({"x": cells})
    return (batch.numbers if schema.numbers else batch.categories)[:, 0]


def assert_read_as(schema, cells, expected, holders=HOLDERS):
    """Alone, and in small and large batches of every container."""
    alone = [read_one_column(schema, [cell])[0] for cell in cells]
    np.testing.assert_allclose(alone, expected, rtol=1e-12)
    for holder in holders:
        for times in (1, 200):
            together = read_one_column(schema, HOLDERS[holder](cells * times))
            np.testing.assert_allclose(together, alone * times, rtol=1e-15, err_msg=holder)
