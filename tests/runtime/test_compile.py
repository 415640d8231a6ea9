"""The kernel cache, seen from fresh processes on a copy of the compile policy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runtime import list_kernels

import nearbayes
from nearbayes.runtime.compile import kernel
from nearbayes.runtime.precompile import LISTS, describe_type, parse_type

PIECE = "from nearbayes.runtime.compile import inline\n@inline\ndef piece(): return {}\n"
WHOLE = """
from nearbayes.piece import piece
from nearbayes.runtime.compile import kernel
from nearbayes.runtime.precompile import LISTS, describe_type, parse_type
@kernel
def whole(): return piece()
"""
ASK = "from nearbayes.whole import whole; print(whole(), len(whole.stats.cache_misses))"
# Root may write anywhere, so a read-only disk is played by refusing to make files.
READ_ONLY = """
import tempfile
def refuse(*args, **kwargs): raise PermissionError
tempfile.TemporaryFile = refuse
"""


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    folder = shutil.copytree(
        Path(nearbayes.__file__).parent, tmp_path / "nearbayes", ignore=ignored
    )
    (folder / "piece.py").write_text(PIECE.format(1))
    (folder / "whole.py").write_text(WHOLE)
    return folder


def answer_and_compilations(package, prelude=""):
    settings = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", prelude + ASK]
    return subprocess.check_output(command, cwd=package.parent, env=settings, text=True).split()


def test_a_kernel_is_compiled_once_and_again_when_a_piece_changes(package):
    assert answer_and_compilations(package) == ["1", "1"]
    assert answer_and_compilations(package) == ["1", "0"]
    assert answer_and_compilations(package, READ_ONLY) == ["1", "0"]
    (package / "piece.py").write_text(PIECE.format(2))
    assert answer_and_compilations(package) == ["2", "1"]


def test_a_kernel_is_compiled_again_when_an_imported_constant_changes(package):
    (package / "whole.py").write_text(WHOLE.replace("piece()", "piece"))
    for value in "1", "22":
        (package / "piece.py").write_text(f"piece = {value}")
        assert answer_and_compilations(package) == [value, "1"]


def test_kernels_run_with_nowhere_to_cache_them(package):
    assert answer_and_compilations(package, READ_ONLY) == ["1", "1"]
    assert not list(package.rglob("*.nbi"))


@pytest.mark.parametrize(
    "name",
    ["InTreeCacheLocator", "Cache._load_overload", "Cache._index_key", "CacheImpl.locator"],
)
def test_kernels_run_when_numba_lacks_a_name_that_the_cache_uses(package, name):
    prelude = f"from numba.core import caching; del caching.{name}; "
    assert answer_and_compilations(package, prelude) == ["1", "1"]


def with_one_bit_flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGE = [lambda _: b"", lambda content: content[:-40], lambda _: b"garbage", with_one_bit_flipped]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_file_is_compiled_again_and_replaced(tmp_path, monkeypatch, pattern):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def compilations():
        compiled = kernel(double)
        assert compiled(21) == 42
        return len(compiled.stats.cache_misses)

    assert [compilations(), compilations()] == [1, 0]
    for damage in DAMAGE:
        for path in tmp_path.rglob(pattern):
            path.write_bytes(damage(path.read_bytes()))
        assert [compilations(), compilations()] == [1, 0]


@pytest.mark.parametrize("workload", list_kernels.WORKLOADS)
def test_the_listed_kernels_are_those_that_a_fit_calls(workload):
    listed, called = json.loads(LISTS.read_text())[workload], list_kernels.in_new_process(workload)
    assert sorted(listed, key=str) == sorted(called, key=str), "run tests/runtime/list_kernels.py"
    assert all(describe_type(parse_type(arguments)) == arguments for *_, arguments in listed)


PRECOMPILING = """
from nearbayes.runtime import precompile, threads
from nearbayes.early import early
with threads.using_threads({}), precompile.precompiling(["toy"]):
    early()
    for process in precompile._processes.get().running: process.wait()
"""


@pytest.mark.parametrize(("threads", "compilations"), [(1, "1"), (2, "0")])
def test_another_process_compiles_the_later_kernels(package, threads, compilations):
    (package / "early.py").write_text(WHOLE.replace("whole", "early"))
    kernels = [["nearbayes.early", "early", []], ["nearbayes.whole", "whole", []]]
    (package / "runtime/kernels.json").write_text(json.dumps({"toy": kernels}))
    assert answer_and_compilations(package, PRECOMPILING.format(threads)) == ["1", compilations]


def double(number):
    return 2 * number
