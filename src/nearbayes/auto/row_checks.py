"""What classifiers and taggers alike say about the rows that they are given."""

from typing import Any

import numpy as np

from nearbayes.auto.results.update import Update
from nearbayes.errors import InputError


def check_several_groups(groups: np.ndarray | None) -> None:
    if groups is not None and len(groups) > 1 and (groups == groups[0]).all():
        raise InputError("All rows are in one group, so none can be left out. Drop the groups.")


def check_groups_given(groups: Any, trained_with_groups: bool) -> None:
    if groups is None and trained_with_groups:
        raise InputError(
            "This model was trained with groups, so new rows need theirs too. Pass groups=."
        )


def skipped_update(n_rows: int) -> Update:
    """The result of an update that only repeats earlier rows."""
    note = (
        f"The model has already seen these {n_rows:,} rows, and is unchanged. "
        "To count them again, give --repeat (repeat=True)."
    )
    return Update(0, n_rows, [], False, [note])
