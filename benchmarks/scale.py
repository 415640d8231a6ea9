"""Time and peak memory of whole commands on large generated files.

    python benchmarks/scale.py [texts] [table] [embeddings] [stream] [--gigabytes 5]

The files go to the system's temporary folder, which needs room for the largest.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import describe_machine, measure_process, show_bytes, show_seconds, table_row
from workloads import inputs


def run(name, *arguments):
    timing = measure_process([sys.executable, "-m", "nearbayes", *arguments], runs=1)
    if name:
        print(table_row(name, show_seconds(timing.seconds), show_bytes(timing.peak_bytes)))


def growing(frame, what, folder):
    for rows in 20_000, 100_000, 1_000_000:  # the first only compiles
        frame.head(rows).write_csv(folder / "rows.csv")
        name = f"`train`, {rows:,} {what}" * (rows > 20_000)
        run(name, "train", folder / "rows.csv", "-o", folder / "model.nbm")


def texts(folder, options):
    written, labels = inputs.texts(1_000_000)
    growing(pl.DataFrame({"text": written, "label": labels}), "short texts", folder)


def table(folder, options):
    X, labels = inputs.numbers(1_000_000, 50, 5)
    growing(pl.DataFrame(X.round(4)).with_columns(label=labels), "rows of 50 columns", folder)


def embeddings(folder, options):
    random, rows, width = np.random.default_rng(0), 500_000, 768
    labels, mixing = random.integers(10, size=rows), random.standard_normal((48, width), "f")
    hidden = random.standard_normal((10, 48), "f")[labels] / 2
    X = (hidden + random.standard_normal((rows, 48), "f")) @ mixing
    X += random.standard_normal(X.shape, "f")
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    for count in 20_000, rows:
        np.save(folder / "rows.npy", X[:count])
        np.save(folder / "labels.npy", labels[:count])
        name = f"`train`, {rows:,} x {width} float32 ({show_bytes(X.nbytes)})" * (count == rows)
        files = folder / "rows.npy", "--labels", folder / "labels.npy", "-o", folder / "model.nbm"
        run(name, "train", *files)


def stream(folder, options):
    """Every row differs: each is two texts from a pool, one after the other."""
    written, labels = inputs.texts(200_000, length=60)
    pool = pl.DataFrame({"text": written, "label": labels}).sort("label")
    data, model, turn = folder / "rows.csv", folder / "model.nbm", 0
    with data.open("wb") as file:
        while file.tell() < options.gigabytes * 1e9:
            turn += 1
            paired = pl.col("text") + " " + pl.col("text").shuffle(turn).over("label")
            rows = pool.with_columns(paired).sample(fraction=1, shuffle=True, seed=turn)
            rows.write_csv(file, include_header=turn == 1)
    size = f"{data.stat().st_size / 1e9:.1f} GB of texts"
    run(f"`train --model bayes`, {size}", "train", data, "--model", "bayes", "-o", model)
    run(f"`predict`, {size}", "predict", model, data)
    run(f"`evaluate`, {size}", "evaluate", model, data)


def main():
    jobs = {job.__name__: job for job in (texts, table, embeddings, stream)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--gigabytes", type=float, default=5)
    options = parser.parse_args()
    print(table_row("Command", "Time", "Peak memory"), table_row(*["---"] * 3), sep="\n")
    for name in options.jobs:
        with TemporaryDirectory() as folder:
            jobs[name](Path(folder), options)
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()
