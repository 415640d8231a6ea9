"""The results of training, updating and evaluating, printed as tables."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearbayes.auto.results.evaluation import ConfusedPair, Coverage, Evaluation
from nearbayes.auto.results.summary import ModelScore, Summary
from nearbayes.cells.spellings import counted, listed
from nearbayes.cli.paths import is_tagger
from nearbayes.cli.terminal import say, show, show_table

if TYPE_CHECKING:
    from nearbayes.auto.results.comparison import Comparison
    from nearbayes.auto.results.forward import Forward
    from nearbayes.auto.results.update import Update
    from nearbayes.cli.paths import Estimator
    from nearbayes.features.columns import Schema
    from nearbayes.tagging.results import TagEvaluation, TagSummary

_MAX_COLUMN_LINES = 30  # beyond this, columns that are read alike share a line
_MAX_TAG_LINES = 50
_MAX_PAIRS = 5
_MAX_CHANGES = 10


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _figure(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _with_interval(accuracy: float | None, interval: tuple[float, float]) -> str:
    return f"{percent(accuracy)} (95% interval {percent(interval[0])} to {percent(interval[1])})"


def columns_as_json(schema: Schema) -> list[dict[str, str]]:
    return [{"name": c.name, "kind": c.kind, "detail": c.detail} for c in schema.with_derived]


def show_training(model: Estimator) -> None:
    schema, summary = model.schema_, model.summary_
    lines = [(column.name, column.read_as, column.detail) for column in schema.with_derived]
    if len(lines) > _MAX_COLUMN_LINES:
        alike: dict[tuple[str, str], list[str]] = {}
        for name, kind, detail in lines:
            alike.setdefault((kind, detail), []).append(name)
        lines = [(", ".join(names), *reading) for reading, names in alike.items()]
    count = len(model.classes_)
    labels = counted(count, "tag") if is_tagger(model) else f"{count:,} classes"
    show_table(f"{summary.rows:,} rows, {labels}", ("Column", "Read as", ""), lines)
    _show_estimates(summary)
    if isinstance(summary, Summary):
        _show_withholding(summary, model.get_params()["min_confidence"])


def show_update(outcome: Update, model: Estimator, correct: bool) -> None:
    if outcome.retuned:
        _show_estimates(model.summary_)
    sentences = [f"Added {counted(outcome.rows, 'row')}."]
    if correct or outcome.corrected:
        sentences.append(f"Corrected {counted(outcome.corrected, 'stored row')}.")
    if outcome.seen:
        sentences.append(f"Of the rows given, the model had already seen {outcome.seen:,}.")
    if outcome.new_classes:
        labels = "tags" if is_tagger(model) else "classes"
        sentences.append(f"New {labels}: {listed(outcome.new_classes)}.")
    show(" ".join(sentences))


def say_saved(model: Estimator, path: str) -> None:
    status = Path(path).stat()
    size, readers = status.st_size, "others can" if status.st_mode & 0o044 else "only you can"
    holds = f" It holds the training rows, and {readers} read it." if model.holds_rows_ else ""
    shown = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
    say(f"Saved {path} ({shown}).{holds}")


def _show_estimates(summary: Summary | TagSummary) -> None:
    unit = {"copies": "row and its copies"}.get(summary.left_out_by, summary.left_out_by)
    forward = summary.forward
    how = "on later rows" if forward and forward.asked else f"with each {unit} left out in turn"
    where = "in the next period" if forward else "on new rows"
    if isinstance(summary, Summary):
        _show_class_tables(summary, how)
        _show_periods(forward, "Accuracy")
        _show_expected_accuracy(summary, where)
    elif estimate := summary.estimate:
        _show_tag_table(estimate, f"By tag, for {estimate.rows:,} rows, {how}")
        _show_periods(forward, "Micro F1")
        _show_micro_f1(estimate, f"Expected micro F1 {where}")


def _show_class_tables(summary: Summary, how: str) -> None:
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
    if forward := summary.forward:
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


def _show_periods(forward: Forward | None, figure: str) -> None:
    if forward is None:
        return
    remarks = []
    if forward.left_out_accuracy is not None:
        remarks.append(f"A random split would have promised {forward.left_out_accuracy:.1%}.")
    if forward.half_life:
        remarks.append(f"A row's weight halves with every {forward.half_life:,} later rows.")
    elif forward.asked:
        remarks.append("Old rows weigh as much as recent ones.")
    show_table(
        f"By {forward.column or 'time'}, scored from earlier rows only",
        ("From", "To", ">Earlier rows", ">Rows", f">{figure}"),
        (
            (str(p.first), str(p.last), f"{p.earlier_rows:,}", f"{p.rows:,}", percent(p.accuracy))
            for p in forward.periods
        ),
        caption=" ".join(remarks),
    )


def _show_expected_accuracy(summary: Summary, where: str) -> None:
    if summary.accuracy is None:
        return
    accuracy = _with_interval(summary.accuracy, summary.interval)
    accuracy += ", if every row is answered" if summary.guarantee else ""
    lines = [
        _ranking_line(summary, summary.classes, summary.class_rows, summary.class_recall),
        f"Expected accuracy {where}: {accuracy}. Calibration: {summary.calibration}.",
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


def _show_withholding(summary: Summary, min_confidence: float | None) -> None:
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


def _show_tag_table(evaluation: TagEvaluation, title: str) -> None:
    scores = sorted(evaluation.tags, key=lambda score: -score.rows)
    more = len(scores) - _MAX_TAG_LINES
    show_table(
        title,
        ("Tag", ">Rows", ">Precision", ">Recall", ">F1", ">Threshold"),
        (
            (str(s.tag), f"{s.rows:,}", *map(percent, (s.precision, s.recall, s.f1, s.threshold)))
            for s in scores[:_MAX_TAG_LINES]
        ),
        f"--json lists {counted(more, 'rarer tag')}." if more > 0 else "",
    )


def _show_micro_f1(evaluation: TagEvaluation, headline: str) -> None:
    show(f"{headline}: {_with_interval(evaluation.micro_f1, evaluation.interval)}.", "bold")
    show(
        f"Macro F1 {percent(evaluation.macro_f1)}, precision {percent(evaluation.precision)}, "
        f"recall {percent(evaluation.recall)}. "
        f"Rows with exactly the right tags: {percent(evaluation.exact_match)}."
    )


def show_evaluation(evaluation: Evaluation | TagEvaluation, name: str) -> None:
    where = f"on {counted(evaluation.rows, 'row')} of {name}"
    if not isinstance(evaluation, Evaluation):
        _show_tag_table(evaluation, "By tag")
        _show_micro_f1(evaluation, f"Micro F1 {where}")
        return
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
    accuracy = _with_interval(evaluation.accuracy, evaluation.interval)
    show(f"Accuracy {where}: {accuracy}.", "bold")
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
