"""The same rows come out, however the file was saved."""

import bz2
import csv
import gzip
import io
import json
import lzma
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from nearbayes import InputError
from nearbayes.features.columns import Schema
from nearbayes.io import streams
from nearbayes.io.dialect import Dialect, TrainingFile
from nearbayes.io.formats import arrays, delimited
from nearbayes.io.labels import Labels, find_label, with_label_file
from nearbayes.io.table import Table
from nearbayes.io.tables import read_batches, read_table

PLAIN = 'name,size,label\nAnn,1.5,a\n"Bo, ""jr""",2500.25,b\nZoë,,a\n'
ROWS = [("Ann", 1.5, "a"), ('Bo, "jr"', 2500.25, "b"), ("Zoë", None, "a")]
NAMES = ["name", "size", "label"]


def values(table):
    table = replace(table, label=None)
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
    "padded": 'name , size , label\n Ann , 1.5 , a \n "Bo, ""jr""" , 2500.25 , b\nZoë\xa0,  , a\n',
    "padded tabs": 'name\t size\t label\nAnn\t 1.5\t a\n "Bo, ""jr""" \t 2500.25\t b\nZoë\t\t a\n',
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "ARFF": "% birds\n@RELATION r\n@attribute name string\n@attribute 'size' REAL\n"
    "@attribute label {a, b}\n@data\nAnn,1.5,a\n'Bo, \\\"jr\\\"', 2500.25, b % big\n\nZoë,?,a\n",
    "Orange": "name\tsize\tlabel\ns\tc\ta b\n\t\tclass\nAnn\t1.5\ta\n"
    'Bo, "jr"\t2500.25\tb\nZoë\t?\ta\n',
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
        (bz2.compress(PLAIN.encode())[:-12], "damaged bzip2"),
        (parquet()[:-20], "cannot be read"),
        (workbook(ROWS)[:-300], "no readable workbook"),
    ],
    ids=range(13),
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
        (["−3", "(4)", "5 €", "€6", "1e3", " .28 "], [-3, -4, 5, 6, 1000, 0.28]),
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


CELL = st.text('ab ,;\t"\né', max_size=6).map(lambda text: f"x{text}x")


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
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 64)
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


def test_a_header_that_recurs_as_a_label_is_data():
    frame = pl.DataFrame({"some text": list("abcdefghij"), "ham": ["ham", "spam"] * 5})
    with pytest.raises(InputError, match="starts with data"):
        find_label(Table(frame, has_header=True, rows=np.arange(1, 11), source="rows.csv"))


@pytest.mark.parametrize("zone", ["+05:30", "-03:00", "Asia/Kolkata"])
def test_parquet_times_keep_their_moment_in_any_zone(read, zone):
    moment, content = datetime(2024, 1, 2, 3, tzinfo=UTC), io.BytesIO()
    pq.write_table(pa.table({"at": pa.array([moment], pa.timestamp("us", zone))}), content)
    assert read(content.getvalue()).frame["at"].to_list() == [moment]


@pytest.mark.parametrize("form", ["[{}]", "{}"])
def test_json_that_polars_refuses_is_read(read, form):
    objects = [
        {"text": "cut \ud83d", "n": 1e-11, "user": {"age": 40}, "big": 10**40, "tag": True},
        {"text": "whole 😀 \\ud83d", "n": "-", "user": None, "big": 1, "tag": 2},
    ]
    glue = "," if form == "[{}]" else "\n"
    frame = read(form.format(glue.join(map(json.dumps, objects))), "rows").frame
    assert frame.to_dict(as_series=False) == {
        "text": ["cut \ufffd", "whole 😀 \\ud83d"],
        "n": ["1e-11", "-"],
        "user.age": [40, None],
        "big": [str(10**40), "1"],
        "tag": ["True", "2"],
    }


@pytest.mark.parametrize("encoding", [None, "latin-1"])
@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"\x89PNG\r\n\x1a\n", "an image"),
        (b"\xff\xd8\xff\xe0", "an image"),
        (b"RIFF1234WAVE", "sound or video"),
        (b"%PDF-1.7", "a formatted document"),
        (b"\x28\xb5\x2f\xfd", "an archive"),
        (b"SQLite format 3\0", "binary data"),
    ],
)
def test_binary_files_are_named_whatever_the_encoding(read, tmp_path, start, message, encoding):
    (tmp_path / "cats").mkdir()
    with pytest.raises(InputError, match=f"1 is {message}"):
        read(start + np.random.default_rng(0).bytes(500), "cats/1", encoding=encoding)
    with pytest.raises(InputError, match=f"1 is {message}"):
        read_table(tmp_path, Dialect(encoding))


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 1)])
@pytest.mark.parametrize("blank", [b"\n", b" \r\n"])
def test_endless_empty_lines_are_refused_unparsed(read, monkeypatch, pack, blank):
    monkeypatch.delattr(delimited, "_Parser")
    with pytest.raises(InputError, match="million empty lines"):
        read(pack(b"text,label\n" + blank * 5_000_000))


@pytest.mark.parametrize(
    "form", ["text,label\n{},a\n", 'text,label\n"{lines}",a\n', '[{{"text":\n"{}"}}]']
)
def test_the_limit_of_a_row_counts_bytes_to_its_end(read, monkeypatch, form):
    for module in ("lines", "tables", "formats.delimited"):
        monkeypatch.setattr(f"nearbayes.io.{module}.MAX_ROW_BYTES", 1000)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 900)
    assert len(read(form.format("é" * 480, lines="é\n" * 320))) == 1
    with pytest.raises(InputError, match="runs past the limit"):
        read(form.format("é" * 510, lines="é\n" * 340))


def test_the_training_files_options_settle_only_what_a_file_leaves_open(read):
    training = TrainingFile(encoding="cp1252", separator=":", decimal=",")

    def first_row(content):
        table = read(content, training=training)
        return table.frame["name"][0], table.decimal

    assert first_row("name:size:label\nZoë:1,234:a\n".encode("cp1252")) == ("Zoë", ",")
    assert first_row("name;size;label\nZoë;0.5;a\n") == ("Zoë", ".")
    assert first_row("name,size,label\nZoë,1.234,a\n") == ("Zoë", ".")
    assert read(PLAIN.encode("utf-16"), training=TrainingFile(encoding="utf-16")).frame.height == 3
