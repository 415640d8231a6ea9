"""Forward validation, printed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nearbayes.cli.terminal import show_table

if TYPE_CHECKING:
    from nearbayes.auto.results.forward import Forward


def show_periods(forward: Forward) -> None:
    remarks = []
    if forward.left_out_accuracy is not None:
        remarks.append(f"Scored from later rows too, rows get {forward.left_out_accuracy:.1%}.")
    if forward.half_life:
        remarks.append(f"A row's weight halves with every {forward.half_life:,} later rows.")
    elif forward.asked:
        remarks.append("Old rows weigh as much as recent ones.")
    show_table(
        f"By {forward.column or 'time'}, scored from earlier rows only",
        ("From", "To", ">Earlier rows", ">Rows", ">Accuracy"),
        (
            (str(p.first), str(p.last), f"{p.earlier_rows:,}", f"{p.rows:,}", f"{p.accuracy:.1%}")
            for p in forward.periods
        ),
        caption=" ".join(remarks),
    )
