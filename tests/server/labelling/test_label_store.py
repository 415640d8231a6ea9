import csv
import errno
import os
from pathlib import Path

import pytest

from nearbayes.cli.labelling import FileToLabel
from nearbayes.cli.options import FileOptions
from nearbayes.errors import InputError
from nearbayes.io.tables import read_table
from nearbayes.server.labelling.store import LabelStore, open_store

OUT = Path("out.csv")
TEXTS = "text\nfirst one\nsecond one\nthird one\nfourth one\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(content, id_column=None, name="in.csv"):
    Path(name).write_text(content)
    return open_store(FileToLabel(name, FileOptions()).table(), OUT, id_column)


def saved():
    with OUT.open(newline="") as stream:
        return list(csv.reader(stream))


def test_a_label_is_in_the_private_file_at_once():
    with opened(TEXTS) as store:
        store.set_label(1, "Spam", "")
        assert store.set_label(2, " spam. ", "") == "Spam"
        assert [row[1] for row in saved()] == ["label", "", "Spam", "Spam", ""]
    assert Path("in.csv").read_text() == TEXTS
    assert {path.stat().st_mode & 0o077 for path in Path().glob("*out.csv*")} == {0}


def test_a_plain_list_of_texts_has_no_header():
    with opened("Hello, where is it?\nThanks a lot\nCall me, please\n", name="in.txt"):
        assert saved()[:2] == [["text", "label"], ["Hello, where is it?", ""]]


def test_labels_follow_their_rows_when_the_input_changes():
    with opened(TEXTS) as store:
        store.set_label(0, "a", "")
        store.set_label(2, "c", "")
    Path(".out.csv.journal").unlink()
    with opened("text,label\nnew one,n\nfourth one,\nthird one,x\nsecond one,\n") as store:
        assert store.labels == ["n", "", "c", "", "a"]
    assert saved()[-1] == ["first one", "a"]


def test_an_id_finds_a_row_whose_text_was_edited():
    with opened("id,text\nA1,first\nA2,second\n", "id") as store:
        store.set_label(0, "a", "")
    with opened("id,text\nA2,second\nA1,rewritten\n", "id") as store:
        assert store.labels == ["", "a"]


def test_a_spreadsheet_may_sort_correct_and_rewrite_the_file():
    rows = "code,day,price\n007,2024-03-09,1.50\n008,2024-03-10,2.25\n009,2024-03-11,3\n"
    with opened(rows) as store:
        store.set_label(0, "a", "")
        store.set_label(1, "b", "")
    OUT.write_text(
        "\ufeffcode;day;price;label\r\n9;11.03.24;3;c\r\n8;10.03.24;2,25;\r\n7;09.03.24;1,5;z\r\n"
    )
    with opened(rows) as store:
        assert store.labels == ["z", "", "c"]
    assert saved()[1] == ["007", "2024-03-09", "1.50", "z"]


def test_a_similar_row_does_not_inherit_a_label():
    with opened("day,shop\n2024-03-09,a\n2024-01-01,b\n") as store:
        store.set_label(0, "x", "")
    with opened("day,shop\n2024-09-03,a\n2024-01-01,b\n") as store:
        assert store.labels == ["", "", "x"]


def test_an_edit_during_a_session_is_kept_and_erases_nothing():
    with opened(TEXTS) as store:
        stale = OUT.read_text()
        store.set_label(0, "a", "")
        OUT.write_text(stale.replace("fourth one,", "fourth one,d"))
        store.set_label(1, "b", "")
    assert [row[1] for row in saved()[1:]] == ["a", "b", "", "d"]


def test_the_journal_restores_what_a_kill_kept_from_the_file(monkeypatch):
    with monkeypatch.context() as patch, opened(TEXTS) as store:
        store.set_label(0, "a", "")
        patch.setattr(LabelStore, "try_to_write", lambda _: None)
        for change in (1, "b", ""), (0, "", "a"), (2, "c", ""):
            store.set_label(*change)
    with Path(".out.csv.journal").open("a") as journal:
        journal.write('{"row": "cut sh')
    OUT.write_text(OUT.read_text().replace("third one,", "third one,mine"))
    with opened("text\nthird one\nsecond one\nfirst one\nfourth one\n") as store:
        assert store.labels == ["mine", "b", "", ""]


@pytest.mark.parametrize(
    "content",
    ["my notes\n", "text,label\nother,a\nrows,b\n", "text,label,remark\nfirst one,a,keep me\n"],
)
def test_an_unrelated_file_is_left_alone(content):
    OUT.write_text(content)
    with pytest.raises(InputError, match="does not hold labels"), opened(TEXTS):
        pass
    assert OUT.read_text() == content
    assert sorted(map(str, Path().iterdir())) == ["in.csv", "out.csv"]


def test_a_second_writer_is_refused():
    with opened(TEXTS), pytest.raises(InputError, match="Another"), opened(TEXTS):
        pass


def test_a_label_that_the_person_did_not_see_is_not_replaced():
    with opened(TEXTS) as store:
        store.set_label(0, "a", "")
        assert store.set_label(0, "b", "") is None
        assert store.labels[0] == "a"


def test_a_full_disk_is_a_failure(monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened(TEXTS) as store:
        with monkeypatch.context() as patch, pytest.raises(InputError, match="Not saved"):
            patch.setattr(os, "fsync", fail)
            store.set_label(0, "a", "")
        store.set_label(1, "b", "")
    with opened(TEXTS) as store:
        assert store.labels == ["", "b", "", ""]


def test_cells_stay_text_and_are_read_back_the_same():
    texts = ["=SUM(A1)", "@you hi", '- a "b", c\nd', "-5", "'tis so", "a\u202bb; c"]
    with Path("texts.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([["text"], *([text] for text in texts)])
    with opened(Path("texts.csv").read_text()) as store:
        store.set_label(0, "+ve", "")
    assert saved()[1:3] == [["'=SUM(A1)", "'+ve"], ["'@you hi", ""]]
    assert read_table(OUT).frame.rows() == list(zip(texts, ["+ve", *[None] * 5], strict=True))


def test_a_column_whose_name_looks_like_a_formula_is_resumed_and_read_back():
    content = "@time,text,=total\n1,first one,5\n2,second one,6\n"
    with opened(content) as store:
        store.set_label(1, "a", "")
    assert saved()[0] == ["'@time", "text", "'=total", "label"]
    with opened(content) as store:
        assert store.labels == ["", "a"]
    assert read_table(OUT).frame.columns == ["@time", "text", "=total", "label"]
