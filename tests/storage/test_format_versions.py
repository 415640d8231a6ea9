"""The files of every released format open, and can be explained and updated."""

import json
import pkgutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from storage.make_fixtures import FOLDERS, LABELS, NEW_LABELS, answers, fitted, kinds, uses

import nearbayes
from nearbayes.storage.archive import VERSION
from nearbayes.storage.stored import stored_fields
from nearbayes.storage.tags import CLASSES, MODULES, class_of
from nearbayes.storage.upgrades import version_3

KINDS, CURRENT = kinds(), FOLDERS[VERSION]
FILES = [path for folder in FOLDERS.values() for path in sorted(folder.glob("*.nbm"))]


def each_file(prefix=""):
    paths = [path for path in FILES if path.name.startswith(prefix)]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def recorded(path, what):
    return json.loads(path.with_name(f"{what}.json").read_text())[path.stem]


@pytest.fixture(autouse=True)
def _skip_without_the_encoder(request):
    if "auto-embed" in request.node.name:
        request.getfixturevalue("encoder")


def test_every_public_estimator_has_a_file():
    public = {name for name in nearbayes.__all__ if hasattr(getattr(nearbayes, name), "fit")}
    assert {type(model).__name__ for model, _ in KINDS.values()} == public
    assert {path.stem for path in CURRENT.glob("*.nbm")} == KINDS.keys()


def test_every_tag_is_listed_and_is_in_some_file():
    for module in pkgutil.walk_packages(nearbayes.__path__, "nearbayes."):
        import_module(module.name)
    ours = {tag for tag, cls in CLASSES.items() if cls.__module__.startswith("nearbayes.")}
    assert ours == MODULES.keys()
    content = b"".join(path.read_bytes() for path in CURRENT.glob("*.nbm"))
    assert [tag for tag in ours if f'["{tag}",'.encode() not in content] == []


def test_the_stored_fields_are_those_of_the_current_format():
    """If this fails, start a new format version: see "Change what is saved" in the manual."""
    fields = {tag: sorted(stored_fields(class_of(tag))) for tag in MODULES}
    assert fields == json.loads((CURRENT / "fields.json").read_text())


@each_file()
def test_a_file_answers_as_it_did_and_again_once_saved_anew(path, tmp_path):
    model, X = nearbayes.load(path), KINDS[path.stem][1]
    np.testing.assert_allclose(answers(model, X), recorded(path, "answers"), atol=1e-5)
    model.save(tmp_path / "again.nbm")
    assert np.array_equal(answers(nearbayes.load(tmp_path / "again.nbm"), X), answers(model, X))


@each_file("auto")
def test_a_default_model_is_explained_and_updated_as_it_was(path):
    (unfitted, X), expected = kinds()[path.stem], recorded(path, "uses")
    model = nearbayes.load(path)
    found = uses(model, X)
    voters = expected["neighbours"]  # older releases listed no more than k
    assert found["neighbours"][: len(voters)] == voters
    for ours, theirs in zip(found["parts"], expected["parts"], strict=True):
        assert ours == [*theirs[:2], pytest.approx(theirs[2], abs=1e-4)]
    updated = nearbayes.load(path)
    if updated.holds_rows_:
        assert updated.update(X[-8:], NEW_LABELS, repeat=True).rows == 8
        y = [*np.resize(LABELS, np.shape(X)[0] - 8), *NEW_LABELS]
        unfitted.fit(X, y, ids=model.id_column_)
        np.testing.assert_allclose(answers(updated, X), answers(unfitted, X), atol=1e-4)
    else:
        if path.parent.name == "version_3":  # that release took some of the rows for corrections
            expected = recorded(FOLDERS[2] / path.name, "uses")
        np.testing.assert_allclose(found["updated"], expected["updated"], atol=1e-5)


@each_file("auto")
def test_a_default_model_forgets_its_rows_or_says_why_not(path, tmp_path):
    model, X = nearbayes.load(path), KINDS[path.stem][1]
    rows = model.summary_.rows
    if not model.holds_rows_:
        with pytest.raises(nearbayes.InputError, match="Train it again"):
            model.forget(X[:2], LABELS[:2])
        return
    assert model.forget(X[:2], LABELS[:2]).rows >= 2
    model.save(tmp_path / "smaller.nbm")
    assert nearbayes.load(tmp_path / "smaller.nbm").summary_.rows <= rows - 2


@pytest.mark.parametrize("name", KINDS)
def test_saving_changes_no_answer(name, tmp_path):
    model, X = kinds()[name]
    model.save(tmp_path / "unfitted.nbm")
    fitted(model, X).save(tmp_path / "fitted.nbm")
    assert repr(nearbayes.load(tmp_path / "unfitted.nbm")) == repr(model)
    assert np.array_equal(answers(nearbayes.load(tmp_path / "fitted.nbm"), X), answers(model, X))


def test_altered_models_are_refused_or_work():
    command = [sys.executable, "-m", "storage.fuzz_loader", "15"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=CURRENT.parents[1])
    assert run.returncode == 0, run.stdout + run.stderr[-1000:]
    assert "refused" in run.stdout


@pytest.mark.parametrize("holds_rows", [True, False])
def test_a_code_that_format_3_blanked_in_training_is_not_read_as_an_extreme(holds_rows):
    random = np.random.default_rng(0)
    X = random.uniform(1400, 2200, (400, 2))
    X[::3, 0], X[::7, 1] = 0, 31415.9
    screen = nearbayes.AutoClassifier().fit(X, random.integers(2, size=400))._model.screen
    old = {name: getattr(screen, name) for name in stored_fields(type(screen)) if name != "codes"}
    upgraded = version_3.upgrade("cell_screen", old, lambda tag, **new: type(screen)(**new))
    if holds_rows:
        upgraded = version_3._with_codes(upgraded, X)
    blanked = upgraded._placeholders(np.array([[0, 31415.9], [5, 9000]]))
    assert blanked.tolist() == [[True, holds_rows], [False, False]]
