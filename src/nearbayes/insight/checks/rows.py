"""Faults in the file itself: repeated rows, and columns that should not be there."""

import numpy as np

from nearbayes.auto.training.notes import MANY_NEAR_COPIES
from nearbayes.cells.spellings import counted, listed
from nearbayes.insight.findings import CheckResults, Finding, Passed
from nearbayes.insight.scored_data import ScoredData

_FEW_CONFLICTS = 0.001
_EXAMPLES = 5


def leaking_columns(data: ScoredData) -> CheckResults:
    schema, found = data.model.schema_, data.model.summary_.give_aways
    for name in found:
        yield Finding(
            "give_away",
            "act",
            1.0,
            f"Column {listed([name])} gives the label away",
            f"Alone it predicts {found[name]:.1%} of left-out labels.",
            "If it is filled in only once the label is known, new rows will lack it and the "
            "estimate will not hold. Leave it out with --ignore (ignore=).",
            {"column": name, "accuracy": found[name]},
        )
    if not found and len(schema.used) > 1:
        yield Passed("give_away", "No single column gives the label away.")


def identifiers(data: ScoredData) -> CheckResults:
    schema = data.model.schema_
    names = [c.name for c in schema.columns if c.reason in ("identifier", "row_number")]
    if names:
        yield Finding(
            "identifiers",
            "handled",
            0.0,
            "Some columns only identify rows",
            f"{counted(len(names), 'column')}, in which values seldom repeat: {listed(names)}.",
            "The model leaves them out. In a file sorted by label they would score well and say "
            "nothing of new rows. To keep one, name it with --use (use=).",
            {"columns": names},
        )
    elif len(schema.used) > 1:
        yield Passed("identifiers", "No column was found to be an identifier or a row number.")


def copies(data: ScoredData) -> CheckResults:
    task, rows = data.task, len(data.labels)
    if not task.n_duplicates:
        yield Passed("copies", "No row repeats another.")
        return
    fix = {
        "copies": "Each row is left out together with its copies, so they inflate neither the "
        "estimate nor the choice of k. Keep copies on one side of any split that you make.",
        "group": "Rows are left out by group. Copies in different groups can still inflate the "
        "estimate: remove any that are an accident of export.",
        "row": "So few rows are distinct that new ones will repeat them too. The model counts "
        "each repeat as evidence.",
    }[task.left_out_by]
    if not data.trained_on:
        fix = "Each copy counts again in the scores. Remove any that are an accident of export."
    yield Finding(
        "copies",
        "handled" if data.trained_on and task.left_out_by != "group" else "note",
        0.1 * task.n_duplicates / rows,
        "Some rows are copies of others",
        f"Copies make up {task.n_duplicates / rows:.1%} of the data: "
        f"{counted(task.n_duplicates, 'row')}.",
        fix,
        {"copies": task.n_duplicates, "distinct": rows - task.n_duplicates},
    )


def conflicts(data: ScoredData) -> CheckResults:
    task, labels, classes = data.task, data.labels, len(data.classes)
    if not task.n_duplicates:
        return
    sets = np.unique(task.row_hashes, return_inverse=True)[1][task.batch_rows]
    pairs, first, sizes = np.unique(sets * classes + labels, return_index=True, return_counts=True)
    starts = np.flatnonzero(np.diff(pairs // classes, prepend=-1))
    minority_rows = np.add.reduceat(sizes, starts) - np.maximum.reduceat(sizes, starts)
    n_sets, errors = int(np.count_nonzero(minority_rows)), int(minority_rows.sum())
    if not n_sets:
        yield Passed("conflicts", "Copies of a row always have the same label.")
        return
    ends, numbers = np.append(starts[1:], len(pairs)), data.batch.row_numbers
    worst = np.argsort(-minority_rows, kind="stable")[: min(n_sets, _EXAMPLES)]
    examples = [sorted(numbers[first[starts[at] : ends[at]]].tolist()) for at in worst]
    yield Finding(
        "conflicts",
        "note" if task.left_out_by == "row" or errors < _FEW_CONFLICTS * len(labels) else "act",
        errors / len(labels),
        "Identical rows have different labels",
        f"Labels disagree within {counted(n_sets, 'set')} of identical rows, such as rows "
        f"{examples[0][0]:,} and {examples[0][1]:,}. No classifier can avoid "
        f"{counted(errors, 'mistake')} there.",
        "Correct the wrong labels, or add a column that tells these rows apart. Until then the "
        "model divides its probability between their labels.",
        {"sets": n_sets, "unavoidable_errors": errors, "examples": examples},
    )


def near_copies(data: ScoredData) -> CheckResults:
    summary = data.model.summary_
    if not data.trained_on or summary.left_out_by == "group":
        return
    share = summary.near_copies
    figure = f"{share:.1%} of the rows have a near-copy."
    if share < MANY_NEAR_COPIES:
        yield Passed("near_copies", figure, {"share": share})
        return
    yield Finding(
        "near_copies",
        "handled",
        0.1 * share,
        "Some rows are near-copies of others",
        figure,
        "Each row is left out together with its near-copies. If rows come in groups, such as "
        "threads or patients, name the group column with --group (groups=).",
        {"share": share},
    )
