"""Objects to and from JSON values and plain arrays, with no pickle."""

import math
import os
from functools import partial
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.storage.archive import ARRAY_KINDS, VERSION, Archive, DamagedError, require
from nearbayes.storage.field_types import check_fields
from nearbayes.storage.stored import Stored, parameter_defaults, stored_fields
from nearbayes.storage.tags import class_of
from nearbayes.storage.upgrades import UPGRADES

_PLAIN = frozenset({str, int, bool, type(None)})
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Encoder:
    """Turns a value into JSON and `arrays`. Each JSON object has one key: {kind: body}."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._shared: dict[int, tuple[int, Any]] = {}  # holding the value keeps its id unique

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
        encoded = self._encode_shareable(value)
        self._shared[id(value)] = (len(self._shared), value)
        return encoded

    def _encode_shareable(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Stored) and value._tag:
            cls: type = type(value)
            names = [name for name in stored_fields(cls) if hasattr(value, name)]
            return {"object": [value._tag, {n: self.encode(getattr(value, n)) for n in names}]}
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
    """The inverse of `Encoder`. Objects of an older format are upgraded as they are built.

    `substitutes` gives, by tag, classes to build in place of the registered ones.
    """

    def __init__(self, archive: Archive, substitutes: dict[str, type[Stored]]) -> None:
        self._arrays, self._version = archive.arrays, archive.version
        self._substitutes = substitutes
        self._shared: list[Any] = []

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return value if set(map(type, value)) <= _PLAIN else [self.decode(v) for v in value]
        if not isinstance(value, dict):
            return value
        ((kind, body),) = value.items()
        match kind:
            case "float":
                return float(body)
            case "scalar":
                return _plain_dtype(body[0]).type(self.decode(body[1]))
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[kind](self.decode(body))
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
        shared = self._decode_shareable(kind, body)
        self._shared.append(shared)
        return shared

    def _decode_shareable(self, kind: str, body: Any) -> Any:
        match kind:
            case "object":
                fields = {name: self.decode(value) for name, value in body[-1].items()}
                return self._build(self._version, body[0], **fields)
            case "array":
                return self._arrays[body]
            case "objects":
                return np.fromiter(self.decode(body[1]), object).reshape(body[0])
            case "csr":
                return _checked_csr(*self.decode(body))
        raise DamagedError(f"a value of unknown kind {kind!r:.40}")

    def _build(self, version: int, tag: str, /, **fields: Any) -> Stored:
        """The object that these fields describe in that version of the format."""
        if version < VERSION:
            return UPGRADES[version](tag, fields, partial(self._build, version + 1))
        cls: type = self._substitutes.get(tag) or class_of(tag)
        require(fields.keys() <= set(stored_fields(cls)), f"unknown attributes of {tag}")
        check_fields(cls, fields)
        built: Stored = object.__new__(cls)
        for name, value in (parameter_defaults(cls) | fields).items():
            object.__setattr__(built, name, value)  # works on frozen dataclasses too
        built._loaded()
        return built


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
