"""A workbook gives the values that its owner sees."""

import io
import struct
import zipfile
from datetime import timedelta

import numpy as np
import pytest
import xlsxwriter

from nearbayes import InputError
from nearbayes.features.columns import Schema
from nearbayes.io.tables import read_table


def workbook(fill, **columns):
    """A sheet named Data with these columns, once `fill(book, sheet)` has changed it."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet("Data")
        for index, (name, cells) in enumerate(columns.items()):
            sheet.write_column(0, index, [name, *cells])
        if fill:
            fill(book, sheet)
    return content.getvalue()


@pytest.mark.parametrize("beside", ["0,5", "0.5", "1,234", "word"])
def test_numbers_among_texts_keep_their_value(read, beside):
    numbers = [1.101, 1.2345678901e-11, -25.125, 1234567.0]
    table = read(workbook(None, x=[*numbers, "-"], typed=[beside] * 5))
    found = Schema.infer(table, kinds={"x": "number"}, use=["x"]).read(table).numbers[:, 0]
    np.testing.assert_array_equal(found, [*numbers, np.nan])


def test_a_word_among_numeric_labels_is_kept(read):
    table = read(workbook(None, x=[1, 2, 3, 4], label=[1, "None", 2, "NA"]))
    assert table.frame["label"].to_list() == ["1", "None", "2", "NA"]


def test_a_hidden_sheet_is_read_only_on_request(read):
    def fill(book, hidden):
        shown = book.add_worksheet("Shown")
        shown.write_column("A1", ["label", "new"])
        shown.activate()
        hidden.hide()

    content = workbook(fill, label=["old"], x=[1])
    assert read(content).frame.rows() == [("new",)]
    assert read(content, sheet="data").frame.rows() == [("old", 1)]


def test_a_merged_cell_belongs_to_every_row_that_it_covers(read):
    def fill(book, sheet):
        sheet.merge_range("B2:D2", "Survey of May")
        sheet.merge_range("B3:C3", "Sizes")
        sheet.merge_range("D3:D4", "label")
        sheet.write_column("B4", ["wing", 1, 2, 3])
        sheet.write_column("C4", ["tail", 4, 5, 6])
        sheet.merge_range("D5:D6", "a")
        sheet.write("D7", "b")

    frame = read(workbook(fill)).frame
    assert frame.columns == ["wing", "tail", "label"]
    assert frame.rows() == [(1, 4, "a"), (2, 5, "a"), (3, 6, "b")]


@pytest.mark.parametrize("error", ["#NAME?", "#SPILL!", "#CALC!", "#DIV/0!"])
def test_an_error_is_a_missing_value(read, error):
    def fill(book, sheet):
        sheet.write_formula("A3", "=x()", None, "#N/A")
        book.add_worksheet().write_formula("A1", "=x()", None, "#N/A")

    with zipfile.ZipFile(io.BytesIO(workbook(fill, x=[1, 2], label="ab"))) as book:
        members = {n: book.read(n).replace(b"#N/A", error.encode()) for n in book.namelist()}
    assert read(zipped(members)).frame.rows() == [(1, "a"), (None, "b")]


@pytest.mark.parametrize(
    ("other", "expected"),
    [("-", [timedelta(hours=30), None]), ("0:05:00", ["30:00:00", "0:05:00"])],
)
def test_a_text_among_durations(read, other, expected):
    def fill(book, sheet):
        sheet.write("A2", timedelta(hours=30), book.add_format({"num_format": "[h]:mm:ss"}))

    assert read(workbook(fill, took=[0, other], label="ab")).frame["took"].to_list() == expected


def opendocument(rows):
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="Data">{rows}</table:table>',
    }
    return zipped(members)


def test_merged_cells_of_an_opendocument_sheet(read):
    cell = '<table:table-cell office:value-type="float" office:value="{}"{}/>'.format
    rows = [
        cell(1, "") + cell(7, ' table:number-rows-spanned="2"'),
        cell(2, "") + "<table:covered-table-cell/>",
        cell(3, ""),
    ]
    content = opendocument("".join(f"<table:table-row>{row}</table:table-row>" for row in rows))
    assert read(content, header=False).frame.rows() == [(1, 7), (2, 7), (3, None)]


@pytest.mark.parametrize("stray", ["XFD1048576", "ZZ200000"])
def test_a_far_off_cell_is_named_before_it_fills_the_memory(stray, tmp_path):
    def saved(value):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["size", 1, 2])
            sheet.write(stray, value, book.add_format({"bold": True}))
        return tmp_path / "book.xlsx"

    column = stray.rstrip("0123456789")
    with pytest.raises(InputError, match=f"column {column} and row {stray.removeprefix(column)}"):
        read_table(saved("oops"))
    assert len(read_table(saved(None))) == 2  # a format alone is no value


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def test_a_far_off_cell_of_an_opendocument_sheet_is_named(read):
    def cell(value):
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    def saved(last):
        gap = '<table:table-cell table:number-columns-repeated="701"/>'
        rows = [("", cell(1)), ("", cell(2)), (' table:number-rows-repeated="199997"', gap)]
        rows = "".join(
            f"<table:table-row{repeats}>{cells}</table:table-row>"
            for repeats, cells in [*rows, ("", gap + last)]
        )
        return read(opendocument(rows), "book.ods", header=False)

    with pytest.raises(InputError, match="sheet1 reaches to column ZZ and row 200000"):
        saved(cell(3))
    assert len(saved("")) == 2


def test_a_far_off_cell_of_a_binary_workbook_is_named(read):
    def row(number, kind, column):
        return struct.pack("<BBI13xBBI12x", 0, 17, number - 1, kind, 16, column - 1)

    real, blank, other = 5, 1, b"\x94\x01\x80\x01" + bytes(128)
    sheet = other + row(1, real, 1) + row(200_000, real, 702) + row(300_000, blank, 900)
    with pytest.raises(InputError, match="sheet1 reaches to column ZZ and row 200000"):
        read(zipped({"xl/worksheets/sheet1.bin": sheet}), "book.xlsb")


def test_a_far_off_cell_on_another_sheet_stops_nothing(read):
    content = workbook(lambda book, _: book.add_worksheet("Notes").write("ZZ200000", 1), label="ab")
    assert len(read(content)) == 2
    with pytest.raises(InputError, match="Notes reaches to column ZZ"):
        read(content, sheet="Notes")
