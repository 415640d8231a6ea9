"""Explanations and diagnoses, which quote rows, printed as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nearbayes.auto.results.explanation import (
    Explanation,
    Neighbour,
    Overview,
    Part,
    listed_parts,
    shows_differences,
    times_likelier,
)
from nearbayes.cells.spellings import clipped
from nearbayes.cli.results import percent
from nearbayes.cli.terminal import show, show_table

if TYPE_CHECKING:
    from nearbayes.insight import Diagnosis
    from nearbayes.tagging.results import TagExplanation, TagReasons


def show_explanation(explanation: Explanation | TagExplanation, top: int) -> None:
    if isinstance(explanation, Explanation):
        winner, loser = str(explanation.prediction), str(explanation.runner_up)
        title = (
            f"{winner} ({percent(explanation.probability)}) rather than "
            f"{loser} ({percent(explanation.runner_up_probability)})"
        )
        _show_evidence(title, explanation, top, winner, loser)
    else:
        for one in explanation.tags:
            title = (
                f"{one.tag}: {'yes' if one.predicted else 'no'} ({percent(one.probability)}, with "
                f"a threshold of {percent(one.threshold)})"
            )
            _show_evidence(title, one, top, "yes", "no")
    differences = shows_differences(explanation.neighbours)
    show_table(
        "Nearest training rows",
        (">Row", "Label", ">Distance", ">Vote", "What differs" if differences else "Content"),
        (
            (
                n.id or str(n.row),
                ", ".join(map(str, n.label)) if isinstance(n.label, list) else str(n.label),
                f"{n.distance:.3f}",
                percent(n.vote),
                _differences(n) if differences else _row_values(n.values),
            )
            for n in explanation.neighbours
        ),
    )
    if explanation.familiarity < 0.5 and all(n.distance for n in explanation.neighbours):
        show("This row is unlike the training rows, so its evidence counts for less.")


def _show_evidence(
    title: str, evidence: Explanation | TagReasons, top: int, toward: str, against: str
) -> None:
    shares = [(_part_name(part), part.log_odds) for part in listed_parts(evidence.parts, top)]
    show_table(
        title,
        ("Evidence", ">Log-odds", ">Times likelier", "Favours"),
        (
            (
                name,
                f"{share:+.3f}",
                times_likelier(share),
                "" if abs(share) < 5e-4 else toward if share > 0 else against,
            )
            for name, share in [*shares, ("Total", evidence.log_odds)]
        ),
    )


def _differences(neighbour: Neighbour) -> str:
    cells = {name: "missing" if v is None else v for name, v in neighbour.differences.items()}
    return (
        "".join(f"{name} = " for name in cells if len(cells) == 1) + _row_values(cells) or "nothing"
    )


def _part_name(part: Part) -> str:
    return f"{part.column} = {part.name}" if part.kind == "value" else part.name


def _row_values(values: dict[str, Any]) -> str:
    cells = {
        name: clipped(" ".join(str(value).split()), 200)
        for name, value in values.items()
        if value is not None
    }
    if len(values) == 1:
        return "".join(cells.values())
    return clipped(", ".join(f"{name} = {cell}" for name, cell in cells.items()), 400)


def show_overview(overview: Overview, top: int, noun: str) -> None:
    """`noun` is "class" or "tag"."""
    show_table(
        "The columns that count most",
        ("Column", ">Importance"),
        ((c.name, percent(c.importance)) for c in overview.columns[:top] if overview.columns[1:]),
    )
    show_table(
        f"What marks out each {noun}",
        (noun.capitalize(), "Words and values"),
        ((str(c.label), ", ".join(map(_part_name, c.parts))) for c in overview.classes),
    )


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
                _row_values(s.values),
            )
            for s in diagnosis.suspects[:10]
        ),
    )
    show_table("", ("Checked, and fine",), ((passed.figure,) for passed in diagnosis.passed))
