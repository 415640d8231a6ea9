"""How many labels `nearbayes label` saves, how honest its estimate is, and how soon it answers.

    python benchmarks/labelling.py simulate DATA_FOLDER [--data banking77] [--most 4000]
    python benchmarks/labelling.py latency DATA_FOLDER [--rows 100000]

The folder holds NAME.train.csv and NAME.test.csv, perhaps compressed, with the labels in `label` or
else last. `simulate` starts from no labels, and answers the page's learner with the true ones. It
trains again after every 10 labels or 4% more, which is less often than the page does. `latency`
runs the command, and times the request that saves a label and returns the next row, while
the model trains again and again.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from urllib.request import Request, urlopen

import numpy as np
import polars as pl

from nearbayes import AutoClassifier
from nearbayes.server.labelling.learner import Learner

BUDGETS = 250, 500, 1000, 2000, 4000
SEEDS = 5  # of random labelling


def load(folder, name, part):
    frame = pl.read_csv(next(folder.glob(f"{name}.{part}.csv*")), infer_schema=False)
    label = "label" if "label" in frame.columns else frame.columns[-1]
    return frame.drop(label), frame[label].to_numpy()


def picked_curve(X, y, test, most):
    """For each round: the labels, the test accuracy, the estimate and its interval."""
    learner, labels, curve = Learner(X, {}), {}, []
    stops = sorted({*BUDGETS, *(budget // 2 for budget in BUDGETS), most})
    while True:
        room = next((stop - len(labels) for stop in stops if stop > len(labels)), 0)
        advice = learner.advise(labels, [], min(max(10, len(labels) // 25), room))
        if advice.estimate:
            accuracy = np.mean(learner.classifier.predict(test[0]) == test[1])
            curve.append((len(labels), accuracy, *advice.estimate))
        if len(labels) >= most:
            return np.array(curve), list(labels)
        labels |= {row: y[row] for row in advice.rows}


def random_accuracy(X, y, test, count):
    learner, found = Learner(X, {}), []
    for seed in range(SEEDS):
        rows = np.random.default_rng(seed).permutation(len(y))[:count].tolist()
        learner.advise({row: y[row] for row in rows}, [], 0)
        found.append(np.mean(learner.classifier.predict(test[0]) == test[1]))
    return np.mean(found)


def simulate(arguments):
    (X, y), test = (load(arguments.folder, arguments.data, part) for part in ("train", "test"))
    test = test[0][:4000], test[1][:4000]
    curve, order = picked_curve(X, y, test, arguments.most * 5 // 8)
    counts, accuracies, estimates, lows, highs = curve.T
    smoothed = np.convolve(np.pad(accuracies, 1, "edge"), np.ones(3) / 3, "valid")
    print("Random labels  Accuracy  Picked labels to reach it  Share  Accuracy of half as many")
    for budget in (budget for budget in BUDGETS if budget <= arguments.most):
        target = random_accuracy(X, y, test, budget)
        needed = np.interp(target, np.maximum.accumulate(smoothed), counts, right=np.nan)
        half = np.interp(budget // 2, counts, accuracies)
        print(f"{budget:13,} {target:9.1%} {needed:26,.0f} {needed / budget:6.0%} {half:25.1%}")
    print("\nLabels   Test   Plotted (interval)   Left out   train: test   printed (interval)")
    for count, accuracy, estimate, low, high in curve[np.isin(counts, BUDGETS)]:
        rows, partial = order[: int(count)], np.full(len(y), None)
        partial[rows] = y[rows]
        plain, whole = AutoClassifier().fit(X[rows], y[rows]), AutoClassifier().fit(X, partial)
        print(
            f"{count:6,.0f} {accuracy:6.1%} {estimate:9.1%} ({low:.0%}-{high:.0%}) "
            f"{plain.summary_.accuracy:11.1%} {whole.score(*test):13.1%} "
            f"{whole.summary_.accuracy:9.1%} ({whole.summary_.interval[0]:.0%}-"
            f"{whole.summary_.interval[1]:.0%})"
        )
    errors, inside = estimates - accuracies, (lows <= accuracies) & (accuracies <= highs)
    print(
        f"Over {len(curve)} rounds, the plot is off by {np.abs(errors).mean():.1%} on average "
        f"(bias {errors.mean():+.1%}), and its interval holds the test accuracy in "
        f"{inside.mean():.0%}."
    )


def latency(arguments):
    X, y = load(arguments.folder, arguments.data, "train")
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
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", choices=["simulate", "latency"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", default="banking77")
    parser.add_argument("--most", type=int, default=4000, help="the largest random budget")
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    {"simulate": simulate, "latency": latency}[arguments.work](arguments)


if __name__ == "__main__":
    main()
