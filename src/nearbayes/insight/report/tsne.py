"""Exact t-SNE. For the few rows of a plot it is several times faster than Barnes-Hut."""

import numpy as np

from nearbayes.runtime.compile import summing_kernel

_EARLY_STEPS, _STEPS, _EXAGGERATION = 150, 500, 12.0


def tsne(squares: np.ndarray, perplexity: float) -> np.ndarray:
    """Positions of the shape (rows, 2), from the squared distances between the rows."""
    count, affinities = len(squares), _affinities(squares, perplexity)
    positions = 1e-4 * np.random.default_rng(0).standard_normal((2, count), np.float32)
    forces = np.empty((5, count), np.float32)
    velocity, gains = np.zeros_like(positions), np.ones_like(positions)
    rate = max(count / _EXAGGERATION, 200)
    for step in range(_STEPS):
        exaggeration, momentum = (_EXAGGERATION, 0.5) if step < _EARLY_STEPS else (1.0, 0.8)
        _forces(affinities, positions, forces)
        gradient = exaggeration * forces[:2] - forces[2:4] / forces[4].sum()
        gains = np.maximum(np.where(gradient * velocity < 0, gains + 0.2, gains * 0.8), 0.01)
        velocity = momentum * velocity - rate * gains * gradient
        positions += velocity
    return positions.T


def _affinities(squares: np.ndarray, perplexity: float) -> np.ndarray:
    """Symmetric Gaussian weights on each row's nearest rows, bisected to this perplexity."""
    others = squares + np.diag(np.full(len(squares), np.inf))
    nearest = np.argsort(others, axis=1)[:, : min(int(3 * perplexity) + 1, len(squares) - 1)]
    gaps = np.take_along_axis(others, nearest, axis=1)
    gaps = (gaps - gaps[:, :1]) / (gaps[:, -1:] - gaps[:, :1] + 1e-30)
    log_precision = np.zeros((len(squares), 1))
    for change in 16 / 2.0 ** np.arange(16):
        energies = gaps * np.exp(log_precision)
        totals = np.exp(-energies).sum(axis=1, keepdims=True)
        weights = np.exp(-energies) / totals
        entropy = np.log(totals) + (weights * energies).sum(axis=1, keepdims=True)
        log_precision += np.where(entropy > np.log(perplexity), change, -change)
    affinities = np.zeros(squares.shape, np.float32)
    np.put_along_axis(affinities, nearest, weights / (2 * len(squares)), axis=1)
    return affinities + affinities.T


@summing_kernel
def _forces(affinities: np.ndarray, positions: np.ndarray, forces: np.ndarray) -> None:
    """For each row: its attraction in x and y, its repulsion likewise, and its Student weights."""
    x, y, one = positions[0], positions[1], np.float32(1)
    for i in range(len(x)):
        pull_x = pull_y = push_x = push_y = total = np.float32(0)
        for j in range(np.uint64(len(x))):
            across, up = x[i] - x[j], y[i] - y[j]
            weight = one / (one + across * across + up * up)
            pull, push = affinities[i, j] * weight, weight * weight
            pull_x, pull_y = pull_x + pull * across, pull_y + pull * up
            push_x, push_y, total = push_x + push * across, push_y + push * up, total + weight
        forces[0, i], forces[1, i], forces[2, i], forces[3, i] = pull_x, pull_y, push_x, push_y
        forces[4, i] = total - one
