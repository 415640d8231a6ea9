"""A cell is read as its owner means it, whatever holds it and whichever cells are beside it."""

import subprocess
import sys
from collections import namedtuple
from dataclasses import make_dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearbayes import InputError
from nearbayes.features.columns import Schema
from nearbayes.features.labels import group_codes

NAN = float("nan")


@pytest.mark.parametrize(
    "form",
    [
        "[{}, {}, {}, {}]",
        "[{} {}\n {} {}]",
        "{{{},{},{},{}}}",
        "{};{};{};{}",
        "array([{},{},{},{}])",
    ],
)
def test_a_vector_may_be_written_in_a_cell(form):
    matrix = np.random.default_rng(0).normal(size=(20, 4))
    X = {"x": [form.format(*row) for row in matrix] + [""]}
    assert Schema.infer(X).read(X).vectors["x"].tolist() == [*matrix.tolist(), [0] * 4]


def test_a_vector_that_was_cut_short_is_refused():
    with pytest.raises(InputError, match="cut short"):
        Schema.infer({"x": [f"[0.{n} 0.2 ... 0.4]" for n in range(20)]})


def test_no_first_cell_decides_what_a_list_is():
    schema = Schema.infer(["good film", "bad film"])
    assert schema.read([404, "good"]).texts["text"] == ["404", "good"]
    assert schema.read([404]).texts["text"] == ["404"]
    assert schema.read(pd.Series([pd.NA, "good"], dtype="string")).texts["text"] == ["", "good"]
    assert schema.read(np.array([NAN, b"good"], object)).texts["text"] == ["", "good"]


def test_padding_is_no_part_of_a_text():
    schema = Schema.infer(["good film", "bad film"])
    assert schema.read([" good film\n", "N/A"]).texts["text"] == ["good film", ""]


def test_bytes_that_are_not_utf8_are_refused():
    schema = Schema.infer(["good film", "bad film"])
    for read in (schema.read, lambda X: Schema.infer(X).read(X)):
        with pytest.raises(InputError, match=r"X\[1\].*caf.*not UTF-8"):
            read([b"tea", b"caf\xe9"])


def test_every_row_with_names_is_read_by_them():
    schema = Schema.infer({"a": [1.5, 2], "b": [3.5, 4]})
    frame = pd.DataFrame({"b": [3.0, 4.0], "a": [1.0, 2.0]}, index=["p", "q"])
    for X in (
        frame.to_dict(),
        frame.to_dict("series"),
        frame.to_records(),
        frame.itertuples(),
        [row for _, row in frame.iterrows()],
        [make_dataclass("Row", "ba")(*row) for row in frame.to_numpy()],
        {"a": {0: 1, 1: 2}, "b": {1: 4, 0: 3}},
    ):
        assert schema.read(X).numbers.tolist() == [[1, 3], [2, 4]]
    for row in (frame.iloc[0], namedtuple("Row", "b a")(3, 1)):
        assert schema.read(row).numbers.tolist() == [[1, 3]]


def test_nested_values_are_columns():
    rows = [{"user": {"age": 40, "home": {"town": "Oslo"}}}, {"user": None}]
    rows.append({"user": {"age": 7, "home": {"town": "Bern"}}})
    for X in (rows, pl.DataFrame(rows), pd.DataFrame(rows), pd.json_normalize(rows)):
        schema = Schema.infer(X)
        assert schema.kinds == {"user.age": "number", "user.home.town": "category"}
        np.testing.assert_array_equal(schema.read(rows).numbers[:, 0], [40, NAN, 7])
    assert [schema.read(row).categories[0, 0] for row in rows] == [1, -1, 0]


def test_optional_columns_may_be_absent_or_unreadable():
    X = {"n": [1.5, 2], "body": ["my parcel is late", "you charged me twice"], "c": ["x", ""]}
    schema = replace(Schema.infer(X | {"v": [[1.0, 2], [3.0, 4]]}), optional=("n", "c", "v"))
    for rows in (["help"], [{"Body": "help"}], [{"body": "help", "n": "tall", "v": "?!"}]):
        batch = schema.read(rows)
        assert (batch.texts, batch.categories.tolist()) == ({"body": ["help"]}, [[-1]])
        assert np.isnan(batch.numbers).all() and not batch.vectors["v"].any()
        assert schema.extended(rows)[0] == schema
    numbers = schema.read({"body": ["a"] * 3, "n": ["tall", 2, np.inf]}).numbers
    np.testing.assert_array_equal(numbers[:, 0], [NAN, 2, NAN])
    with pytest.raises(InputError, match="no column 'body'"):
        schema.read([{"n": 1}])


def test_a_group_is_the_same_in_any_type():
    assert group_codes([7, "7", 7.0, "Ann", " ann", None, NAN], 7).tolist() == [0, 0, 0, 1, 1, 2, 3]


READ_THEN_FORK = """
import os, signal, sys
from nearbayes.auto.rows.reading import ClassLabels, Dataset, Options, read_training
from nearbayes.features.columns import Schema

n = 3000
X = {"price": [f"${i % 997},50" for i in range(n)], "n": ["NA", "1.5", "2"] * (n // 3),
     "day": ["31/12/2024", ""] * (n // 2), "town": ["a", None, "b"] * (n // 3)}
y = ["p", "q"] * (n // 2)
def read(X, y):
    read_training(Options(kinds={"day": "date"}), Dataset.of(ClassLabels, X, y))
read(X, y)
read_training(Options(), Dataset.of(ClassLabels, ["good film", "bad film"], y[:2]))
assert not {"polars", "pandas"} & sys.modules.keys()

import pandas as pd, polars as pl
frames = (X, y), (pd.DataFrame(X), pd.Series(y)), (pl.DataFrame(X), pl.Series([None, *y[1:]]))
frames[2][0].group_by("town").len()
for child in (False, True):
    if child and os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    signal.alarm(60)
    for frame in frames:
        read(*frame)
os._exit(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_reading_imports_no_frame_library_and_works_after_a_fork():
    subprocess.run([sys.executable, "-c", READ_THEN_FORK], check=True)
