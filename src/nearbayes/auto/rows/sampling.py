"""Samples of rows in which no class is starved."""

import numpy as np

from nearbayes.features.columns import Schema

_RESERVED_SHARE = 0.25  # of a sample, split evenly among the classes
MANY_CLASSES = 1000
_MIN_ROWS, _MAX_EVIDENCE = 200, 50_000_000  # views x rows x classes, of which the pool has 3 copies


def affordable_rows(size: int, schema: Schema, n_classes: int) -> int:
    """`size` validation rows, or fewer if the views' evidence on so many would fill the memory."""
    has_table, n_texts = bool(schema.numbers or schema.categories), len(schema.texts)
    n_views = 4 * (n_texts + (n_texts > 1) + has_table + len(schema.vectors))
    affordable = max(_MAX_EVIDENCE // (n_views * n_classes), _MIN_ROWS)
    return min(size, affordable) if n_classes > MANY_CLASSES else size


def stratified_sample(
    keys: np.ndarray, labels: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ascending indices of `size` rows, and factors for their weights.

    The rows with the lowest `keys` are taken, which must be uniform from 0. A rare class gets more
    than its share, up to all of its rows, and the factors restore the classes' proportions.
    """
    if len(labels) <= size:
        return np.arange(len(labels)), np.ones(len(labels))
    counts = np.bincount(labels)
    reserved = np.minimum(counts, _RESERVED_SHARE * size / np.count_nonzero(counts))
    boosts = reserved / np.maximum(counts * size / len(labels), 1e-300)
    if boosts.max() <= 1:
        return np.sort(np.argpartition(keys, size)[:size]), np.ones(size)
    priorities = np.where((reserved == counts)[labels], 0, keys / np.maximum(boosts, 1)[labels])
    rows = np.sort(np.argpartition(priorities, size)[:size])
    taken = np.bincount(labels[rows], minlength=len(counts))
    return rows, (counts / np.maximum(taken, 1) * size / len(labels))[labels[rows]]
