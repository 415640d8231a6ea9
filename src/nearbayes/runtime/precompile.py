"""On a first run, other processes compile the kernels that will be needed later.

Numba compiles one kernel at a time. `kernels.json` lists those of each usual kind of fit, in their
order of use. The extra processes start from the end of the list and leave their work in the cache,
where this process finds it. Nothing depends on them: what they miss is compiled as usual.
"""

import gc
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

from numba import types

from nearbayes.runtime.threads import thread_count

LISTS = Path(__file__).with_name("kernels.json")
MAX_PROCESSES = 3  # each takes about 300 MB, and a second to start


class _Processes:
    def __init__(self, workloads: Sequence[str]) -> None:
        self.workloads, self.count = workloads, min(thread_count() - 1, MAX_PROCESSES)
        self.running: list[subprocess.Popen[bytes]] = []

    def start(self, missing: Any) -> None:
        if self.running or getattr(sys, "frozen", False):  # a frozen program has no interpreter
            return
        if [missing.__module__, missing.__name__] not in [k[:2] for k in _listed(self.workloads)]:
            return
        settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        streams: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        for number in range(self.count):
            command = [sys.executable, "-P", "-m", __name__, str(number), str(self.count)]
            with suppress(OSError, TypeError):
                process = subprocess.Popen([*command, *self.workloads], env=settings, **streams)
                self.running.append(process)

    def stop(self) -> None:
        for process in self.running:
            process.kill()
            process.wait()


_processes: ContextVar[_Processes | None] = ContextVar("processes", default=None)


@contextmanager
def precompiling(workloads: Sequence[str]) -> Iterator[None]:
    """Inside the block, the processes start when a kernel of these workloads is missing."""
    token = _processes.set(processes := _Processes(workloads))
    try:
        yield
    finally:
        _processes.reset(token)
        processes.stop()


def report_missing(function: Any) -> None:
    if processes := _processes.get():
        processes.start(function)


def describe_type(kind: Any) -> Any:
    """A kernel's argument type as JSON. `parse_type` is its inverse.

    >>> describe_type(types.Tuple([types.int64, types.Array(types.float32, 2, "C", True)]))
    ['int64', 'float32 2 C readonly']
    """
    if isinstance(kind, types.BaseTuple):
        return list(map(describe_type, kind))
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + " readonly" * (not kind.mutable)
    return str(kind)


def parse_type(description: Any) -> Any:
    if isinstance(description, list):
        return types.Tuple(list(map(parse_type, description)))
    name, *array = description.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(scalar, int(array[0]), array[1], len(array) > 2) if array else scalar


def _listed(workloads: Sequence[str]) -> list[Any]:
    """Each kernel's module, name and argument types."""
    lists = json.loads(LISTS.read_bytes())
    return [kernel for workload in workloads for kernel in lists[workload]]


def _compile_share(number: str, count: str, *workloads: str) -> None:
    gc.disable()
    for module, name, arguments in _listed(workloads)[::-1][int(number) :: int(count)]:
        getattr(import_module(module), name).compile(tuple(map(parse_type, arguments)))


if __name__ == "__main__":
    _compile_share(*sys.argv[1:])
