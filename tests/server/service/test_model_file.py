import os
import time

import pytest

from nearbayes import load
from nearbayes.server.service.model_file import ModelFile


@pytest.fixture
def files(trained, tmp_path):
    """A link to a model, whose classes are texts, and another model whose classes are booleans."""
    trained("texts")[0].save(tmp_path / "old.nbm")
    trained("counts")[0].save(tmp_path / "new.nbm")
    (tmp_path / "model.nbm").symlink_to("old.nbm")
    return tmp_path / "model.nbm", tmp_path / "new.nbm"


def settle(file):
    for _ in range(3):
        file.refresh()
    return file.served.predictor.predict(["refund"])["predictions"][0]


def rewrite(path, new):
    before = path.stat()
    path.write_bytes(new.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def relink(path, new):
    path.with_name("link").symlink_to(new)
    path.with_name("link").replace(path)


@pytest.mark.parametrize("change", [rewrite, relink, lambda path, new: new.replace(path)])
def test_a_replaced_file_is_taken_up_once(files, change):
    file = ModelFile(str(files[0]), load, (log := []).append)
    assert settle(file) == "billing"
    change(*files)
    assert settle(file) is True
    assert len(log) == 1


def test_a_damaged_or_missing_file_leaves_the_old_model(files):
    path, content = files[0], files[1].read_bytes()
    file = ModelFile(str(path), load, (log := []).append)
    for size in 100, 200, 300:  # a file that is still being written is no fault
        path.write_bytes(content[:size])
        file.refresh()
    assert (file.problem, log) == (None, [])
    assert settle(file) == "billing"
    assert "damaged" in file.problem
    path.unlink()
    assert settle(file) == "billing"
    assert "Cannot read" in file.problem
    path.write_bytes(content)
    assert (settle(file), file.problem, len(log)) == (True, None, 3)


def test_no_request_is_dropped_while_the_model_changes(serve, trained):
    service, deadline = serve("texts"), time.monotonic() + 60

    def predict():
        assert time.monotonic() < deadline
        return service.client.post("predict", json={"rows": ["refund"]}).json()["predictions"]

    service.path.write_bytes(service.path.read_bytes()[:1000])
    while not (health := service.client.get("health").json())["stale"]:
        assert predict() == ["billing"]
    assert "damaged" in health["problem"]
    trained("counts")[0].save(service.path)
    while (predictions := predict()) != [True]:
        assert predictions == ["billing"]
    assert service.client.get("health").json()["loaded"] > health["loaded"]
