"""Precision and recall of suspect rows, on labels that were changed at random, beside cleanlab.

    python benchmarks/labels.py DATA_FOLDER [--no-peer]

The folder is that of accuracy.py, and up to 6,000 rows of each set are used. cleanlab gets
probabilities from five folds: of logistic regression on tf-idf for texts, and of LightGBM for
tables. Average precision (AP) scores the order of all the rows, whatever the cut.
"""

import argparse
from pathlib import Path

import numpy as np
from accuracy import load
from sklearn.metrics import average_precision_score, precision_recall_fscore_support
from timing import table_row
from workloads.peers import label_issues

from nearbayes import diagnose

SETS = "banking77", "sms-spam", "sentence-polarity", "letter", "adult", "mushroom"
SHARES = 0.05, 0.2
ROWS = 6000


def noisy(folder, name, share):
    """The rows, their labels with that share moved to another class, and a mask of those."""
    X, y, _, _ = load(folder, name)
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(y))[:ROWS]
    classes, y = np.unique(y[rows], return_inverse=True)
    changed = rng.random(len(y)) < share
    y = (y + changed * rng.integers(1, len(classes), len(y))) % len(classes)
    return [X[row] for row in rows] if isinstance(X, list) else X.iloc[rows], y, changed


def figures(changed, flagged, suspicion):
    scores = precision_recall_fscore_support(changed, flagged, average="binary", zero_division=0)
    return [f"{100 * x:.0f}" for x in (*scores[:3], average_precision_score(changed, suspicion))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    names = ["precision", "recall", "F1", "AP"]
    headings = [f"{who} {name}" for who in ("Our", "cleanlab's") for name in names]
    print(table_row("Set", "Changed", *headings), table_row("---", *["--:"] * 9), sep="\n")
    for name in SETS:
        for share in SHARES:
            X, y, changed = noisy(arguments.folder, name, share)
            found = diagnose(X, y)
            flagged = np.not_equal(found.suggested_labels, None)
            ours = figures(changed, flagged, np.nan_to_num(found.suspicion))
            theirs = [""] * 4 if arguments.no_peer else figures(changed, *label_issues(X, y))
            print(table_row(name, f"{share:.0%}", *ours, *theirs), flush=True)


if __name__ == "__main__":
    main()
