"""`load`: from the class names in a model file to their classes."""

import os
import pkgutil
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from nearbayes.errors import InputError, MissingExtraError
from nearbayes.files.archive import DamagedError, read_archive, require
from nearbayes.files.stored import STORED_CLASSES, Decoder, Stored

_LAYERS = tuple(
    f"nearbayes.{layer}"
    for layer in ("features", "search", "calibration", "bayes", "neighbors", "auto")
)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` or `nearbayes train` wrote. No code from the file is run."""
    return load_with(path, {})


def load_with(path: str | os.PathLike[str], stand_ins: dict[str, type[Stored]]) -> Any:
    """As `load`, with other classes in place of those of some names."""

    def find(name: str, module: str) -> type[Stored]:
        return stand_ins.get(name) or _find_class(name, module)

    try:
        stream = Path(path).open("rb")  # noqa: SIM115 - failing to open is not damage
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        with stream:
            encoded, arrays = read_archive(stream, str(path))
        model = Decoder(arrays, find).decode(encoded)
        require(isinstance(model, Stored), "no model inside")
    except MissingExtraError:
        raise
    except Exception as error:  # an altered file can fail in any way; they all mean the same
        if isinstance(error, InputError) and str(error).startswith(str(path)):
            raise
        cause = error if isinstance(error, DamagedError | InputError) else f"{error!r:.200}"
        raise InputError(
            f"{path} is damaged or was altered ({cause}). Copy it again, or train a new model."
        ) from error
    return model


def _find_class(name: str, module: str) -> type[Stored]:
    """The file's module is a hint that spares imports; a class may since have moved."""
    if name not in STORED_CLASSES and ".".join(module.split(".")[:2]) in _LAYERS:
        with suppress(ModuleNotFoundError):
            import_module(module)
    for layer in _LAYERS:
        if name in STORED_CLASSES:
            break
        for found in pkgutil.walk_packages(import_module(layer).__path__, f"{layer}."):
            import_module(found.name)
    require(name in STORED_CLASSES, f"it holds a {name!r:.60}, unknown to this nearbayes")
    return STORED_CLASSES[name]
