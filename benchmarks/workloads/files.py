"""Reading other tools' files, and cells as people type them."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from nearbayes.features.columns import Schema
from nearbayes.io.tables import read_table
from workloads import Race, inputs, scratch


def cases():
    yield "Reading a workbook", workbook
    yield "Reading a LIBSVM file", libsvm
    yield "Reading an ARFF file", weka
    yield "Parsing money, percentages and dates", typed_cells


def reading(path, name, peer):
    return Race(partial(read_table, path), {name: partial(peer, path)})


def workbook(size):
    pl.from_pandas(inputs.mixed(size.rows(5000))[0]).write_excel(path := scratch() / "rows.xlsx")
    return reading(path, "pandas with Calamine", partial(pd.read_excel, engine="calamine"))


def libsvm(size):
    path = str(scratch() / "rows.svm")
    dump_svmlight_file(*inputs.counts(size.rows(10_000), 20_000, 5), path)
    return reading(path, "scikit-learn", load_svmlight_file)


def weka(size):
    X, y = inputs.numbers(size.rows(20_000), 12, 3)
    header = ["@relation rows", *(f"@attribute x{i} numeric" for i in range(12))]
    rows = pl.DataFrame(X.round(4), orient="row").with_columns(label=y)
    lines = [*header, "@attribute class {0,1,2}", "@data", rows.write_csv(include_header=False)]
    (path := scratch() / "rows.arff").write_text("\n".join(lines))
    return reading(path, "SciPy", arff.loadarff)


def typed_cells(size):
    """The peer is told each column's format, and we infer it."""
    amounts = np.random.default_rng(0).lognormal(7, 1, size.rows(50_000))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(amounts.astype(int), "D")
    frame = pd.DataFrame({"price": [f"${amount:,.2f}" for amount in amounts]})
    frame["share"] = [f"{amount % 100:.1f}%" for amount in amounts]
    frame["day"] = days.strftime("%d %b %Y")

    def by_hand():
        price = frame["price"].str.replace("[$,]", "", regex=True).astype(float)
        share = frame["share"].str.rstrip("%").astype(float) / 100
        return price, share, pd.to_datetime(frame["day"], format="%d %b %Y")

    return Race(lambda: Schema.infer(frame, {"day": "date"}).read(frame), {"pandas": by_hand})
