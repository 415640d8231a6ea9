"""Draw the README's chart from the tables in results.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
BARS = {  # the caption, and the start of its row
    "Exact search, Fashion-MNIST (FAISS)": "Fashion-MNIST, 57,000 x 784, euclidean",
    "Exact search, 1,000,000 x 3 (KD-trees)": "uniform, 1,000,000 x 3",
    "Search at recall 0.98, 500,000 x 96 (FAISS, ScaNN)": "clusters near a subspace, 500,000 x 96",
    "Sparse search, short texts (sparse_dot_topn)": "tf-idf, 12 words",
    "Counting words (scikit-learn)": "TextVectorizer.fit_transform, short texts, words",
    "Multinomial NB (scikit-learn)": "MultinomialNB fit + predict, 2 classes",
    "Gaussian NB (scikit-learn)": "GaussianNB fit + predict, 2 classes",
    "Tuning on banking77 (grid searches)": "banking77",
}

page = Path(__file__).with_name("results.md").read_text("utf-8")
ratios = [
    float(re.search(rf"^\| {re.escape(row)}.*?\| \**([\d.]+)x", page, re.MULTILINE)[1])
    for row in BARS.values()
]
figure = Figure((8, 3.3), layout="constrained")
axes = figure.subplots()
axes.bar_label(axes.barh(list(BARS), ratios, 0.65, color="#2b6cb0"), fmt="%.1fx", padding=3)
axes.axvline(1, color="white", linewidth=1)
axes.set(xticks=[], xmargin=0.1)
axes.set_title("Times as fast as the fastest peer", loc="left")
axes.invert_yaxis()
axes.tick_params(length=0)
axes.spines[:].set_visible(False)
figure.savefig(DOCS / "images" / "speed.png", dpi=110)
