"""Objects to and from JSON values and plain arrays, with no pickle."""

import dataclasses
import inspect
import math
import os
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numpy as np

from nearbayes.errors import InputError
from nearbayes.files.archive import ARRAY_KINDS, DamagedError, require, write_archive

__all__ = ["STORED_CLASSES", "Decoder", "Lean", "Stored", "require"]

STORED_CLASSES: dict[str, type["Stored"]] = {}
_PLAIN = frozenset({str, int, bool, type(None)})
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_NO_DEFAULT = inspect.Parameter.empty


class Stored:
    """Anything that can be in a model file. The class name is part of the format.

    Written are the attributes that `_saved` names in the class and its bases, a dataclass's
    fields, and an estimator's parameters and input features. Absent attributes are skipped.
    """

    __slots__ = ()
    _saved: ClassVar[tuple[str, ...]] = ()
    _stored_as: ClassVar[tuple[str, str] | None] = None  # the name and module of another class

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("nearbayes.") or cls.__name__ not in STORED_CLASSES:
            STORED_CLASSES[cls.__name__] = cls

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, readable by its owner only, that `nearbayes.load` opens."""
        encoder = Encoder()
        write_archive(path, encoder.encode(self), encoder.arrays)

    def _loaded(self) -> None:
        """Runs after loading, parts first: `require` all that a kernel will trust."""


class Lean(Stored):
    """Pickled and copied as it is saved: without what it has worked out and cached."""

    __slots__ = ()

    def __getstate__(self) -> dict[str, Any]:
        cls: type = type(self)
        return {name: getattr(self, name) for name in _attributes(cls)}


@cache
def _attributes(cls: type) -> dict[str, Any]:
    """The names that a class stores, each with its default for files that predate it."""
    names: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        names |= dict.fromkeys(vars(base).get("_saved", ()), _NO_DEFAULT)
    if hasattr(cls, "get_params"):
        names |= dict.fromkeys(("n_features_in_", "feature_names_in_"), _NO_DEFAULT)
        names |= {name: p.default for name, p in inspect.signature(cls).parameters.items()}
    if dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            has_default = field.default is not dataclasses.MISSING
            names[field.name] = field.default if has_default else _NO_DEFAULT
    return {name: default for name, default in names.items() if not _computed(cls, name)}


def _computed(cls: type, name: str) -> bool:
    attribute = inspect.getattr_static(cls, name, None)
    return isinstance(attribute, property) and attribute.fset is None


class Encoder:
    """Turns a value into JSON and `arrays`. A JSON object is one tagged value: {tag: body}."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._shared: dict[int, tuple[int, Any]] = {}  # holds the value, so its id stays its own

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, np.generic):
            return {"scalar": [value.dtype.str, self.encode(value.item())]}
        if isinstance(value, list):
            return value if set(map(type, value)) <= _PLAIN else [self.encode(v) for v in value]
        if kind in _COLLECTIONS.values():
            items = list(value) if kind is tuple else sorted(value, key=repr)
            return {kind.__name__: self.encode(items)}
        if isinstance(value, dict):
            return {"dict": [self.encode(list(value)), self.encode(list(value.values()))]}
        if isinstance(value, bytes):
            return {"bytes": self.encode(np.frombuffer(value, np.uint8))}
        if isinstance(value, str | os.PathLike):
            return str(value)
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if isinstance(value, type) and issubclass(value, np.generic | int | float):
            return {"type": np.dtype(value).str}
        if id(value) in self._shared:
            return {"same": self._shared[id(value)][0]}
        encoded = self._encode_large(value)
        self._shared[id(value)] = (len(self._shared), value)
        return encoded

    def _encode_large(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Stored):
            cls: type = type(value)
            names = [name for name in _attributes(cls) if hasattr(value, name)]
            state = {name: self.encode(getattr(value, name)) for name in names}
            return {"object": [*(value._stored_as or (cls.__name__, cls.__module__)), state]}
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": [value.shape, self.encode(value.ravel().tolist())]}
        if getattr(value, "format", None) == "csr":
            parts = self.encode([value.data, value.indices, value.indptr])
            return {"csr": [type(value).__name__, list(map(int, value.shape)), *parts]}
        raise InputError(
            f"Cannot save {value!r:.60}: a model file holds data, never code or foreign objects. "
            "Use a named option or a plain value for that parameter."
        )


class Decoder:
    """The inverse of `Encoder`. It builds only the classes that `find(name, module)` gives."""

    def __init__(self, arrays: list[np.ndarray], find: Callable[[str, str], type[Stored]]) -> None:
        self._arrays, self._find = arrays, find
        self._shared: list[Any] = []

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return value if set(map(type, value)) <= _PLAIN else [self.decode(v) for v in value]
        if not isinstance(value, dict):
            return value
        ((tag, body),) = value.items()
        match tag:
            case "float":
                return float(body)
            case "scalar":
                return _plain_dtype(body[0]).type(self.decode(body[1]))
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[tag](self.decode(body))
            case "dict":
                return dict(zip(*self.decode(body), strict=True))
            case "bytes":
                return self.decode(body).tobytes()
            case "dtype":
                return _plain_dtype(body)
            case "type":
                return _plain_dtype(body).type
            case "same":
                return self._shared[body]
        large = self._decode_large(tag, body)
        self._shared.append(large)
        return large

    def _decode_large(self, tag: str, body: Any) -> Any:
        match tag:
            case "object":
                return self._decode_object(*body)
            case "array":
                return self._arrays[body]
            case "objects":
                return np.fromiter(self.decode(body[1]), object).reshape(body[0])
            case "csr":
                return _checked_csr(*self.decode(body))
        raise DamagedError(f"a value of unknown kind {tag!r:.40}")

    def _decode_object(self, name: str, module: str, state: dict[str, Any]) -> Stored:
        cls: type = self._find(name, module)
        attributes = _attributes(cls)
        require(state.keys() <= attributes.keys(), f"unknown attributes of {name}")
        defaults = {key: value for key, value in attributes.items() if value is not _NO_DEFAULT}
        made: Stored = object.__new__(cls)
        for key, value in (defaults | {k: self.decode(v) for k, v in state.items()}).items():
            object.__setattr__(made, key, value)  # frozen dataclasses too
        made._loaded()
        return made


def _plain_dtype(name: str) -> np.dtype:
    dtype = np.dtype(name)
    require(dtype.kind in ARRAY_KINDS, "a value's type")
    return dtype


def _checked_csr(
    kind: str, shape: list[int], data: np.ndarray, indices: np.ndarray, starts: np.ndarray
) -> Any:
    from scipy import sparse

    rows, columns = shape
    require(
        indices.dtype.kind == starts.dtype.kind == "i"
        and data.dtype.kind in "biuf"
        and starts.shape == (rows + 1,)
        and data.shape == indices.shape == (starts[-1],)
        and starts[0] == 0
        and (starts[:-1] <= starts[1:]).all()
        and (not len(indices) or (indices.min() >= 0 and indices.max() < columns)),
        "a sparse matrix's indices",
    )
    make = sparse.csr_matrix if kind == "csr_matrix" else sparse.csr_array
    return make((data, indices, starts), shape=(rows, columns))
