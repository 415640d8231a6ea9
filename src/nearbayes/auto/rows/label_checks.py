"""Refuse labels that are no classes, before any work is done on them."""

import re

import numpy as np

from nearbayes.cells.spellings import as_written
from nearbayes.cells.values import NO_TAGS
from nearbayes.errors import InputError
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.fitting import fit_number
from nearbayes.features.columns.names import means_quantity
from nearbayes.features.columns.source import as_source
from nearbayes.io.limits import MAX_CLASSES

_MANY_CLASSES = 20
_TOO_MANY_LEVELS = 100  # for prices or measurements, however often each occurs
_MAX_SINGLE_ROW_CLASSES = 2000


def check_classes(classes: np.ndarray, counts: np.ndarray, name: str) -> None:
    """`counts` are the rows of each class, and `name` is that of the label's column, or ""."""
    labels, subject = classes.tolist(), f"The label {name!r}" if name else "The label"
    found = f"{len(labels):,} different values in {counts.sum():,} rows"
    if example := _tag_list(labels):
        raise InputError(f"{subject} holds lists of tags, such as {example!r:.60}. {NO_TAGS}")
    if _is_quantity(labels, counts, name):
        raise InputError(
            f"{subject} is a continuous quantity, not a class: it has {found}, such as "
            f"{as_written(labels[len(labels) // 2])}. nearbayes does no regression. Choose another "
            "column, or cut this one into ranges. If the numbers name classes, put a letter "
            "before each."
        )
    n_single = np.count_nonzero(counts == 1)
    if len(labels) > MAX_CLASSES or n_single > max(_MAX_SINGLE_ROW_CLASSES, counts.sum() / 2):
        raise InputError(f"{subject} has {found}, too many for classes. Is it the right column?")


def _is_quantity(labels: list[object], counts: np.ndarray, name: str) -> bool:
    n_classes, share_single = len(labels), int(np.count_nonzero(counts == 1)) / max(len(labels), 1)
    if n_classes <= _MANY_CLASSES and (n_classes < 5 or share_single < 0.8):
        return False
    column, _, numbers = fit_number(name, Cells(labels), as_source([]))
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 0.9 * n_classes:
        return False
    if column.unit or (numbers != np.rint(numbers)).any():
        return share_single >= 0.1 or n_classes > _TOO_MANY_LEVELS
    if n_classes > _TOO_MANY_LEVELS and means_quantity(name):
        return True
    numbered_from_one = 0 <= numbers.min() <= 2 and numbers.max() < 2 * n_classes
    thinly_spread = share_single >= 0.1 and counts.mean() < 10
    return n_classes > _MANY_CLASSES and thinly_spread and not numbered_from_one


def _tag_list(labels: list[object]) -> str:
    """A label that joins tags which also lead other labels, as in "a,b" beside "b"; or "".

    In "Portland, OR" or "Hardware|Printer" each part keeps its position, so those are classes.
    """
    texts = [label for label in labels if isinstance(label, str)]
    for separator in ",;|":
        split = {
            text: [part.strip("[]{}()'\" ").casefold() for part in text.split(separator)]
            for text in texts
        }
        joined = {text: tags for text, tags in split.items() if len(tags) > 1}
        if all(re.fullmatch(r"-?\d+,(5|25|75)", text) for text in joined):  # decimal commas
            continue
        leading = {tags[0] for tags in split.values()}
        lists = [
            text
            for text, tags in joined.items()
            if leading.issuperset(tags) or text.startswith(("['", '["'))
        ]
        if len(lists) >= len(joined) / 2:
            return lists[0]
    return ""
