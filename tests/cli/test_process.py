"""What only a real process shows: its imports, and its pipes."""

import subprocess
import sys
from pathlib import Path

import pytest

from nearbayes.cli.commands import app

COMMAND = [sys.executable, "-m", "nearbayes"]


def imported(*arguments):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from nearbayes.cli import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, check=True
    )
    return set(done.stderr.decode().split())


def test_help_imports_nothing_heavy():
    assert not imported("train", "--help") & {"numpy", "numba", "polars", "sklearn", "scipy"}


@pytest.mark.parametrize("command", app.commands)
def test_each_command_has_help(run, command):
    assert f"Usage: nearbayes {command}" in run(f"{command} --help").out


def test_predicting_one_text_imports_no_table_or_plot_library(run):
    run("train mail.csv")
    assert not imported("predict", "model.nbm", "--text", "hi") & {"polars", "matplotlib", "faiss"}


def test_a_classifier_predicts_without_the_tagger_or_scikit_learn(run):
    run("train mail.csv")
    modules = imported("predict", "model.nbm", "mail.csv", "--reasons", "1")
    assert not modules & {"nearbayes.tagging", "sklearn"}


def test_a_reader_that_leaves_early_is_no_error(run):
    run("train mail.csv --model bayes")
    Path("many.txt").write_text("free lunch\n" * 50_000)
    command, pipe = [*COMMAND, "predict", "model.nbm", "many.txt"], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe) as process:
        assert process.stdout.readline() == b"prediction,confidence\n"
        process.stdout.close()
        messages = process.stderr.read().splitlines()
    assert (process.returncode, [line for line in messages if not line.endswith(b"...")]) == (0, [])


def test_a_rust_panic_is_one_message(run):
    script = (
        "import os, nearbayes.cli.predicting as p, nearbayes.cli as cli, polars as pl\n"
        "def panic(*_, **__):\n"
        "    os.write(2, b'thread panicked at lib.rs')\n"
        "    raise pl.exceptions.PanicException('boom')\n"
        "p.predict = panic\n"
        "cli.start()"
    )
    done = subprocess.run([sys.executable, "-c", script, "predict", "m"], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert done.stderr.startswith(b"Error: the data cannot be read (boom)")
