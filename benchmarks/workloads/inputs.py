"""Seeded inputs with the statistics of real ones, and labels that can be learned."""

from functools import lru_cache

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

CONTAINERS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "pandas": pd.DataFrame,
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
    "lists": lambda X: X.tolist(),
}
SCRIPTS = {  # the letters that begin a syllable, those that end it, and what separates words
    "English": ("bcdfghklmnprstvw", [*"aeiou", "an", "er", "es"], " "),
    "Russian": ("бвгдзклмнпрстфхш", [*"аеиоуыя", "ов"], " "),
    "Hindi": ("कखगचजटडतदनपबमयरलवसह", ["", "", *"ािीुेों्"], " "),
    "Arabic": ("بتجحدرسشصعفقكلمنه", ["", "", *"اوي"], " "),
    "Thai": ("กขคงจชดตทนบปพมยรลวสหอ", ["", *"าะิีุั", "่า", "้อ"], ""),
    "Chinese": ([chr(0x4E00 + 5 * number) for number in range(3500)], [""], ""),
}
remembered = lru_cache(maxsize=2)  # neighbouring rows of the table share their inputs


def topical_words(rng, labels, length, words):
    """Word numbers by Zipf's law. A fifth of a row's words are shifted by its class."""
    ranks = np.exp(rng.uniform(0, np.log(words), (len(labels), length))).astype(np.int32) - 1
    topical = rng.random(ranks.shape, np.float32) < 0.2
    return (ranks + topical * (labels[:, None].astype(np.int32) + 1) * 37) % words


def labels_of(rng, rows, classes):
    return rng.permutation(np.arange(rows) % classes)


@remembered
def texts(rows, length=14, script="English", classes=5, seed=0):
    """Texts of about `length` words, with capitals and punctuation, and their labels."""
    starts, ends, space = SCRIPTS[script]
    syllables = [start + end for start in starts for end in ends]
    rng, count = np.random.default_rng(0), 60_000
    sizes = rng.integers(1, 4 if script == "Chinese" else 3, count)
    if script != "Chinese":
        sizes += np.digitize(np.arange(count), [50, 2000])  # rare words are longer
    picks = (rng.random((count, 4)) ** 2 * len(syllables)).astype(int).tolist()
    words = ["".join(syllables[i] for i in pick[:n]) for pick, n in zip(picks, sizes, strict=True)]
    comma = {"Chinese": "，", "Thai": " "}.get(script, ",")
    forms = np.array([words, [w.capitalize() for w in words], [w + comma for w in words]], object)

    rng = np.random.default_rng(seed + 1)
    y = labels_of(rng, rows, classes)
    numbers = topical_words(rng, y, length * 3 // 2, count)
    written = forms[rng.choice(3, numbers.shape, p=[0.8, 0.08, 0.12]), numbers].tolist()
    lengths = rng.integers(length // 2, length * 3 // 2 + 1, rows)
    return [space.join(row[:n]) for row, n in zip(written, lengths, strict=True)], y


@remembered
def counts(rows, words, classes, length=40):
    rng = np.random.default_rng(2)
    y = labels_of(rng, rows, classes)
    columns = topical_words(rng, y, length, words).ravel()
    parts = np.ones(len(columns), np.int64), columns, np.arange(rows + 1) * length
    X = sparse.csr_matrix(parts, shape=(rows, words))
    X.sum_duplicates()
    return X, y


@remembered
def numbers(rows, columns, classes):
    """Overlapping clusters in correlated columns."""
    rng = np.random.default_rng(3)
    y, factors = labels_of(rng, rows, classes), min(columns, 12)
    hidden = rng.normal(size=(classes, factors))[y] + rng.normal(size=(rows, factors))
    return hidden @ rng.normal(size=(factors, columns)) + rng.normal(size=(rows, columns)), y


def categories(rows, columns, classes):
    X, y = numbers(rows, columns, classes)
    return (X / 2 + 5).clip(0, 9).astype(np.int64), y


def mixed(rows, classes=3):
    """A pandas frame of eight columns of numbers and four of strings."""
    X, y = numbers(rows, 12, classes)
    names = np.array([f"kind {number}" for number in range(10)])
    columns = {f"number{i}": X[:, i] * 10.0 ** (i % 3) for i in range(8)}
    columns |= {f"kind{i}": names[categories(rows, 12, classes)[0][:, i]] for i in range(8, 12)}
    return pd.DataFrame(columns), y
