import csv
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearbayes import load
from nearbayes.io import streams

WRONG, BLANK = 10, (4, 59)
HEADER = ["code", "price", "day", "text", "label"]


def records():
    random = np.random.default_rng(0)
    words = ["lunch meeting notes mum café today", "free win prize cash claim now"]
    rows = [
        [
            f"{row % 9:03}",
            f"{random.normal(-20 + 40 * (row % 2)):.1f}0",
            f"2024-01-{row % 28 + 1:02}",
            " " * (row % 7 == 0) + " ".join(random.choice(words[row % 2].split(), 5)),
            "" if row in BLANK else ["01", "02"][(row + (row == WRONG)) % 2],
        ]
        for row in range(60)
    ]
    rows[1][3] += ' "a;b",\nc '
    return rows


def write(rows, path="data.csv", encoding="utf-8", **options):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **options).writerows(rows)


def read(path="review.csv"):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def check(rows, header=HEADER, wrong=WRONG):
    names, *found = read()
    assert names == [*header, "suggested_label", "suspicion"]
    assert [row[:-2] for row in found] == rows
    assert [(at, row[-2]) for at, row in enumerate(found) if row[-2]] == [(wrong, "01")]
    assert [at for at, row in enumerate(found) if float(row[-1] or 0) > 0.5] == [wrong]


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")]
)
def test_cells_come_back_as_they_were_written(run, monkeypatch, separator, encoding):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1024)
    write([HEADER, *records()], encoding=encoding, delimiter=separator)
    run(f"diagnose data.csv -o review.csv --ignore code --encoding {encoding}")
    check(records())
    assert [at for at, row in enumerate(read()[1:]) if not row[-1]] == list(BLANK)


def test_rows_that_are_no_records_keep_their_places(run):
    header = ["", "price", "price", "text", "label"]
    rows = [*records()[:3], [""] * 5, header, *records()[3:], ["Total", "7", "", "", ""]]
    write([header, *rows[:20], [], *rows[20:]])
    run("diagnose - -o review.csv", stdin=Path("data.csv").read_text("utf-8"))
    check(rows, header, WRONG + 2)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_typed_cells_keep_their_values(run, suffix):
    frame = pl.DataFrame(records(), HEADER, orient="row")
    frame = frame.with_columns(pl.col("price").cast(float), pl.col("day").str.to_date())
    (frame.write_parquet if suffix == "parquet" else frame.write_excel)(f"data.{suffix}")
    run(f"diagnose data.{suffix} -o review.csv")
    check([[code, f"{float(price):g}", *rest] for code, price, *rest in records()])


@pytest.mark.parametrize("layout", ["{}", "[{}]"])
def test_json_numbers_keep_their_digits(run, layout):
    lines = [
        json.dumps(dict(zip(HEADER, row, strict=True))).replace(f'"{row[1]}"', row[1])
        for row in records()
    ]
    Path("data").write_text(layout.format((",\n" if "[" in layout else "\n").join(lines)))
    run("diagnose data -o review.csv")
    check(records())


def test_labels_from_a_file_join_their_rows(run):
    rows = [row for row in records() if row[-1]]
    write([HEADER[:-1], *(row[:-1] for row in rows)])
    Path("labels.txt").write_text("\n".join(row[-1] for row in rows))
    run("diagnose data.csv --labels labels.txt --header -o review.csv")
    check(rows, wrong=WRONG - 1)


def test_a_folder_trains_again_without_its_paths(run):
    for number, (*_, text, label) in enumerate(records()):
        Path("texts", label).mkdir(parents=True, exist_ok=True)
        Path("texts", label, f"{number:02}.txt").write_text(text, "utf-8")
    run("diagnose texts -o review.csv")
    assert len(read()) == 61
    assert [row[0] for row in read()[1:] if row[-2]] == ["02/10.txt"]
    run("train review.csv")
    assert list(load("model.nbm").schema_.kinds) == ["text"]


def test_formulas_stay_text_and_train_as_they_did(run):
    rows = records()
    for row, cell in enumerate(["=1+1", "@SUM(A1)", "-2+3", "-$5.00", "-1e-3", "a\x92b"] * 10):
        rows[row][0] = cell
    write([["=code", *HEADER[1:]], *rows])
    run("diagnose data.csv -o review.csv")
    guarded = ["'=code", "'=1+1", "'@SUM(A1)", "'-2+3", "-$5.00", "-1e-3", "a\x92b"]
    assert [row[0] for row in read()[:7]] == guarded
    run("train data.csv -o original.nbm")
    assert "gives the labels away" in " ".join(run("train review.csv").err.split())
    assert load("model.nbm").schema_.used == load("original.nbm").schema_.used
    assert run("predict model.nbm data.csv").out == run("predict original.nbm data.csv").out


def test_decimal_commas_survive(run):
    write(
        [HEADER, *([c, price.replace(".", ","), *r] for c, price, *r in records())], delimiter=";"
    )
    run("diagnose data.csv -o review.csv")
    run("train data.csv -o original.nbm")
    run("train review.csv")
    assert load("model.nbm").schema_.used == load("original.nbm").schema_.used


@pytest.mark.parametrize("price", ["price", "suspicion"])
def test_a_mended_review_corrects_a_model_as_advised(run, price):
    write([["code", price, *HEADER[2:]], *records()])
    run("train data.csv")
    features = list(load("model.nbm").schema_.kinds)
    advice = run("diagnose data.csv -o review.csv").err.partition("run: nearbayes ")[2]
    mended = read()
    mended[WRONG + 1][4] = "01"
    write(mended, "review.csv")
    done = run(advice.replace("MODEL", "model.nbm"), "--json")
    assert (done.json["rows"], done.json["corrected"]) == (0, 1)
    assert "New columns" not in done.err
    assert list(load("model.nbm").schema_.kinds) == features


def test_a_mended_review_corrects_a_model_by_ids(run):
    run("train mail.csv --id id")
    run("diagnose mail.csv --id id -o review.csv")
    mended = read()
    mended[1][2] = "ham"
    write(mended, "review.csv")
    assert "Added 0 rows. Corrected 1 stored row." in run("update model.nbm review.csv").out


def test_a_review_of_a_review_replaces_its_two_columns(run):
    write([HEADER, *records()])
    run("diagnose data.csv -o first.csv")
    run("diagnose first.csv -o review.csv")
    assert read() == read("first.csv")


def test_a_users_own_suspicion_stays_a_feature(run):
    write([["code", "suspicion", *HEADER[2:]], *records()])
    run("diagnose data.csv -o review.csv")
    check(records(), ["code", "input_suspicion", *HEADER[2:]])
    write([row[:-2] + row[-1:] for row in read()], "half.csv")
    run("train half.csv")
    assert {"input_suspicion", "suspicion"} & set(load("model.nbm").schema_.kinds) == {
        "input_suspicion"
    }


def test_a_new_review_is_readable_by_its_owner_only(run):
    Path("rows.csv").write_text("text,label\n" + "good fine,yes\nbad poor,no\n" * 3)
    run("diagnose", "rows.csv", "-o", "review.csv")
    assert Path("review.csv").stat().st_mode & 0o077 == 0


def test_only_an_unedited_review_is_replaced(run):
    write([HEADER, *records()])
    for _ in range(2):
        run("diagnose data.csv -o review.csv")
    edited = read()
    edited[WRONG + 1][4] = "01"
    write(edited, "review.csv")
    os.utime("data.csv", (1, 1))
    refusals = {
        "data.csv": "input",
        "mail.csv": "other",
        "review.csv": "corrections",
        "a.xlsx": "CSV",
    }
    for output, cause in refusals.items():
        assert cause in run(f"diagnose data.csv -o {output}", status=2).err
    assert read() == edited
    os.utime("review.csv", (0, 0))  # the data has changed since
    run("diagnose data.csv -o review.csv")
    check(records())


@pytest.mark.parametrize("width", [2, 5000])
def test_a_matrix_has_a_line_for_each_row(run, width):
    lines = [f"{row[-1] or '01'} 1:{row[1]} {width}:1" for row in records() if row[-1]]
    Path("data.svm").write_text("\n".join(lines))
    run("diagnose data.svm -o review.csv")
    assert [at for at, row in enumerate(read()[1:]) if row[-2]] == [WRONG - 1]
