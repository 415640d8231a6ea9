"""Faults in the file itself: repeated rows, and columns that should not be there."""

import numpy as np

from nearbayes.auto.validation.notes import MANY_NEAR_COPIES
from nearbayes.insight.findings import Finding, Passed, Verdicts, counted
from nearbayes.insight.study import Study
from nearbayes.io.spelling import listed

_FEW_CONFLICTS = 0.001
_EXAMPLES = 5


def give_aways(study: Study) -> Verdicts:
    schema, found = study.model.schema_, study.model.summary_.give_aways
    for name in found:
        yield Finding(
            "give_away",
            "act",
            1.0,
            f"Column {listed([name])} gives the label away",
            f"Alone it predicts {found[name]:.1%} of left-out labels.",
            "If it is filled in only once the label is known, new rows will lack it and the "
            "estimate is void. Leave it out with --ignore (ignore=).",
            {"column": name, "accuracy": found[name]},
        )
    if not found and len(schema.used) > 1:
        yield Passed("give_away", "No single column gives the label away.")


def identifiers(study: Study) -> Verdicts:
    schema = study.model.schema_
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


def copies(study: Study) -> Verdicts:
    task, rows = study.task, len(study.labels)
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
    if not study.trained_on:
        fix = "Each copy counts again in the scores. Remove any that are an accident of export."
    yield Finding(
        "copies",
        "handled" if study.trained_on and task.left_out_by != "group" else "note",
        0.1 * task.n_duplicates / rows,
        "Some rows are copies of others",
        f"Copies make up {task.n_duplicates / rows:.1%} of the data: "
        f"{counted(task.n_duplicates, 'row')}.",
        fix,
        {"copies": task.n_duplicates, "distinct": rows - task.n_duplicates},
    )


def conflicts(study: Study) -> Verdicts:
    task, labels, classes = study.task, study.labels, len(study.classes)
    if not task.n_duplicates:
        return
    sets = np.unique(task.row_hashes, return_inverse=True)[1][task.examples.batch_rows]
    pairs, first, sizes = np.unique(sets * classes + labels, return_index=True, return_counts=True)
    starts = np.flatnonzero(np.diff(pairs // classes, prepend=-1))
    outvoted = np.add.reduceat(sizes, starts) - np.maximum.reduceat(sizes, starts)
    split, lost = int(np.count_nonzero(outvoted)), int(outvoted.sum())
    if not split:
        yield Passed("conflicts", "Copies of a row always have the same label.")
        return
    ends, numbers = np.append(starts[1:], len(pairs)), study.batch.row_numbers
    worst = np.argsort(-outvoted, kind="stable")[: min(split, _EXAMPLES)]
    examples = [sorted(numbers[first[starts[at] : ends[at]]].tolist()) for at in worst]
    yield Finding(
        "conflicts",
        "note" if task.left_out_by == "row" or lost < _FEW_CONFLICTS * len(labels) else "act",
        lost / len(labels),
        "Identical rows have different labels",
        f"Labels disagree within {counted(split, 'set')} of identical rows, such as rows "
        f"{examples[0][0]:,} and {examples[0][1]:,}. No classifier can avoid "
        f"{counted(lost, 'mistake')} there.",
        "Correct the wrong labels, or add a column that tells these rows apart. Until then the "
        "model divides its probability between their labels.",
        {"sets": split, "unavoidable_errors": lost, "examples": examples},
    )


def near_copies(study: Study) -> Verdicts:
    summary = study.model.summary_
    if not study.trained_on or summary.left_out_by == "group":
        return
    share = summary.near_copies
    figure = f"{share:.1%} of the rows have a near-copy."
    if share < MANY_NEAR_COPIES:
        yield Passed("near_copies", figure, {"share": share})
        return
    yield Finding(
        "near_copies",
        "act",
        0.1 * share,
        "Near-copies make the estimate optimistic",
        figure,
        "If rows come in groups, such as threads or patients, name the group column with --group "
        "(groups=). Whole groups are then left out, and the estimate holds for new ones.",
        {"share": share},
    )
