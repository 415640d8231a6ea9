"""A forked child does what its parent did, whatever the parent's other threads were holding."""

import multiprocessing
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from nearbayes import NearestNeighbors
from nearbayes.runtime import blas
from nearbayes.runtime.forks import cached_property

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
ROWS = np.random.default_rng(0).normal(size=(1200, 20))


def succeeds_in_a_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@contextmanager
def another_thread_inside(context):
    entered = threading.Event()

    def stay():
        with context:
            entered.set()
            time.sleep(0.3)

    thread = threading.Thread(target=stay)
    thread.start()
    entered.wait(5)
    yield
    thread.join()


@pytest.mark.parametrize(
    "options",
    [{"algorithm": "hnsw"}, {"algorithm": "lsh"}, {"algorithm": "ivf"}, {"metric": "chebyshev"}],
    ids=lambda options: next(iter(options.values())),
)
def test_indexes_are_built_and_searched_on_both_sides_of_a_fork(options):
    inherited = NearestNeighbors(n_jobs=2, **options).fit(ROWS)

    def check():
        for index in inherited, NearestNeighbors(n_jobs=2, **options).fit(ROWS):
            assert index.kneighbors(ROWS[:9])[1][:, 0].tolist() == list(range(9))
            assert index.radius_neighbors(ROWS[:1], 0.1)[1][0].tolist() == [0]

    check()
    assert succeeds_in_a_child(check)


def test_a_fork_during_compilation():
    def check():
        with global_compiler_lock:
            pass

    with another_thread_inside(global_compiler_lock):
        assert succeeds_in_a_child(check)


def test_a_fork_during_an_edit():
    index = NearestNeighbors().fit(ROWS[:20])
    with another_thread_inside(index._editing()):
        assert succeeds_in_a_child(lambda: index.partial_fit(ROWS[:1]))


def test_a_child_does_not_inherit_another_threads_blas_limit():
    def check():
        assert blas._libraries().info() == before

    with blas._libraries().limit(limits=2, user_api="blas"):
        before = blas._libraries().info()
        with another_thread_inside(blas.one_blas_thread()):
            assert succeeds_in_a_child(check)


def test_a_fork_while_a_cached_value_is_computed():
    begun = threading.Event()

    class Slow:
        @cached_property
        def value(self):
            begun.set()
            time.sleep(0.3)

    thread = threading.Thread(target=lambda: Slow().value)
    thread.start()
    begun.wait(5)
    assert succeeds_in_a_child(lambda: Slow().value)
    thread.join()
