"""Which rows are asked for at random, and when.

The rows have one random order, and every row up to the first that still needs an answer is
ordinary, even if it was picked before. The ordinary rows are thus a sample of all the rows. A draw
from the unlabelled rows alone would be too easy, since picking has taken the hard ones.
"""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import takewhile

from nearbayes.auto.rows.examples import MIN_ORDINARY_ROWS

_PICKED_PER_RANDOM = 4


def random_order(keys: Sequence[str]) -> list[int]:
    """Positions, ordered by a hash so that sorting or adding rows does not start a new sample."""
    return sorted(range(len(keys)), key=lambda row: blake2b(keys[row].encode()).digest())


def sampled_rows(order: list[int], is_answered: Callable[[int], bool]) -> list[int]:
    return list(takewhile(is_answered, order))


def is_random_turn(n_sampled: int, n_picked: int, n_labelled: int) -> bool:
    """Every other row is random until there are enough for an estimate, and then one in five."""
    has_estimate = n_labelled - n_picked >= MIN_ORDINARY_ROWS
    return n_sampled * (_PICKED_PER_RANDOM if has_estimate else 1) < n_picked
