"""The model that a command opens, and checks on its outputs, made before any long work."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.errors import InputError
from nearbayes.storage.atomic import check_replaceable
from nearbayes.storage.loading import load_with

if TYPE_CHECKING:
    from nearbayes.tagging.base import BaseAutoTagger

    Estimator = BaseAutoClassifier | BaseAutoTagger


class _Substitutes(dict[str, Any]):
    """Classes to load in place of scikit-learn's. The tagger's is imported only if it is needed."""

    def get(self, tag: str, default: Any = None) -> Any:
        if tag != "auto_tagger":
            return super().get(tag, default)
        from nearbayes.tagging.base import BaseAutoTagger

        return BaseAutoTagger


def is_tagger(model: Estimator) -> bool:
    return not isinstance(model, BaseAutoClassifier)


def open_model(path: str, embed: str | None = None) -> Estimator:
    """Load a model without importing scikit-learn. `embed` says where its encoder now is."""
    model = load_with(path, _Substitutes(auto_classifier=BaseAutoClassifier))
    if not hasattr(model, "schema_"):
        raise InputError(
            f"{path} holds a {type(model).__name__}, which only Python can use. The command line "
            "takes a model from `nearbayes train`, or a fitted AutoClassifier or AutoTagger."
        )
    if embed is not None and not model.embed:
        raise InputError(f"--embed says where a model's encoder now is, but {path} has none.")
    return model if embed is None else model.set_params(embed=embed)


def check_outputs(outputs: Mapping[str, str | None], inputs: Sequence[str | None]) -> None:
    """Check each output, given by its kind. It may replace only an earlier output of that kind."""
    if list(inputs).count("-") > 1:
        raise InputError("Only one file can come from stdin. Give a path for the other.")
    targets = {kind: path for kind, path in outputs.items() if path is not None}
    paths = [os.path.realpath(path) for path in targets.values()]
    for kind, output in targets.items():
        if paths.count(os.path.realpath(output)) > 1:
            raise InputError(f"Two outputs would go to {output}. Give each its own file.")
        if output in ("", "-") or Path(output).is_dir():
            raise InputError(f"Cannot write {output!r}: it is no file's name. Name a file.")
        if not Path(output).resolve().parent.is_dir():
            raise InputError(f"Cannot write {output}: its folder does not exist. Create it first.")
        if any(_is_within(Path(output), given) for given in inputs if given is not None):
            raise InputError(f"Writing {output} would replace an input. Choose another name.")
        check_replaceable(output, kind)


def _is_within(output: Path, given: str) -> bool:
    """Whether `output` is this input under any name, or one of the texts in this folder."""
    with suppress(OSError):
        existing = output.stat()
        source = os.fstat(0) if given == "-" else Path(given).stat()
        if stat.S_ISDIR(source.st_mode):
            inside = Path(given).resolve() in output.resolve().parents
            return inside and output.suffix != ".nbm"
        return stat.S_ISREG(source.st_mode) and os.path.samestat(existing, source)
    return False
