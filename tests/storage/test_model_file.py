"""The container: what goes in comes out, and anything else gets a message."""

import io
import json
import os
import subprocess
import sys
import zipfile
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from nearbayes import InputError, MultinomialNB, load
from nearbayes.storage.archive import MANIFEST, VERSION
from nearbayes.storage.stored import Stored


@dataclass(frozen=True)
class Box(Stored, tag="box"):
    content: object
    size: int = 7


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nbm"


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    """Alter the members, and mend the checksums as a forger would."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def in_manifest(old, new):
    return lambda members: members.update({MANIFEST: members[MANIFEST].replace(old, new)})


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


MATRIX = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, -0.0, float("inf"), float("nan"), "é\ud800\0"],
        {1: (2, "a"), "array": {"b"}, None: b"xy"},
        [np.float32(0.1), np.str_("a"), np.int64, np.dtype("f4")],
        [MATRIX.T, MATRIX[:, ::2], MATRIX[:0], np.array(3), np.array(["a", "bc"])],
        np.array(["a", None, 1], object),
        Box([Box(1)]),
    ],
    ids=range(6),
)
def test_values_come_back_with_their_types(path, value):
    Box(value).save(path)
    assert ascii(load(path).content) == ascii(value)


def test_a_shared_array_is_stored_once(path):
    matrix = sparse.csr_array(MATRIX)
    Box([MATRIX, Box(MATRIX), matrix, matrix]).save(path)
    first, box, left, right = load(path).content
    assert first is box.content
    assert left is right
    assert np.array_equal(left.toarray(), MATRIX)


def test_numpy_opens_the_file_without_pickle(path):
    Box(MATRIX.astype(">f8")).save(path)
    with np.load(path, allow_pickle=False) as members:
        assert json.loads(members[MANIFEST])["version"] == VERSION
        assert np.array_equal(members["0"], MATRIX)
    assert load(path).content.dtype.isnative


def test_a_file_that_predates_a_parameter_gets_its_default(path):
    MultinomialNB(alpha=2, fit_prior=False).save(path)
    rewrite(path, in_manifest(b',"fit_prior":false', b""))
    assert load(path).get_params() == MultinomialNB(alpha=2).get_params()


@pytest.mark.parametrize("tag", ["box", "pool"])
def test_a_tag_cannot_be_used_twice(tag):
    with pytest.raises(TypeError, match="is taken"):

        class Another(Stored, tag=tag):
            pass


def test_a_users_subclass_is_saved_as_itself(path):
    class Tweaked(MultinomialNB):
        pass

    Tweaked().fit([[1, 0], [0, 1]], [0, 1]).save(path)
    assert type(load(path)) is Tweaked


def test_code_is_never_saved(path):
    with pytest.raises(InputError, match="never code"):
        Box(len).save(path)
    assert not list(path.parent.iterdir())


def test_a_module_named_in_the_file_is_not_imported(path, monkeypatch):
    (path.parent / "planted.py").write_text("")
    monkeypatch.syspath_prepend(path.parent)
    Box(1).save(path)
    rewrite(path, in_manifest(b'"box"', b'"Popen","planted"'))
    with pytest.raises(InputError, match="'Popen', unknown"):
        load(path)
    assert "planted" not in sys.modules


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (in_manifest(b'"version":', b'"version":9'), "newer nearbayes"),
        (in_manifest(b'"size"', b'"__class__"'), "unknown attributes"),
        (lambda members: members.update({"0.npy": npy(np.array([{}]))}), "array's type"),
        (lambda members: members.update({"0.npy": npy(np.zeros(10**6))[:200]}), "array's size"),
        (lambda members: members.update({"1.npy": npy(np.array([1, 2, 0, 1, 3]))}), "indices"),
        (lambda members: members.update({"2.npy": npy(np.array([0, 9, 5]))}), "indices"),
        (lambda members: members.pop("2.npy"), "number of arrays"),
        (lambda members: members.update({MANIFEST: b"[" * 10**5}), "damaged"),
    ],
    ids=range(8),
)
def test_an_altered_file_is_refused(path, change, message):
    Box(sparse.csr_array(MATRIX)).save(path)
    rewrite(path, change)
    with pytest.raises(InputError, match=message):
        load(path)


def test_nothing_is_unpacked(path):
    Box(np.zeros(10**6)).save(path)
    rewrite(path, lambda members: None, zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="compressed"):
        load(path)


def test_every_cut_and_every_flipped_byte_is_noticed_or_harmless(path):
    Box([MATRIX, "text"]).save(path)
    sound, expected = path.read_bytes(), repr(load(path))
    for place in range(len(sound)):
        path.write_bytes(sound[:place])
        with pytest.raises(InputError, match=r"damaged|not a nearbayes model"):
            load(path)
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 0x21]) + sound[place + 1 :])
        with suppress(InputError):
            assert repr(load(path)) == expected


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_only_the_owner_can_read_it(path):
    Box(1).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="resource limits and signals")
@pytest.mark.parametrize(
    ("mishap", "ending"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))", "Cannot write"),
        ("np.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), 9)", ""),
    ],
    ids=["full disk", "kill"],
)
def test_an_interrupted_save_leaves_the_old_model(path, mishap, ending):
    Box("old").save(path)
    script = f"""
import os, resource, numpy as np
from nearbayes.storage.stored import Stored
class Large(Stored):
    _saved, rows = ("rows",), np.ones(10**5)
{mishap}
Large().save({str(path)!r})
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode != 0
    assert ending in run.stderr
    assert len(list(path.parent.iterdir())) == 1 or not (ending or sys.platform == "linux")
    assert load(path) == Box("old")
