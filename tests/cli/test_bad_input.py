"""Bad input gets one message and status 2, and harms no file."""

import json
from pathlib import Path

import pytest

from nearbayes import MultinomialNB

CASES = {
    "train nothing.csv": "nothing.csv: no such file",
    "train empty.csv": "empty.csv is empty",
    "train birds.csv": "likely columns are 'species', 'island'",
    "train birds.csv --label specis": "Did you mean 'species'",
    "train mail.csv --ignore nope": "no column 'nope'",
    "train mail.csv --kind text=prose": "no kind of column",
    "train mail.csv --kind text=number": "mail.csv, row 1, column 'text'",
    "train one.csv": "one.csv: There is only one class",
    "train mail.csv --encoding klingon": "no encoding",
    "train mail.csv --positive eggs --precision 0.9": "eggs",
    "train mail.csv --test birds.csv": "birds.csv has no column",
    "train mail.csv -o mail.csv": "would replace an input",
    "train mail.csv --report ./mail.csv": "would replace an input",
    "train mail.csv --report model.nbm": "Two outputs",
    "train mail.csv -o no/model.nbm": "folder does not exist",
    "predict mail.csv model.nbm": "not a nearbayes model",
    "predict cut.nbm mail.csv": "cut.nbm is damaged",
    "predict part.nbm mail.csv": "holds a MultinomialNB",
    "predict model.nbm": "Give one of DATA",
    "predict model.nbm birds.csv -o empty.csv": "no column 'text'",
    "predict model.nbm mail.csv -o model.nbm": "would replace an input",
    "predict model.nbm mail.csv -o link.csv": "would replace an input",
    "predict model.nbm mail.csv --keep nope": "no column 'nope'",
    "evaluate model.nbm texts.csv": "no column 'label'",
    "explain model.nbm mail.csv --row 91": "from 1 to 90",
    "explain model.nbm mail.csv": "--row",
    "update model.nbm texts.csv": "no column 'label'",
}


def test_each_fault_gets_one_message_and_changes_nothing(run):
    run("train mail.csv --model bayes")
    Path("empty.csv").touch()
    Path("one.csv").write_text("text,label\nhi there,a\nbye now,a\n")
    Path("texts.csv").write_text("text\nhi there\n")
    Path("cut.nbm").write_bytes(Path("model.nbm").read_bytes()[:500])
    Path("link.csv").hardlink_to("mail.csv")
    MultinomialNB().save("part.nbm")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command, message in CASES.items():
        done = run(command, status=2)
        assert (done.out, done.err.count("\n")) == ("", 1), command
        assert message in done.err, command
        assert {path: path.read_bytes() for path in Path().iterdir()} == before, command


@pytest.mark.parametrize("command", ["train", "train mail.csv --model forest", "fly"])
def test_wrong_usage_is_status_2(run, command):
    assert "Usage:" in run(command, status=2).err


def test_a_first_row_of_data_is_never_taken_for_a_header_unasked(run):
    Path("bare.csv").write_text(Path("mail.csv").read_text().partition("\n")[2])
    assert "--no-header" in run("train bare.csv --label 3", status=2).err
    assert json.loads(run("train bare.csv --label 3 --no-header --json").out)["rows"] == 90
    assert json.loads(run("train bare.csv --label 3 --header --json").out)["rows"] == 89
