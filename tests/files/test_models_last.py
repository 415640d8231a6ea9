"""Every public estimator survives its file, and no altered file gets past the loader's checks."""

import json
import subprocess
import sys

import numpy as np
import pytest
from files.make_version_1 import FOLDER, answers, fitted, kinds

import nearbayes

KINDS = kinds()


def test_every_public_estimator_has_a_file():
    public = {name for name in nearbayes.__all__ if hasattr(getattr(nearbayes, name), "fit")}
    assert {type(model).__name__ for model, _ in KINDS.values()} == public


@pytest.mark.parametrize("name", KINDS)
def test_a_version_1_file_answers_as_it_did(name):
    expected = json.loads((FOLDER / "answers.json").read_text())[name]
    found = answers(nearbayes.load(FOLDER / f"{name}.nbm"), KINDS[name][1])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", KINDS)
def test_saving_changes_no_answer(name, tmp_path):
    model, X = kinds()[name]
    model.save(tmp_path / "unfitted.nbm")
    fitted(model, X).save(tmp_path / "fitted.nbm")
    assert repr(nearbayes.load(tmp_path / "unfitted.nbm")) == repr(model)
    assert np.array_equal(answers(nearbayes.load(tmp_path / "fitted.nbm"), X), answers(model, X))


def test_altered_models_never_crash_the_process():
    command = [sys.executable, "-m", "files.fuzz_loader", "15"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=FOLDER.parents[1])
    assert run.returncode == 0, run.stderr[-2000:]
    assert "refused" in run.stdout
