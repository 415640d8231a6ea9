"""A row keeps its label and weight through Dask's shuffles."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearbayes import GaussianNB, InputError, KNeighborsClassifier
from nearbayes.distributed import fit, predict

rng = np.random.default_rng(0)
LABELS = rng.integers(2, size=600)
TABLE = pd.DataFrame({"a": 6 * LABELS + rng.random(600), "label": LABELS}).assign(
    shop=rng.integers(8, size=600), weight=rng.random(600)
)
MEANS = GaussianNB().fit(TABLE[["a"]], LABELS, TABLE.weight).theta_
SHOPS = dd.from_pandas(pd.DataFrame({"shop": range(8), "town": 1}), npartitions=4)
SHUFFLES = {
    "sort_values": lambda frame: frame.sort_values("shop"),
    "set_index": lambda frame: frame.set_index("shop"),
    "shuffle": lambda frame: frame.shuffle("shop").repartition(npartitions=7),
    "merge": lambda frame: frame.merge(SHOPS, broadcast=False),
}


def shuffled(name="sort_values"):
    return SHUFFLES[name](dd.from_pandas(TABLE, npartitions=5))


@pytest.mark.parametrize("name", SHUFFLES)
@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize(
    ("scheduler", "method"), [("threads", "disk"), ("synchronous", "disk"), ("threads", "tasks")]
)
def test_rows_keep_their_labels_and_weights(name, as_arrays, scheduler, method):
    with dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": method}):
        frame = shuffled(name)
        X, y, weights = (
            c.values if as_arrays else c for c in (frame[["a"]], frame.label, frame.weight)
        )
        assert_allclose(fit(GaussianNB(), X, y, weights).theta_, MEANS)
        queries = TABLE[["a"]].values if as_arrays else TABLE[["a"]]
        model = fit(KNeighborsClassifier(1, scale="standard"), X, y, weights)
        assert_array_equal(model.predict(queries), LABELS)


def test_labels_that_cannot_be_paired_are_refused():
    frame = shuffled()
    with pytest.raises(InputError, match="persist"):
        fit(GaussianNB(), frame[["a"]], frame.label.compute())


def test_predictions_line_up_with_a_persisted_frame_and_warn_without_one():
    model, frame = GaussianNB().fit(TABLE[["a"]], LABELS), shuffled()
    with pytest.warns(UserWarning, match="persist"):
        lazy = predict(model, frame[["a"]])
    assert_array_equal(lazy.compute(), lazy.compute())
    frame = frame.persist()
    assert_array_equal(predict(model, frame[["a"]]).compute(), frame.label.compute())


@pytest.mark.parametrize("broadcast", [False, True])
def test_a_merge_of_files_whose_columns_dask_would_read_in_different_partitions(
    tmp_path, broadcast
):
    wide = TABLE.assign(**{f"copy {n}": TABLE.a for n in range(8)})
    dd.from_pandas(wide, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).merge(SHOPS, broadcast=broadcast)
    model = fit(GaussianNB(), frame.drop(columns="label"), frame.label, frame.weight)
    assert_allclose(model.theta_[:, :1], MEANS)
