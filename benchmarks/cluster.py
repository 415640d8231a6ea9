"""Two Dask workers against one, each a process with one thread, and a stream on one core.

python benchmarks/cluster.py [--scale 1.0] [--repeats 3]
"""

import argparse
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster, wait
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from nearbayes import (
    AutoClassifier,
    GaussianNB,
    KNeighborsClassifier,
    MultinomialNB,
    TextVectorizer,
)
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


def some_rows(seed, count):
    """A table whose label follows an interaction and a category with many values."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.standard_normal((count, 12))).add_prefix("x")
    shops = random.integers(2000, size=count)
    odds = 2 * np.sign(frame["x0"] * frame["x1"]) + np.sin(shops) + random.logistic(size=count)
    return frame.assign(shop=[f"s{shop}" for shop in shops], label=odds > 0)


def made_on_workers(make, count):
    return dd.from_map(make, range(PARTITIONS), args=[count // PARTITIONS], meta=make(0, 1)[:0])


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
    frame = made_on_workers(some_texts, int(1_000_000 * scale))
    pipeline = make_pipeline(TextVectorizer(), MultinomialNB())
    yield (
        "Multinomial NB, texts of 30 words",
        pipeline,
        frame["text"],
        frame["label"],
        frame["text"],
    )
    bayes = AutoClassifier("bayes")
    yield 'model="bayes", texts of 30 words', bayes, frame["text"], frame["label"], frame["text"]
    frame = made_on_workers(some_rows, int(4_000_000 * scale))
    rows = frame.drop(columns="label")
    yield 'model="bayes", 13 columns', bayes, rows, frame["label"], rows


def run(estimator, rows, labels, queries):
    start = time.perf_counter()
    model = fit(estimator, rows, labels)
    fitted = time.perf_counter()
    predictions = predict(model, queries).compute()
    return (fitted - start, time.perf_counter() - fitted), predictions


def stream(estimator, rows, labels, queries):
    """The same steps on this process's one thread, from partitions that are in its memory."""
    rows, labels, queries = (dask.compute(*part.to_delayed()) for part in (rows, labels, queries))
    model, start = clone(estimator).set_params(n_jobs=1), time.perf_counter()
    model.fit_batches(lambda: zip(rows, labels, strict=True))
    fitted = time.perf_counter()
    predictions = np.concatenate([model.predict(part) for part in queries])
    return (fitted - start, time.perf_counter() - fitted), predictions


def best(work, repeats, *job):
    """The best seconds to fit and to predict, and the predictions."""
    # The first run also imports the package and loads its kernels on each worker.
    runs = [work(*job) for _ in range(repeats + 1)][1:]
    return np.min([seconds for seconds, _ in runs], axis=0), runs[0][1]


def measure(workers, scale, repeats):
    """For each job: its rows, the best seconds to fit and to predict, and the predictions.

    With one worker, the last two follow again for a stream, if the estimator can take one.
    """
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Even with no dashboard, the scheduler would take port 8787 for its health check.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    results = {}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        for name, estimator, *data in jobs(scale):
            data = client.persist(data)
            wait(data)
            results[name] = len(data[0]), *best(run, repeats, estimator, *data)
            if workers == 1 and isinstance(estimator, AutoClassifier):
                results[name] += best(stream, repeats, estimator, *data)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    one, two = (measure(workers, options.scale, options.repeats) for workers in (1, 2))
    print("| Job | Rows | Step | Stream, s | One worker, s | Two workers, s | Gain |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, (rows, alone, predictions, *streamed) in one.items():
        np.testing.assert_array_equal(predictions, two[name][2])
        local = [f"{seconds:.2f}" for seconds in streamed[0]] if streamed else ["", ""]
        steps = zip(("fit", "predict"), local, alone, two[name][1], strict=True)
        for step, looped, slow, fast in steps:
            seconds = f"{looped} | {slow:.2f} | {fast:.2f}"
            print(f"| {name} | {rows:,} | {step} | {seconds} | {slow / fast:.2f}x |")


if __name__ == "__main__":
    main()
