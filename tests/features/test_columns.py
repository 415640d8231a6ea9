"""Column kinds are guessed soundly, and every kind of input reads alike."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from nearbayes import InputError
from nearbayes.features.columns import Batch, Schema

ROWS = 300
RANDOM = np.random.default_rng(0)
MIXED = {
    "age": [None, *RANDOM.integers(18, 80, ROWS - 1).tolist()],
    "town": ["Oslo", " oslo", None, "Bern", "Oslo"] * (ROWS // 5),
    "paid": [True, False] * (ROWS // 2),
    "note": [None] + [f"please call me about order {row}" for row in range(ROWS - 1)],
}
FORMS = {
    "dict of columns": dict,
    "dicts": lambda columns: pl.DataFrame(columns).to_dicts(),
    "pandas": pd.DataFrame,
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "Polars": pl.DataFrame,
    "all text": lambda columns: pl.DataFrame(columns).cast(pl.String),
    "Arrow": pa.table,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [1, 5, ROWS])
def test_every_form_reads_alike(form, rows):
    schema = Schema.infer(FORMS[form](MIXED))
    assert schema.kinds == {"age": "number", "town": "category", "paid": "category", "note": "text"}
    assert schema.categories[0].values == ["Bern", "Oslo"]
    batch = schema.read(FORMS[form]({name: cells[:rows] for name, cells in MIXED.items()}))
    np.testing.assert_array_equal(batch.numbers[:, 0], np.array(MIXED["age"][:rows], float))
    assert batch.categories[:5].tolist() == [[1, 1], [1, 0], [-1, 1], [0, 0], [1, 1]][:rows]
    assert batch.texts["note"] == ["", *MIXED["note"][1:rows]]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("n", list(range(ROWS)), "ignored"),
        ("n", RANDOM.permutation(ROWS).tolist(), "ignored"),
        ("n", list(range(ROWS // 2)) * 2, "ignored"),
        ("ticket_id", RANDOM.integers(0, 10**9, ROWS).tolist(), "ignored"),
        ("ref", [f"T-{row:05x}" for row in RANDOM.permutation(ROWS)], "ignored"),
        ("opened", [f"2024-01-{row % 28 + 1:02} 10:00" for row in range(ROWS)], "ignored"),
        ("created_at", (1.7e9 + RANDOM.integers(0, 10**6, ROWS)).tolist(), "ignored"),
        ("same", ["x"] * ROWS, "ignored"),
        ("nothing", [None] * ROWS, "ignored"),
        ("income", RANDOM.integers(0, 10**6, ROWS).tolist(), "number"),
        ("paid", RANDOM.integers(0, 10**6, ROWS).tolist(), "number"),
        ("weight", ["unknown", *map(str, RANDOM.random(ROWS - 1))], "number"),
        ("shop_id", RANDOM.integers(0, 9, ROWS).tolist(), "category"),
        ("zip", ["02134", "10001", "94110"] * 100, "category"),
        ("children", ["0", "1", "2", "3+"] * 75, "category"),
        ("degree", ["some college but no degree", "less than high school"] * 150, "category"),
        ("box", ["x", ""] * 150, "category"),
        ("title", [f"我很喜欢这只猫{chr(0x4E00 + row)}" for row in range(ROWS)], "text"),
        ("embedding", RANDOM.random((ROWS, 3)).tolist(), "vector"),
    ],
)
def test_kinds_are_guessed(name, cells, kind):
    schema = Schema.infer({"other": RANDOM.random(ROWS), name: cells})
    assert schema.columns[1].kind == kind
    assert (f"Left out {name!r}" in " ".join(schema.notes)) == (kind == "ignored")


def test_a_column_that_is_asked_for_or_alone_is_kept():
    X = {"id": list(range(ROWS)), "x": RANDOM.random(ROWS)}
    assert Schema.infer(X, use=["ID"]).kinds == {"id": "number"}
    assert Schema.infer(X, ignore=["x"]).kinds == {"id": "number"}
    assert Schema.infer(X, kinds={0: "category"}).kinds == {"id": "category", "x": "number"}


def test_na_is_a_value_only_among_codes():
    schema = Schema.infer({"region": ["EU", "NA", "APAC"] * 4, "sex": ["male", "NA", "female"] * 4})
    assert schema.read([{"region": "NA", "sex": "NA"}]).categories.tolist() == [[2, -1]]


@pytest.mark.parametrize(
    "cell",
    ["1970-02-01", "01/02/1970", "1.2.1970", "1 Feb 1970", "February 1, 1970", date(1970, 2, 1)],
)
def test_a_date_that_is_asked_for_counts_days(cell):
    schema = Schema.infer({"day": ["13/01/1970", "1970-01-02T14:00+02:00", ""]}, use=["day"])
    assert schema.read({"day": ["1970-01-02T14:00+02:00"]}).numbers[0, 0] == 1.5
    assert schema.read({"day": [cell]}).numbers[0, 0] == 31


def test_an_ambiguous_date_is_asked_about():
    X = {"day": ["01/02/1970", "03/04/1970"]}
    with pytest.raises(InputError, match=r"'01/02/1970'.*date-dmy"):
        Schema.infer(X, kinds={"day": "date"})
    assert Schema.infer(X, kinds={"day": "date-mdy"}).read(X).numbers[0, 0] == 1


def test_embeddings_and_sparse_rows_are_one_uncopied_vector():
    dense = RANDOM.normal(size=(50, 384)).astype(np.float32)
    for matrix in (dense, sparse.random_array((50, 10**6), density=1e-5, format="csr", rng=0)):
        assert Schema.infer(matrix).read(matrix).vectors["vector"] is matrix
    assert len(Schema.infer(dense, kinds="number").numbers) == 384
    assert len(Schema.infer(dense * np.arange(1, 385) ** 3).numbers) == 384
    assert Schema.infer(dense[:, :4], kinds="vector").kinds == {"vector": "vector"}


def test_columns_match_by_name_in_any_order_or_by_position():
    schema = Schema.infer(pd.DataFrame({"bill_length": [1.0, 2.0], "mass": [3.0, 5.0]}))
    shuffled = pd.DataFrame({"Mass ": [4.0], "extra": [0.0], "Bill Length": [9.0]})
    for X in (shuffled, shuffled.iloc[:, [0, 2]], np.array([[9, 4]]), shuffled.iloc[0].to_dict()):
        assert schema.read(X).numbers.tolist() == [[9, 4]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("one text", "bare string"),
        ([{"a": 1}], "no column 'b'"),
        ([{"a": 1, "b": 1}, {"a": "tall", "b": 1}], r"X\[1\], column 'a': 'tall' is not a number"),
        ([[1, np.inf]], "column 'b': infinity"),
        ([[1, 2, 3]], "3 features"),
        ([1.0, 2.0], "Reshape"),
        ([[1, 2], [1]], "differ in length"),
    ],
)
def test_bad_rows_are_named(X, message):
    with pytest.raises(InputError, match=message):
        Schema.infer({"a": [1.5, 2], "b": [2.5, 1]}).read(X)


def test_new_categories_renumber_the_old_rows():
    old, new = {"c": ["b", "d", None, "b"], "x": [1, 2, 3, 4]}, {"c": ["a", "D", "c"], "x": [5] * 3}
    schema = Schema.infer(old)
    grown, new_codes = schema.extended(new)
    batch = Batch.join([schema.read(old).recoded(new_codes), grown.read(new)])
    assert [grown.values(batch, row)["c"] for row in range(7)] == old["c"] + new["c"]
    assert batch.take([6, 1]).row_numbers.tolist() == [7, 2]


def test_polars_booleans_can_be_read_as_numbers():
    frame = pl.DataFrame({"flag": [True, False, None]})
    numbers = Schema.infer(frame, kinds="number").read(frame).numbers
    np.testing.assert_array_equal(numbers.ravel(), [1, 0, np.nan])


@pytest.mark.parametrize("nested", [False, True])
def test_dicts_whose_keys_never_recur_are_refused_unless_those_keys_go_unused(nested):
    own = [{f"key {row}": 1} for row in range(30_000)]
    rows = [{"x": row % 3} | ({"in": one} if nested else one) for row, one in enumerate(own)]
    with pytest.raises(InputError, match="30,001 different keys"):
        Schema.infer(rows)
    assert Schema.infer(rows, "number", use=["x"]).read(rows).numbers.sum() == 30_000


def test_dicts_with_few_of_many_keys_read_as_those_with_all():
    rows = [{f"n{row % 50}": row, f"d{row % 60}": {f"f{row % 120}": -row}} for row in range(ROWS)]
    flat = pd.json_normalize(rows)
    schema = Schema.infer(rows, "number")
    assert sorted(schema.kinds) == sorted(flat.columns)
    assert np.array_equal(schema.read(rows).numbers, flat[list(schema.kinds)], equal_nan=True)
