"""Each command does its job, from files to printed results."""

import math
import re
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearbayes import AutoClassifier, DataWarning, load
from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.auto.streaming import sample
from nearbayes.io import streams


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


def test_train_shows_the_columns_and_the_head_to_head(run):
    done = run("train birds.csv --label Species --test birds.csv")
    for line in ("mass +number", "island +category", "seen +ignored", "species +label"):
        assert re.search(line, done.out)
    for family in ("Majority class +33.3%", r"KNN +\d", r"Naive Bayes +\d", r"Pool +\d"):
        assert re.search(family, done.out)
    assert "Accuracy on 90 rows of birds.csv" in done.out
    assert "Left out 'seen'" in done.err
    assert "holds the training rows" in done.err


def test_the_json_figures_are_those_of_the_saved_model(run):
    trained = run("train birds.csv --label species --json").json
    model, birds = load("model.nbm"), pl.read_csv("birds.csv")
    assert (trained["rows"], trained["accuracy"]) == (90, model.summary_.accuracy)
    truth = model.predict_proba(birds)[np.arange(90), np.arange(90) % 3]
    scored = run("evaluate model.nbm birds.csv --json").json
    assert scored["accuracy"] == model.score(birds, birds["species"]) > 0.9
    assert scored["log_loss"] == pytest.approx(-np.log(truth).mean())


def test_the_worked_example_of_naive_bayes(run):
    write("w.csv", "text,label\nfree free win,spam\nfree win,spam\nfree meeting,ham\nmeeting,ham\n")
    textbook = "--model bayes --variant multinomial --term-weights counts --calibration none"
    for alpha, expected in ((1, 27 / 35), (0, 1)):
        run(f"train w.csv {textbook} --alpha {alpha}")
        (row,) = run("predict model.nbm --text", "free win").rows
        assert (row["prediction"], float(row["confidence"])) == ("spam", pytest.approx(expected))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", None])
def test_the_worked_example_of_neighbours(run, metric):
    write("w.csv", "text,label\nI love this movie.,Positive\nI hate this phone.,Negative\n")
    fixed = f"--model knn --k 1 --metric {metric} --stop-words english --calibration none"
    run(f"train w.csv {fixed if metric else ''}")
    rows = run("predict model.nbm -", stdin="I love this game.\nI loved this game.\n").rows
    assert [row["prediction"] for row in rows] == ["Positive"] * 2


def test_predict_keeps_columns_and_withholds_what_is_unsure(run):
    run("train mail.csv")
    write("new.csv", "Text;id\nwin cash prize;=1+1\nxyzzy;-2\n")
    sure, unsure = run("predict model.nbm new.csv --keep id --proba --min-confidence 0.9").rows
    assert list(sure) == ["id", "prediction", "confidence", "p_ham", "p_spam"]
    assert (sure["id"], sure["prediction"], sure["confidence"]) == ("'=1+1", "spam", sure["p_spam"])
    assert (unsure["id"], unsure["prediction"]) == ("-2", "")
    assert b"secret-" not in Path("model.nbm").read_bytes()


def test_new_rows_bring_their_own_separator_decimal_mark_and_order(run):
    run("train birds.csv --label species")
    write("plain.csv", "mass,island\n3500.5,North\n4500,South\n")
    write("german.csv", "Export\n\nISLAND;Mass;x\nnorth;3.500,5;1\nSouth ;4.500;2\n")
    assert run("predict model.nbm german.csv").out == run("predict model.nbm plain.csv").out


def test_a_model_trained_without_a_header_reads_by_position(run):
    rows = [line.split(",") for line in Path("mail.csv").read_text().splitlines()[1:]]
    write("bare", "".join(f"{label}\t{text}\n" for _, text, label in rows))
    assert run("train bare --no-header --json").json["rows"] == 90
    for data in ("bare", "mail.csv"):
        scored = run(f"evaluate model.nbm {data} --json").json
        assert (scored["rows"], scored["accuracy"]) == (90, 1)


def test_a_model_from_python_works_on_files(run):
    mail = pl.read_csv("mail.csv")
    AutoClassifier().fit(mail["text"].to_list(), np.arange(90) % 3 == 0).save("python.nbm")
    write("new.csv", "label,text\nTRUE,free prize\nfalse,lunch today\nmaybe,free prize\n")
    done = run("evaluate python.nbm new.csv --json")
    assert done.json["accuracy"] == pytest.approx(2 / 3)
    assert "'maybe'" in done.err


def test_embeddings_come_from_npy_or_parquet(run):
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    matrix = random.normal(size=(2, 256))[labels] + random.normal(size=(60, 256))
    np.save("rows.npy", matrix.astype(np.float32))
    np.save("labels.npy", labels)
    pl.DataFrame({"e": matrix.tolist(), "label": labels}).write_parquet("rows.parquet")
    for data, more in (("rows.npy", "--labels labels.npy"), ("rows.parquet", "")):
        assert run(f"train {data} {more} --json").json["columns"][0]["kind"] == "vector"
        assert run(f"evaluate model.nbm {data} {more} --json").json["accuracy"] == 1
        assert [row["prediction"] for row in run("predict model.nbm rows.npy").rows] == [*"01" * 30]


def test_explain_adds_up_and_names_rows_as_the_file_numbers_them(run):
    lines = Path("mail.csv").read_text().splitlines()
    write(
        "gaps.csv",
        "\n".join([lines[0], "x,no label here,", "y,quite unique words,ham", *lines[1:]]),
    )
    run("train gaps.csv --use text")
    why = run("explain model.nbm gaps.csv --row 2 --json").json
    assert why["neighbours"][0]["row"] == 2
    odds = sum(part["log_odds"] for part in why["parts"])
    confidence = float(run("predict model.nbm gaps.csv").rows[1]["confidence"])
    assert 1 / (1 + math.exp(-odds)) == pytest.approx(confidence)
    assert re.search(r"prize +\+\d.* spam", run("explain model.nbm --text", "a prize").out)
    assert re.search(r"spam .*prize", run("explain model.nbm").out)


def test_diagnose_finds_a_wrong_label(run):
    lines = Path("mail.csv").read_text().splitlines()
    lines[31] = lines[31].replace("spam", "ham")
    lines[2] = lines[2].removesuffix("ham")
    write("wrong.csv", "\n".join(lines))
    assert run("diagnose wrong.csv --json").json["suspect_rows"][0] == 31
    assert "31" in run("diagnose wrong.csv").out


def test_reports_are_written(run):
    run("train mail.csv --test mail.csv --report train.html")
    run("evaluate model.nbm mail.csv --report test.html")
    assert all("spam" in Path(page).read_text("utf-8") for page in ("train.html", "test.html"))


@pytest.mark.parametrize("family", ["auto", "bayes"])
def test_update_adds_words_and_classes(run, family):
    run(f"train mail.csv --model {family}")
    known = Path("mail.csv").read_text().splitlines()[1].replace("spam", "SPAM")
    bills = "".join(f"n,invoice due {when},bill\n" for when in ["now", "soon", "friday", "later"])
    outcome = run("update model.nbm - --json", stdin=f"id,text,label\n{known}\n{bills}").json
    assert (outcome["rows"], outcome["seen"], outcome["new_classes"]) == (5, 1, ["bill"])
    assert run("predict model.nbm --text", "invoice due").rows[0]["prediction"] == "bill"


def test_streaming_from_a_pipe_counts_every_row(run, monkeypatch):
    textbook = "--model bayes --variant multinomial --alpha 1 --term-weights counts"
    run(f"train mail.csv {textbook} --calibration none --use text -o whole.nbm")
    whole = run("predict whole.nbm mail.csv").rows
    monkeypatch.setattr(streams, "BLOCK_BYTES", 256)
    monkeypatch.setattr(sample, "MAX_ROWS", 30)
    command = f"train - {textbook} --calibration none --use text --json"
    trained = run(command, stdin=Path("mail.csv").read_text())
    assert (trained.json["rows"], "sample of 30" in trained.err) == (90, True)
    streamed = run("predict model.nbm mail.csv").rows
    assert [float(row["confidence"]) for row in streamed] == pytest.approx(
        [float(row["confidence"]) for row in whole]
    )


def test_groups_and_thresholds_reach_the_model(run):
    command = "train birds.csv --label species --group seen --positive A --precision 0.8 --json"
    trained = run(command).json
    assert (trained["left_out_by"], trained["threshold"]["positive"]) == ("group", "A")


def test_markup_and_escapes_stay_plain_text(run):
    nasty = "[/b]\x1b[31m:smile:"
    write(
        "odd.csv", Path("mail.csv").read_text().replace("spam", nasty).replace("text", f"^{nasty}$")
    )
    for command in (
        "train odd.csv",
        "evaluate model.nbm odd.csv",
        "predict model.nbm odd.csv",
        "explain model.nbm",
        "explain model.nbm odd.csv --row 1",
        "diagnose odd.csv",
    ):
        done = run(command)
        assert "\x1b" not in done.out + done.err
        assert r"[/b]\x1b[31m:smile:" in done.out or command.startswith("diagnose")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_names_that_look_like_patterns_are_only_names(run, suffix):
    rows = np.arange(4500)
    texts = [f"some {'ab'[row % 2]}{row % 50} more words here" for row in rows]
    columns = {"^[$": texts, "*": rows % 7 / 2, "^.*$": rows % 3 == 0, "^a$": rows % 2}
    getattr(pl.DataFrame(columns), f"write_{suffix}")(f"odd.{suffix}")
    assert run(f"train odd.{suffix} --label ^a$ --json").json["accuracy"] > 0.99
    assert len(run(f"predict model.nbm odd.{suffix} --keep *").rows) == len(rows)
    run(f"train odd.{suffix} --label ^a$ --use ^[$")
    getattr(pl.DataFrame({"^[$": texts}), f"write_{suffix}")(f"alone.{suffix}")
    assert len(run(f"predict model.nbm alone.{suffix}").rows) == len(rows)


def test_an_interrupt_ends_with_the_status_that_shells_expect(run, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("nearbayes.auto.estimator.fit", interrupt)
    run("train mail.csv", status=130)
    assert not Path("model.nbm").exists()


def test_a_data_warning_is_one_note_and_other_warnings_are_not_shown(run, monkeypatch, recwarn):
    run("train mail.csv --model bayes")
    decide = BaseAutoClassifier.decide

    def warning(model, X):
        warnings.warn("Odd cells.", DataWarning, stacklevel=1)
        warnings.warn("overflow", RuntimeWarning, stacklevel=1)
        return decide(model, X)

    monkeypatch.setattr(BaseAutoClassifier, "decide", warning)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    recwarn.clear()
    lines = run("predict model.nbm mail.csv").err.splitlines()
    assert [line for line in lines if not line.endswith("...")] == ["Note: Odd cells."]
    assert not recwarn


def test_train_shows_every_column_of_a_wide_table(run):
    columns = {f"c{index}": np.random.default_rng(index).random(40) for index in range(50)}
    pl.DataFrame(columns | {"same": [1] * 40, "label": [0, 1] * 20}).write_csv("wide.csv")
    out = run("train wide.csv --model bayes").out
    assert set(re.findall(r"\bc\d+", out)) >= set(columns)
    assert re.search("same +ignored +the same", out)


def test_the_table_says_when_textbook_lines_rest_on_fewer_rows(run, monkeypatch):
    assert "textbook lines" not in run("train birds.csv --label species").out
    monkeypatch.setattr("nearbayes.auto.training.baselines._BASELINE_ROWS", 50)
    out = run("train mail.csv").out
    assert re.search(r"textbook lines were scored on 50 of the \d+ rows", out)
    assert "scored_rows" not in out


def test_a_text_is_enough_if_no_other_column_is_required(run, monkeypatch):
    mail = pl.read_csv("mail.csv").with_columns(size=np.random.default_rng(0).random(90))
    mail.write_csv("sized.csv")
    run("train sized.csv --use text,size")
    schema, seen = load("model.nbm").schema_, []
    for optional, status in (((), 2), (("size",), 130)):
        monkeypatch.setattr(BaseAutoClassifier, "schema_", replace(schema, optional=optional))
        monkeypatch.setattr(
            BaseAutoClassifier, "decide", lambda _, X: seen.append(X) or sys.exit(130)
        )
        run("predict model.nbm --text prize", status=status)
    assert seen == [[{"text": "prize"}]]


def test_padding_does_not_change_the_model(run):
    write("padded.csv", Path("mail.csv").read_text().replace(",", " , "))
    run("train mail.csv -o plain.nbm")
    run("train padded.csv -o padded.nbm")
    assert Path("plain.nbm").read_bytes() == Path("padded.nbm").read_bytes()


def test_renamed_categories_get_one_note(run):
    run("train birds.csv --label species")
    done = run("predict model.nbm -", stdin="mass,island\n" + "3500.5,West\n" * 50)
    assert done.err.count("'island'") == 1
