from pathlib import Path


def test_reasons_follow_the_other_columns_and_their_file_can_be_replaced(run):
    run("train birds.csv --label species")
    for _ in range(2):
        run("predict model.nbm birds.csv --proba --reasons 2 -o out.csv")
    header, first, *_ = Path("out.csv").read_text().splitlines()
    assert header.endswith("p_C,reason_1,reason_2")
    assert ",mass = " in first
    assert run("explain model.nbm --json").json["columns"][0]["name"] == "mass"
    assert "Times likelier" in run("explain model.nbm birds.csv --row 1").out


def test_a_text_has_its_words_as_reasons(run):
    run("train mail.csv")
    (row,) = run("predict model.nbm --reasons 2 --text", "Prize").rows
    assert (row["reason_1"], row["reason_2"]) == ("Prize", "")


def test_drift_needs_no_labels_and_is_in_the_report(run):
    run("train birds.csv --label species")
    assert "no sign of drift" in run("drift model.nbm birds.csv").out
    moved = Path("birds.csv").read_text().replace("South", "<West>").replace("North", "<West>")
    Path("labelled.csv").write_text(moved)
    Path("new.csv").write_text("\n".join(line[: line.rindex(",")] for line in moved.splitlines()))
    found = run("drift model.nbm new.csv --json").json
    assert (found["drifted"], found["columns"][0]["name"]) == (True, "island")
    assert "The rows have drifted" in run("drift model.nbm new.csv").out
    run("evaluate model.nbm labelled.csv --report page.html")
    page = Path("page.html").read_text()
    assert "The rows have drifted" in page
    assert "mass = " in page
