"""Every public estimator survives its file, and no altered file gets past the loader's checks."""

import json
import pkgutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from files.make_version_1 import FOLDER, answers, fitted, kinds

import nearbayes
from nearbayes.files.stored import STORED_CLASSES

KINDS = kinds()


def test_every_public_estimator_has_a_file():
    public = {name for name in nearbayes.__all__ if hasattr(getattr(nearbayes, name), "fit")}
    assert {type(model).__name__ for model, _ in KINDS.values()} == public


def test_every_stored_class_is_in_some_file():
    for module in pkgutil.walk_packages(nearbayes.__path__, "nearbayes."):
        import_module(module.name)
    content = b"".join(path.read_bytes() for path in FOLDER.glob("*.nbm"))
    ours = {cls for cls in STORED_CLASSES.values() if cls.__module__.startswith("nearbayes.")}
    final = {cls.__name__ for cls in ours if ours.isdisjoint(cls.__subclasses__())}
    absent = {name for name in final if f'["{name}",'.encode() not in content}
    assert absent == {"SentenceEncoder", "NearestMeanings"}  # these need a pretrained model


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
