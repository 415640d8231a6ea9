"""Codes for "missing" among the items of a long vector."""

import numpy as np
import pytest

from nearbayes.features.columns import Schema

ITEMS = np.linspace(0.01, 0.05, 41)


def first_item_as_read(item, dtype, others=ITEMS):
    X = np.array([[item, *others], [0.02, *ITEMS * 1e4]], dtype)
    (vectors,) = Schema.infer(X, "vector").read(X).vectors.values()
    return vectors[0, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("code", [99, -999, 9999999, 9998, 999.9, 65535, -(2**31)])
def test_a_customary_code_becomes_the_median_of_the_other_items(code, dtype):
    assert first_item_as_read(code, dtype) == pytest.approx(0.03)


@pytest.mark.parametrize("item", [-1, -9, 98, 1000])
def test_a_small_code_or_another_number_is_kept(item):
    assert first_item_as_read(item, np.float64) == item


def test_a_code_near_the_other_items_is_kept():
    assert first_item_as_read(999, np.float64, ITEMS * 1e4) == 999
