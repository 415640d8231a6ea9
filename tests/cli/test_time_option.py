"""train --time, in the terminal, as JSON and in the report."""

import re
from pathlib import Path


def test_periods_are_shown_everywhere(run):
    out = run("train birds.csv --label species --time seen --report page.html").out
    assert "By seen, scored from earlier rows only" in out
    assert re.search(r"^seen +time ", out, re.MULTILINE)
    assert "Expected accuracy in the next period" in out
    assert "2024-01-28" in Path("page.html").read_text()
    assert len(run("predict model.nbm birds.csv").rows) == 90
    found = run("train birds.csv --label species --time 3 --model bayes --json").json
    assert found["forward"]["column"] == "seen"
    assert found["forward"]["periods"][-1]["last"] == "2024-01-28"
    assert "weekday of seen" in [column["name"] for column in found["columns"]]


def test_the_time_must_be_a_column_of_times(run):
    assert "is not a date" in run("train birds.csv --label species --time island", status=2).err
    assert "it is the label" in run("train birds.csv --label species --time 4", status=2).err
