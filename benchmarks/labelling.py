"""How honest the estimate is when rows are picked, and how many labels `nearbayes label` saves.

    python benchmarks/labelling.py label DATA_FOLDER [--data banking77] [--seeds 3] [--most 1000]
    python benchmarks/labelling.py update DATA_FOLDER [--data banking77] [--seeds 3]
    python benchmarks/labelling.py latency DATA_FOLDER [--rows 100000]

The folder holds NAME.train.csv and NAME.test.csv, or else NAME.csv, perhaps compressed, with the
labels in `label`, in NAME or else last. Each seed draws its own rows to label and to test on.

`label` starts from no labels, and answers the page's learner with the true ones. It trains again
after 10 labels or 20% more, which is less often than the page does. `update` trains on random rows,
and then adds the model's mistakes or its least sure rows with `picked=True`. `latency` runs the
command, and times the request that saves a label and returns the next row, while the model trains
again and again.
"""

import argparse
import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import NamedTuple
from urllib.request import Request, urlopen

import numpy as np
import polars as pl

from nearbayes import AutoClassifier
from nearbayes.server.labelling.learner import Learner
from nearbayes.server.labelling.random_order import is_random_turn, sampled_rows

POOL_ROWS, TEST_ROWS = 6000, 3000
FIRST_ROWS = 300
ROUNDS = {5: 40, 150: 6}  # by the rows in a batch


class Round(NamedTuple):
    labels: int
    accuracy: float  # on the test rows
    estimate: float
    low: float
    high: float


def load(folder, name):
    frame = pl.read_csv(next(folder.glob(f"{name}.csv*")), infer_schema=False)
    names = "label", name.removesuffix(".train").removesuffix(".test"), frame.columns[-1]
    label = next(one for one in names if one in frame.columns)
    return frame.drop(label), frame[label].to_numpy()


def draw(folder, name, seed):
    """Rows to label, in a random order, and test rows."""
    random, is_split = np.random.default_rng(seed), any(folder.glob(f"{name}.test.csv*"))
    X, y = load(folder, f"{name}.train" if is_split else name)
    order = random.permutation(len(y))
    if is_split:
        test_X, test_y = load(folder, f"{name}.test")
        tested = random.permutation(len(test_y))[:TEST_ROWS]
    else:
        test_X, test_y, tested, order = X, y, order[:TEST_ROWS], order[TEST_ROWS:]
    return X[order[:POOL_ROWS]], y[order[:POOL_ROWS]], (test_X[tested], test_y[tested])


def accuracy_on(test, model):
    return np.mean(model.predict(test[0]) == test[1])


def label_rounds(X, y, test, most):
    learner, order = Learner(X, {"n_jobs": 1}), list(range(len(y)))
    labels, picked = {}, set()
    while True:
        count = min(max(10, len(labels) // 5), most - len(labels))
        advice = learner.advise(labels, picked, [], count)
        if advice.estimate:
            yield Round(len(labels), accuracy_on(test, learner.classifier), *advice.estimate)
        if not count:
            return
        for _ in range(count):
            n_sampled = len(sampled_rows(order, labels.__contains__))
            row = order[n_sampled]
            if not is_random_turn(n_sampled, len(picked), len(labels)):
                row = next(row for row in advice.rows if row not in labels)
            labels[row] = y[row]
            picked.add(row)
            picked.difference_update(sampled_rows(order, labels.__contains__))


def update_rounds(X, y, test, kind, size):
    model = AutoClassifier(n_jobs=1).fit(X[:FIRST_ROWS], y[:FIRST_ROWS])
    rest = np.arange(FIRST_ROWS, len(y))
    for _ in range(ROUNDS[size]):
        if kind == "mistakes":
            chosen = rest[model.predict(X[rest]) != y[rest]][:size]
        else:
            chosen = rest[model.predict_proba(X[rest]).max(axis=1).argsort()[:size]]
        if not len(chosen):
            return
        model.update(X[chosen], y[chosen], picked=True)
        rest, summary = np.setdiff1d(rest, chosen), model.summary_
        yield Round(
            len(y) - len(rest), accuracy_on(test, model), summary.accuracy, *summary.interval
        )


def show_coverage(name, runs):
    _, accuracies, estimates, lows, highs = np.concatenate(runs).T
    print(
        f"{name}: the interval holds in {np.mean((lows <= accuracies) & (accuracies <= highs)):.0%}"
        f" of {len(lows)} rounds, and is too low in {np.mean(highs < accuracies):.0%}. Mean width "
        f"{np.mean(highs - lows):.1%}, bias {np.mean(estimates - accuracies):+.1%}.",
        flush=True,
    )


def label(arguments):
    budgets, runs, at_random = [arguments.most // part for part in (4, 2, 1)], [], []
    for seed in range(arguments.seeds):
        X, y, test = draw(arguments.folder, arguments.data, seed)
        runs.append(list(label_rounds(X, y, test, arguments.most)))
        learner = Learner(X, {"n_jobs": 1})
        for budget in budgets:
            learner.advise(dict(enumerate(y[:budget])), [], [], 0)
            at_random.append(accuracy_on(test, learner.classifier))
    show_coverage(arguments.data, runs)
    counts = sorted({one.labels for run in runs for one in run})
    curve = np.mean([np.interp(counts, *np.array(run).T[:2]) for run in runs], axis=0)
    print("Labels  Random  Picked  Picked labels that match random ones")
    for budget, target in zip(budgets, np.reshape(at_random, (-1, 3)).mean(axis=0), strict=True):
        needed = np.interp(target, np.maximum.accumulate(curve), counts, right=np.nan)
        print(f"{budget:6,} {target:7.1%} {np.interp(budget, counts, curve):7.1%} {needed:7,.0f}")


def update(arguments):
    draws = [draw(arguments.folder, arguments.data, seed) for seed in range(arguments.seeds)]
    for kind, size in product(["mistakes", "least sure"], ROUNDS):
        runs = [list(update_rounds(*rows, kind, size)) for rows in draws]
        show_coverage(f"{arguments.data}, {kind}, {size} a batch", runs)


def latency(arguments):
    X, y = load(arguments.folder, f"{arguments.data}.train")
    rows = np.random.default_rng(0).integers(len(y), size=arguments.rows)
    y, first = y[rows], X.columns[0]
    distinct = pl.format("{} {}", first, pl.int_range(pl.len())).alias(first)
    known = pl.Series("label", [*y[:1000], *[None] * (len(y) - 1000)])
    with TemporaryDirectory() as folder:
        X[rows].with_columns(distinct, known).write_csv(Path(folder) / "rows.csv")
        command = [sys.executable, "-m", "nearbayes", "label", "rows.csv", "-oout.csv", "--port=0"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(filter(None, (re.search(r"http\S+", line) for line in server.stderr)))[0]
                times, guessed = time_labels(url, y)
            finally:
                server.terminate()
    median, slow, slowest = np.percentile(times, [50, 99, 100]) * 1000
    print(
        f"{len(times)} labels among {len(y):,} rows, {guessed} with a model's guess: median "
        f"{median:.1f} ms, 99th percentile {slow:.1f} ms, slowest {slowest:.1f} ms"
    )


def time_labels(url, y, count=200):
    def ask(path, body=None):
        content = body and json.dumps(body).encode()
        with urlopen(Request(url + path, content, {"Content-Type": "application/json"})) as answer:
            return json.load(answer)

    state, times, guessed = ask("state"), [], 0
    for _ in range(count):
        row, start = state["next"]["row"], perf_counter()
        change = {"session": state["session"], "row": row, "label": y[row], "previous": ""}
        state = ask("label", change)
        times.append(perf_counter() - start)
        guessed += bool(state["next"]["guess"])
        sleep(0.15)  # as fast as the page takes keys
    return times, guessed


def main():
    works = {"label": label, "update": update, "latency": latency}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", choices=works)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", default="banking77")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--most", type=int, default=1000, help="the labels that `label` gives")
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    works[arguments.work](arguments)


if __name__ == "__main__":
    main()
