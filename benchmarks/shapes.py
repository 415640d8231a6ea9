"""Time, memory and model size on data with very many columns or classes.

    python benchmarks/shapes.py [wide] [columns] [texts] [classes]

The first job fits in this process, beside LightGBM with its defaults. The others run commands,
each in a fresh process, on generated files in the system's temporary folder.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from timing import describe_machine, measure, measure_process, show_bytes, show_seconds, table_row
from workloads import inputs

from nearbayes import AutoClassifier

TELLING_COLUMNS, TELLING_TEXTS = 20, 5


def header(*cells):
    print("", table_row(*cells), table_row(*["---"] * len(cells)), sep="\n")


def command(*arguments):
    timing = measure_process([sys.executable, "-m", "nearbayes", *arguments], runs=1)
    return show_seconds(timing.seconds), show_bytes(timing.peak_bytes)


def train(folder, frame):
    """The time, the peak memory and the model's size."""
    frame.write_csv(folder / "rows.csv")
    figures = command("train", folder / "rows.csv", "-o", folder / "model.nbm")
    return *figures, show_bytes((folder / "model.nbm").stat().st_size)


def wide_numbers(rows, columns):
    """A few columns go with the label, and the others are noise."""
    random = np.random.default_rng(0)
    X, labels = random.standard_normal((rows, columns)), random.integers(2, size=rows)
    X[:, :TELLING_COLUMNS] += 0.6 * labels[:, None]
    return X, labels


def wide(folder):
    from lightgbm import LGBMClassifier

    X, labels = wide_numbers(2600, 4000)
    header("Fit 600 rows x 4,000 columns", "Time", "Test accuracy")
    for name, model, rows in (
        ("LightGBM", LGBMClassifier(verbose=-1), X),
        ("Ours, as a frame", AutoClassifier(), pl.DataFrame(X)),
        ("Ours, as a matrix", AutoClassifier(), X),
    ):
        fit = partial(model.fit, rows[:600], labels[:600])
        fit()  # compiles
        seconds, accuracy = measure(fit).seconds, model.score(rows[600:], labels[600:])
        print(table_row(name, show_seconds(seconds), f"{accuracy:.1%}"))


def columns(folder):
    header("`train`, 1,000 rows of numbers", "Time", "Peak memory", "Model", "Data in float64")
    for count in 1100, 2000, 5000, 20_000:  # the first only compiles
        X, labels = wide_numbers(1000, count)
        figures = train(folder, pl.DataFrame(X.round(4)).with_columns(label=labels))
        if count > 1100:
            print(table_row(f"{count:,} columns", *figures, show_bytes(X.nbytes)))


def texts(folder):
    header("`train`, 2,000 rows of texts", "Time", "Peak memory", "Model")
    written, labels = map(np.array, inputs.texts(2000 * 300, length=10))
    random = np.random.default_rng(0)
    wanted = random.choice(np.unique(labels), 2000)
    for count in 9, 10, 100, 300:  # the first only compiles
        cells = random.choice(written, (count, 2000))
        for label in np.unique(labels):
            shape = TELLING_TEXTS, np.count_nonzero(wanted == label)
            cells[:TELLING_TEXTS, wanted == label] = random.choice(written[labels == label], shape)
        frame = pl.DataFrame({f"text {at}": one for at, one in enumerate(cells)})
        figures = train(folder, frame.with_columns(label=wanted))
        if count > 9:
            print(table_row(f"{count} columns", *figures))


def many_classes(kind, count):
    """Two rows of each class. They are noisy copies of the class's own cells."""
    random, labels = np.random.default_rng(0), np.arange(2 * count) % count
    if kind == "numbers":
        cells = random.standard_normal((count, 20))[labels] + random.normal(0, 0.5, (2 * count, 20))
        frame = pl.DataFrame(cells.round(4))
    else:
        letters = random.choice(list("abcdefghiklmnoprstuvy"), (20_000, 6))
        words, size = np.array(list(map("".join, letters))), 20_000 if kind == "texts" else 300
        own, others = (random.integers(size, size=(rows, 10)) for rows in (count, 2 * count))
        cells = words[np.where(random.random(others.shape) < 0.6, own[labels], others)]
        frame = pl.DataFrame({"text": list(map(" ".join, cells))} if kind == "texts" else cells)
    return frame.with_columns(label=pl.Series([f"class {label}" for label in labels]))


def classes(folder):
    header(
        "Two rows a class",
        "`train`",
        "Memory",
        "Model",
        *("`predict`", "Memory"),
        *("`evaluate`", "Memory"),
    )
    files = folder / "model.nbm", folder / "rows.csv"
    for kind in "texts", "numbers", "categories":
        for count in 1100, 5000, 20_000:  # the first only compiles
            figures = train(folder, many_classes(kind, count))
            figures += command("predict", *files) + command("evaluate", *files)
            if count > 1100:
                print(table_row(f"{count:,} classes, {kind}", *figures), flush=True)


def main():
    jobs = {job.__name__: job for job in (wide, columns, texts, classes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    for name in parser.parse_args().jobs:
        with TemporaryDirectory() as folder:
            jobs[name](Path(folder))
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()
