"""Time approximate search beside the fastest approximate indexes, in batches and singly.

    python benchmarks/approximate.py [--embeddings FILE.npy]

We ask for a recall of 0.98 at k = 10. Each peer gets the fastest of several settings that reaches
it on these very queries. A ratio is the fastest peer's time over ours.
"""

import argparse
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import scann
from search import THREADS, K, latent, normal, random, timed, topics
from timing import describe_machine, measure, show_seconds, table_row

from nearbayes import NearestNeighbors

RECALL, QUERIES, SCORED, SINGLES = 0.98, 10_000, 1000, 500
EFFORTS = np.unique(np.geomspace(1, 512, 56).astype(int)).tolist()
REFINED = 2, 4, 8, 16  # times k rows are measured in full


def blobs(count, width):
    """Clusters that spread over every axis."""
    return normal(300, width)[random.integers(300, size=count)] + normal(count, width)


def refined(rows, description):
    """A peer is a list of settings: functions from an effort to a batch and a single search."""
    cells = int(len(rows) ** 0.5)
    index = faiss.index_factory(rows.shape[1], description.format(f"IVF{cells}") + ",RFlat")
    index.train(rows[: 60 * cells])
    index.add(rows)

    def setting(refine, effort):
        index.k_factor, faiss.extract_index_ivf(index).nprobe = refine, effort
        return faiss_searches(index)

    return [partial(setting, refine) for refine in REFINED]


def faiss_searches(index):
    return (lambda queries: index.search(queries, K)[1],) * 2


def fast_scan(rows):
    return refined(rows, f"{{}},PQ{rows.shape[1] // 2}x4fs")


def fast_scan_on_axes(rows):
    """With as many principal axes as hold 90% of the variance."""
    variances = np.linalg.eigvalsh(np.cov(rows[:5000].T))[::-1]
    axes = 8 * (int(np.searchsorted(variances.cumsum(), 0.9 * variances.sum())) // 8 + 1)
    return refined(rows, f"PCA{axes},{{}},PQ{axes}x4fs") if 2 * axes <= rows.shape[1] else []


def rabitq(rows):
    return refined(rows, "RR,{},RaBitQfs")


def graph(rows):
    index = faiss.IndexHNSWFlat(rows.shape[1], 16)
    index.hnsw.efConstruction = 80
    index.add(rows)

    def setting(effort):
        index.hnsw.efSearch = K + effort
        return faiss_searches(index)

    return [setting]


def scann_tree(rows):
    leaves = int(len(rows) ** 0.5)
    builder = scann.scann_ops_pybind.builder(rows, K, "squared_l2")
    builder = builder.tree(leaves, 10, 200 * leaves)  # with far fewer rows it drops most leaves
    index = builder.score_ah(2, training_sample_size=20_000).reorder(100).build()
    index.set_num_threads(THREADS)

    def setting(refine, effort):
        sizes = K, K * refine, effort
        return (
            lambda queries: index.search_batched_parallel(queries, *sizes)[0],
            lambda query: index.search(query[0], *sizes),
        )

    return [partial(setting, refine) for refine in REFINED]


PEERS = {
    "ScaNN": scann_tree,
    "FAISS HNSW": graph,
    "FAISS IVF-PQ": fast_scan,
    "FAISS RaBitQ": rabitq,
    "FAISS PCA, IVF-PQ": fast_scan_on_axes,
}


def seconds(queries, batch, single):
    """For each query: in one batch, and one at a time, for which FAISS is fastest on one thread."""
    together = measure(partial(batch, queries)).seconds / len(queries)
    singles = list(queries[:SINGLES, None])
    faiss.omp_set_num_threads(1)
    alone = measure(lambda: list(map(single, singles))).seconds / SINGLES
    faiss.omp_set_num_threads(THREADS)
    return together, alone


def race(name, points):
    queries, rows = np.split(points, [QUERIES])
    truth = NearestNeighbors(n_neighbors=K).fit(rows).kneighbors(queries[:SCORED])[1]

    def recall(search):
        return (search(queries[:SCORED])[:, :, None] == truth[:, None]).any(axis=2).mean()

    def least_effort(setting):
        best = 0.0
        for position, effort in enumerate(EFFORTS):
            reached = recall(setting(effort)[0])
            if reached >= RECALL:
                return effort
            if position > 8 and reached < best + 1e-4 < RECALL - 0.005:  # too few are refined
                return None
            best = reached
        return None

    ours = NearestNeighbors(n_neighbors=K, recall=RECALL)
    built = measure(partial(ours.fit, rows), long_run=10).seconds
    mine, theirs, builds = seconds(queries, ours.kneighbors, ours.kneighbors), {}, []
    for peer, build in PEERS.items():
        took, settings = timed(partial(build, rows))
        efforts = [(setting, least_effort(setting)) for setting in settings]
        if times := [seconds(queries, *setting(effort)) for setting, effort in efforts if effort]:
            theirs[peer] = np.min(times, axis=0)
            builds.append(took)
    reached = recall(partial(ours.kneighbors, return_distance=False))
    about = f"{name}, {len(rows):,} x {rows.shape[1]}, recall {reached:.3f}"
    for way, how in enumerate(["batch", "single"]):
        cells = [show_seconds(theirs[peer][way]) if peer in theirs else "" for peer in PEERS]
        ratio = f"{min(times[way] for times in theirs.values()) / mine[way]:.1f}x"
        ratio += f", build {min(builds) / built:.1f}x" * (not way)
        print(table_row(about, how, show_seconds(mine[way]), *cells, ratio), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", type=Path, help="a float32 matrix of real embeddings")
    options = parser.parse_args()
    print(table_row("Rows", "Queries", "Ours, a query", *PEERS, "Ratio"))
    print(table_row(*["---"] * (4 + len(PEERS))))
    for name, make, count, width in [
        ("clusters near a subspace", topics, 250_000, 256),
        ("clusters near a subspace", topics, 500_000, 96),
        ("12 factors", partial(latent, factors=12, noise=0.3), 300_000, 128),
        ("round clusters", blobs, 200_000, 128),
    ]:
        race(name, make(count + QUERIES, width))
    if options.embeddings:
        race("sentence embeddings", random.permutation(np.load(options.embeddings)))
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()
