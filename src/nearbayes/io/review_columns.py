"""The columns that a review adds, which must never become features."""

import re
from collections.abc import Callable, Iterable, Sequence

from nearbayes.cells.spellings import loose_key

SUGGESTED, SUSPICION = COLUMNS = "suggested_label", "suspicion"
KEPT = "input_"  # before the name of a user's column that has one of those names
_FOLDER_COLUMNS = ["file", "text", "label"]
_SHARE = re.compile(r"\s*(0([.,]\d+)?|1([.,]0+)?|\d([.,]\d+)?[eE]-\d+|)\s*")


def is_review(names: Sequence[str]) -> bool:
    return SUGGESTED in names and SUSPICION in names


def review_columns(names: Sequence[str], texts: Callable[[int], Iterable[str]]) -> list[str]:
    """The columns of a review that give its labels away, even if some have been deleted.

    `texts` gives the distinct cells at an index, which tell our suspicion from a user's own.
    """
    found, whole = [], is_review(names)
    for index, name in enumerate(names):
        if "su" not in name.lower():
            continue
        key = loose_key(re.sub(f"^({KEPT})+", "", name))
        if key == loose_key(SUGGESTED) or (
            key == SUSPICION
            and ((whole and name == SUSPICION) or all(map(_SHARE.fullmatch, texts(index))))
        ):
            found.append(name)
    # The path of a folder's text begins with its label.
    return ["file"] * bool(found and list(names[:3]) == _FOLDER_COLUMNS) + found
