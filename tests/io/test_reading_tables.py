"""The same rows come out, however the file was saved."""

import csv
import gzip
import io
import json
import struct
import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from nearbayes import InputError
from nearbayes.features.columns import Schema
from nearbayes.io import delimited, formats, streams
from nearbayes.io.dialect import Dialect
from nearbayes.io.labels import LABEL_NAMES, Labels, find_label, with_label_file
from nearbayes.io.table import Table
from nearbayes.io.tables import read_batches, read_table

PLAIN = 'name,size,label\nAnn,1.5,a\n"Bo, ""jr""",2500.25,b\nZoë,,a\n'
ROWS = [("Ann", 1.5, "a"), ('Bo, "jr"', 2500.25, "b"), ("Zoë", None, "a")]
NAMES = ["name", "size", "label"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Dialect(**{"expected": LABEL_NAMES} | options))

    return read


def values(table):
    schema = Schema.infer(table, kinds={"name": "text", "size": "number", "label": "text"})
    batch = schema.read(table)
    return [tuple(schema.values(batch, row).values()) for row in range(len(batch))]


def workbook(rows, top=0):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.add_worksheet("Cover").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        for place, row in enumerate(rows):
            sheet.write_row(top + place, 0, row)
    return content.getvalue()


def parquet():
    content = io.BytesIO()
    pl.DataFrame(ROWS, NAMES, orient="row").write_parquet(content)
    return content.getvalue()


OBJECTS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
SAVED = {
    "plain": PLAIN,
    "byte-order mark": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "title": "Export of May\n\n" + PLAIN,
    "padded title": "Export,,\nBy:,me,\n,,\n" + PLAIN,
    "empty rows": PLAIN.replace("a\n", "a\n\n,,\n  \n"),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "header again": PLAIN.replace("Zoë", "name,size,label\nZoë"),
    "totals": PLAIN + "Total,2501.75,\n",
    "semicolons": 'name;size;label\nAnn;1,5;a\n"Bo, ""jr""";2.500,25;b\nZoë;NA;a\n',
    "sep line": 'sep=|\nname|size|label\nAnn|1.5|a\nBo, "jr"|2 500.25|b\nZoë|?|a\n',
    "tabs, bare quotes": 'name\tsize\tlabel\nAnn\t1.5\ta\nBo, "jr"\t2,500.25\tb\nZoë\t\ta\n',
    "tabs, quoted": 'name\tsize\tlabel\nAnn\t1.5\ta\n"Bo, ""jr"""\t2500.25\tb\nZoë\t\ta\n',
    "gzip": gzip.compress(PLAIN.encode()),
    "JSON Lines": "\n".join(map(json.dumps, OBJECTS)),
    "JSON": json.dumps(OBJECTS, indent=2),
    "Parquet": parquet(),
    "workbook": workbook([NAMES, *ROWS]),
    "workbook with a title": workbook([["Export"], [], NAMES, *ROWS[:2], [], ROWS[2]], top=1),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_rows(read, form):
    table = read(SAVED[form], "rows [1]")
    assert (table.frame.columns, values(table), table.rows.tolist()) == (NAMES, ROWS, [1, 2, 3])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(InputError, match=r"line [14] is not UTF-8.*--encoding"):
        read(PLAIN.encode(encoding))
    assert values(read(PLAIN.encode(encoding), encoding=encoding)) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("text,label\n", "no data rows"),
        ("text,label\nhi,a\nwell, no,b\nyes,a\n", r"row 2 \(line 3\) has 3 cell"),
        ("text,label\nhi,a\nbroken\nline,b\n", r"row 2 \(line 3\) has 1 cell"),
        ("text,label\nhi,a\nlong,er,b\nshort\nyes,a\n", "row 2"),
        ('text,label\nhi,a\n"open,b\nyes,a\n', "row 2.*never closes"),
        ('text,label\nhi,a\n"he said "no" twice",b\n', "row 2.*stray quote"),
        ("1.5,2,0\n2.5,3,1\n", "--no-header"),
        ('{"a": 1}\n{"a": \n', "line 2 is not a JSON object"),
        (gzip.compress(PLAIN.encode())[:-12], "damaged gzip"),
        (parquet()[:-20], "cannot be read"),
        (workbook(ROWS)[:-300], "no readable workbook"),
    ],
    ids=range(12),
)
def test_a_faulty_file_is_named_with_its_fault(read, content, message):
    with pytest.raises(InputError, match=f"rows.csv.*{message}"):
        read(content)


def test_quotes_in_a_tab_file_never_swallow_rows(read):
    table = read('a\t"so he said\nb\tno\na\tand left"\n', header=False)
    assert table.frame["column_2"].to_list() == ['"so he said', "no", 'and left"']


def test_text_that_spills_into_nameless_columns_is_joined(read):
    table = read("label,text,,\n" + "a,one two three four,,\n" * 20 + "b,so then, he, left\n")
    assert table.frame.row(-1) == ("b", "so then, he, left")


def test_a_workbook_keeps_every_digit(read):
    table = read(workbook([["x", "label"], [1.234567890123e-12, "007"], [2.0, "NA"]]))
    assert table.frame.rows() == [(1.234567890123e-12, "007"), (2.0, "NA")]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1\u00a0234", "1'234.5", "12,34,567"], [1234, 1234.5, 1234567]),
        (["−3", "(4)", "$5", "6 €", "7%", "1e3", " .28 "], [-3, -4, 5, 6, 0.07, 1000, 0.28]),
        (["１２.５", "3.25-"], [12.5, -3.25]),
    ],
)
def test_numbers_as_people_write_them(read, cells, numbers):
    table = read("x;label\n" + "".join(f"{cell};a\n" for cell in cells))
    assert Schema.infer(table, use=["x"]).read(table).numbers[:, 0].tolist() == numbers


def test_an_ambiguous_decimal_mark_is_asked_for(read):
    content = "x;label\n12;a\n1,234;b\n"
    with pytest.raises(InputError, match=r"row 2, column 'x': '1,234'.*--decimal"):
        Schema.infer(read(content)).read(read(content))
    for mark, value in ((",", 1.234), (".", 1234)):
        table = read(content, decimal=mark)
        assert Schema.infer(table).read(table).numbers[1, 0] == value


CELL = st.text('ab ,;\t"\né', max_size=6).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=12), st.sampled_from([16, 23, 4096]))
def test_any_block_size_reads_what_the_csv_module_wrote(tmp_path_factory, rows, block):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK_BYTES", block)
        table = Table.join(list(read_batches(path, Dialect(expected=("label",)))))
    assert table.frame.rows() == rows
    assert table.rows.tolist() == list(range(1, len(rows) + 1))


def test_batches_of_binary_formats_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "BLOCK_BYTES", 64)
    matrix = np.random.default_rng(0).random((100, 4), np.float32)
    np.save(tmp_path / "rows.npy", matrix)
    pl.DataFrame({"vector": matrix}).write_parquet(tmp_path / "rows.parquet")
    for name in ("rows.npy", "rows.parquet"):
        batches = list(read_batches(tmp_path / name))
        assert len(batches) > 3
        assert np.array_equal(Table.join(batches).frame["vector"].to_numpy(), matrix)


def test_plain_lines_keep_their_commas_quotes_and_places(read):
    table = read('Hello, you\n\n"So, then\n\n', "texts.txt", only_text="text", expected=("text",))
    assert table.frame["text"].to_list() == ["Hello, you", "", '"So, then']


def test_a_single_column_may_hold_commas(read):
    table = read("text\nHello, you\nWell, no\n", expected=("text", "label"))
    assert table.frame["text"].to_list() == ["Hello, you", "Well, no"]


def test_a_folder_has_a_class_in_each_subfolder(tmp_path):
    for path in ("ham/1.txt", "spam/old/2.txt", "spam/.DS_Store"):
        (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / path).write_text("two\nlines\n")
    table = replace(read_table(tmp_path), label="label")
    assert table.frame["label"].to_list() == ["ham", "spam"]
    assert Schema.infer(table).read(table).texts == {"text": ["two\nlines"] * 2}


def test_limits_are_met_with_a_message(read, monkeypatch):
    with pytest.raises(InputError, match="100,000 columns"):
        read("a," * 100_001 + "\n" + "1," * 100_001 + "\n")
    with pytest.raises(InputError, match="unpacks to over"):
        read(gzip.compress(b"a" * 2**26 + b"\n"))
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 100)
    with pytest.raises(InputError, match=r"row 1.*limit"):
        read('text,label\n"open,a\n' + "more,b\n" * 100)


def test_labels_get_one_spelling_and_keep_their_row_numbers(read):
    written = ["Spam", " spam", "Spam", "", "None", "NA", "007", "7", "a", "A", "5", "5.0", "5"]
    table = read("text,label\n" + "".join(f"x,{label}\n" for label in written))
    reader = Labels()
    table, y = reader.split(replace(table, label=find_label(table)))
    assert y.tolist() == ["Spam"] * 3 + ["None", "NA", "007", "7", "a", "A", "5", "5", "5"]
    assert table.rows[:4].tolist() == [1, 2, 3, 5]
    assert "Skipped 1 row" in reader.notes[0]
    assert "spaces or case" in reader.notes[1]


def test_labels_take_the_spelling_and_type_of_known_classes(read):
    table = replace(read("x,label\n1,SPAM\n2,new\n"), label="label")
    assert Labels(["ham", "spam"]).split(table)[1].tolist() == ["spam", "new"]
    table = replace(read("x,label\n1,1.0\n2,7\n"), label="label")
    assert Labels([0, 1]).split(table)[1].tolist() == [1, 7]


def test_a_file_of_labels_must_match_the_rows(read, tmp_path):
    labels = tmp_path / "labels.txt"
    for content in ("x, y\nz\nz\n", "label\nx, y\nz\nz\n"):
        labels.write_text(content)
        (table,) = with_label_file([read(PLAIN)], str(labels), None)
        assert table.frame[table.label].to_list() == ["x, y", "z", "z"]
    labels.write_text("x\ny\n")
    with pytest.raises(InputError, match=r"2 labels, but .* 3 rows"):
        list(with_label_file([read(PLAIN)], str(labels), None))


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
        members = {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<table:table table:name="Data">{rows}</table:table>',
        }
        return read(zipped(members), "book.ods", header=False)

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


def test_a_header_that_recurs_as_a_label_is_data():
    frame = pl.DataFrame({"some text": list("abcdefghij"), "ham": ["ham", "spam"] * 5})
    with pytest.raises(InputError, match="starts with data"):
        find_label(Table(frame, rows=np.arange(1, 11), source="rows.csv"))
