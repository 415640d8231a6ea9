"""Run every check, and put the findings in order."""

from typing import Any

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.insight import checks
from nearbayes.insight.findings import LEVELS, Diagnosis, Finding, Passed
from nearbayes.insight.study import FEWEST_ROWS, Study
from nearbayes.insight.suspects import Doubts
from nearbayes.progress import announce
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.threads import using_threads

_SUSPECTS_IN_FULL = 20


def diagnose(
    X: Any, y: Any, *, groups: Any = None, model: BaseAutoClassifier | None = None
) -> Diagnosis:
    """What is wrong with these labelled rows, worst first, and what to do about it.

    X, y and `groups` are as for `AutoClassifier.fit`. `model` is one that was fitted on them, or
    an unfitted one whose settings to use; it is not changed.
    """
    model = model or BaseAutoClassifier()
    if not hasattr(model, "classes_"):
        model = BaseAutoClassifier(**model.get_params()).fit(X, y, groups=groups)
    return examine(Study.of_training(model, X, y, groups))


def examine(study: Study) -> Diagnosis:
    announce("Checking the data")
    rows, notes = len(study.labels), []
    with using_threads(study.model.n_jobs), one_blas_thread():
        verdicts = [verdict for check in checks.ON_ROWS for verdict in check(study)]
        if study.large_enough:
            verdicts += [verdict for check in checks.EXPERIMENTS for verdict in check(study)]
        else:
            notes.append(
                f"Most checks need at least {FEWEST_ROWS} distinct rows, and were skipped."
            )
        doubts = Doubts.of(study)
    ranked = doubts.ranked()
    if doubts.scored:
        verdicts.append(doubts.verdict(ranked))
    if 0 < doubts.scored < rows:
        notes.append(f"The labels of {doubts.scored:,} of the {rows:,} rows were checked.")
    findings = [verdict for verdict in verdicts if isinstance(verdict, Finding)]
    return Diagnosis(
        rows,
        sorted(findings, key=lambda finding: (list(LEVELS).index(finding.level), -finding.weight)),
        [verdict for verdict in verdicts if isinstance(verdict, Passed)],
        [doubts.described(row) for row in ranked[:_SUSPECTS_IN_FULL].tolist()],
        study.batch.row_numbers[ranked].tolist(),
        notes,
    )
