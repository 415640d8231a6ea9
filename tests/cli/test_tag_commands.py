"""Several tags a row, through the commands."""

import json
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import nearbayes

WORDS = {"billing": "refund", "<b>damage": "broken", "delay": "late"}
TAGS = [[tag for bit, tag in enumerate(WORDS) if row >> bit & 1] for row in range(96)]
TEXTS = [
    " ".join([*map(WORDS.get, tags), f"w{row % 7} v{row % 13}"]) for row, tags in enumerate(TAGS)
]


@pytest.fixture
def trained(run):
    pl.DataFrame({"text": TEXTS, "tags": list(map("|".join, TAGS))}).write_csv("tickets.csv")
    return run("train tickets.csv --tags | --json --test tickets.csv --report page.html")


def test_a_tagger_is_trained_and_used(run, trained):
    assert (trained.json["rows"], trained.json["tag_rows"]) == (96, [48] * 3)
    assert trained.json["micro_f1"] == trained.json["test"]["macro_f1"] == 1
    assert "trained on 96 of these" in trained.err
    assert (
        "<b>damage" not in Path("page.html").read_text()
        and "refund" in Path("page.html").read_text()
    )
    rows = run("predict model.nbm tickets.csv --proba --keep text").rows
    assert [row["prediction"] for row in rows] == ["|".join(sorted(tags)) for tags in TAGS]
    assert float(rows[1]["p_billing"]) > 0.9
    assert "Micro F1 on 96 rows" in run("evaluate model.nbm tickets.csv --report page.html").out
    assert run("explain model.nbm tickets.csv --row 2 --json").json["prediction"] == ["billing"]
    assert "delay: yes" in run("explain model.nbm --text late").out
    assert "refund" in run("explain model.nbm").out
    assert nearbayes.load("model.nbm").predict(["late w1"])[0] == ["delay"]


def test_an_update_adds_tags_once(run, trained):
    Path("more.csv").write_text("text,tags\nrude and late,Delay|staff\nfine,\n")
    assert "New tags: 'staff'" in run("update model.nbm more.csv").out
    assert run("update model.nbm more.csv --json").json["rows"] == 0


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet", "a.txt", "-"])
def test_lists_need_no_option(run, name):
    frame = pl.DataFrame({"text": TEXTS, "tags": TAGS})
    frame.write_ndjson("a.jsonl")
    frame.write_json("a.json")
    frame.write_parquet("a.parquet")
    lines = [" ".join([*(f"__label__{tag}" for tag in tags), text]) for text, tags in frame.rows()]
    Path("a.txt").write_text(fasttext := "\n".join(lines[::-1]) + "\n")
    assert run(f"train {name} --json", stdin=fasttext).json["tag_rows"] == [48] * 3
    assert run(f"evaluate model.nbm {name} --json", stdin=fasttext).json["micro_f1"] == 1


@pytest.mark.parametrize("write", [json.dumps, repr, "; ".join])
def test_lists_may_be_written_out_in_a_cell(run, write):
    pl.DataFrame({"text": TEXTS, "label": list(map(write, TAGS))}).write_csv("a.csv")
    assert run("train a.csv --tags ; --json").json["tags"] == sorted(WORDS)


@pytest.mark.parametrize("mark", [int, float, bool])
def test_lists_of_zeros_and_ones_mark_tags_by_position(run, mark):
    marks = [[mark(tag in tags) for tag in WORDS] for tags in TAGS]
    pl.DataFrame({"text": TEXTS, "labels": marks}).write_ndjson("a.jsonl")
    assert run("train a.jsonl --json").json["tags"] == ["0", "1", "2"]
    assert run("predict model.nbm --text late").rows[0]["prediction"] == "2"


def test_groups_are_remembered(run):
    frame = pl.DataFrame({"text": TEXTS, "tags": TAGS, "user": [row // 8 for row in range(96)]})
    frame.write_ndjson("a.jsonl")
    assert run("train a.jsonl --group user --json").json["left_out_by"] == "group"
    frame.drop("user").write_ndjson("b.jsonl")
    assert "user" in run("update model.nbm b.jsonl", status=2).err


@pytest.mark.parametrize(
    ("command", "other"),
    [
        ("train tickets.csv --tags | --balanced", "--balanced"),
        ("train tickets.csv --tags | --model bayes", "--model"),
        ("predict model.nbm --text late --min-confidence 0.5", "--min-confidence"),
        ("train tickets.csv --tags | --cost delay=2", "--cost "),
        ("train tickets.csv --tags | --max-error 0.1", "--max-error"),
        ("train tickets.csv --tags | --alpha 0", "--alpha"),
        ("train lists.jsonl --model bayes", "--model"),
        ("evaluate model.nbm tickets.csv --positive delay", "--positive"),
        ("evaluate model.nbm tickets.csv --against model.nbm", "--against"),
        ("diagnose tickets.csv --tags |", "diagnose"),
        ("diagnose lists.jsonl", "diagnose"),
        ("label tickets.csv --tags | -o labelled.csv", "label"),
    ],
)
def test_what_a_tagger_lacks_is_refused_by_both_names(run, trained, command, other):
    pl.DataFrame({"text": TEXTS, "tags": TAGS}).write_ndjson("lists.jsonl")
    message = run(command, status=2).err
    assert "--tags" in message
    assert other in message


def test_reasons_say_which_tag_they_are_for(run, trained):
    for _ in range(2):  # the output may be replaced
        run("predict model.nbm tickets.csv --reasons 1 --similar 1 -o out.csv")
    row = pl.read_csv("out.csv").row(4, named=True)
    assert (row["prediction"], row["reasons_for"]) == ("delay", "delay")
    assert (row["reason_1"], row["similar_1"]) == ("late", 5)


def test_drift_speaks_of_tags(run, trained):
    assert "no sign of drift" in run("drift model.nbm tickets.csv").out
    late = "".join(f"late w{row % 7} v{row % 13}\n" for row in range(90))
    out = run("drift model.nbm - --lines", stdin=late).out
    assert "have drifted" in out and "exactly the right tags" in out
    assert re.search(r"tag +delay +\d", out)


def test_periods_are_scored_by_micro_f1(run):
    frame = pl.DataFrame({"text": TEXTS * 4, "tags": TAGS * 4, "day": range(384)})
    frame.with_columns(text=pl.format("{} n{}", "text", "day")).write_ndjson("a.jsonl")
    out = run("train a.jsonl --time day --report page.html").out
    assert re.search("Earlier rows +Rows +Micro F1", out)
    assert "Expected micro F1 in the next period" in out
    assert "earlier rows only" in Path("page.html").read_text()


def test_an_encoder_is_used_and_may_move(run, trained, encoder):
    assert "has none" in run("predict model.nbm --text late --embed encoder", status=2).err
    run("train tickets.csv --tags | --embed", encoder.location)
    assert nearbayes.load("model.nbm").embed == encoder.location
    assert (
        run("predict model.nbm --text late --embed", encoder.location).rows[0]["prediction"]
        == "delay"
    )


def test_a_tag_goes_with_its_last_row(run, trained):
    Path("more.csv").write_text("text,tags\nrude and late,delay|staff\n")
    run("update model.nbm more.csv")
    out = run("forget model.nbm more.csv").out
    assert "Forgot 1 row; 96 are left. Tags that are gone: 'staff'." in out


def test_a_classifier_refuses_tags(run):
    run("train mail.csv --model bayes")
    for command in ("evaluate", "update"):
        assert "one class" in run(f"{command} model.nbm mail.csv --tags ;", status=2).err


def test_predicting_does_not_import_scikit_learn(trained):
    command = [sys.executable, "-X", "importtime", "-m", "nearbayes", "predict", "model.nbm"]
    done = subprocess.run([*command, "--text", "late"], capture_output=True, text=True, check=True)
    assert "delay" in done.stdout
    assert "sklearn\n" not in done.stderr
