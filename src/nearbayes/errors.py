"""The errors that a user can mend, and our one warning."""

import inspect
import warnings
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message names the place and the remedy."""


class DataWarning(UserWarning):
    """New rows were scored, but some of their cells could not be used. The message names them."""


class MissingExtraError(ImportError):
    """A feature needs a library that is not installed."""


def warn_of_data(message: str) -> None:
    """Warn at the user's line, so that Python shows each message once for each place."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("nearbayes."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that one of our extras brings, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with the '{extra}' extra. "
            f'In the nearbayes folder, run: pip install ".[{extra}]"'
        ) from error
