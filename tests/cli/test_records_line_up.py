"""Predictions can be pasted beside their inputs."""

from pathlib import Path


def test_predict_answers_blank_records_and_a_category_named_total(run):
    rows = [f"{['Total', 'Part'][n % 2]},{n % 7}.5,{n % 5}.5,{'pn'[n % 2]}\n" for n in range(40)]
    Path("kinds.csv").write_text("kind,a,b,label\n" + "".join(rows))
    run("train kinds.csv --model bayes -o kinds.nbm")
    done = run("predict kinds.nbm - --keep kind", stdin="kind,a,b\nPart,1,1\n,,\nTotal,1,1\n")
    assert [row["kind"] for row in done.rows] == ["Part", "", "Total"]
    assert "--no-header" not in run("predict kinds.nbm -", stdin='{"a": 1}\n', status=2).err
