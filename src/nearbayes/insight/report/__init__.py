"""One HTML page that loads nothing from outside."""

import os
from typing import Any

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.storage.atomic import replacing


def write_report(
    path: str | os.PathLike[str],
    model: BaseAutoClassifier,
    X: Any = None,
    y: Any = None,
    *,
    test: tuple[Any, Any] | None = None,
    groups: Any = None,
) -> None:
    """Report on the rows that `model` was just fitted on, on `test=(X, y)`, or on both.

    The page quotes some rows, so the file is readable by its owner only.
    """
    from nearbayes.insight.report.page import render  # Matplotlib is slow to import

    page = render(model, X, y, test, groups)
    with replacing(path, private=True) as stream:
        stream.write(page.encode(errors="replace"))
