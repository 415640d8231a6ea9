"""Run every check, and put the findings in order."""

import warnings
from dataclasses import replace
from typing import Any

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.errors import InputError
from nearbayes.insight import checks
from nearbayes.insight.findings import LEVELS, Diagnosis, Finding, Passed
from nearbayes.insight.notes import warnings_as_notes
from nearbayes.insight.row_ids import ids_by_row, with_ids
from nearbayes.insight.scored_data import MIN_ROWS, ScoredData
from nearbayes.insight.suspects import LabelScores
from nearbayes.progress import announce
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.threads import using_threads

_SUSPECTS_IN_FULL = 20


def diagnose(
    X: Any, y: Any, *, groups: Any = None, ids: Any = None, model: BaseAutoClassifier | None = None
) -> Diagnosis:
    """Find what is wrong with some labelled rows, and say what to do about it.

    Parameters
    ----------
    X : rows
        As for `AutoClassifier.fit`.
    y : array-like of shape (n_rows,)
        The labels.
    groups : array-like of shape (n_rows,), optional
        Rows of one group are left out together.
    ids : str, int or array-like of shape (n_rows,), optional
        As for `AutoClassifier.fit`. The suspects are named by them.
    model : AutoClassifier, optional
        A model that was just fitted on these rows, or an unfitted one whose settings to use. It
        is not changed. The default is to fit an `AutoClassifier()`.

    Returns
    -------
    Diagnosis
        The findings, worst first, and the rows that may be mislabelled.
    """
    model = model or BaseAutoClassifier()
    if not isinstance(model, BaseAutoClassifier):
        raise InputError(
            "`diagnose` is for one class a row, and takes an AutoClassifier as its model, not "
            f"this {type(model).__name__}."
        )
    with warnings_as_notes() as notes:
        if not hasattr(model, "classes_"):
            model = BaseAutoClassifier(**model.get_params()).fit(X, y, groups=groups, ids=ids)
        data = ScoredData.of_training(model, X, y, groups)
    with warnings.catch_warnings(action="ignore"):  # these would be about our own experiments
        diagnosis = with_ids(examine(data, len(y)), ids_by_row(model, X, ids, trained_on=True))
    return replace(diagnosis, notes=notes + diagnosis.notes)


def examine(data: ScoredData, n_given: int = 0) -> Diagnosis:
    """`n_given` counts the rows without a label too."""
    announce("Checking the data")
    rows, notes = len(data.labels), []
    with using_threads(data.model.n_jobs), one_blas_thread():
        results = [result for check in checks.ON_ROWS for result in check(data)]
        if data.large_enough:
            results += [result for check in checks.EXPERIMENTS for result in check(data)]
        else:
            notes.append(f"Most checks need at least {MIN_ROWS} distinct rows, and were skipped.")
        scores = LabelScores.of(data)
    ranked = scores.ranked()
    if scores.scored:
        results.append(scores.check_result(ranked))
    if 0 < scores.scored < rows:
        notes.append(
            f"The labels of {scores.scored:,} of the {rows:,} rows were checked."
            + " A label cannot be checked if no other row or group has it." * data.trained_on
        )
    findings = [result for result in results if isinstance(result, Finding)]
    return Diagnosis(
        rows,
        sorted(findings, key=lambda finding: (list(LEVELS).index(finding.level), -finding.weight)),
        [result for result in results if isinstance(result, Passed)],
        [scores.suspect(row) for row in ranked[:_SUSPECTS_IN_FULL].tolist()],
        data.batch.row_numbers[ranked].tolist(),
        notes,
        *scores.by_row_number(ranked, n_given),
    )
