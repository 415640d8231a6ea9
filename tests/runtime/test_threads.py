import threading
import time
import weakref
from operator import call

import numpy
import pytest

from nearbayes.runtime import blas
from nearbayes.runtime.threads import map_blocks, map_threads, thread_count, using_threads


@pytest.mark.parametrize(
    ("count", "cost", "max_size"), [(1, 1e9, None), (1001, 1e4, None), (99, 1, 7)]
)
def test_blocks_cover_the_range_in_order(count, cost, max_size):
    with using_threads(3):
        blocks = map_blocks(range, count, cost, max_size)
    assert [item for block in blocks for item in block] == list(range(count))
    assert max(map(len, blocks)) <= (max_size or count)


def test_small_work_stays_on_the_calling_thread():
    assert map_blocks(lambda *_: threading.get_ident(), 100, 1) == [threading.get_ident()]


def test_work_inside_a_thread_plans_for_its_share_of_the_threads():
    with using_threads(4):
        assert map_threads(lambda _: thread_count(), range(8)) == [1] * 8
        assert map_threads(lambda _: map_threads(abs, [-thread_count()] * 3), "ab") == [[2] * 3] * 2


def test_a_thread_that_runs_out_of_items_helps_inside_another():
    begun, meeting = threading.Event(), threading.Barrier(2, timeout=5)

    def meet(_):
        begun.set()
        return meeting.wait()

    with using_threads(2):
        _, arrivals = map_threads(call, [lambda: begun.wait(5), lambda: map_threads(meet, "ab")])
    assert sorted(arrivals) == [0, 1]


@pytest.mark.parametrize("jobs", [2, 3, 40])
def test_nested_maps_keep_their_order_and_never_exceed_the_threads(jobs):
    working, counts = set(), []

    def tree(path):
        if len(path) < 4:
            return "".join(map_threads(tree, [path + step for step in "abcd"[: len(path) + 2]]))
        working.add(path)
        counts.append(len(working))
        time.sleep(0.0002)
        working.remove(path)
        return path

    with using_threads(1):
        expected = tree("")
    with using_threads(jobs):
        assert tree("") == expected
    assert 1 < max(counts) <= jobs


def test_a_map_under_a_lock_ends_while_others_wait_for_that_lock():
    lock = threading.Lock()

    def guarded(_):
        assert lock.acquire(timeout=5)
        naps = map_threads(time.sleep, [0.001, 0.003])
        lock.release()
        return len(naps)

    with using_threads(3):
        assert map_threads(lambda _: sum(map_threads(guarded, range(6))), "abc") == [12] * 3


def test_the_results_of_an_inner_map_are_not_kept():
    def kept(_):
        result = weakref.ref(map_threads(numpy.ones, [1, 2])[0])
        meeting.wait()  # so that no thread is idle during the map
        return result() is not None

    meeting = threading.Barrier(2, timeout=5)
    with using_threads(2):
        assert map_threads(kept, "ab") == [False, False]


@pytest.mark.parametrize("nap", [0, 0.001])  # the pool comes too late, or takes part
def test_a_finished_map_holds_neither_its_items_nor_its_results(nap):
    def work(item):
        if nap:
            time.sleep(nap)
        return item

    for _ in range(100):
        items = [numpy.ones(1) for _ in range(3)]
        first = weakref.ref(items[0])
        with using_threads(3):
            map_threads(work, items)
        del items
        assert first() is None


def test_an_error_in_a_nested_map_reaches_the_caller():
    with using_threads(3), pytest.raises(ZeroDivisionError):
        map_threads(lambda n: map_threads(lambda m: 1 / (n + m), range(-3, 0)), range(4))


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


def test_an_interrupt_stops_the_maps_inside_other_threads():
    done, begun, stopped, ended = [], threading.Event(), threading.Event(), threading.Event()

    def step(item):
        begun.set()
        stopped.wait(5)
        done.append(item)

    def work(_):
        if threading.current_thread() is threading.main_thread():
            begun.wait(5)
            raise KeyboardInterrupt
        try:
            map_threads(step, range(100))
        finally:
            ended.set()

    with using_threads(2), pytest.raises(KeyboardInterrupt):
        map_threads(work, "ab")
    stopped.set()
    assert ended.wait(5)
    assert done == [0]


def test_overlapping_blas_limits_end_with_the_last():
    def threads():
        return {pool["filepath"]: pool["num_threads"] for pool in blas._libraries().info()}

    with blas._libraries().limit(limits=2, user_api="blas"):
        before, first, second = threads(), blas.one_blas_thread(), blas.one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() != before
        second.__exit__(None, None, None)
        assert threads() == before
