"""Votes, ties, left-out scores, and the k-nearest-neighbour estimators."""

from nearbayes.neighbors.ballots import Ballots
from nearbayes.neighbors.copies import Copies
from nearbayes.neighbors.curves import Curves, kernel_widths, score_rules
from nearbayes.neighbors.electorate import Electorate
from nearbayes.neighbors.poll import Poll
from nearbayes.neighbors.voting import Voters, Voting

__all__ = [
    "Ballots",
    "Copies",
    "Curves",
    "Electorate",
    "Poll",
    "Voters",
    "Voting",
    "kernel_widths",
    "score_rules",
]
