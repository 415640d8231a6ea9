"""A tagger's results, printed as tables."""

from nearbayes.auto.results.explanation import Overview
from nearbayes.auto.results.update import Update
from nearbayes.cli.results import (
    MAX_COLUMN_LINES,
    part_name,
    percent,
    row_values,
    show_added,
    with_interval,
)
from nearbayes.cli.terminal import show, show_table
from nearbayes.features.columns import Schema
from nearbayes.tagging.results import TagEvaluation, TagExplanation, TagSummary

_MAX_TAG_LINES = 50


def show_training(schema: Schema, summary: TagSummary) -> None:
    lines = [(column.name, column.kind, column.detail) for column in schema.columns]
    more = len(lines) - MAX_COLUMN_LINES
    show_table(
        f"{summary.rows:,} rows, {len(summary.tags):,} tags",
        ("Column", "Read as", ""),
        lines[:MAX_COLUMN_LINES],
        f"--json lists {more:,} more columns." if more > 0 else "",
    )
    _show_estimate(summary)


def _show_estimate(summary: TagSummary) -> None:
    if estimate := summary.estimate:
        unit = {"copies": "row and its copies"}.get(summary.left_out_by, summary.left_out_by)
        title = f"By tag, on {estimate.rows:,} rows, with each {unit} left out"
        _show_figures(estimate, title, "Expected micro F1 on new rows")


def show_evaluation(evaluation: TagEvaluation, name: str) -> None:
    _show_figures(evaluation, "By tag", f"Micro F1 on {evaluation.rows:,} rows of {name}")


def _show_figures(evaluation: TagEvaluation, title: str, headline: str) -> None:
    scores = sorted(evaluation.tags, key=lambda score: -score.rows)
    more = len(scores) - _MAX_TAG_LINES
    show_table(
        title,
        ("Tag", ">Rows", ">Precision", ">Recall", ">F1", ">Threshold"),
        (
            (str(s.tag), f"{s.rows:,}", *map(percent, (s.precision, s.recall, s.f1, s.threshold)))
            for s in scores[:_MAX_TAG_LINES]
        ),
        f"--json lists {more:,} rarer tags." if more > 0 else "",
    )
    show(f"{headline}: {with_interval(evaluation.micro_f1, evaluation.interval)}.", "bold")
    show(
        f"Macro F1 {percent(evaluation.macro_f1)}, precision {percent(evaluation.precision)}, "
        f"recall {percent(evaluation.recall)}. "
        f"Rows with exactly the right tags: {percent(evaluation.exact_match)}."
    )


def show_explanation(explanation: TagExplanation, top: int) -> None:
    for one in explanation.tags:
        shown, rest = one.parts[: top + 1], one.parts[top + 1 :]
        shares = [(part_name(part), part.log_odds) for part in shown]
        shares += [(f"{len(rest)} smaller parts", sum(part.log_odds for part in rest))] * bool(rest)
        show_table(
            f"{one.tag}: {'yes' if one.predicted else 'no'} ({percent(one.probability)}, with a "
            f"threshold of {percent(one.threshold)})",
            ("Evidence", ">Log-odds"),
            ((name, f"{share:+.3f}") for name, share in [*shares, ("Total", one.log_odds)]),
        )
    show_table(
        "Nearest training rows",
        (">Row", "Tags", ">Distance", ">Vote", "Values"),
        (
            (
                str(n.row),
                ", ".join(map(str, n.label)),
                f"{n.distance:.3f}",
                percent(n.vote),
                row_values(n.values),
            )
            for n in explanation.neighbours
        ),
    )
    if explanation.familiarity < 0.5:
        show("This row is unlike the training rows, so its evidence counts for less.")


def show_overview(overview: Overview) -> None:
    show_table(
        "What marks out each tag",
        ("Tag", "Words and values"),
        ((str(c.label), ", ".join(map(part_name, c.parts))) for c in overview.classes),
    )


def show_update(outcome: Update, summary: TagSummary) -> None:
    if outcome.retuned:
        _show_estimate(summary)
    show_added(outcome, "tags")
