from pathlib import Path

import pytest

from nearbayes import AutoClassifier, AutoTagger, load
from nearbayes.io.tables import read_table


@pytest.fixture
def trained(run):
    run("train mail.csv --id id")
    return Path("mail.csv").read_text().splitlines()


def test_rows_are_named_and_replaced_by_id(run, trained):
    Path("fix.csv").write_text("id,text,label\nsecret-3,zanzibar,ham\n=new,quokka,spam\n")
    assert "Added 1 row. Corrected 1 stored row." in run("update model.nbm fix.csv").out
    for _ in range(2):  # the output may be replaced
        run("predict model.nbm fix.csv --reasons 1 --similar 2 -o out.csv")
    header, first, second = (line.split(",") for line in Path("out.csv").read_text().splitlines())
    assert header[2:] == ["reason_1", "similar_1", "similar_2"]
    assert (first[3], second[3]) == ("secret-3", "'=new")
    assert run("explain model.nbm --text zanzibar --json").json["neighbours"][0]["id"] == "secret-3"


@pytest.mark.parametrize("header", ["", "id\n", "ticket\n"])
def test_a_file_of_ids_is_forgotten(run, trained, header):
    Path("ids.csv").write_text(f"{header}secret-80\nsecret-81\nnobody\n")
    result = run("forget model.nbm ids.csv --id secret-82 --json").json
    assert (result["rows"], result["unknown_ids"]) == (3, ["nobody"])
    assert b"secret-81" not in Path("model.nbm").read_bytes()
    assert {p.name for p in Path().iterdir()} == {"mail.csv", "birds.csv", "ids.csv", "model.nbm"}


def test_forgetting_nothing_leaves_the_file_alone(run, trained):
    before = Path("model.nbm").read_bytes()
    assert "does not have the id 'nobody'" in run("forget model.nbm --id nobody", status=2).err
    run("forget model.nbm", status=2)
    assert "still has those rows" in run("forget model.nbm --id secret-1 -o other.nbm").err
    assert Path("model.nbm").read_bytes() == before


@pytest.mark.parametrize(
    "command",
    ["forget model.nbm mail.csv", "forget model.nbm --id 1", "update model.nbm mail.csv --correct"],
)
def test_counts_refuse_changes_before_reading(run, monkeypatch, command):
    run("train mail.csv --model bayes --id id")
    before = Path("model.nbm").read_bytes()
    monkeypatch.delattr("nearbayes.cli.inputs.DataFile.tables")
    assert "Train it again" in run(command, status=2).err
    assert Path("model.nbm").read_bytes() == before


def test_groups_go_whole(run):
    run("train birds.csv --label species --group seen")
    assert run("forget model.nbm --group 2024-01-01 --json").json["rows"] == 4


@pytest.mark.parametrize(("name", "header"), [("gone.csv", "text\n"), ("gone.txt", "")])
def test_a_value_that_equals_an_id_is_not_taken_for_it(run, name, header):
    rows = ["1,lunch today,ham", "2,free prize,spam", "3,1,spam", "4,win cash,spam", "5,mum,ham"]
    Path("few.csv").write_text("\n".join(["id,text,label", *rows, "6,call me,ham"]))
    run("train few.csv --id id --kind text=text")
    Path(name).write_text(f"{header}call me\n1\nwin cash\n")
    assert run(f"forget model.nbm {name} --json").json["rows"] == 3
    assert set(load("model.nbm").similar(["lunch"], 9).names[0]) == {"1", "2", "5"}


def test_plain_lines_of_ids_are_forgotten(run, trained):
    Path("ids.txt").write_text("secret-80\nsecret-81\nnobody\n")
    assert run("forget model.nbm ids.txt --json").json["rows"] == 2


@pytest.mark.parametrize("guard", ["", "'"])
def test_an_apostrophe_stays_only_where_the_model_has_it(run, guard):
    signs, ids = [f"{guard}+ve", f"{guard}-ve"] * 20, [f"{guard}@{row}" for row in range(40)]
    X = {"sign": signs, "id": ids}
    AutoClassifier().fit(X, signs, ids="id").save("model.nbm")
    Path("new.csv").write_text("id,sign,label\n'@0,'+ve,'+ve\n'@1,'-ve,'-ve\n")
    assert run("evaluate model.nbm new.csv --json").json["accuracy"] == 1
    result = run("update model.nbm new.csv --json").json
    assert (result["rows"], result["corrected"], result["seen"]) == (0, 0, 2)


def test_an_older_model_reads_cells_as_it_did(run):
    path = Path(__file__).parents[1] / "storage" / "version_2" / "auto-texts.nbm"
    Path("new.csv").write_text("text,label\n'@hives,'+ve\n")
    assert run(f"update {path} new.csv -o new.nbm --json").json["new_classes"] == ["'+ve"]


def test_a_tagger_keeps_its_own_apostrophes(run):
    signs = ["'+ve", "'-ve"] * 20
    AutoTagger().fit({"sign": signs}, [["up"], ["down"]] * 20).save("model.nbm")
    Path("new.csv").write_text("sign,other\n'+ve,a\n'-ve,b\n")
    lines = run("predict model.nbm new.csv").out.splitlines()[1:]
    assert [line.split(",")[0] for line in lines] == ["up", "down"]


def test_a_guard_is_dropped_before_a_text_that_ends_in_a_quotation(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\n'@ann said 'hi',a\n'-5',b\n")
    assert read_table(tmp_path / "t.csv").frame["text"].to_list() == ["@ann said 'hi'", "'-5'"]
