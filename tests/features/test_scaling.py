import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from nearbayes import InputError
from nearbayes.features.scaling import SCALINGS, Scaling

each_kind = pytest.mark.parametrize("kind", SCALINGS)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    values = rng.integers(-3, 9, (200, 4)) * (rng.random((200, 4)) < 0.6) * [1, 1e6, 1e-6, 1]
    values[rng.random(values.shape) < 0.1] = np.nan
    return values


def scaled(rows, kind, weights=None):
    return Scaling.fit(rows, kind, weights).transform(rows)


@pytest.mark.parametrize(("kind", "peer"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_equals_the_peer(rows, kind, peer):
    assert_allclose(scaled(rows, kind), peer().fit_transform(rows), atol=1e-12)


def test_ranks_count_equal_values_as_half(rows):
    ranks = stats.rankdata(rows, axis=0, nan_policy="omit")
    assert_allclose(scaled(rows, "rank"), (ranks - 0.5) / (~np.isnan(rows)).sum(axis=0))


def test_ranks_of_a_long_skewed_column_are_close():
    column = np.random.default_rng(0).lognormal(0, 5, (70_000, 1))
    assert_allclose(scaled(column, "rank"), stats.rankdata(column, axis=0) / 70_000, atol=0.004)


@each_kind
def test_sparse_rows_stay_sparse_and_keep_their_differences(rows, kind):
    result, dense = scaled(sparse.csr_array(rows), kind), scaled(rows, kind)
    assert result.nnz == np.count_nonzero(rows)
    assert_allclose(np.diff(result.toarray(), axis=0), np.diff(dense, axis=0), atol=1e-12)


@each_kind
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_weights_equal_repeated_rows(rows, kind, store):
    rows[0], weights = 1e12, np.arange(200.0) % 4
    weighted = Scaling.fit(store(rows), kind, weights)
    repeated = Scaling.fit(store(rows.repeat(weights.astype(int), axis=0)), kind)
    assert_allclose(weighted.transform(rows[1:]), repeated.transform(rows[1:]), atol=1e-12)


@each_kind
@pytest.mark.parametrize(("unit", "offset"), [(4e307, 0), (1e-300, 0), (1, 1.7e9)])
def test_extreme_units_and_offsets(kind, unit, offset):
    column = np.c_[[-4.0, -3, -2, 4]]
    assert_allclose(scaled(column * unit + offset, kind), scaled(column, kind), atol=1e-6)


@each_kind
def test_constant_and_empty_columns_tell_no_rows_apart(kind):
    scaling = Scaling.fit(np.array([[0.1, np.nan]] * 3, np.float32), kind)
    result = scaling.transform(np.array([[0.1, 5], [1e9, -5], [np.nan, np.nan]], np.float32))
    assert result.dtype == np.float32
    assert result[0].tolist() == result[1].tolist()
    assert np.isnan(result[2]).all()


def test_infinity_is_refused():
    with pytest.raises(InputError, match="Column 1"):
        Scaling.fit(np.array([[0, np.inf]]))
