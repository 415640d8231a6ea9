import csv
import io

import numpy as np
import pytest

from nearbayes.io.output import safe_cell, write_rows


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "  =1", "-1e3*2"])
def test_a_formula_becomes_text(text):
    assert safe_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-1", "+1", "-0.5", "-1,5", "-1e-3", "-", "a=b", "007", "a\nb"])
def test_numbers_and_words_stay(text):
    assert safe_cell(text) == text


def test_terminal_escapes_are_spelt_out():
    assert safe_cell("\x1b[31mred") == r"\x1b[31mred"


@pytest.mark.parametrize("repeats", [1, 100])
def test_few_and_many_rows_read_back_alike(repeats):
    stream = io.BytesIO()
    write_rows(stream, [['a,"b"\nü', "", "=x"] * repeats, np.array([0.25, 1e-20, 1] * repeats)])
    rows = list(csv.reader(io.StringIO(stream.getvalue().decode())))
    expected = [('a,"b"\nü', 0.25), ("", 1e-20), ("'=x", 1)] * repeats
    assert [(text, float(number)) for text, number in rows] == expected
