"""Each command as a whole process, beside the script that a scikit-learn user would write."""

import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp

import polars as pl
from timing import measure_process

from workloads import Race, inputs, scratch

OURS = (sys.executable, "-m", "nearbayes")
THEIRS = (sys.executable, Path(__file__).with_name("script.py"))


@dataclass(frozen=True)
class Process:
    command: tuple
    runs: int = 2  # the first may compile
    first_run: bool = False

    def measure(self):
        empty_cache = {"NUMBA_CACHE_DIR": mkdtemp(dir=scratch())} if self.first_run else None
        return measure_process(self.command, self.runs, empty_cache)


def cases():
    yield "nearbayes --help", lambda size: Race(Process((*OURS, "--help")))
    yield "nearbayes train", training
    yield "nearbayes train, first run", first_run
    yield "nearbayes predict --text", one_text
    for command in "predict", "evaluate":
        yield f"nearbayes {command}", partial(scoring, command)
    yield (
        "nearbayes train, table",
        partial(on_table, "train table.csv -o other.nbm", "train other.pkl table.csv"),
    )
    yield (
        "nearbayes predict, table",
        partial(on_table, "predict table.nbm new.csv", "predict table.pkl new.csv"),
    )
    for arguments in (
        "explain model.nbm --text hello",
        "diagnose train.csv",
        "update model.nbm train.csv -o updated.nbm",
        "train train.csv -o other.nbm --report page.html",
    ):
        name = arguments.split()[0] + " --report" * ("--report" in arguments)
        yield f"nearbayes {name}", partial(alone, arguments)


@cache
def folder(size):
    """A folder with files of texts, and our model."""
    path = Path(mkdtemp(dir=scratch()))
    for seed, (name, rows) in enumerate([("train.csv", 5000), ("test.csv", 20_000)]):
        texts, y = inputs.texts(size.rows(rows), seed=seed)
        pl.DataFrame({"text": texts, "label": y}).write_csv(path / name)
    measure_process(line(OURS, "train train.csv -o model.nbm", path), runs=1)
    return path


def line(program, arguments, path):
    return (*program, *(path / word if "." in word else word for word in arguments.split()))


def race(size, ours, theirs, target=2, runs=2):
    if "model.pkl" in theirs and not (folder(size) / "model.pkl").exists():
        measure_process(line(THEIRS, "train model.pkl train.csv", folder(size)), runs=1)
    peer = Process(line(THEIRS, theirs, folder(size)), runs)
    return Race(
        Process(line(OURS, ours, folder(size)), runs), {"scikit-learn script": peer}, target
    )


def training(size):
    return race(size, "train train.csv -o other.nbm", "train other.pkl train.csv", runs=1)


def first_run(size):
    command = line(OURS, "train train.csv -o other.nbm", folder(size))
    peers = {"a later run": Process(command, runs=1)}
    return Race(Process(command, runs=1, first_run=True), peers, extra_seconds=20)


def on_table(ours, theirs, size):
    path = folder(size)
    if not (path / "table.csv").exists():
        rows = size.rows(5000)
        X, y = inputs.mixed(3 * rows)
        X.assign(label=y)[:rows].to_csv(path / "table.csv", index=False)
        X[rows:].to_csv(path / "new.csv", index=False)
        measure_process(line(OURS, "train table.csv -o table.nbm", path), runs=1)
        measure_process(line(THEIRS, "train table.pkl table.csv", path), runs=1)
    return race(size, ours, theirs)


def one_text(size):
    return race(size, "predict model.nbm --text hello", "text model.pkl hello", 1 / 1.5, runs=3)


def scoring(command, size):
    return race(size, f"{command} model.nbm test.csv", f"{command} model.pkl test.csv")


def alone(arguments, size):
    return Race(Process(line(OURS, arguments, folder(size))))
