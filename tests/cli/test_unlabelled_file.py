"""The commands hand rows that have no label to the library."""

from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize("names", ["abcd", "0123"])
def test_train_learns_from_them_and_update_keeps_them(run, names):
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{4 * n + r % 4}" for n in random.integers(0, 80, 6)) for r in range(500)]
    lines = [f"{text},{names[r % 4] * (r < 28)}\n" for r, text in enumerate(texts)]
    Path("few.csv").write_text("text,label\n" + "".join(lines[4:]))
    Path("more.csv").write_text("text,label\n" + "".join(lines[:4]))
    summary = run("train few.csv --json --report report.html").json
    assert (summary["rows"], list(map(str, summary["classes"]))) == (24, [*names])
    assert "Learned from 472" in summary["notes"][-1]
    run("update model.nbm more.csv")
    predictions = [row["prediction"] for row in run("predict model.nbm few.csv").rows]
    assert np.mean(np.array(predictions) == [*names] * 124) > 0.95
    run("diagnose few.csv")
