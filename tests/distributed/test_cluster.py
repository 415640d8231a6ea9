"""A real cluster of two processes on loopback, which loses a worker in mid-job."""

import os
from contextlib import suppress

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from nearbayes import (
    AutoClassifier,
    GaussianNB,
    KNeighborsClassifier,
    MultinomialNB,
    TextVectorizer,
)
from nearbayes.auto.streaming import fit as streams
from nearbayes.distributed import fit, predict_proba
from nearbayes.distributed.partitions import partitions
from nearbayes.distributed.placement import assign_workers

rng = np.random.default_rng(0)
LABELS = np.sort(rng.integers(3, size=20_000))
ROWS = rng.integers(40, size=(20_000, 3)) + 5.0 * LABELS[:, None]
QUERIES = ROWS[::100] + 0.5


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Even with no dashboard, the scheduler would take port 8787 for its health check.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def fatal_once(array, marker):
    """The same array, but the first worker to read its last block dies on the spot."""

    def read(block, block_id):
        if block_id[0] == array.numblocks[0] - 1 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    return array.map_blocks(read, meta=array._meta)


def test_indexes_are_planned_evenly_and_near_their_rows(client):
    rows = da.from_array(ROWS, (5000, 3)).map_blocks(np.copy)
    worker, other = client.nthreads()
    rows = client.persist(rows, workers=[worker])
    wait(rows)
    assert assign_workers(partitions(rows)) == [[worker], [worker], [other], [other]]


def test_naive_bayes_survives_a_death_while_fitting(client, tmp_path):
    model = fit(GaussianNB(), fatal_once(da.from_array(ROWS, (2500, 3)), tmp_path / "died"), LABELS)
    assert (tmp_path / "died").exists()
    expected = GaussianNB().fit(ROWS, LABELS).predict_proba(QUERIES)
    assert_allclose(predict_proba(model, da.from_array(QUERIES, (50, 3))).compute(), expected)


def test_no_row_is_lost_or_counted_twice_if_a_worker_dies_while_counting(
    client, tmp_path, monkeypatch
):
    client.wait_for_workers(2)
    monkeypatch.setattr("nearbayes.auto.streaming.sample.MAX_ROWS", 1500)
    texts = [f"w{a:.0f} v{b:.0f} u{row % 5000}" for row, (a, b, _) in enumerate(ROWS)]
    table = pd.DataFrame({"text": texts, "c": ROWS[:, 2]})
    expected = AutoClassifier("bayes").fit_batches(lambda: [(table, LABELS)])
    marker = tmp_path / "died"

    def count_or_die(rest, rows, min_population):
        """The worker dies with counts that it has made and not yet handed on."""
        from nearbayes.auto.streaming.fit import _count_part

        counted = _count_part(rest, rows, min_population)
        if rows.indices[0] >= 10_000:
            with suppress(FileExistsError):
                marker.touch(exist_ok=False)
                os._exit(1)
        return counted

    monkeypatch.setattr(streams, "_count_part", count_or_die)
    model = fit(AutoClassifier("bayes"), dd.from_pandas(table, npartitions=10), LABELS)
    assert marker.exists()
    assert model.summary_.class_rows == np.bincount(LABELS).tolist()
    shares = predict_proba(model, dd.from_pandas(table[::50], npartitions=2)).compute()
    assert_allclose(shares, expected.predict_proba(table[::50]), atol=1e-5)


def test_indexes_stay_on_the_workers_and_are_rebuilt_after_a_death(client, tmp_path):
    client.wait_for_workers(2)
    model = fit(KNeighborsClassifier(), da.from_array(ROWS, (2500, 3)), LABELS)
    held = {key for keys in client.has_what().values() for key in keys}
    assert sum(str(key).startswith("index") for key in held) == 8
    queries = fatal_once(da.from_array(QUERIES, (50, 3)), tmp_path / "died")
    shares = predict_proba(model, queries).compute()
    assert (tmp_path / "died").exists()
    assert_allclose(shares, KNeighborsClassifier().fit(ROWS, LABELS).predict_proba(QUERIES))


def test_texts(client):
    texts = pd.Series([f"w{a:.0f} v{b:.0f}" for a, b, _ in ROWS[::10]])
    pipeline = make_pipeline(TextVectorizer(min_df=2), MultinomialNB())
    lazy = dd.from_pandas(pd.DataFrame({"text": texts, "label": LABELS[::10]}), npartitions=4)
    shares = predict_proba(fit(pipeline, lazy["text"], lazy["label"]), lazy["text"]).compute()
    assert_allclose(shares, clone(pipeline).fit(texts, LABELS[::10]).predict_proba(texts))


def test_rows_keep_their_labels_through_a_shuffle_between_workers(client):
    client.wait_for_workers(2)
    table = pd.DataFrame({"a": ROWS[:, 0], "label": LABELS, "shop": ROWS[:, 1] % 7})
    frame = dd.from_pandas(table, npartitions=4).shuffle("shop")
    model = fit(GaussianNB(), frame[["a"]], frame.label)
    local = GaussianNB().fit(table[["a"]], LABELS)
    assert_allclose(model.theta_, local.theta_)
    shares = predict_proba(model, frame[["a"]]).compute()
    assert_allclose(shares, local.predict_proba(frame.compute()[["a"]]))
