"""From rows of any kind to texts, numbers, category codes and vectors."""

from nearbayes.features.columns.batch import Batch
from nearbayes.features.columns.column import KINDS, Column
from nearbayes.features.columns.schema import Schema

__all__ = ["KINDS", "Batch", "Column", "Schema"]
