"""Every record is read, and every other row is named in a note."""

import io
from datetime import date, datetime, time, timedelta

import pandas as pd
import pytest
import xlsxwriter

from nearbayes import InputError
from nearbayes.io import streams
from nearbayes.io.dialect import TrainingFile

MODEL = {"expected": ("a", "b", "label"), "training": TrainingFile(("a", "b"))}
FRAME = pd.DataFrame({"a": [1.5, None, 3.0], "b": ["x", "y", None], "label": ["p", "n", "p"]})


def workbook(rows, number_format="General", **options):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, options) as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": number_format})
        for index, row in enumerate(rows):
            sheet.write_row(index + 1, 0, row, style)
    return content.getvalue()


@pytest.fixture(params=[16, 23, 4096])
def any_block(request, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", request.param)


def test_a_blank_record_keeps_its_place(read, any_block):
    table = read('a,b\n1,"x\ny"\n' + ",\n" * 20 + "\n2,2\na,b\n,\n,\n", **MODEL)
    assert table.frame["a"].to_list() == ["1", *[None] * 20, "2"]
    assert {note.replace(table.source, "it") for note in table.notes} == {
        "Skipped empty rows in it: lines 24, 27, 28.",
        "Skipped rows that repeat the header in it: line 26.",
    }


def test_a_blank_row_among_labelled_rows_is_skipped_by_every_command(read):
    for options in ({}, MODEL):
        table = read('a,b,label\n1,"x\ny",p\n,,\n2,2,n\n', **options)
        assert table.rows.tolist() == [1, 2]
        assert table.notes[0].endswith(": line 4.")
    assert len(read("a,b,label\n1,1,\n,,\n2,2,\n", **MODEL)) == 3


def test_a_blank_row_of_a_sheet(read):
    assert len(read(workbook([["a", "b"], [1, 1], [], [2, 2]]), **MODEL)) == 3
    table = read(workbook([["a", "label"], [1, "p"], [], [2, "n"]]))
    assert len(table) == 2
    assert table.notes[0].endswith(": line 4.")


def test_a_last_empty_text_is_a_record_in_json(read):
    assert len(read('{"text": "hi"}\n{"text": ""}\n', "rows.jsonl")) == 2


@pytest.mark.parametrize(
    ("end", "known", "kept"),
    [
        ("Total,5,9\n", (), 2),
        (",,\nTotal,5,\n,,\n", (), 2),
        ("Total,5,9\n", ("total",), 3),
        ("Total,2,5\n", (), 3),
        ("Total,5,9\nc,1,1\n", (), 4),
        ("Total,5,9\n" + "c,1,1\n" * 9 + "Total,50,90\n", (), 13),
    ],
)
def test_only_a_footer_is_taken_for_totals(read, any_block, end, known, kept):
    training = TrainingFile(("k", "a", "b"), categories={"k": known})
    table = read("k,a,b\nx,1,3\ny,4,6\n" + end, expected=training.columns, training=training)
    assert len(table) == kept
    assert any("totals" in note for note in table.notes) == (kept == 2)


@pytest.mark.parametrize(
    "head",
    [
        "a\tb\ty\nc\tc\td\n\t\tclass\n",
        "C#a\tC#b\tcD#y\n",
        "@relation r\n@attribute a real\n@attribute b real\n@attribute y {p,n}\n@data\n",
    ],
)
def test_a_question_mark_is_no_label_in_orange_and_arff(read, head):
    table = read(head + "1\t2\tp\n2\t3\t?\n3\t4\tn\n", "rows")
    assert table.frame[table.label].to_list() == ["p", None, "n"]


@pytest.mark.parametrize(
    ("hours", "date_1904"), [([6, 24, 30, 2400], False), ([30, 48], False), ([6, 24, 30], True)]
)
def test_clock_times_keep_their_days(read, hours, date_1904):
    rows = [["took", "label"], *([hour / 24, "p"] for hour in hours)]
    table = read(workbook(rows, "h:mm", date_1904=date_1904))
    assert table.frame["took"].to_list() == [timedelta(hours=hour) for hour in hours]


def test_dates_and_times_of_day_stay_so(read):
    rows = [["day", "at", "label"], [1, 0.25, "p"], [45292.5, 0.5, "n"]]
    frame = read(workbook(rows, "yyyy-mm-dd h:mm")).frame
    assert frame["day"].dt.date().to_list() == [date(1900, 1, 1), date(2024, 1, 1)]
    assert frame.row(1)[:2] == (datetime(2024, 1, 1, 12), time(12))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "split", "index", "table", "records"])
def test_every_orient_of_pandas_is_read(read, orient, indent):
    frame = read(FRAME.to_json(orient=orient, indent=indent), "rows").frame
    assert frame.columns == ["a", "b", "label"]
    assert frame.rows() == [(1.5, "x", "p"), (None, "y", "n"), (3.0, None, "p")]


def test_one_object_of_objects(read):
    content = '{"user": {"age": 4}, "shop": {"age": 5}}'
    assert read(content, "rows", expected=("user.age",)).frame.rows() == [(4, 5)]
    with pytest.raises(InputError, match="which keys name the columns"):
        read(content, "rows")


@pytest.mark.parametrize(("content", "advised"), [('{"a": 1}\n', False), ("a,b\n1,2\n", True)])
def test_no_header_is_advised_only_where_there_is_a_header(read, content, advised):
    with pytest.raises(InputError, match="no column 'c'") as error:
        read(content).column("c")
    assert ("--no-header" in str(error.value)) == advised


def test_a_json_document_that_is_no_table_is_refused(read):
    with pytest.raises(InputError, match="not a list of JSON objects"):
        read('{\n "rows": [{"a": 1}]\n}', "rows.json")
