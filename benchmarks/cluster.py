"""Two Dask workers against one, each a process with one thread.

python benchmarks/cluster.py [--scale 1.0] [--repeats 3]
"""

import argparse
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster, wait
from sklearn.pipeline import make_pipeline

from nearbayes import GaussianNB, KNeighborsClassifier, MultinomialNB, TextVectorizer
from nearbayes.distributed import fit, predict

PARTITIONS = 4


def table(count, width, seed):
    """Rows made on the workers, and labels that depend on them."""
    chunks = (-(-count // PARTITIONS), width)
    rows = da.random.default_rng(seed).standard_normal((count, width), chunks=chunks)
    rows = rows.astype(np.float32)
    return rows, rows[:, :5].argmax(axis=1)


def some_texts(seed, count):
    words = np.random.default_rng(seed).zipf(1.2, (count, 30)) % 50_000
    texts = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    return pd.DataFrame({"text": texts, "label": words[:, 0] % 5})


def jobs(scale):
    """Name, estimator, rows, labels and queries."""
    rows, labels = table(int(400_000 * scale), 128, 0)
    yield (
        "KNN, 128 columns",
        KNeighborsClassifier(10),
        rows,
        labels,
        table(len(rows) // 20, 128, 1)[0],
    )
    rows, labels = table(int(4_000_000 * scale), 50, 0)
    yield "Gaussian NB, 50 columns", GaussianNB(), rows, labels, rows
    each, meta = int(1_000_000 * scale) // PARTITIONS, some_texts(0, 1)[:0]
    frame = dd.from_map(some_texts, range(PARTITIONS), args=[each], meta=meta)
    pipeline = make_pipeline(TextVectorizer(), MultinomialNB())
    yield (
        "Multinomial NB, texts of 30 words",
        pipeline,
        frame["text"],
        frame["label"],
        frame["text"],
    )


def run(estimator, rows, labels, queries):
    start = time.perf_counter()
    model = fit(estimator, rows, labels)
    fitted = time.perf_counter()
    predictions = predict(model, queries).compute()
    return (fitted - start, time.perf_counter() - fitted), predictions


def measure(workers, scale, repeats):
    """For each job: its rows, the best seconds to fit and to predict, and the predictions."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Even with no dashboard, the scheduler would take port 8787 for its health check.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    results = {}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        for name, estimator, *data in jobs(scale):
            data = client.persist(data)
            wait(data)
            # The first run also imports the package and loads its kernels on each worker.
            runs = [run(estimator, *data) for _ in range(repeats + 1)][1:]
            results[name] = len(data[0]), np.min([t for t, _ in runs], axis=0), runs[0][1]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    one, two = (measure(workers, options.scale, options.repeats) for workers in (1, 2))
    print("| Job | Rows | Step | One worker, s | Two workers, s | Gain |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, (rows, alone, predictions) in one.items():
        np.testing.assert_array_equal(predictions, two[name][2])
        for step, slow, fast in zip(("fit", "predict"), alone, two[name][1], strict=True):
            print(f"| {name} | {rows:,} | {step} | {slow:.2f} | {fast:.2f} | {slow / fast:.2f}x |")


if __name__ == "__main__":
    main()
