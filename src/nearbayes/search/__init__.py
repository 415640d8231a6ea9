"""Find the nearest stored rows, ties included. Nothing here knows of labels."""

from nearbayes.search.duplicates import find_duplicates
from nearbayes.search.ranking import Neighbours
from nearbayes.search.searcher import Searcher

__all__ = ["Neighbours", "Searcher", "find_duplicates"]
