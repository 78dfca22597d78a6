"""Immutable values that are stored as JSON and named tensors, and validated when they are read."""

from typing import Annotated, Any, TypeAlias, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

Tensors: TypeAlias = dict[str, NDArray[Any]]
Kind = TypeVar("Kind")

Count: TypeAlias = Annotated[int, Meta(ge=1)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, lt=1e300)]
NotNegative: TypeAlias = Annotated[float, Meta(ge=0, lt=1e300)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]


class Record(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True, dict=True):
    """Something that was learned. It may hold arrays, so it is compared by identity."""


class Parameters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a recipe. Its fields have no defaults: a preset or a file gives every number."""


class Content(bytes):
    """A file's content, which is stored as a tensor so that the JSON stays small."""


def to_stored(value: object) -> tuple[Any, Tensors]:
    """The JSON form, in which `{"tensor": NAME}` stands for each array, and those arrays."""
    tensors: Tensors = {}
    names: dict[int, str] = {}  # An array that is used in several places is stored once.

    def set_aside(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        name = names.setdefault(id(item), str(len(tensors)))
        tensors[name] = np.frombuffer(item, np.uint8) if isinstance(item, Content) else item
        return {"tensor": name}

    return msgspec.to_builtins(value, enc_hook=set_aside), tensors


def from_stored(kind: type[Kind], description: Any, tensors: Tensors) -> Kind:
    """Raises msgspec's ValidationError, which names the field that is wrong."""

    def look_up(expected: Any, reference: Any) -> Any:
        if (tensor := tensors.get(reference["tensor"])) is None:
            raise ValueError("Its tensor is missing")
        if expected is Content:
            return Content(tensor.data)
        (dtype,) = get_args(get_args(expected)[-1])
        require(tensor.dtype == dtype, f"Expected {dtype.__name__}, got {tensor.dtype}")
        # The large arrays are float16. A NaN in those reaches the score, which then fails.
        require(dtype is not np.float32 or np.isfinite(tensor).all(), "Expected finite numbers")
        return tensor

    return msgspec.convert(description, kind, dec_hook=look_up)


def require(condition: object, message: str) -> None:
    """For checks between fields. msgspec reports the error with the place in the file."""
    if not condition:
        raise ValueError(message)
