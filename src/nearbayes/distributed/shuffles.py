"""A repeatable order for rows that Dask has shuffled, as in `sort_values`, `set_index` or `merge`.

X and y are computed apart and paired by position, so both must give their rows in one order. Dask
promises that for its task and peer-to-peer shuffles. Its disk shuffle, the default on one machine,
writes the input partitions in whichever order the threads reach them.
"""

import re
from itertools import pairwise
from typing import Any

import dask
from dask.delayed import Delayed

# The names of Dask's tasks.
_DISK_WRITE = re.compile("shuffle-partition-")
_ANY_SHUFFLE = re.compile("(disk|task|simple|p2p)shuffle|shuffle-transfer|(hash-?|broadcast)join")


def _keys(collection: Any, name: re.Pattern[str]) -> list[Any]:
    graph = collection.__dask_graph__() if dask.is_dask_collection(collection) else ()
    return [key for key in graph if isinstance(key, tuple) and name.search(str(key[0]))]


def is_shuffled(collection: Any) -> bool:
    return bool(_keys(collection, _ANY_SHUFFLE))


def is_shuffled_on_disk(collection: Any) -> bool:
    return bool(_keys(collection, _DISK_WRITE))


def in_repeatable_order(parts: list[Any]) -> list[Any]:
    """The partitions of one collection, with each disk write made to wait for the one before."""
    if not (writes := sorted(_keys(parts[0], _DISK_WRITE))):
        return parts
    graph = dict(parts[0].__dask_graph__())
    for before, key in pairwise(writes):
        if before[0] == key[0]:
            graph[key] = _first, graph[key], before  # a task, whose last argument is a dependency
    return [Delayed(part.key, graph) for part in parts]


def _first(result: Any, _: Any) -> Any:
    return result
