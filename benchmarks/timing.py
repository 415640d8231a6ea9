"""Time and peak memory of a function or a process, and a description of the machine."""

import ctypes
import gc
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from time import perf_counter, sleep

from llvmlite.binding import get_host_cpu_features
from threadpoolctl import threadpool_info

from nearbayes.runtime.threads import thread_count

# A child starts with its parent's peak memory, so a small process stands between it and this one.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
PACKAGES = "nearbayes numpy scipy numba scikit-learn faiss-cpu lightgbm cleanlab mapie evidently"
PACKAGES += " fasttext-community"
SETTLE = 0.1  # seconds; BLAS and OpenMP threads spin for about this long after their last job


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int | None = None  # None where the system cannot tell


def measure(work, budget=0.3, long_run=2.0):
    """The best of at least two runs, repeated for `budget` seconds. A long run is not repeated.

    The peak is the growth of resident memory in the first run. Run work that compiles beforehand.
    """
    gc.collect()
    sleep(SETTLE)
    before = _reset_peak()
    best = _seconds(work, 1)
    peak = None if before is None else _status("VmHWM") - before
    deadline = perf_counter() + budget
    while best < long_run:
        best = min(best, _seconds(work, max(int(0.002 / best), 1)))
        if perf_counter() + best > deadline:
            break
    return Timing(best, peak)


def measure_process(command, runs=2, environment=None):
    """The best of some runs of a whole process, with its peak resident memory."""
    timings = []
    for _ in range(runs):
        done = subprocess.run(
            [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)],
            env=os.environ | (environment or {}),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
        seconds, peak = done.stdout.split()
        timings.append(
            Timing(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024))
        )
    return min(timings, key=lambda timing: timing.seconds)


def _seconds(work, calls):
    start = perf_counter()
    for _ in range(calls):
        work()
    return (perf_counter() - start) / calls


def _reset_peak():
    """On Linux, hand back freed memory and forget the peak so far; return the bytes in use."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return _status("VmHWM")
    return None


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def show_seconds(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 0}f} {unit}"


def show_bytes(size):
    return "" if size is None else f"{size / 1e6:,.0f} MB"


def table_row(*cells):
    """A line of a Markdown table."""
    return f"| {' | '.join(cells)} |"


def describe_machine():
    """A Markdown list. Call it after the peers have run, when their thread pools are loaded."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    has = get_host_cpu_features()
    features = [name for name in ("avx2", "avx512f", "avx512vnni", "dotprod") if has.get(name)]
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES.split():
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    lines = [
        f"{processor} ({', '.join(features)}), {thread_count()} threads, {platform.system()}",
        ", ".join(versions),
    ]
    for pool in threadpool_info():
        about = " ".join(filter(None, [pool["prefix"], pool["version"], pool.get("architecture")]))
        lines.append(f"{about}: {pool['num_threads']} threads")
    prefixes = ("OPENBLAS_", "OMP_", "MKL_", "NUMBA_")
    lines += [
        f"`{name}={value}`" for name, value in os.environ.items() if name.startswith(prefixes)
    ]
    return "\n".join(f"- {line}" for line in lines)
