"""Write runtime/kernels.json, the kernels that each usual kind of fit needs.

Run it after changing a kernel's name or arguments:

    python tests/runtime/list_kernels.py
"""

import json
import subprocess
import sys

import numpy as np
from numba.core.dispatcher import Dispatcher

from nearbayes.runtime.precompile import LISTS, describe_type

random = np.random.default_rng(0)


def texts():
    words = np.array(["".join(random.choice(list("aeioubdgklmnrst"), 5)) for _ in range(900)])
    labels = random.integers(2, size=1500)
    picks = (600 ** random.random((1500, 9))).astype(int)
    picks[:, :3] += 300 * labels[:, None]
    return [" ".join(row) for row in words[picks]], ["ab"[label] for label in labels]


def table(count, width):
    labels = random.integers(3, size=count)
    numbers = random.normal(size=(count, width)) + labels[:, None]
    numbers[:, 3] = random.normal(size=count) * np.sign(numbers[:, 0]) * (labels - 1)
    kinds = np.array(["north", "south", "east"])[(labels + random.integers(2, size=count)) % 3]
    rows = zip(numbers.tolist(), kinds.tolist(), strict=True)
    return [dict(zip("zabcdefghij", [kind, *row], strict=False)) for row, kind in rows], labels


# A large table's trials build a KD-tree however many columns it has; a small one's do not.
WORKLOADS = {
    "texts": texts,
    "table": lambda: table(400, 10),
    "large table": lambda: table(12_000, 10),
}


def record(workload):
    """The kernels that Python calls, in order. This must be the process's first fit."""
    from nearbayes import AutoClassifier

    used, first_call = [], Dispatcher._compile_for_args

    def recorded(kernel, *values):
        arguments = [describe_type(kernel.typeof_pyval(value)) for value in values]
        used.append([kernel.py_func.__module__, kernel.py_func.__name__, arguments])
        return first_call(kernel, *values)

    Dispatcher._compile_for_args = recorded
    AutoClassifier(n_jobs=1).fit(*WORKLOADS[workload]())
    return used


def in_new_process(workload):
    return json.loads(subprocess.check_output([sys.executable, __file__, workload]))


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(record(sys.argv[1])))
elif __name__ == "__main__":
    lists = {name: ",\n".join(map(json.dumps, in_new_process(name))) for name in WORKLOADS}
    LISTS.write_text("{" + ",\n".join(f'"{n}": [\n{rows}\n]' for n, rows in lists.items()) + "}\n")
