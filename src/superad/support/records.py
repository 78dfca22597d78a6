"""Nested dataclasses as JSON and named tensors, and back. No name in a file chooses a class."""

from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeAlias, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Tensors: TypeAlias = dict[str, NDArray[Any]]
Kind = TypeVar("Kind")

_hints = cache(get_type_hints)


def pack(value: Any, tensors: Tensors, name: str = "model") -> Any:
    """Returns the JSON part. Arrays and bytes go into `tensors`, and leave their name behind."""
    if isinstance(value, bytes | np.ndarray):
        tensors[name] = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        return {"tensor": name}
    if is_dataclass(value):
        names = [each.name for each in fields(value)]
        return {key: pack(getattr(value, key), tensors, f"{name}.{key}") for key in names}
    if isinstance(value, tuple):
        return [pack(each, tensors, f"{name}.{index}") for index, each in enumerate(value)]
    return value


def unpack(kind: type[Kind], value: Any, tensors: Tensors) -> Kind:
    return cast(Kind, _unpack(kind, value, tensors))


def _unpack(kind: Any, value: Any, tensors: Tensors) -> Any:
    if value is not None and get_origin(kind) in (Union, UnionType):
        kind = next(each for each in get_args(kind) if each is not NoneType)
    if isinstance(value, list):
        return tuple(_unpack(get_args(kind)[0], each, tensors) for each in value)
    if not isinstance(value, dict):
        return value
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{key: _unpack(_hints(kind)[key], value[key], tensors) for key in value})
    tensor = tensors[value["tensor"]]
    return tensor.tobytes() if kind is bytes else tensor
