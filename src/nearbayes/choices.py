"""The values that the default model's options accept. The first of each is the default.

They have a module of their own so that --help imports nothing heavy.
"""

CHOICES: dict[str, tuple[str | None, ...]] = {
    "model": ("auto", "knn", "bayes"),
    "calibration": ("auto", "temperature", "platt", "isotonic", "none"),
    "votes": (None, "uniform", "distance", "exponential"),
    "metric": (None, "euclidean", "manhattan", "cosine"),
    "scale": (None, "standard", "minmax", "rank", "none"),
    "variant": (None, "multinomial", "bernoulli", "complement", "gaussian", "categorical"),
    "term_weights": (None, "counts", "presence", "tfidf", "bm25"),
}
