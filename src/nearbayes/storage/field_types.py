"""Check the fields of a loaded dataclass against its annotations."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from nearbayes.storage.archive import require

_LOOSER: dict[Any, Any] = {
    int: Integral,
    float: Real,
    bool: (bool, np.bool_),
    Sequence: (list, tuple),
}


def check_fields(cls: type, fields: dict[str, Any]) -> None:
    for name, annotation in _annotations(cls).items():
        require(name in fields and _conforms(fields[name], annotation), f"the field {name!r}")
    names = fields.get("feature_names_in_", np.zeros(0, object))
    require(isinstance(names, np.ndarray) and names.ndim == 1, "the columns' names")


@cache
def _annotations(cls: type) -> dict[str, Any]:
    if not dataclasses.is_dataclass(cls):
        return {}
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _conforms(value: Any, annotation: Any) -> bool:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Any, object, Callable):
        return origin is not Callable
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if not isinstance(value, _LOOSER.get(origin, origin)):
        return False
    if origin is dict and parts:
        return _all_conform(value, parts[0]) and _all_conform(value.values(), parts[1])
    if origin is tuple and parts and parts[-1] is not Ellipsis:
        return len(value) == len(parts) and all(map(_conforms, value, parts))
    return origin not in (list, tuple, Sequence) or not parts or _all_conform(value, parts[0])


def _all_conform(values: Any, annotation: Any) -> bool:
    if annotation is str:  # the texts of the training rows are many
        return all(issubclass(kind, str) for kind in set(map(type, values)))
    return all(_conforms(value, annotation) for value in values)
