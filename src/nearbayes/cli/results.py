"""Results, printed as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nearbayes.cells.spellings import clipped, listed
from nearbayes.cli.forward import show_periods
from nearbayes.cli.terminal import show, show_table

if TYPE_CHECKING:
    from nearbayes.auto.results.comparison import Comparison
    from nearbayes.auto.results.evaluation import ConfusedPair, Coverage, Evaluation
    from nearbayes.auto.results.explanation import Explanation, Neighbour, Overview, Part
    from nearbayes.auto.results.summary import ModelScore, Summary
    from nearbayes.auto.results.update import Update
    from nearbayes.features.columns import Schema
    from nearbayes.insight import Diagnosis

MAX_COLUMN_LINES = 30  # beyond this, columns that are read alike share a line
_MAX_PAIRS = 5
_MAX_CHANGES = 10


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _figure(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def with_interval(accuracy: float | None, interval: tuple[float, float]) -> str:
    return f"{percent(accuracy)} (95% interval {percent(interval[0])} to {percent(interval[1])})"


def columns_as_json(schema: Schema) -> list[dict[str, str]]:
    return [{"name": c.name, "kind": c.kind, "detail": c.detail} for c in schema.with_derived]


def show_training(schema: Schema, summary: Summary) -> None:
    lines = [(column.name, column.read_as, column.detail) for column in schema.with_derived]
    if len(lines) > MAX_COLUMN_LINES:
        alike: dict[tuple[str, str], list[str]] = {}
        for name, kind, detail in lines:
            alike.setdefault((kind, detail), []).append(name)
        lines = [(", ".join(names), *reading) for reading, names in alike.items()]
    title = f"{summary.rows:,} rows, {len(summary.classes):,} classes"
    show_table(title, ("Column", "Read as", ""), lines)
    _show_estimates(summary)


def _show_estimates(summary: Summary) -> None:
    unit = {"copies": "row and its copies"}.get(summary.left_out_by, summary.left_out_by)
    forward = summary.forward
    how = "on later rows" if forward and forward.asked else f"with each {unit} left out in turn"
    show_table(
        f"Head to head, {how}",
        ("Model", ">Accuracy", ">Log loss", ">ROC AUC", ">Avg precision", ">F1", "Settings"),
        (
            (
                line.title,
                percent(line.accuracy),
                _decimal(line.log_loss),
                *_ranking(line),
                _settings(line),
            )
            for line in summary.comparison
        ),
        caption=_textbook_caption(summary),
    )
    counts = summary.class_rows
    if forward:
        counts = [forward.class_rows.get(label, 0) for label in summary.classes]
    scores = zip(summary.classes, counts, summary.class_recall, strict=True)
    lowest = sorted(scores, key=lambda score: 2 if score[2] is None else score[2])[:10]
    show_table(
        "Recall by class" + (", the lowest" if len(summary.classes) > len(lowest) else ""),
        ("Class", ">Rows", ">Recall"),
        ((str(label), f"{rows:,}", percent(recall)) for label, rows, recall in lowest),
    )
    _show_confused(summary.confused, len(summary.classes))
    _show_coverage(summary.coverage)
    _show_rule(summary)
    if forward:
        show_periods(forward)
    if summary.accuracy is None:
        return
    accuracy = with_interval(summary.accuracy, summary.interval)
    accuracy += ", if every row is answered" if summary.guarantee else ""
    rows = "in the next period" if forward else "on new rows"
    lines = [
        _ranking_line(summary, summary.classes, summary.class_rows, summary.class_recall),
        f"Expected accuracy {rows}: {accuracy}. Calibration: {summary.calibration}.",
    ]
    for line in lines[:: -1 if summary.has_rare_class else 1]:
        show(line)


def _show_rule(summary: Summary) -> None:
    if rule := summary.threshold:
        show(
            f"{rule.positive} is predicted from a probability of {rule.probability:.4g}: "
            f"precision {percent(rule.precision)}, recall {percent(rule.recall)}."
        )
    if summary.costs:
        costs = ", ".join(f"{cost:g} for {label}" for label, cost in summary.costs.items())
        show(f"A miss costs {costs}. Expected cost for each row: {_decimal(summary.mean_cost)}.")
    if (guarantee := summary.guarantee) and guarantee.coverage:
        show(
            f"Coverage: {percent(guarantee.coverage)} of rows are answered, from a confidence of "
            f"{guarantee.min_confidence:.4g}. Their error is under "
            f"{100 * guarantee.max_error:.3g}% with 95% confidence, and was "
            f"{percent(guarantee.error)} in validation.",
            "bold",
        )


def show_withholding(summary: Summary, min_confidence: float | None) -> None:
    """Say so if the minimum confidence withholds predictions that the decision rule asks for."""
    rule = summary.threshold
    if min_confidence and (summary.balanced or (rule and rule.probability < min_confidence)):
        show(
            f"These figures are for answering every row. --min-confidence {min_confidence:g} "
            f"withholds unsure predictions that {'--precision' if rule else '--balanced'} asks "
            "for, so the saved model's recall is lower. Use --test or evaluate to measure it.",
            "bold",
        )


def _ranking(scored: ModelScore | Summary | Evaluation) -> list[str]:
    return list(map(_decimal, (scored.roc_auc, scored.average_precision, scored.f1)))


def _ranking_line(
    scored: Summary | Evaluation, labels: list[Any], rows: list[int], recalls: list[float | None]
) -> str:
    roc_auc, average_precision, f1 = _ranking(scored)
    if len(labels) > 2:
        return (
            f"Balanced accuracy {percent(scored.balanced_accuracy)}. Means over the classes: "
            f"average precision {average_precision}, ROC AUC {roc_auc}, F1 {f1}."
        )
    index = labels.index(scored.positive)
    return (
        f"Average precision for {scored.positive}: {average_precision} (guessing gives "
        f"{rows[index] / (sum(rows) or 1):.3f}). Recall {percent(recalls[index])}, F1 {f1}, "
        f"ROC AUC {roc_auc}."
    )


def _show_confused(pairs: list[ConfusedPair], n_classes: int) -> None:
    """With two classes, the recalls already say it all."""
    show_table(
        "Most often confused",
        ("Class", "Predicted as", ">Rows", ">Of the class"),
        (
            (str(pair.label), str(pair.prediction), f"{pair.rows:,}", percent(pair.share))
            for pair in pairs[: _MAX_PAIRS if n_classes > 2 else 0]
        ),
    )


def _show_coverage(coverage: list[Coverage]) -> None:
    levels = {percent(level.coverage): level for level in reversed(coverage)}  # one of each
    show_table(
        "Accuracy against coverage",
        (">--min-confidence", ">Coverage", ">Accuracy"),
        (
            (f"{level.min_confidence:g}", percent(level.coverage), percent(level.accuracy))
            for level in reversed(levels.values())
        ),
    )


def _textbook_caption(summary: Summary) -> str:
    rows = min((line.settings["scored_rows"] for line in summary.textbook), default=None)
    if rows is None or rows >= summary.scored_rows:
        return ""
    return f"The textbook lines were scored on {rows:,} of the {summary.scored_rows:,} rows."


def _settings(score: ModelScore) -> str:
    settings = [(key, value) for key, value in score.settings.items() if key != "scored_rows"]
    if score.family == "majority":
        return ", ".join(f"always {label}" for _, label in settings)
    if score.family == "pool":
        return " + ".join(f"{weight:.2f} x ({view})" for view, weight in settings)
    chosen = ", ".join(f"{key}={_figure(value)}" for key, value in settings)
    name = "untuned" if score.family.startswith("textbook") else score.name
    return ": ".join(filter(None, (name, chosen)))


def show_evaluation(evaluation: Evaluation, name: str) -> None:
    classes = evaluation.classes
    show_table(
        "By class",
        ("Class", ">Rows", ">Recall", ">Precision", ">F1"),
        (
            (str(c.label), f"{c.rows:,}", percent(c.recall), percent(c.precision), _decimal(c.f1))
            for c in classes
            if c.rows or c.precision is not None  # a class that plays no part has no figures
        ),
    )
    _show_confused(evaluation.confused, len(classes))
    _show_coverage(evaluation.coverage)
    accuracy = with_interval(evaluation.accuracy, evaluation.interval)
    show(f"Accuracy on {evaluation.rows:,} rows of {name}: {accuracy}.", "bold")
    if answered := evaluation.answered:
        show(
            f"Rows below the model's minimum confidence of {answered.min_confidence:.4g} count as "
            f"wrong. Coverage {percent(answered.coverage)}; accuracy among the answered rows "
            f"{percent(answered.accuracy)}."
        )
    balanced = f"Balanced accuracy {percent(evaluation.balanced_accuracy)}, log"
    cost = evaluation.mean_cost
    show(
        f"{balanced if len(classes) == 2 else 'Log'} loss {_decimal(evaluation.log_loss)}, "
        f"calibration error {evaluation.calibration_error:.3f}"
        + ("." if cost is None else f", cost for each row {cost:.3f}.")
    )
    labels, rows = [c.label for c in classes], [c.rows for c in classes]
    show(_ranking_line(evaluation, labels, rows, [c.recall for c in classes]))


def show_comparison(comparison: Comparison, name: str) -> None:
    print()
    show_table(
        "Classes that changed, the largest loss first",
        ("Class", ">Now right", ">Now wrong"),
        ((str(c.label), f"{c.gained:,}", f"{c.lost:,}") for c in comparison.classes[:_MAX_CHANGES]),
    )
    rows = comparison.rows[:_MAX_CHANGES]
    cells = ((r.row, r.label, r.other_prediction, r.prediction) for r in rows)
    show_table(
        f"Rows that changed, {len(rows)} of {comparison.changed:,}",
        (">Row", "Label", "Other model", "This model"),
        (["(withheld)" if cell is None else str(cell) for cell in row] for row in cells),
    )
    low, high = (f"{100 * end:+.2f}" for end in comparison.interval)
    accuracy = (
        f"({percent(comparison.other_accuracy)}): {100 * comparison.difference:+.2f} points of "
        f"accuracy (95% interval {low} to {high}, p = {comparison.p_value:.2g})."
    )
    if cost := comparison.cost:
        show(
            f"Against {name} (cost {cost.other_mean_cost:.3f}): {cost.difference:+.3f} in cost for "
            f"each row (95% interval {cost.interval[0]:+.3f} to {cost.interval[1]:+.3f}, "
            f"p = {cost.p_value:.2g}).",
            "bold",
        )
    show(f"Against {name} {accuracy}", "" if cost else "bold")
    show(
        f"{comparison.verdict} Rows now right: {comparison.gained:,}; "
        f"now wrong: {comparison.lost:,}."
    )


def show_explanation(explanation: Explanation, top: int) -> None:
    from nearbayes.auto.results.explanation import listed_parts, shows_differences, times_likelier

    winner, loser = str(explanation.prediction), str(explanation.runner_up)
    shares = [(part_name(part), part.log_odds) for part in listed_parts(explanation.parts, top)]
    show_table(
        f"{winner} ({percent(explanation.probability)}) rather than "
        f"{loser} ({percent(explanation.runner_up_probability)})",
        ("Evidence", ">Log-odds", ">Times likelier", "Favours"),
        (
            (
                name,
                f"{share:+.3f}",
                times_likelier(share),
                "" if abs(share) < 5e-4 else winner if share > 0 else loser,
            )
            for name, share in [*shares, ("Total", explanation.log_odds)]
        ),
    )
    differences = shows_differences(explanation.neighbours)
    show_table(
        "Nearest training rows",
        (">Row", "Label", ">Distance", ">Vote", "What differs" if differences else "Content"),
        (
            (
                n.id or str(n.row),
                str(n.label),
                f"{n.distance:.3f}",
                percent(n.vote),
                _differences(n) if differences else row_values(n.values),
            )
            for n in explanation.neighbours
        ),
    )
    if explanation.familiarity < 0.5 and all(n.distance for n in explanation.neighbours):
        show("This row is unlike the training rows, so its evidence counts for less.")


def _differences(neighbour: Neighbour) -> str:
    cells = {name: "missing" if v is None else v for name, v in neighbour.differences.items()}
    return (
        "".join(f"{name} = " for name in cells if len(cells) == 1) + row_values(cells) or "nothing"
    )


def part_name(part: Part) -> str:
    return f"{part.column} = {part.name}" if part.kind == "value" else part.name


def row_values(values: dict[str, Any]) -> str:
    cells = {
        name: clipped(" ".join(str(value).split()), 200)
        for name, value in values.items()
        if value is not None
    }
    if len(values) == 1:
        return "".join(cells.values())
    return clipped(", ".join(f"{name} = {cell}" for name, cell in cells.items()), 400)


def show_overview(overview: Overview, top: int) -> None:
    show_table(
        "The columns that count most",
        ("Column", ">Importance"),
        ((c.name, percent(c.importance)) for c in overview.columns[:top] if overview.columns[1:]),
    )
    show_table(
        "What marks out each class",
        ("Class", "Words and values"),
        ((str(c.label), ", ".join(map(part_name, c.parts))) for c in overview.classes),
    )


def show_update(outcome: Update, summary: Summary) -> None:
    if outcome.retuned:
        _show_estimates(summary)
    show_added(outcome, "classes")


def show_added(outcome: Update, labels: str) -> None:
    """`labels` is the word for the model's labels: classes or tags."""
    new = f" New {labels}: {listed(outcome.new_classes)}." if len(outcome.new_classes) else ""
    seen = f" Of the rows given, the model had already seen {outcome.seen:,}." * bool(outcome.seen)
    corrected = f" Corrected {outcome.corrected:,} rows." * bool(outcome.corrected)
    show(f"Added {outcome.rows:,} rows.{corrected}{seen}{new}")


def show_diagnosis(diagnosis: Diagnosis) -> None:
    from nearbayes.insight.findings import LEVELS

    for number, finding in enumerate(diagnosis.findings, 1):
        show(f"{number}. {LEVELS[finding.level]}: {finding.symptom}", "bold")
        show(finding.figure, indent=3)
        show(f"Fix: {finding.fix}", indent=3)
        print()
    if not diagnosis.findings:
        show(f"Nothing is wrong with these {diagnosis.rows:,} rows.", "bold")
    show_table(
        f"Labels to check first, of {len(diagnosis.suspect_rows):,}",
        (">Row", "Label", "Likelier", ">Confidence", "Values"),
        (
            (
                s.id or str(s.row),
                str(s.label),
                str(s.likelier),
                percent(s.confidence),
                row_values(s.values),
            )
            for s in diagnosis.suspects[:10]
        ),
    )
    show_table("", ("Checked, and fine",), ((passed.figure,) for passed in diagnosis.passed))
