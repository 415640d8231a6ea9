"""Checks on the paths that a command is given, made before any long work."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nearbayes.auto.base import BaseAutoClassifier
from nearbayes.errors import InputError
from nearbayes.storage.loading import load_with


def open_model(path: str) -> BaseAutoClassifier:
    model = load_with(path, {"auto_classifier": BaseAutoClassifier})
    if not hasattr(model, "schema_"):
        raise InputError(
            f"{path} holds a {type(model).__name__}, which only Python can use. The command line "
            "takes a model from `nearbayes train`, or a fitted AutoClassifier."
        )
    return model


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """No output may replace an input or another output, under whatever name."""
    if list(inputs).count("-") > 1:
        raise InputError("Only one file can come from stdin. Give a path for the other.")
    targets = [path for path in outputs if path is not None]
    if len({Path(path).resolve() for path in targets}) < len(targets):
        raise InputError(f"Two outputs would go to {targets[0]}. Give each its own file.")
    for output in targets:
        if output in ("", "-") or Path(output).is_dir():
            raise InputError(f"Cannot write {output!r}: it is no file's name. Name a file.")
        if not Path(output).resolve().parent.is_dir():
            raise InputError(f"Cannot write {output}: its folder does not exist. Create it first.")
        if any(_is_within(Path(output), given) for given in inputs if given is not None):
            raise InputError(f"Writing {output} would replace an input. Choose another name.")


def _is_within(output: Path, given: str) -> bool:
    with suppress(OSError):
        existing = output.stat()
        source = os.fstat(0) if given == "-" else Path(given).stat()
        if stat.S_ISDIR(source.st_mode):
            inside = Path(given).resolve() in output.resolve().parents
            return inside and output.suffix != ".nbm"
        return stat.S_ISREG(source.st_mode) and os.path.samestat(existing, source)
    return False
