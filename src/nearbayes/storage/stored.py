"""What a class declares in order to be saved in a model file."""

import dataclasses
import inspect
import os
from functools import cache
from typing import Any, ClassVar

from nearbayes.storage.archive import Archive, require, write_archive
from nearbayes.storage.tags import register

__all__ = ["Stored", "Uncached", "parameter_defaults", "require", "stored_fields"]


class Stored:
    """Anything that can be in a model file: `class Pool(Stored, tag="pool")`.

    The tag and the names of the stored fields are the file format; the class's name and module
    are not. Stored are a dataclass's fields, an estimator's parameters and input features, and the
    attributes that `_saved` names in the class and its bases.
    """

    __slots__ = ()
    _tag: ClassVar[str | None] = None
    _saved: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, tag: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_tag" not in vars(cls):
            cls._tag = register(cls, tag)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `nearbayes.load` opens.

        The file is replaced whole or not at all. A new file is readable by its owner only.

        Parameters
        ----------
        path : str or path-like
            Where to write. The usual ending is `.nbm`.
        """
        from nearbayes.storage.codec import Encoder  # which imports this module

        encoder = Encoder()
        write_archive(path, Archive(encoder.encode(self), encoder.arrays))

    def _loaded(self) -> None:
        """Runs after loading, parts first. `require` here all that the code will rely on."""


class Uncached(Stored):
    """Pickled and copied as it is saved, without its cached attributes."""

    __slots__ = ()

    def __getstate__(self) -> dict[str, Any]:
        cls: type = type(self)
        return {name: getattr(self, name) for name in stored_fields(cls)}


@cache
def parameter_defaults(cls: Any) -> dict[str, Any]:
    """An estimator's parameters. A file that lacks one, because it is older, gets its default."""
    parameters = inspect.signature(cls).parameters if hasattr(cls, "get_params") else {}
    return {name: parameter.default for name, parameter in parameters.items()}


@cache
def stored_fields(cls: Any) -> tuple[str, ...]:
    names = [name for base in reversed(cls.__mro__) for name in vars(base).get("_saved", ())]
    if hasattr(cls, "get_params"):
        names += "n_features_in_", "feature_names_in_", *parameter_defaults(cls)
    if dataclasses.is_dataclass(cls):
        names += (field.name for field in dataclasses.fields(cls))
    return tuple(name for name in dict.fromkeys(names) if not _is_computed(cls, name))


def _is_computed(cls: type, name: str) -> bool:
    attribute = inspect.getattr_static(cls, name, None)
    return isinstance(attribute, property) and attribute.fset is None
