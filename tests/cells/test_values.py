"""Which spellings are the same category."""

from datetime import datetime

import numpy as np
import pytest
from cells.reading import assert_read_as

from nearbayes.features.columns import Schema


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ([False, True], [0, 1]),
        ([False, True], ["0.0", "TRUE"]),
        (["no", "yes"], [False, True]),
        (["0", "1"], [False, True]),
        (["02134", "10001"], [2134, 10001]),
        (["0.10", "0.30"], list(np.float32([0.1, 0.3]))),
        (np.float32([0.1, 0.3]), [0.1, 0.3]),
        (np.float32([0.1, 0.3]), ["0.10000000149011612", "0,3"]),
        ([2**60, 2**60 + 1], [2**60, 2**60 + 1]),
        (["2024-01-01", "2024-01-02"], [datetime(2024, 1, 1), datetime(2024, 1, 2)]),
        (["in_stock", "sold"], ["In stock", " sold."]),
    ],
)
def test_a_category_is_the_same_in_any_type(trained, given):
    assert_read_as(Schema.infer({"x": trained}, "category"), given, [0, 1])


def test_values_that_training_told_apart_stay_apart():
    schema = Schema.infer({"x": ["007", "07", "1.1", "1.10", "A", "a"]}, "category")
    assert_read_as(schema, ["07", "7", "1.10", "a", "", "new"], [1, -2, 3, 5, -1, -2])
