"""One HTML page that loads nothing from outside."""

import os
import warnings
from typing import Any

from nearbayes.errors import InputError
from nearbayes.storage.atomic import replacing


def write_report(
    path: str | os.PathLike[str],
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    test: tuple[Any, Any] | None = None,
    groups: Any = None,
    against: Any = None,
) -> None:
    """Write one HTML page about a model.

    The page quotes some rows, so the file is readable by its owner only.

    Parameters
    ----------
    path : str or path-like
        Where to write.
    model : AutoClassifier or AutoTagger
        A fitted model.
    X, y : optional
        The rows and labels that the model was just fitted on. A loaded model takes `test` only.
    test : tuple of (X, y), optional
        Rows that the model has not seen. Give these, the training rows, or both.
    groups : array-like of shape (n_rows,), optional
        The groups of the training rows, as given to `fit`.
    against : AutoClassifier, optional
        Another fitted model, to compare with on `test`.
    """
    with warnings.catch_warnings(action="ignore"):  # those about the rows become notes on the page
        from nearbayes.insight.report.page import render  # Matplotlib is slow to import
        from nearbayes.insight.report.tags import BaseAutoTagger, render_tagger

        if not isinstance(model, BaseAutoTagger):
            page = render(model, X, y, test, groups, against)
        elif against is None:
            page = render_tagger(model, X, y, test, groups)
        else:
            raise InputError("`against` compares models of one class a row, and this is a tagger.")
    with replacing(path, private=True) as stream:
        stream.write(page.encode(errors="replace"))
