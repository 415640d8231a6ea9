"""Alter each stored model in ways that checksums cannot see, then load and use it.

A file may be refused, or may load and answer. Like any model, it may also refuse the rows with an
`InputError`, as when a column was renamed. Any other error in use is a failure, and so is a crash.
Kernels check their bounds here, so a stray read is an error too.

    cd tests && python -m storage.fuzz_loader 500
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import json
import random
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from storage.make_fixtures import FOLDERS, answers, kinds

from nearbayes import InputError, load
from nearbayes.storage.archive import Archive, read_archive, write_archive

ODD_VALUES = [None, -1, 0, 1, 3, 10**6, 2**40, 0.5, "", "cosine", [], {"array": 0}, {"same": 0}]


def altered_array(array, chance):
    changes = [lambda: array.ravel()[:0], lambda: array[None], lambda: np.zeros(array.shape, "f4")]
    if array.ndim:
        changes += [
            lambda: array[:-1],
            lambda: array[..., :-1],
            lambda: array[::-1],
            array.transpose,
        ]
    if array.size and array.dtype.kind in "iuf":
        for value in (-1, -(10**8), 10**8, int(np.nan_to_num(array).max().clip(0, 10**6)) + 1):
            spot = np.arange(array.size).reshape(array.shape) == chance.randrange(array.size)
            changes.append(
                lambda v=value, s=spot: np.where(s, np.array(v).astype(array.dtype), array)
            )
    return chance.choice(changes)()


def leaves(node):
    """Each place in the manifest, as its container and key. Long lists give their first items."""
    for key in list(node) if isinstance(node, dict) else range(len(node[:4])):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from leaves(node[key])


def attempt(name, X, seed, path):
    chance = random.Random(seed)
    saved = [file for folder in FOLDERS.values() for file in folder.glob(f"{name}.nbm")]
    with saved[seed // 2 % len(saved)].open("rb") as stream:
        model, arrays, version = read_archive(stream, name)
    if arrays and seed % 2:
        number = chance.randrange(len(arrays))
        before = json.dumps(model).split(f'{{"array": {number}}}')[0]
        what = "array near " + "/".join(re.findall(r'"(\w+)": ', before)[-2:])
        arrays[number] = altered_array(arrays[number], chance)
    else:
        node, key = chance.choice(list(leaves(model)))
        node[key] = chance.choice(ODD_VALUES)
        what = f"{key} = {node[key]}"
    write_archive(path, Archive(model, arrays, version))
    try:
        loaded = load(path)
    except InputError:
        return "refused"
    try:
        answers(loaded, X)
        if hasattr(loaded, "explain"):
            loaded.explain(X[-1:])
    except InputError:
        return "refused the rows"
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = [one for one in frames if "nearbayes" in one.filename][-1]
        return f"FAILED {name} {seed}, {what}: {error!r:.70} in {Path(frame.filename).name}"
    return "answered"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name, (_, X) in kinds().items():
            for seed in range(int(sys.argv[1]) * (name != "auto-embed")):
                print(name, seed, file=sys.stderr, flush=True)  # the last line names a crash
                outcomes[attempt(name, X, seed, Path(folder, "altered.nbm"))] += 1
    print(*(f"{count:6} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    sys.exit(any(outcome.startswith("FAILED") for outcome in outcomes))
