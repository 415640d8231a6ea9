"""Time `train` with an empty kernel cache, as after an install, and what `--report` adds.

    python benchmarks/first_run.py

The three inputs run one after another on the same cache, so each compiles only what is new.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from timing import describe_machine, measure_process, show_seconds, table_row
from workloads import inputs


def main():
    print(table_row("`train` on", "First run", "Later runs"), table_row(*["---"] * 3), sep="\n")
    with TemporaryDirectory() as name:
        folder, (texts, labels) = Path(name), inputs.texts(5000)
        cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        frames = {"5,000 texts": pl.DataFrame({"text": texts, "label": labels})}
        for rows in 30_000, 344:
            X, labels = inputs.mixed(rows)
            frames[f"A table of {rows:,} rows"] = pl.from_pandas(X).with_columns(label=labels)
        small, large = "A table of 344 rows", "A table of 30,000 rows"
        report = "--report", folder / "report.html"
        for title, options in ("5,000 texts", ()), (small, ()), (large, ()), (small, report):
            frames[title].write_csv(folder / "rows.csv")
            files = folder / "rows.csv", "-o", folder / "model.nbm", *options
            command = [sys.executable, "-m", "nearbayes", "train", *files]
            times = [measure_process(command, runs, cache).seconds for runs in (1, 3)]
            print(table_row(title + ", with `--report`" * bool(options), *map(show_seconds, times)))
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()
