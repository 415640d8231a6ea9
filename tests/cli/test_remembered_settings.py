"""A model reads new files by the columns and options that it was trained with."""

from pathlib import Path

import numpy as np

from nearbayes import load


def visits(patients):
    """Five visits of each patient. Their numbers tell the patient, and nothing of the label."""
    lines = ["Größe:weight:patient:sick"]
    for patient in patients:
        random = np.random.default_rng(patient)
        centre, sick = random.uniform(1, 9, 2), random.integers(2)
        for x, y in random.normal(centre, 0.01, (5, 2)):
            lines.append(f"{x:.3f}:{y:.3f}:p{patient}:{sick}".replace(".", ","))
    return "\n".join(lines).encode("cp1252")


def test_update_and_evaluate_need_no_options_again(run):
    Path("old.txt").write_bytes(visits(range(30)))
    Path("new.txt").write_bytes(visits(range(30, 60)))
    options = "--label sick --group patient --encoding cp1252 --separator : --decimal ,"
    run(f"train old.txt {options}")
    assert run("evaluate model.nbm new.txt --json").json["rows"] == 150
    run(f"update model.nbm new.txt {options} -o told.nbm")
    run("update model.nbm new.txt")
    assert Path("model.nbm").read_bytes() == Path("told.nbm").read_bytes()
    summary = load("model.nbm").summary_
    assert (summary.rows, summary.left_out_by, summary.accuracy < 0.75) == (300, "group", True)


def test_an_update_without_the_group_column_is_refused(run):
    run("train birds.csv --label species --group seen")
    done = run("update model.nbm -", stdin="mass,island,species\n3000,North,A\n", status=2)
    assert "no column 'seen', which tells the model each row's group" in done.err


def test_a_repeated_update_adds_nothing_unless_asked(run):
    run("train mail.csv --model bayes")
    rows = "text,label\ninvoice due now,bill\ninvoice due soon,bill\n"
    for option, added, total in (("", 2, 92), ("", 0, 92), ("--repeat", 2, 94)):
        assert run(f"update model.nbm - --json {option}", stdin=rows).json["rows"] == added
        assert load("model.nbm").summary_.rows == total


def test_a_repeated_name_is_found_without_the_label_before_it(run):
    rows = [(row % 2, row % 7, row % 2 * 10 + row % 5) for row in range(60)]
    run("train -", stdin="label,score,score\n" + "".join(f"{y},{a},{b}\n" for y, a, b in rows))
    predicted = run("predict model.nbm -", stdin="score,score\n3,1\n3,12\n").rows
    assert [row["prediction"] for row in predicted] == ["0", "1"]
