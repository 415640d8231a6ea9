"""No command loses a file, another writer's rows or a file's permissions, or leaves data behind."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from nearbayes import InputError, MultinomialNB, load
from nearbayes.storage.atomic import locked, replacing

COMMAND = [sys.executable, "-m", "nearbayes"]
posix = pytest.mark.skipif(os.name != "posix", reason="signals, links and permission bits")


def test_an_output_replaces_only_its_own_kind_or_an_empty_file(run, monkeypatch):
    run("train mail.csv --model bayes -o kept.nbm")
    commands = {
        "model": "train mail.csv --model bayes -o",
        "update": "update kept.nbm mail.csv -o",
        "report": "evaluate kept.nbm mail.csv --report",
        "predictions": "predict kept.nbm mail.csv --keep text --proba -o",
    }
    for name, command in commands.items():
        Path(name).touch()
        run(command, name)
        run(command, name)
    Path("checked").write_text("prediction,confidence,truth\nham,0.9,spam\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match="not a model"):
        MultinomialNB().save("birds.csv")
    monkeypatch.delattr("nearbayes.cli.inputs.DataFile.tables")  # refused before any work
    for name, command in commands.items():
        same = {"model", "update"} if name in ("model", "update") else {name}
        for other in {*commands, "birds.csv", "checked"} - same:
            assert "exists and holds" in run(command, other, status=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@posix
def test_a_new_model_is_private_and_a_replaced_one_keeps_its_permissions(run):
    model = Path("model.nbm")
    model.touch(0o644)
    assert "only you can read" in run("train mail.csv").err
    model.chmod(0o640)
    owner = (12345, 23456) if os.geteuid() == 0 else (os.geteuid(), model.stat().st_gid)
    os.chown(model, *owner)
    os.utime(model, (0, 0))
    assert "others can read" in run("update model.nbm mail.csv --repeat").err
    status = model.stat()
    assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o640, *owner)
    assert status.st_mtime > 0


@posix
def test_two_updates_at_once_both_count(run):
    run("train mail.csv --model bayes")
    Path("link.nbm").symlink_to("model.nbm")
    Path("b.csv").write_text("text,label\nparcel sent today,post\n")
    os.mkfifo("a.csv")
    first = subprocess.Popen([*COMMAND, "update", "link.nbm", "a.csv"])
    with Path("a.csv").open("w") as pipe:  # opens once the first has loaded the model
        second = subprocess.Popen([*COMMAND, "update", str(Path("model.nbm").absolute()), "b.csv"])
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(3)
        pipe.write("text,label\ninvoice due now,bill\n")
    assert (first.wait(), second.wait()) == (0, 0)
    assert load("model.nbm").classes_.tolist() == ["bill", "ham", "post", "spam"]
    assert Path("link.nbm").is_symlink()
    assert not list(Path().glob(".*"))


def test_save_waits_for_the_holder_of_the_lock(tmp_path):
    path = tmp_path / "model.nbm"
    with ThreadPoolExecutor() as pool, locked(path):
        saving = pool.submit(MultinomialNB(alpha=2).save, path)
        assert wait([saving], 0.3).not_done
        MultinomialNB(alpha=1).save(path)
    assert load(path).alpha == 2


def test_writers_never_overlap_though_each_deletes_the_lock_file(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def add():
        for _ in range(20):
            with locked(path), replacing(path) as stream:
                stream.write(b"%d" % (int(path.read_text()) + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert path.read_text() == "80"


def test_a_named_draft_is_removed_after_a_fault(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with replacing(tmp_path / "out") as stream:
        stream.write(b"old")
    with pytest.raises(SystemExit), replacing(tmp_path / "out"):
        sys.exit()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out": b"old"}


@pytest.mark.skipif(sys.platform != "linux", reason="unnamed files")
@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("train - --model bayes", "SIGKILL"),
        ("predict model.nbm - -o out.csv", "SIGKILL"),
        ("update model.nbm -", "SIGKILL"),
        ("update model.nbm -", "SIGTERM"),
        ("update model.nbm -", "SIGHUP"),
    ],
)
def test_a_stopped_command_leaves_no_data_and_no_stale_lock(run, command, ending):
    run("train mail.csv --model bayes")
    before, environment = set(Path().iterdir()), os.environ | {"TMPDIR": str(Path.cwd())}
    with subprocess.Popen(
        COMMAND + command.split(),
        stdin=subprocess.PIPE,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        process.stdin.write(
            b"text,label\n" + b"free lunch,ham\n" * 20_000
        )  # more than a pipe holds
        process.stdin.flush()
        process.send_signal(getattr(signal, ending))
        assert process.wait(30) != 0
    left = set(Path().iterdir()) - before
    assert not (any(path.stat().st_size for path in left) if ending == "SIGKILL" else left)
    run("update model.nbm mail.csv")
    assert set(Path().iterdir()) == before
