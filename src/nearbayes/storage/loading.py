"""Open a model file."""

import os
from pathlib import Path
from typing import Any

from nearbayes.errors import InputError, MissingExtraError
from nearbayes.storage.archive import DamagedError, read_archive, require
from nearbayes.storage.codec import Decoder
from nearbayes.storage.stored import Stored


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` or `nearbayes train` wrote, in this release or an earlier one.

    No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The estimator that was saved.

    Raises
    ------
    InputError
        If the file is missing, damaged, or from a newer release.
    """
    return load_with(path, {})


def load_with(path: str | os.PathLike[str], substitutes: dict[str, type[Stored]]) -> Any:
    """As `load`, with other classes for some tags."""
    try:
        stream = Path(path).open("rb")  # noqa: SIM115 - failing to open is not damage
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        with stream:
            archive = read_archive(stream, str(path))
        model = Decoder(archive, substitutes).decode(archive.model)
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
