"""Votes, ties, left-out scores, and the k-nearest-neighbour estimators."""

from nearbayes.neighbors.curves import TuningGrid, kernel_widths, score_rules
from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.neighbors.label_counts import LabelCounts
from nearbayes.neighbors.labelled_index import LabelledIndex
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.voting import Voters, VotingRule

__all__ = [
    "Duplicates",
    "LabelCounts",
    "LabelledIndex",
    "NeighbourLabels",
    "TuningGrid",
    "Voters",
    "VotingRule",
    "kernel_widths",
    "score_rules",
]
