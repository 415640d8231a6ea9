import threading

import numpy  # noqa: F401 - loads the BLAS that is limited
import pytest

from nearbayes.simd import blas
from nearbayes.simd.threads import map_blocks, map_threads, thread_count, using_threads


@pytest.mark.parametrize(("count", "cost", "most"), [(1, 1e9, None), (1001, 1e4, None), (99, 1, 7)])
def test_blocks_cover_the_range_in_order(count, cost, most):
    with using_threads(3):
        blocks = map_blocks(range, count, cost, most)
    assert [item for block in blocks for item in block] == list(range(count))
    assert max(map(len, blocks)) <= (most or count)


def test_small_work_stays_on_the_calling_thread():
    assert map_blocks(lambda *_: threading.get_ident(), 100, 1) == [threading.get_ident()]


def test_work_inside_a_thread_gets_only_the_idle_threads():
    with using_threads(4):
        assert map_threads(lambda _: thread_count(), range(8)) == [1] * 8
        assert map_threads(lambda _: map_threads(abs, [-thread_count()] * 3), "ab") == [[2] * 3] * 2


def test_an_interrupt_stops_the_remaining_work():
    done, stopped = [], threading.Event()

    def work(item):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        stopped.wait(5)
        done.append(item)

    with using_threads(2), pytest.raises(KeyboardInterrupt):
        map_threads(work, range(100))
    stopped.set()
    with using_threads(2):
        map_threads(abs, range(4))
    assert len(done) <= 1


def test_overlapping_blas_limits_end_with_the_last():
    def threads():
        return {pool["filepath"]: pool["num_threads"] for pool in blas._libraries().info()}

    with blas._libraries().limit(limits=2, user_api="blas"):
        before, first, second = threads(), blas.one_blas_thread(), blas.one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() != before
        second.__exit__(None, None, None)
        assert threads() == before
