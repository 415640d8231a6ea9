"""Time exact search beside the fastest peers, and check it against a float64 scan.

    python benchmarks/search.py [SUITE ...] [--fashion FOLDER] [--embeddings FILE.npy]

A ratio is the peer's time over ours, in one run with equal threads, at k = 10.
"""

import argparse
import gzip
from functools import partial
from itertools import product
from pathlib import Path
from time import perf_counter

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import pairwise_distances
from sparse_dot_topn import sp_matmul_topn
from timing import describe_machine, measure, show_seconds, table_row

from nearbayes import NearestNeighbors
from nearbayes.runtime.threads import thread_count

K, THREADS = 10, thread_count()
CHECKED = 8  # queries compared with a float64 scan
random = np.random.default_rng(7)


def normal(count, width):
    return random.standard_normal((count, width), np.float32)


def latent(count, width, factors=32, noise=1.0):
    return normal(count, factors) @ normal(factors, width) + noise * normal(count, width)


def topics(count, width):
    """Overlapping clusters near a subspace, as embeddings lie."""
    factors = normal(500, 24)[random.integers(500, size=count)] + 0.7 * normal(count, 24)
    return factors @ normal(24, width) + normal(count, width)


def uniform(count, width):
    return random.random((count, width))


HARD = {
    "sorted rows": lambda n, d: latent(n, d, 1, 0.2),
    "many copies": lambda n, d: latent(n // 50, d)[random.integers(n // 50, size=n)],
    "small integers": lambda n, d: random.integers(0, 3, (n, d)),
    "one column x 100": lambda n, d: normal(n, d) * np.r_[100, np.ones(d - 1)],
    "one column x 10,000": lambda n, d: normal(n, d) * np.r_[1e4, np.ones(d - 1)],
    "heavy tails": lambda n, d: random.standard_cauchy((n, d)),
    "5 tight clusters": lambda n, d: 1e3 * normal(5, d)[random.integers(5, size=n)] + normal(n, d),
}


def faiss_flat(rows, metric):
    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
    index = faiss.IndexFlat(rows.shape[1], kind.get(metric, faiss.METRIC_INNER_PRODUCT))
    rows = rows.astype(np.float32, copy=metric == "cosine")
    if metric == "cosine":
        faiss.normalize_L2(rows)
    index.add(rows)
    return lambda queries: index.search(queries, K)


def scipy_tree(rows, metric):
    tree = cKDTree(rows, balanced_tree=False)  # the faster to build, and no slower to search
    return lambda queries: tree.query(queries, K, workers=THREADS)


def pykdtree(rows, metric):
    return partial(KDTree(rows).query, k=K)


def top_products(rows, metric):
    columns = sparse.csr_matrix(rows.T)
    return lambda queries: sp_matmul_topn(queries, columns, K, sort=True, n_threads=THREADS)


FAISS, TREES = {"FAISS flat": faiss_flat}, {"cKDTree": scipy_tree, "pykdtree": pykdtree}


def timed(work):
    start = perf_counter()
    result = work()
    return perf_counter() - start, result


def scan(rows, queries, metric):
    """The K smallest float64 distances of each query."""
    if metric == "euclidean":
        metric = "minkowski"  # SciPy's, which subtracts before it squares
    parts = [
        pairwise_distances(queries.astype(float), rows[at : at + 50_000].astype(float), metric)
        for at in range(0, rows.shape[0], 50_000)
    ]
    return np.sort(np.hstack(parts), axis=1)[:, :K]


def race(name, points, asked, peers, metric="euclidean", *, singly=False, builds=False):
    rows, queries = points[asked:], points[:asked]
    ours = NearestNeighbors(n_neighbors=K, metric=metric).fit(rows)
    truth = scan(rows, queries[:CHECKED], metric)
    np.testing.assert_allclose(ours.kneighbors(queries[:CHECKED])[0], truth, 1e-9, 1e-12)

    def seconds(search, share=1):
        if singly:
            return measure(lambda: [search(row[None]) for row in queries]).seconds / asked
        return measure(lambda: search(queries[: asked // share])).seconds * share

    searches = {peer: build(rows, metric) for peer, build in peers.items()}
    if len(searches) > 1:  # a trial on a few queries drops the peers that are far behind
        trials = {peer: seconds(search, 20) for peer, search in searches.items()}
        searches = {p: s for p, s in searches.items() if trials[p] < 3 * min(trials.values())}
    theirs, peer = min((seconds(search), peer) for peer, search in searches.items())
    mine = seconds(ours.kneighbors)
    ratio = f"{theirs / mine:.1f}x"
    if builds:
        built = min(measure(partial(build, rows, metric)).seconds for build in peers.values())
        ratio += f", build {built / measure(lambda: ours.fit(rows)).seconds:.1f}x"
    about = f"{name}, {rows.shape[0]:,} x {rows.shape[1]:,}, {metric}"
    cells = about, f"{asked:,}", show_seconds(mine), peer, show_seconds(theirs), ratio
    print(table_row(*cells), flush=True)


def dense(real):
    for count, width in (
        (50_000, 64),
        (1_000_000, 64),
        (200_000, 128),
        (100_000, 384),
        (50_000, 1024),
    ):
        race("32 factors", latent(count + 3000, width), 3000, FAISS)
    for count, width in (200_000, 64), (100_000, 256), (50_000, 1024):
        race("independent columns", normal(count + 3000, width), 3000, FAISS)
    for name, points, metric in real:
        race(name, points, 3000, FAISS, metric)


def manhattan(real):
    for count, width in (100_000, 64), (50_000, 384):
        race("generated", latent(count + 2000, width), 2000, FAISS, "manhattan")
    for name, points, _ in real:
        race(name, points, 1000, FAISS, "manhattan")


def single(real):
    for count, width in (50_000, 64), (200_000, 128), (100_000, 768):
        race("one at a time", latent(count + 50, width), 50, FAISS, singly=True)


def trees(real):
    for count, width, asked in [
        (50_000, 2, 200_000),
        (5_000_000, 2, 500_000),
        (1_000_000, 3, 200_000),
        (1_000_000, 5, 100_000),
        (200_000, 8, 20_000),
        (5_000_000, 8, 20_000),
    ]:
        race("uniform", uniform(count + asked, width), asked, TREES, builds=True)


def middle(real):
    for width in 10, 16, 32, 63:
        race("normal", normal(204_000, width), 4000, FAISS | TREES)
    for width, factors in (12, 3), (32, 4), (48, 8):
        race(f"{factors} factors", latent(510_000, width, factors, 0.01), 10_000, FAISS | TREES)


def hard(real):
    for (name, make), metric in product(HARD.items(), ["euclidean", "manhattan"]):
        points = make(102_000, 96).astype(np.float32)
        if name == "sorted rows":
            points[2000:] = points[2000:][np.argsort(points[2000:, 0])]
        race(name, points, 2000, FAISS, metric)
    for name, make in HARD.items():
        race(name, make(550_000, 3).astype(float), 50_000, TREES)


def texts(real):
    for count, length in (200_000, 12), (20_000, 200):
        terms = (50_000 ** random.random((count + 2000, length))).astype(np.int32)  # Zipf's law
        starts = np.arange(0, terms.size + 1, length)
        counts = sparse.csr_matrix((np.ones(terms.size, np.float32), terms.ravel(), starts))
        counts.sum_duplicates()
        weights = TfidfTransformer().fit_transform(counts)
        race(f"tf-idf, {length} words", weights, 2000, {"sparse_dot_topn": top_products}, "cosine")


def choice(real):
    """`auto` beside the faster of our own two exact indexes."""
    for count, width, k in product([3000, 200_000], [3, 6, 9, 14, 24], [1, 10, 100, 1000]):
        asked = 10_000 if k < 100 else 2000
        queries, rows = np.split(normal(count + asked, width), [asked])
        times = {}
        for algorithm in "auto", "brute", "kd_tree":
            model = NearestNeighbors(n_neighbors=k, algorithm=algorithm).fit(rows)
            times[algorithm] = measure(partial(model.kneighbors, queries), 0.1, 0.3).seconds
        mine, best = times.pop("auto"), min(times, key=times.get)
        cells = show_seconds(mine), best, show_seconds(times[best]), f"{times[best] / mine:.2f}x"
        print(table_row(f"{count:,} x {width}, k = {k}", f"{asked:,}", *cells), flush=True)


def real_data(options):
    images = options.fashion / "train-images-idx3-ubyte.gz"
    if images.exists():
        pixels = np.frombuffer(gzip.decompress(images.read_bytes()), np.uint8, offset=16)
        yield "Fashion-MNIST", pixels.reshape(-1, 784).astype(np.float32), "euclidean"
    if options.embeddings:
        yield "sentence embeddings", random.permutation(np.load(options.embeddings)), "cosine"


def main():
    suites = [dense, manhattan, single, trees, middle, hard, texts, choice]
    named = {suite.__name__: suite for suite in suites}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(named), help=", ".join(named))
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--embeddings", type=Path, help="a float32 matrix of real embeddings")
    options = parser.parse_args()
    print(table_row("Rows", "Queries", "Ours", "Fastest peer", "Its time", "Ratio"))
    print(table_row(*["---"] * 6))
    for name in options.suites:
        named[name](real_data(options))
    print(f"\n{describe_machine()}")


if __name__ == "__main__":
    main()
