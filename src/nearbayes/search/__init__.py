"""Find the nearest stored rows, ties included. Nothing here knows of labels."""

from nearbayes.search.copies import group_copies
from nearbayes.search.ranking import Neighbours
from nearbayes.search.searcher import Searcher

__all__ = ["Neighbours", "Searcher", "group_copies"]
