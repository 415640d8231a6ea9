from pathlib import Path

import pytest


@pytest.fixture
def trained(run):
    run("train mail.csv --id id")
    return Path("mail.csv").read_text().splitlines()


def test_rows_are_named_and_replaced_by_id(run, trained):
    Path("fix.csv").write_text("id,text,label\nsecret-3,zanzibar,ham\n=new,quokka,spam\n")
    assert "Added 1 rows. Corrected 1 rows." in run("update model.nbm fix.csv").out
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


def test_counts_need_the_rows_and_groups_go_whole(run):
    run("train birds.csv --label species --model bayes --id seen")
    assert "needs the rows themselves" in run("forget model.nbm --id 1", status=2).err
    some = "\n".join(Path("birds.csv").read_text().splitlines()[:4])
    assert run("forget model.nbm - --json", stdin=some).json["rows"] == 3
    run("train birds.csv --label species --group seen")
    assert run("forget model.nbm --group 2024-01-01 --json").json["rows"] == 4


def test_tags_refuse_ids(run):
    assert "--id does not go with --tags" in run("train mail.csv --id id --tags ;", status=2).err
