"""Hints on where tasks belong. Dask's local schedulers have no workers, and get none.

Left to itself, the scheduler heaps indexes on one worker and then copies them to whichever could
start first. The hints are loose, so the work of a lost worker goes to another.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
from dask.distributed import get_client


def _client() -> Any:
    try:
        return get_client()
    except ValueError:
        return None


def workers_holding(parts: list[Any]) -> list[list[str]]:
    """The workers that have each part in memory."""
    held = client.who_has() if (client := _client()) else {}
    return [list(held.get(part.key, ())) for part in parts]


def assign_workers(parts: list[Any]) -> list[list[str]]:
    """A worker for each part, in proportion to its threads: one that has the part, if it can be."""
    threads = client.nthreads() if (client := _client()) else {}
    if not threads:
        return [[] for _ in parts]
    total = sum(threads.values())
    capacity = {worker: len(parts) * count / total for worker, count in threads.items()}
    chosen = []
    for holding in workers_holding(parts):
        near = [worker for worker in holding if capacity.get(worker, 0) > 0.5]
        worker = max(near or capacity, key=capacity.__getitem__)
        capacity[worker] -= 1
        chosen.append([worker])
    return chosen


def prefer_workers(workers: list[str]) -> AbstractContextManager[Any]:
    """Tasks made inside prefer these workers."""
    return dask.annotate(workers=workers, allow_other_workers=True) if workers else nullcontext()
