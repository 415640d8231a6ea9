"""The report of a tagger."""

from typing import Any

from nearbayes.features.inputs import require_fitted
from nearbayes.insight.notes import warnings_as_notes
from nearbayes.insight.report.page import page_template, source_name
from nearbayes.tagging.base import BaseAutoTagger

__all__ = ["BaseAutoTagger", "render_tagger"]

_WORDS = 6


def render_tagger(model: Any, X: Any, y: Any, test: tuple[Any, Any] | None, groups: Any) -> str:
    """A tagger keeps its left-out figures, so the training rows give only their file's name."""
    require_fitted(model, "_model")
    summary = model.summary_
    with warnings_as_notes() as notes:
        evaluation = model.evaluate(*test) if test else summary.estimate
    page = page_template().environment.get_template("tags.html")
    return page.render(
        summary=summary,
        schema=model.schema_,
        source=source_name(X) or (test and source_name(test[0])),
        tested=test is not None,
        evaluation=evaluation,
        scores=sorted(evaluation.tags, key=lambda score: -score.rows) if evaluation else [],
        parts={str(profile.label): profile.parts for profile in model.overview(_WORDS).classes},
        notes=(evaluation.notes if evaluation else []) + summary.notes + notes,
    )
